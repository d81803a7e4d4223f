"""Changing a value's element type."""

from __future__ import annotations

from tensorlang.backends.native.llvm import F32, F64, I32, Value
from tensorlang.backends.native.maths.floats import as_bits, as_float, at_least, is_nan, magnitude
from tensorlang.backends.native.maths.storage import from_memory, memory_type, register_type, round_to, to_memory
from tensorlang.ir.types import DType, bfloat16, boolean


def bitcast(x: Value, given: DType, gives: DType) -> Value:
    code = x.code
    return from_memory(code, gives, code.cast("bitcast", to_memory(code, given, x), memory_type(gives)))


def convert(x: Value, given: DType, gives: DType) -> Value:
    code, type = x.code, register_type(gives)
    if given is gives:
        return x
    if gives is boolean:
        return x.ne(0)
    if gives.is_integer and given.is_float:
        return _saturate(x, gives)
    if gives.is_integer:
        return code.cast("trunc" if type.bits < x.type.bits else "sext" if given.kind == "int" else "zext", x, type)
    if not given.is_float:
        # An integer that float32 must round is infinite as a float16, but not as a bfloat16.
        if gives is bfloat16 and given.bytes > 2:
            x, type = _fit_float64(x, given), F64
        x = code.cast("sitofp" if given.kind == "int" else "uitofp", x, type)
    if gives.bytes == 2:
        return round_to(gives, _fit_float32(x))
    return code.cast("fpext" if type.bits > x.type.bits else "fptrunc", x, type)


def _saturate(x: Value, dtype: DType) -> Value:
    """LLVM's own saturating conversion works a lane at a time on x86."""
    code, type, (least, greatest) = x.code, register_type(dtype), dtype.limits
    inside = code.select(is_nan(x), 0, at_least(x, least)) if least else code.select(x > 0, x, 0)
    if type.bits < 32:
        whole = code.cast("trunc", code.cast("fptosi", inside, I32), type)
    else:
        whole = code.cast("fptosi" if least else "fptoui", inside, type)
    return code.select(x >= greatest + 1, greatest, whole)


# Rounding twice gives the same as rounding once if the first rounds to odd: it sets the last bit when it is inexact.


def _fit_float64(x: Value, dtype: DType) -> Value:
    """An integer, rounded to odd so that a float64 holds it."""
    if dtype.bytes < 8:
        return x
    fits = x.code.compare("ult", x + 2**52 if dtype.kind == "int" else x, 2**53)
    return x.code.select(fits, x, (x | ((x & 0x7FF) + 0x7FF)) & ~0x7FF)


def _fit_float32(x: Value) -> Value:
    """A float as a float32, rounded to odd."""
    if x.type.bits == 32:
        return x
    code = x.code
    nearest = code.cast("fptrunc", x, F32)
    back = code.cast("fpext", nearest, F64)
    truncated = as_bits(nearest) - code.cast("zext", magnitude(back) > magnitude(x), I32)
    return as_float(truncated | code.cast("zext", back.ne(x), I32))
