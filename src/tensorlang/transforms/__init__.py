"""Transformations from IR to IR: derivatives, mapping over lanes, and the tidying before a back end."""

from tensorlang.ir.ops.markers import checkpoint, custom_grad
from tensorlang.transforms.batching import vmap
from tensorlang.transforms.forward import jvp
from tensorlang.transforms.preparation import prepare
from tensorlang.transforms.reverse import vjp

__all__ = ["checkpoint", "custom_grad", "jvp", "prepare", "vjp", "vmap"]
