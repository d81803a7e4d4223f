"""Coefficients and powers are exact rationals, so that the order in which they meet cannot matter."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from tensorlang.ir.types import DType

Rational: TypeAlias = int | Fraction

_MOST_BITS = 160
_EXPONENTS = {"float16": 14, "bfloat16": 125, "float32": 125, "float64": 1020}


def ratio(a: Rational, b: Rational) -> Rational:
    """`a / b`, as an `int` where it is one, since those are many times quicker."""
    if b == 1:
        return a
    quotient = Fraction(a, b)
    return quotient.numerator if quotient.denominator == 1 else quotient


def magnitude(number: Rational) -> Rational:
    return -number if number < 0 else number


def raised(base: Rational, power: int) -> Rational:
    return base**power if power >= 0 else ratio(1, base**-power)


def fits(number: Rational, dtype: DType) -> bool:
    """Whether a number is in the type's normal range, and short enough to keep computing with."""
    above, below = number.numerator.bit_length(), number.denominator.bit_length()
    return abs(above - below) <= _EXPONENTS[dtype.name] and (above <= _MOST_BITS or below <= _MOST_BITS)


def is_moderate(number: Rational, power: float, dtype: DType) -> bool:
    """Whether a power of a number takes up under a quarter of the type's range."""
    bits = math.log2(abs(number.numerator) or 1) - math.log2(number.denominator)
    return 4 * abs(bits) * power < _EXPONENTS[dtype.name] or not bits


@lru_cache(4096)
def meant(value: float, dtype: DType) -> Rational | None:
    """The number that a float stands for: the simplest of itself, and a decimal and a fraction that round to it."""
    if (number := _as_decimal(value, dtype)) is None or number.denominator == 1:
        return number
    fraction = Fraction(value).limit_denominator(4 ** min(dtype.bytes, 4))
    return fraction if fraction.denominator < number.denominator and _rounded(fraction, dtype) == value else number


def _rounded(number: Rational, dtype: DType) -> float:
    return float(dtype.numpy.type(float(number)))


def _as_decimal(value: float, dtype: DType) -> Rational | None:
    if not math.isfinite(value):
        return None
    with np.errstate(all="ignore"):
        decimals = (f"{value:.{digits}e}" for digits in range(17))
        shortest = next(text for text in decimals if float(dtype.numpy.type(float(text))) == value)
    # A whole number is itself, unless it is too large to have been written out.
    whole = value.is_integer() and abs(value) <= 2 ** (8 * dtype.bytes)
    choices = [Fraction(value)] if whole else [Fraction(value), Fraction(shortest)]
    number = min(choices, key=lambda x: abs(x.numerator) * x.denominator)
    return (number.numerator if number.denominator == 1 else number) if fits(number, dtype) else None


@lru_cache(4096)
def is_writable(number: Rational, dtype: DType) -> bool:
    """Whether this number is a constant of the type, or the shortest decimal for one."""
    return fits(number, dtype) and _as_decimal(_rounded(number, dtype), dtype) == number
