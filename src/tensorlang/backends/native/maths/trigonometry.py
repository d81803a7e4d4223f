"""sin, cos and atan2. The first two find an angle within a quarter turn of zero whose sine is the answer."""

from __future__ import annotations

import math
from contextlib import nullcontext

from tensorlang.backends.native.llvm import Value
from tensorlang.backends.native.maths import coefficients as tables
from tensorlang.backends.native.maths.floats import (
    as_bits,
    as_float,
    clamp,
    estrin,
    fma,
    fraction_bits,
    has_sign,
    horner,
    magnitude,
    rounder,
    with_sign,
)
from tensorlang.backends.native.maths.huge_angles import reduce_huge
from tensorlang.backends.native.maths.lanes import rarely_called


def _reduce(x: Value, cosine: bool) -> tuple[Value, Value]:
    """The angle, and an earlier value that is as good for finding its square."""
    code, offset = x.code, rounder(x)
    key = fma(x, 1 / math.pi, 0.5) + offset if cosine else fma(x, 1 / math.pi, offset)
    n = key - offset - 0.5 if cosine else key - offset
    if code.target.has_fma:
        pieces, limit = tables.PI, 2.0 ** (fraction_bits(x) - 6)
    else:
        pieces, limit = tables.PI_SHORT, 2.0 ** (fraction_bits(x) // 2 + 1)
    early = r = x
    for piece in pieces[x.type.bits]:
        early, r = r, fma(n, -piece, r)
    # An odd number of half turns changes the sign.
    angle, rough = code.slot(as_float(as_bits(r) ^ (as_bits(key) << (x.type.bits - 1)))), code.slot(early)
    huge = magnitude(x) >= limit
    with code.when(code.any(huge), rarely=True):
        exact = rarely_called(reduce_huge, x, x.like(cosine))
        for slot in (angle, rough):
            slot.set(code.select(huge, exact, slot.get()))
    return angle.get(), rough.get()


def _sine(angle: Value, rough: Value) -> Value:
    square = rough * rough
    cube = fma(square, angle, 0)  # never -0, which would make sin(-0) positive
    result = fma(cube, estrin(square, tables.SIN[angle.type.bits]), angle)
    # In float32 with fused steps, every angle has been tried, and none rounds to more than 1.
    return result if angle.type.bits == 32 and angle.code.target.has_fma else clamp(result, -1, 1)


def sin(x: Value) -> Value:
    code = x.code
    angle, rough = code.slot(x), code.slot(x)
    # Scalar code is mostly a recurrence, where a predicted branch round the reduction halves the latency.
    # The reduction leaves such small angles as they are, so vectors get the same bits.
    with code.when(magnitude(x) > 1.57) if x.type.lanes == 1 else nullcontext():
        for slot, value in zip((angle, rough), _reduce(x, cosine=False)):
            slot.set(value)
    return _sine(angle.get(), rough.get())


def cos(x: Value) -> Value:
    return _sine(*_reduce(x, cosine=True))


def atan2(y: Value, x: Value) -> Value:
    """The angle in the first octant, reflected into place."""
    code, rise, run = x.code, magnitude(y), magnitude(x)
    steep = rise > run
    ratio = code.select(steep, run, rise) / code.select(steep, rise, run)
    ratio = code.select(rise.eq(run), code.select(run.eq(0), run, 1), ratio)  # 0 / 0 and inf / inf
    square = ratio * ratio
    angle = fma(square * ratio, horner(square, tables.ATAN), ratio)
    angle = code.select(steep, math.pi / 2 - angle, angle)
    return with_sign(code.select(has_sign(x), math.pi - angle, angle), y)
