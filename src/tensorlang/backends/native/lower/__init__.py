"""Lowers the IR to stages. Views and element-wise work are fused into whatever reads them."""

from tensorlang.backends.native.lower.blocks import lower

__all__ = ["lower"]
