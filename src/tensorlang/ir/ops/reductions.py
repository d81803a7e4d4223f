"""Primitives that work along axes: reductions, running totals and sorting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlang.ir.node import Node, Op, constant, mark, param
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.control import counter_for, loop
from tensorlang.ir.ops.indexing import gather
from tensorlang.ir.ops.views import (
    BROADCAST,
    PAD,
    broadcast,
    full,
    move_axis,
    pad,
    positions_type,
    reshape,
    reverse,
    size_value,
    slice_,
    slice_axis,
    transpose,
    zeros,
)
from tensorlang.ir.rules import Forward, Linear
from tensorlang.ir.sizes import Shape, product
from tensorlang.ir.types import Array, DType, TensorType, int32

_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
}


def identity(combine: str, dtype: DType) -> Any:
    """The result of combining no elements. `and` and `or` reduce booleans only."""
    if combine not in ("max", "min"):
        return int(combine in ("mul", "and"))
    least, greatest = (-np.inf, np.inf) if dtype.is_float else dtype.limits
    return least if combine == "max" else greatest


def _precise(x: Array) -> Any:
    return np.float64 if x.dtype.kind == "f" else x.dtype


def _infer_reduce(x: Node, combine: str, axes: tuple[int, ...]) -> TensorType:
    return TensorType(x.dtype, tuple(size for axis, size in enumerate(x.shape) if axis not in axes))


def _simplify_reduce(x: Node, combine: str, axes: tuple[int, ...]) -> Node | None:
    result = _infer_reduce(x, combine, axes)
    if 0 in x.shape:
        return full(result, identity(combine, x.dtype))
    return reshape(x, result.shape) if all(x.shape[axis] == 1 for axis in axes) else None


REDUCE = Op(
    "reduce",
    _infer_reduce,
    lambda x, combine, axes: _UFUNCS[combine].reduce(x, axes, _precise(x)),
    _simplify_reduce,
)
CUMULATE = Op("cumulate", lambda x, combine: x.type, lambda x, combine: _UFUNCS[combine].accumulate(x, -1, _precise(x)))
ARGSORT = Op(
    "argsort",
    lambda x: TensorType(positions_type(x.shape[-1], int32), x.shape),
    lambda x: np.argsort(x, kind="stable"),
    bounds=lambda x: (0, x.shape[-1] - 1) if isinstance(x.shape[-1], int) else None,
)


def reduce(x: Node, combine: str, axes: Sequence[int]) -> Node:
    """Combine the elements along `axes` with the element-wise primitive of that name, and drop those axes."""
    return REDUCE(x, combine=combine, axes=tuple(sorted(axes)))


def cumulate(x: Node, combine: str) -> Node:
    """Running totals along the last axis, each including its own element."""
    return CUMULATE(x, combine=combine)


def argsort(x: Node) -> Node:
    """The positions that sort the last axis: ascending, stable, NaN last."""
    return ARGSORT(x)


def sum_to(g: Node, shape: Shape) -> Node:
    """The transpose of broadcasting from `shape`."""
    aligned = (1,) * (g.rank - len(shape)) + shape
    axes = [axis for axis in range(g.rank) if aligned[axis] != g.shape[axis]]
    # A sign, or a divisor that is the same along the sum, is cheaper to apply afterwards.
    negated = g.op is e.neg
    g = g.args[0] if negated else g
    if g.op is e.chain_div and g.args[1].op is BROADCAST and g.args[1].args[0].shape == shape:
        total = e.chain_div(reshape(reduce(g.args[0], "add", axes), shape), g.args[1].args[0])
    else:
        total = reshape(reduce(g, "add", axes), shape)
    return e.neg(total) if negated else total


def _transpose_pad(
    g: Node, index: int, x: Node, fill: Node, starts: Shape, shape: Shape, steps: tuple[int, ...]
) -> Node:
    if index == 0:
        return slice_(g, starts, x.shape, steps)
    inside = pad(broadcast(constant(True), x.shape), constant(False), starts, shape, steps)
    return sum_to(e.select(inside, 0, g), ())


def _repeat(reduced: Node, x: Node, axes: Sequence[int]) -> Node:
    """The result of reducing `x` along `axes`, in the shape of `x`."""
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return broadcast(reshape(reduced, kept) if reduced.rank else reduced, x.shape)


def _forward_extreme(t: Node, out: Node, x: Node, combine: str, axes: tuple[int, ...]) -> Node:
    """The mean of the tangents of the elements that tie."""
    ties = e.equal(x, _repeat(out, x, axes))
    return e.chain_div(reduce(e.select(ties, t, 0), "add", axes), reduce(e.convert(ties, x.dtype), "add", axes))


def _product_before(x: Node) -> Node:
    shifted = pad(x, constant(1, x.dtype), (0,) * (x.rank - 1) + (1,), (*x.shape[:-1], x.shape[-1] + 1))
    return cumulate(slice_axis(shifted, x.rank - 1, 0, x.shape[-1]), "mul")


def _forward_product(t: Node, out: Node, x: Node, combine: str, axes: tuple[int, ...]) -> Node:
    """Each tangent times the product of the other elements, which needs no division and so is exact at zeros."""
    order = [*(axis for axis in range(x.rank) if axis not in axes), *axes]
    t, x = (reshape(transpose(v, order), (*out.shape, product(x.shape[axis] for axis in axes))) for v in (t, x))
    last = [out.rank]
    others = e.mul(_product_before(x), reverse(_product_before(reverse(x, last)), last))
    return reduce(e.times(t, others), "add", last)


def _recurrence(step: Callable[..., Node], first: Node, *sequences: Node) -> Node:
    """Each `state = step(state, *entries)` along the last axis."""
    sequences = tuple(move_axis(x, x.rank - 1, 0) for x in sequences)
    count, since = size_value(sequences[0].shape[0]), mark()
    counter, state = counter_for(count), param(first.type)
    following = step(state, *(gather(x, [counter]) for x in sequences))
    (states,) = loop(count, counter, [(state, first, following)], [following], since)[1]
    return move_axis(states, 0, first.rank)


def _forward_running_product(t: Node, out: Node, x: Node, combine: str) -> Node:
    first = zeros(TensorType(x.dtype, x.shape[:-1]))
    return _recurrence(lambda state, a, b: e.add(e.times(state, a), b), first, x, e.times(t, _product_before(x)))


def _forward_running_extreme(t: Node, out: Node, x: Node, combine: str) -> Node:
    last, first = x.rank - 1, zeros(TensorType(x.dtype, x.shape[:-1]))
    shifted = pad(out, constant(np.nan, x.dtype), (0,) * last + (1,), (*x.shape[:-1], x.shape[-1] + 1))
    holds, ties = e.equal(out, slice_axis(shifted, last, 0, x.shape[-1])), e.equal(x, out)
    sums, counts = (
        _recurrence(lambda state, goes_on, term: e.add(e.select(goes_on, state, 0), term), first, holds, terms)
        for terms in (e.select(ties, t, 0), e.convert(ties, x.dtype))
    )
    return e.chain_div(sums, counts)


BROADCAST.derivative = Linear(lambda g, _, x, shape: sum_to(g, x.shape))
PAD.derivative = Linear(_transpose_pad)
REDUCE.derivative = {
    "add": Linear(lambda g, _, x, combine, axes: _repeat(g, x, axes)),
    "mul": Forward(_forward_product),
    "max": Forward(_forward_extreme),
    "min": Forward(_forward_extreme),
}
CUMULATE.derivative = {
    "add": Linear(lambda g, _, x, combine: reverse(cumulate(reverse(g, [g.rank - 1]), "add"), [g.rank - 1])),
    "mul": Forward(_forward_running_product),
    "max": Forward(_forward_running_extreme),
    "min": Forward(_forward_running_extreme),
}
REDUCE.batch = lambda _, x, combine, axes: reduce(x, combine, [axis + 1 for axis in axes])
CUMULATE.batch = lambda _, x, combine: cumulate(x, combine)
ARGSORT.batch = lambda _, x: argsort(x)
