"""log, log1p and pow. With x = 2^e m and s = (m - 1) / (m + 1), log(x) = e ln(2) + 2 atanh(s)."""

from __future__ import annotations

import math

from tensorlang.backends.native.llvm import F32, F64, I32, Value
from tensorlang.backends.native.maths import avx512
from tensorlang.backends.native.maths import coefficients as tables
from tensorlang.backends.native.maths.exponential import exp
from tensorlang.backends.native.maths.floats import (
    as_bits,
    as_float,
    clamp,
    exponent_bias,
    fma,
    fraction_bits,
    has_sign,
    horner,
    is_nan,
    magnitude,
    to_whole,
)


def _split_normal(x: Value) -> tuple[Value, Value]:
    code, shift, bits = x.code, fraction_bits(x), as_bits(x)
    above = bits - as_bits(x.like(0.75))
    top = code.cast("trunc", code.binary("lshr", above, x.type.bits - 32), I32)
    return code.cast("sitofp", top >> (shift + 32 - x.type.bits), x.type), as_float(bits - (above & -(1 << shift)))


def _split(x: Value) -> tuple[Value, Value]:
    """`e`, and `m` in [3/4, 3/2). Where the logarithm is not finite, `e + m` is what it should be."""
    code, shift = x.code, fraction_bits(x)
    if code.target.has_avx512:
        mantissa = avx512.mantissa(x)
        return avx512.exponent(x) - avx512.exponent(mantissa), mantissa
    e, m = map(code.slot, _split_normal(x))
    unusual = code.compare("uge", as_bits(x) - (1 << shift), 2 * exponent_bias(x) << shift)  # not positive and normal
    with code.when(code.any(unusual), rarely=True):
        raised, mantissa = _split_normal(code.select(unusual, x * 2.0**shift, x))
        special = code.select(x.eq(0), -math.inf, code.select(x < 0, math.nan, x))
        e.set(code.select(unusual, code.select((x > 0) & (x < 1), raised - shift, special), raised))
        m.set(mantissa)
    return e.get(), m.get()


def log(x: Value) -> Value:
    e, m = _split(x)
    f = m - 1
    s = f / (m + 1)
    square = s * s
    # 2 s = f - s f, which leaves the error of the division in a small term.
    return fma(e, math.log(2), fma(s, fma(horner(square, tables.LOG), square, -f), f))


def log1p(x: Value) -> Value:
    """The logarithm of the rounded sum, corrected to first order for what the rounding lost."""
    code, total = x.code, x + 1
    correction = (x - (total - 1)) / total
    return code.select(total.eq(1), x, log(total) + code.select(is_nan(correction), 0, correction))


def _exact_sum(large: Value, small: Value) -> tuple[Value, Value]:
    """The rounded sum and its error. `large` is zero or has the greater exponent."""
    total = large + small
    return total, small - (total - large)


def _exact_product(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded product of two float64s, and its error."""
    product = a * b
    if a.code.target.has_fma:
        return product, fma(a, b, -product)
    a1, b1 = (as_float((as_bits(x) + (1 << 26)) & -(1 << 27)) for x in (a, b))
    a2, b2 = a - a1, b - b1
    return product, a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2


def _long_log(x: Value) -> tuple[Value, Value]:
    """The logarithm of a float64 as a sum of two, good to about 62 bits. Each `_low` is the error of its namesake."""
    e, m = _split(x)
    f = m - 1
    divisor, divisor_low = _exact_sum(x.like(2), f)
    s = f / divisor
    back, back_low = _exact_product(s, divisor)
    s_low = (f - back - back_low - s * divisor_low) / divisor
    square, square_low = _exact_product(s, s)
    cube, cube_low = _exact_product(square, s)
    term, term_low = _exact_product(cube, x.like(2 / 3))
    term_low += fma(fma(square_low, s, cube_low), 2 / 3, cube * (2.0**-53 / 3))  # 2/3 itself is rounded down
    slope = fma(fma(square, square, square), 2, 2)
    rest = fma(cube * square, horner(square, tables.LOG_TAIL), fma(s_low, slope, term_low))
    series, series_low = _exact_sum(s + s, term)
    high, low = tables.LN2[64]
    total, total_low = _exact_sum(e * high, series)
    total, total_low = _exact_sum(total, rest + fma(e, low, series_low + total_low))
    return x.code.select(magnitude(e) < math.inf, total, e), total_low


def _positive_power(x: Value, y: Value) -> Value:
    """exp(y log(x)). The product needs more precision than the result has."""
    code = x.code
    if x.type.bits == 32:
        return code.cast("fptrunc", exp(code.cast("fpext", y, F64) * log(code.cast("fpext", x, F64))), F32)
    high, low = _long_log(x)
    product, product_low = _exact_product(y, high)
    return exp(product, code.select(magnitude(product) < 1000, fma(y, low, product_low), 0))


def power(x: Value, y: Value) -> Value:
    code = x.code
    y = clamp(y, -(2.0**70), 2.0**70)  # still even, and enough to overflow; but 0 times it is not NaN
    result = _positive_power(magnitude(x), y)
    whole = to_whole(y, "roundeven").eq(y)
    odd = whole & to_whole(y * 0.5, "roundeven").ne(y * 0.5)
    result = code.select(odd & has_sign(x), -result, result)
    result = code.select((x < 0) & (x > -math.inf) & ~whole, math.nan, result)
    return code.select(x.eq(1) | y.eq(0), 1, result)
