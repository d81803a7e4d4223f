"""How far a correct result may lie from the reference's, measured for each element.

A shadow run is the reference with each rounding replaced by a random error of its size: a unit or two in the last
place of a result, or of the sum of its terms' magnitudes. What the shadows never move must match, and the rest may
differ by `MARGIN` times the most that it moved. So the bound follows cancellation and jumps, and is slack nowhere else.
"""

from contextlib import contextmanager
from unittest import mock

import ml_dtypes
import numpy as np

from tensorlang.backends.reference import interpreter
from tensorlang.ir.node import evaluate
from tensorlang.ir.types import type_of

MARGIN = 4
MOST_SHADOWS = 40

_ROUNDED_ONCE = {"add", "sub", "mul", "div", "chain_mul", "chain_div", "sqrt", "convert"}
_FUNCTIONS = {"exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "sigmoid", "erf", "atan2", "pow"}
_SUMS = {"dot", "conv", "overlap_add"}


def _error(op, arrays, attrs, type, value):
    """The size of the error that a back end may make in one primitive, or None if it may make none."""
    own, wide = (ml_dtypes.finfo(dtype.numpy) for dtype in (type.dtype, type.dtype.wide))
    unit = float(own.eps) * abs(value) + float(own.smallest_subnormal) * (value != 0)
    if op.name in _ROUNDED_ONCE:
        precise = np.longdouble if own.bits == 64 else np.float64
        return unit * (op.evaluate(*(array.astype(precise) for array in arrays), **attrs) != value)
    if op.name in _FUNCTIONS:
        return unit
    if attrs.get("combine") == "mul":
        return unit * (arrays[0].size / max(1, value.size) if op.name == "reduce" else value.shape[-1]) ** 0.5
    if op.name in _SUMS or attrs.get("combine") == "add" or attrs.get("add"):
        # Updates and running totals may be rounded after each term.
        eps = float(wide.eps if op.name in ("dot", "conv", "reduce") else own.eps)

        def total(of):
            terms = [of(array) if type_of(array).dtype.is_float else array for array in arrays]
            return evaluate(op, terms, attrs, type).astype(np.float64)

        # Terms of one sign make a total that is large at every step, so its roundings pile up.
        return unit + eps * (total(abs) + abs(value) * total(np.ones_like) ** 0.5 / 2)
    return None


@contextmanager
def shadowed(seed):
    numbers = np.random.default_rng(seed)

    def roughly(op, arrays, attrs, type):
        result = evaluate(op, arrays, attrs, type)
        if not type.dtype.is_float or not arrays:
            return result
        with np.errstate(all="ignore"):
            value = result.astype(np.float64)
            if (error := _error(op, arrays, attrs, type, value)) is None:
                return result
            moved = value + error * numbers.uniform(-2, 2, value.shape)
            return np.where(np.isfinite(error), moved, value).astype(result.dtype)

    with mock.patch.object(interpreter, "evaluate", roughly):
        yield


def _distance(a, b):
    """Zero between equal elements and between NaNs, and infinite between a NaN and a number."""
    if not type_of(b).dtype.is_float:
        return np.where(a == b, 0, np.maximum(1, abs(a.astype(np.float64) - b.astype(np.float64))))
    a, b = a.astype(np.float64), b.astype(np.float64)
    with np.errstate(invalid="ignore"):
        gap = abs(a - b)
    if np.isfinite(gap).all():
        return gap
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.where(np.isnan(gap), np.inf, gap))


def _least_bound(expected):
    """What needs no shadow: a few roundings of a typical element."""
    dtype = type_of(expected).dtype
    if not dtype.is_float or not expected.size:
        return np.zeros(expected.shape)
    sizes, facts = np.nan_to_num(abs(expected.astype(np.float64)), posinf=0), ml_dtypes.finfo(dtype.wide.numpy)
    return 8 * float(facts.eps) * (sizes + sizes.mean()) + float(facts.tiny)


def assert_within_rounding(found, expected, again):
    """Compare dicts of arrays. `again` repeats what gave `expected`, which is done only until all is explained."""
    gaps = {}
    for name, b in expected.items():
        a = found[name]
        assert (a.dtype, a.shape) == (b.dtype, b.shape), f"{name} is {type_of(a)}, not {type_of(b)}"
        if a.tobytes() != b.tobytes():
            gaps[name] = _distance(a, b), _least_bound(b)
    for trial in range(MOST_SHADOWS + 1):
        if not (gaps := {name: (gap, bound) for name, (gap, bound) in gaps.items() if (gap > bound).any()}):
            return
        if trial < MOST_SHADOWS:
            with shadowed(trial):
                shadow = again()
            for name, (gap, bound) in gaps.items():
                if name in shadow:
                    gaps[name] = gap, np.maximum(bound, MARGIN * _distance(shadow[name], expected[name]))
    name, (gap, bound) = next(iter(gaps.items()))
    at = tuple(map(int, np.unravel_index(np.argmax(np.where(gap > bound, gap, 0)), gap.shape)))
    raise AssertionError(
        f"{name}, {type_of(found[name])}, is wrong in {(gap > bound).sum()} elements: "
        f"{found[name][at]} at {at} should be {expected[name][at]} within {bound[at]:.3g}"
    )
