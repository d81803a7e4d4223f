"""Small steps on float32 and float64 values that the functions are built from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tensorlang.backends.native.llvm import F32, F64, I32, I64, Value


def fraction_bits(x: Value) -> int:
    return 23 if x.type.bits == 32 else 52


def exponent_bias(x: Value) -> int:
    return 127 if x.type.bits == 32 else 1023


def rounder(x: Value) -> float:
    """Adding this rounds a smaller float to an integer, and leaves that integer in the sum's lowest bits."""
    return 1.5 * 2.0 ** fraction_bits(x)


def as_bits(x: Value) -> Value:
    return x.code.cast("bitcast", x, I32 if x.type.bits == 32 else I64)


def as_float(bits: Value) -> Value:
    return bits.code.cast("bitcast", bits, F32 if bits.type.bits == 32 else F64)


def is_constant(x: Value) -> bool:
    return not x.name.startswith("%")


def is_nan(x: Value) -> Value:
    return x.code.compare("uno", x, 0)


def has_sign(x: Value) -> Value:
    """Whether the sign bit is set, as it is in -0."""
    return as_bits(x) < 0


def magnitude(x: Value) -> Value:
    return x.code.intrinsic("fabs", x)


def with_sign(x: Value, sign: Value) -> Value:
    return x.code.intrinsic("copysign", x, sign)


def fma(a: Value, b: Value | float, c: Value | float) -> Value:
    return a.code.multiply_add(a, b, c)


def at_most(x: Value, limit: Value | float) -> Value:
    """The lesser of the two in one instruction. A NaN in `x` is passed on."""
    code = x.code
    return code.intrinsic("minimum", x, limit) if code.target.is_arm else code.select(x > limit, limit, x)


def at_least(x: Value, limit: Value | float) -> Value:
    """The greater of the two in one instruction. A NaN in `x` is passed on."""
    code = x.code
    return code.intrinsic("maximum", x, limit) if code.target.is_arm else code.select(x < limit, limit, x)


def clamp(x: Value, low: float, high: float) -> Value:
    return at_least(at_most(x, high), low)


def horner(x: Value, table: Mapping[int, Sequence[float]]) -> Value:
    """The polynomial that `table` has for the width of `x`, in the fewest instructions."""
    *rest, last = table[x.type.bits]
    total = x.like(last)
    for coefficient in reversed(rest):
        total = fma(total, x, coefficient)
    return total


def estrin(x: Value, coefficients: Sequence[float]) -> Value:
    """A polynomial in the shortest chain of dependent instructions."""
    terms = [x.like(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        terms = [fma(terms[i + 1], x, terms[i]) if i + 1 < len(terms) else terms[i] for i in range(0, len(terms), 2)]
        x = x * x if len(terms) > 1 else x
    return terms[0]


def to_whole(x: Value, how: str) -> Value:
    """Round by `floor`, `ceil`, `trunc` or `roundeven`."""
    code = x.code
    if not code.target.is_x86 or "sse4.1" in code.target.features:
        return code.intrinsic(how, x)
    # Here LLVM would call the C library.
    size, whole_from = magnitude(x), 2.0 ** fraction_bits(x)
    nearest = code.select(size < whole_from, size + whole_from - whole_from, size)
    if how == "trunc":
        nearest = code.select(nearest > size, nearest - 1, nearest)
    nearest = with_sign(nearest, x)
    if how == "floor":
        return code.select(nearest > x, nearest - 1, nearest)
    if how == "ceil":
        return with_sign(code.select(nearest < x, nearest + 1, nearest), x)
    return nearest
