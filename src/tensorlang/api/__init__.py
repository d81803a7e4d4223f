"""The Python interface: load a program, call its functions, and read and write its variables."""

from tensorlang.api.checking import check
from tensorlang.api.containers import TensorList, TensorMap
from tensorlang.api.functions import Function
from tensorlang.api.modules import Module, compile, load
from tensorlang.api.tensor import *  # noqa: F403

__all__ = [  # noqa: F405
    "BFloat16", "Bool", "Float16", "Float32", "Float64", "Floating", "Function", "Int8", "Int16", "Int32", "Int64",
    "Integral", "Module", "Number", "Tensor", "TensorList", "TensorMap", "UInt8", "UInt16", "UInt32", "UInt64",
    "check", "compile", "load",
]  # fmt: skip
