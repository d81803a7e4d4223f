"""exp and the functions made from it. All but `erf` split x into `n ln(2) + r`, with a small `r`."""

from __future__ import annotations

import math

from tensorlang.backends.native.llvm import Value
from tensorlang.backends.native.maths import avx512
from tensorlang.backends.native.maths import coefficients as tables
from tensorlang.backends.native.maths.floats import (
    as_bits,
    as_float,
    at_most,
    clamp,
    exponent_bias,
    fma,
    fraction_bits,
    horner,
    magnitude,
    rounder,
    with_sign,
)

_LN2 = math.log(2)
_SATURATED = 40.0
"""From here on, exp(-x) is lost beside 1 in either precision."""


def _split(x: Value, offset: float, tail: Value | None = None) -> tuple[Value, Value, Value]:
    """`offset + n`, `n` and `r`. The size of `offset` decides to what `n` is rounded."""
    key = fma(x, 1 / _LN2, offset)
    n = key - offset
    high, low = tables.LN2[x.type.bits]
    r = fma(n, -low, fma(n, -high, x))
    return key, n, r if tail is None else r + tail


def _power_of_two(key: Value) -> Value:
    """The float whose exponent field is the lowest bits of `key`. A field of 0 makes 0."""
    return as_float(as_bits(key) << fraction_bits(key))


def _exp_near_zero(r: Value) -> Value:
    return fma(horner(r, tables.EXP), r, 1)


def _exp_by_table(x: Value, tail: Value | None = None) -> Value:
    powers = tables.POWERS_OF_TWO[x.type.bits]
    key, n, r = _split(x, rounder(x) / len(powers), tail)
    power = avx512.look_up(powers, key)
    # A huge x leaves junk in r, but a polynomial of even degree stays positive and so is scaled to infinity.
    result = avx512.scale(fma(power * r, horner(r, tables.EXP_NEAR), power), n)
    vanishes = -(exponent_bias(x) + fraction_bits(x) + 1) * _LN2
    return x.code.select(x.code.compare("uge", x, vanishes), result, 0)


def exp(x: Value, tail: Value | None = None) -> Value:
    """exp(x + tail), where `tail` is no more than a rounding error of `x`."""
    if x.code.target.has_avx512:
        return _exp_by_table(x, tail)
    # 2^n is applied as two factors, to reach both subnormals and infinity. At the lower limit they are exact
    # zeros, so -inf takes none of the processor's slow paths.
    reach = 2 * exponent_bias(x)
    key, _, r = _split(clamp(x, -reach * _LN2, reach * _LN2), rounder(x) + reach, tail)
    first = (as_bits(key) >> 1) << fraction_bits(x)
    second = as_bits(_power_of_two(key)) - first
    return _exp_near_zero(r) * as_float(first) * as_float(second)


def sigmoid(x: Value) -> Value:
    """exp(x) / (1 + exp(x)), which stays accurate down through the subnormals."""
    if x.code.target.has_avx512:
        grown = _exp_by_table(at_most(x, _SATURATED))
        return grown / (grown + 1)
    # With both terms 2^64 times greater, one factor for 2^n is enough.
    bias = exponent_bias(x) + 64
    key, _, r = _split(clamp(x, -bias * _LN2, _SATURATED), rounder(x) + bias)
    grown = _exp_near_zero(r) * _power_of_two(key)
    return grown / (grown + 2.0**64)


def expm1(x: Value) -> Value:
    """2^n expm1(r) + 2^n - 1, worked out at half size since 2^n alone may overflow."""
    bias = exponent_bias(x)
    key, _, r = _split(clamp(x, -_SATURATED, (bias + 1.25) * _LN2), rounder(x) + bias - 1)
    half_power = _power_of_two(key)
    half = fma(half_power, fma(r * r, horner(r, tables.EXPM1), r), half_power - 0.5)
    return x.code.select(magnitude(x) < 2.0**-60, x, half + half)


def tanh(x: Value) -> Value:
    """By the addition formula, from tanh(r) = r / q. That takes one division and a very short polynomial for q."""
    if x.code.target.has_avx512 and x.type.bits == 32:
        size = at_most(magnitude(x), 10)
        known = avx512.look_up(tables.TANH_OF_HALVES[32], size + rounder(x) / 2)
        r = avx512.beyond_halves(size)
        square = r * r
        q = fma(horner(square, tables.COTH_WIDE), square, 1)
        return with_sign(fma(known, q, r) / fma(known, r, q), x)
    # With 2 |x| = n ln(2) + 2 r and u = (2^n - 1) / 2, tanh |x| = (u (q + r) + r) / (u (q + r) + q).
    size, offset = at_most(magnitude(x), _SATURATED / 2), rounder(x) + exponent_bias(x) - 1
    key = fma(size, 2 / _LN2, offset)
    r = fma(key - offset, -_LN2 / 2, size)
    square = r * r
    q = fma(horner(square, tables.COTH), square, 1)
    u, total = _power_of_two(key) - 0.5, q + r
    return with_sign(fma(u, total, r) / fma(u, total, q), x)


def erf(x: Value) -> Value:
    size = at_most(magnitude(x), 4 if x.type.bits == 32 else 6)
    near = fma(horner(size * size, tables.ERF), size, size)
    far = 1 - exp(horner(size - 1, tables.ERFC))
    return with_sign(x.code.select(size > 1, far, near), x)
