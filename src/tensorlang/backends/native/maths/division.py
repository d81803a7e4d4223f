"""Division that rounds down, and its remainder, as NumPy has them."""

from __future__ import annotations

import math
import re

from tensorlang.backends.native.llvm import F32, F64, I32, Value
from tensorlang.backends.native.maths.floats import fma, fraction_bits, magnitude, to_whole, with_sign
from tensorlang.backends.native.maths.lanes import rarely_called


def _uniform(x: Value) -> int:
    """The number in every lane of an integer constant, read as unsigned. It is 0 if there is no such number."""
    match = re.fullmatch(r"(?:splat \(i\d+ )?(\d+)\)?", x.name)
    return int(match[1]) if match else 0


def _truncated_quotient(a: Value, b: Value, signed: bool) -> Value:
    code, bits = a.code, a.type.bits
    if a.type.lanes == 1 or bits == 64:
        return code.binary("sdiv" if signed else "udiv", a, b)
    # Processors divide vectors only of floats. With bits to spare, rounding cannot carry a quotient to an integer.
    x, y = (code.cast("sitofp" if signed else "uitofp", v, F64 if bits == 32 else F32) for v in (a, b))
    return code.cast("trunc", code.cast("fptosi" if signed or bits < 32 else "fptoui", x / y, I32), a.type)


def divide_integers(a: Value, b: Value, signed: bool) -> tuple[Value, Value]:
    """The quotient and the remainder. Both are 0 for a divisor of 0, and the quotient wraps."""
    code, bits, known = a.code, a.type.bits, _uniform(b)
    if 0 < known < 1 << (bits - signed):
        if known.bit_count() == 1:
            return code.binary("ashr" if signed else "lshr", a, known.bit_length() - 1), a & (known - 1)
        flip = a >> (bits - 1) if signed else a.like(0)  # floor(a / b) = ~(~a / b)
        quotient = code.binary("udiv", a ^ flip, b) ^ flip
        return quotient, a - quotient * b
    # The divisors that can trap, 0 and -1, both give the quotient a * b, and leave nothing over as 1 does.
    traps = b.eq(0) | b.eq(-1) if signed else b.eq(0)
    safe = code.select(traps, 1, b)
    quotient = _truncated_quotient(a, safe, signed)
    remainder = a - quotient * safe
    if signed:
        rounded_up = remainder.ne(0) & ((remainder ^ b) < 0)
        quotient = code.select(rounded_up, quotient - 1, quotient)
        remainder = code.select(rounded_up, remainder + b, remainder)
    return code.select(traps, -a & b if signed else 0, quotient), remainder


def _long_division(a: Value, b: Value) -> Value:
    """The remainder of two magnitudes, a bit at a time. Every step is exact."""
    code = a.code
    rest, step = code.slot(code.select((a < math.inf) & (b > 0), a, math.nan)), code.slot(b)
    with code.repeat(lambda: code.any(step.get() * 2 <= rest.get())):
        step.set(code.select(step.get() * 2 <= rest.get(), step.get() * 2, step.get()))
    with code.repeat(lambda: code.any(rest.get() >= b)):
        now, size = rest.get(), step.get()
        rest.set(code.select((now >= size) & (now >= b), now - size, now))
        step.set(size * 0.5)
    return rest.get()


def _remainder(a: Value, b: Value) -> Value:
    """The exact remainder of two magnitudes."""
    code = a.code
    if not code.target.has_fma:
        return rarely_called(_long_division, a, b)
    quotient = to_whole(a / b, "trunc")  # right, or one too great
    rest = fma(-quotient, b, a)
    result = code.slot(code.select(a < b, a, code.select(rest < 0, rest + b, rest)))
    with code.when(code.any((quotient >= 2.0 ** fraction_bits(a)) & (b > 0)), rarely=True):
        result.set(rarely_called(_long_division, a, b))
    return result.get()


def divide_floats(a: Value, b: Value) -> tuple[Value, Value]:
    """The quotient and the remainder, which has the sign of `b`."""
    code = a.code
    rest = with_sign(_remainder(magnitude(a), magnitude(b)), a)
    rounded_up = code.compare("one", rest, 0) & ((b < 0) ^ (rest < 0))
    nearly = (a - rest) / b
    nearly = code.select(rounded_up, nearly - 1, nearly)
    whole = to_whole(nearly, "floor")
    quotient = with_sign(code.select(nearly - whole > 0.5, whole + 1, whole), a / b)
    return code.select(b.eq(0), a / b, quotient), with_sign(code.select(rounded_up, rest + b, rest), b)
