"""Tensorlang: a differentiable language for neural networks and simulations."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tensorlang.diagnostics import CompileError, Error, Frame, RunError

if TYPE_CHECKING:
    from tensorlang.api import *  # noqa: F403

__version__ = "0.2.0"
__all__ = [  # noqa: F405
    "BFloat16", "Bool", "CompileError", "Error", "Float16", "Float32", "Float64", "Floating", "Frame", "Function",
    "Int8", "Int16", "Int32", "Int64", "Integral", "Module", "Number", "RunError", "Tensor", "TensorList", "TensorMap",
    "UInt8", "UInt16", "UInt32", "UInt64", "check", "compile", "load",
]  # fmt: skip


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext tensorlang` adds the cell magic `%%tensorlang`."""
    from tensorlang.notebook.magic import register

    register(shell)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The compiler, and NumPy with it, is imported on first use."""
        if name not in __all__:
            raise AttributeError(f"module 'tensorlang' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module("tensorlang.api"), name)
        return value
