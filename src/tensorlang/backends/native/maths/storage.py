"""How each element type is held in registers and in memory. The half types are computed with as float32."""

from __future__ import annotations

from tensorlang.backends.native.llvm import F32, F64, I1, I8, I16, I32, I64, Code, Type, Value
from tensorlang.backends.native.llvm.values import F16
from tensorlang.backends.native.maths.floats import as_bits, as_float, at_least, at_most, is_nan, magnitude
from tensorlang.ir.types import DType, bfloat16, boolean, float16

_INTEGERS = {1: I8, 2: I16, 4: I32, 8: I64}
_EXPONENT = 0x7F80_0000
_REBIAS = 2.0**112
"""The ratio of a float16 to the float32 that has the same numbers in its exponent and fraction fields."""


def register_type(dtype: DType) -> Type:
    if dtype.is_float:
        return F64 if dtype.bytes == 8 else F32
    return I1 if dtype is boolean else _INTEGERS[dtype.bytes]


def memory_type(dtype: DType) -> Type:
    return register_type(dtype) if dtype.bytes > 2 else _INTEGERS[dtype.bytes]


def from_memory(code: Code, dtype: DType, value: Value) -> Value:
    if dtype is boolean:
        return value.ne(0)
    if dtype is bfloat16:
        return as_float(code.cast("zext", value, I32) << 16)
    return _from_float16(value) if dtype is float16 else value


def to_memory(code: Code, dtype: DType, value: Value) -> Value:
    """A float32 that a half type cannot hold is rounded to it."""
    if dtype is boolean:
        return code.cast("zext", value, I8)
    if dtype is bfloat16:
        return code.cast("trunc", code.binary("lshr", _carry_to_bfloat16(value), 16), I16)
    return _to_float16(value) if dtype is float16 else value


def round_to(dtype: DType, value: Value) -> Value:
    """Round a value in a register of `dtype` to one that `dtype` can hold."""
    if dtype is bfloat16:
        return as_float(_carry_to_bfloat16(value) & 0xFFFF_0000)
    return _from_float16(_to_float16(value)) if dtype is float16 else value


def _carry_to_bfloat16(x: Value) -> Value:
    """Bits whose upper half is the nearest bfloat16, with ties to even."""
    bits = as_bits(x)
    return x.code.select(is_nan(x), bits | 0x40_0000, bits + 0x7FFF + ((bits >> 16) & 1))


def _converts_float16(code: Code) -> bool:
    """Whether the processor does. Elsewhere LLVM would call a library."""
    return code.target.is_arm or "f16c" in code.target.features


def _from_float16(stored: Value) -> Value:
    code = stored.code
    if _converts_float16(code):
        return code.cast("fpext", code.cast("bitcast", stored, F16), F32)
    bits = code.cast("zext", stored, I32)
    fields = (bits & 0x7FFF) << 13
    size = code.select(fields >= 0x7C00 << 13, fields | _EXPONENT, as_bits(as_float(fields) * _REBIAS))
    return as_float(size | ((bits & 0x8000) << 16))


def _to_float16(x: Value) -> Value:
    code = x.code
    if _converts_float16(code):
        return code.cast("bitcast", code.cast("fptrunc", x, F16), I16)
    size = at_most(magnitude(x), 2.0**16)  # which has the fields of infinity
    # Adding a number 2^13 times greater rounds away the 13 bits that do not fit.
    large = at_least(as_float(as_bits(size) & _EXPONENT), 2.0**-14) * 2.0**13
    fields = code.select(is_nan(x), 0x7E00, as_bits((size + large - large) * (1 / _REBIAS)) >> 13)
    return code.cast("trunc", fields | ((as_bits(x) >> 16) & 0x8000), I16)
