"""A small writer of LLVM IR text. Text is several times quicker to build than `llvmlite.ir`'s objects."""

from tensorlang.backends.native.llvm.code import Code, Module, Slot
from tensorlang.backends.native.llvm.target import Target
from tensorlang.backends.native.llvm.values import F32, F64, I1, I8, I16, I32, I64, PTR, VOID, Type, Value

__all__ = [
    "F32", "F64", "I1", "I8", "I16", "I32", "I64", "PTR", "VOID", "Code", "Module", "Slot", "Target", "Type", "Value",
]  # fmt: skip
