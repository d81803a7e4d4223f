"""LLVM types and values. Python's operators on a value write the instruction into its function."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from tensorlang.backends.native.llvm.code import Code


class Type(NamedTuple):
    """A scalar type, or with `lanes` above 1, a vector of it."""

    element: str
    bits: int
    lanes: int = 1

    def __str__(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    @property
    def is_float(self) -> bool:
        return self.element in ("half", "float", "double")

    @property
    def mangled(self) -> str:
        """As it is spelt in an intrinsic's name."""
        element = "p0" if self.element == "ptr" else f"f{self.bits}" if self.is_float else self.element
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    def times(self, lanes: int) -> Type:
        return Type(self.element, self.bits, lanes)

    def literal(self, number: float) -> str:
        """`number` in every lane, rounded or wrapped to fit."""
        if self.element == "ptr":
            text = "null"
        elif self.is_float:
            with np.errstate(over="ignore"):
                text = "0x" + struct.pack(">d", np.dtype(f"f{self.bits // 8}").type(number)).hex()
        else:
            text = str(int(number) % (1 << self.bits))
        return text if self.lanes == 1 else f"splat ({self.element} {text})"


I1, I8, I16, I32, I64 = (Type(f"i{bits}", bits) for bits in (1, 8, 16, 32, 64))
F16, F32, F64 = Type("half", 16), Type("float", 32), Type("double", 64)
PTR = Type("ptr", 64)
VOID = Type("void", 0)


def _operator(integer: str, floating: str = "", reflected: bool = False) -> Callable[[Value, Value | float], Value]:
    def apply(self: Value, other: Value | float) -> Value:
        opcode = floating if self.type.is_float else integer
        return self.code.binary(opcode, *((self.like(other), self) if reflected else (self, other)))

    return apply


def _comparison(integer: str, floating: str) -> Callable[[Value, Value | float], Value]:
    return lambda self, other: self.code.compare(floating if self.type.is_float else integer, self, other)


class Value:
    """A register or a constant. Integers count as signed, and comparisons of NaN are false but for `ne`."""

    __slots__ = ("code", "name", "type")

    def __init__(self, code: Code, type: Type, name: str) -> None:
        self.code = code
        self.type = type
        self.name = name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, other: Value | float) -> Value:
        """A number as a constant of this value's type; a value as it is."""
        return other if isinstance(other, Value) else self.code.constant(self.type, other)

    def __neg__(self) -> Value:
        return self.code.emit(self.type, f"fneg {self}") if self.type.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__ = _operator("sub", "fsub")
    __rsub__ = _operator("sub", "fsub", reflected=True)
    __truediv__ = _operator("", "fdiv")
    __rtruediv__ = _operator("", "fdiv", reflected=True)
    __and__ = _operator("and")
    __or__ = _operator("or")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("ashr")
    __lt__ = _comparison("slt", "olt")
    __le__ = _comparison("sle", "ole")
    __gt__ = _comparison("sgt", "ogt")
    __ge__ = _comparison("sge", "oge")
    eq = _comparison("eq", "oeq")
    ne = _comparison("ne", "une")
