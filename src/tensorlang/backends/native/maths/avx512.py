"""AVX-512 instructions that LLVM does not choose by itself, at any lane count."""

from __future__ import annotations

from collections.abc import Sequence

from tensorlang.backends.native.llvm import I8, I16, I32, Type, Value
from tensorlang.backends.native.maths.floats import as_bits
from tensorlang.backends.native.maths.lanes import in_groups

_CURRENT_ROUNDING = 4


def _suffix(type: Type) -> str:
    return f"{'ps' if type.bits == 32 else 'pd'}.{type.bits * type.lanes}"


def _instruction(name: str, *operands: Value, immediate: int | None = None) -> Value:
    code, type = operands[0].code, operands[0].type
    width = min(max(type.bits * type.lanes, 128), 512)

    def call(*group: Value) -> Value:
        x = group[0]
        options = [] if immediate is None else [code.constant(I32, immediate)]
        every_lane = code.constant(I16 if x.type.lanes == 16 else I8, -1)
        rounding = [code.constant(I32, _CURRENT_ROUNDING)] if width == 512 else []
        arguments = [*group, *options, x.like(0), every_lane, *rounding]
        return code.external(f"llvm.x86.avx512.mask.{name}.{_suffix(x.type)}", x.type, *arguments)

    return in_groups(width // type.bits, call, *operands)


def scale(x: Value, power: Value) -> Value:
    """`x * 2^floor(power)`. A `power` of infinity gives infinity even if `x` is NaN."""
    return _instruction("scalef", x, power)


def exponent(x: Value) -> Value:
    """`floor(log2(abs(x)))`, for subnormals, zero and infinity too."""
    return _instruction("getexp", x)


def mantissa(x: Value) -> Value:
    """`x` scaled by a power of two into [3/4, 3/2): 1 for zero and infinity, and NaN below zero."""
    return _instruction("getmant", x, immediate=0b1111)


def beyond_halves(x: Value) -> Value:
    """`x` less the nearest multiple of 1/2, with ties to even."""
    return _instruction("reduce", x, immediate=0b0001_1000)


def extreme(name: str, a: Value, b: Value) -> Value:
    """`max` or `min`, which is `b` if either is NaN. Unlike a `select`, LLVM does not merge it with the next one."""
    code, type = a.code, a.type.times(512 // a.type.bits)
    function, rounding = f"llvm.x86.avx512.{name}.{_suffix(type)}", code.constant(I32, _CURRENT_ROUNDING)
    return in_groups(type.lanes, lambda *group: code.external(function, type, *group, rounding), a, b)


def look_up(table: Sequence[float], key: Value) -> Value:
    """The entry that the lowest bits of the float `key` name, in a table that fills two registers."""
    code, lanes = key.code, len(table) // 2
    low, high = (code.vector(key.type.times(1), half) for half in (table[:lanes], table[lanes:]))
    name = f"llvm.x86.avx512.vpermi2var.{_suffix(low.type)}"
    return in_groups(lanes, lambda group: code.external(name, low.type, low, as_bits(group), high), key)
