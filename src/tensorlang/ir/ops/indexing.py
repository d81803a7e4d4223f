"""Reading and writing at run-time positions.

Positions index the leading axes, one tensor for each, all of one shape. They must be in bounds on every path,
even a failing one, which is what `checks.position` gives; so these primitives themselves cannot fail.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorlang.ir.node import Node, Op
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.views import (
    Mapped,
    broadcast,
    broadcast_shapes,
    iota,
    move_axis,
    reshape,
    same_bounds,
    spread_lanes,
    with_lanes,
    zeros,
)
from tensorlang.ir.rules import Linear
from tensorlang.ir.sizes import product
from tensorlang.ir.types import Array, TensorType


def _infer_gather(x: Node, *positions: Node) -> TensorType:
    assert all(p.dtype.is_integer and p.shape == positions[0].shape for p in positions)
    return TensorType(x.dtype, positions[0].shape + x.shape[len(positions) :])


def _evaluate_gather(x: Array, *positions: Array) -> Array:
    if x.size == 0:  # no position is in bounds, so nothing uses the value
        return np.zeros(positions[0].shape + x.shape[len(positions) :], x.dtype)
    return x[positions]


def _infer_scatter(x: Node, updates: Node, *positions: Node, add: bool) -> TensorType:
    assert updates.type == _infer_gather(x, *positions)
    return x.type


def _evaluate_scatter(x: Array, updates: Array, *positions: Array, add: bool) -> Array:
    result = x.copy()
    if add:
        np.add.at(result, positions, updates)
    else:
        flat = tuple(p.ravel() for p in positions)
        result[flat] = updates.reshape(-1, *x.shape[len(positions) :])
    return result


def _transpose_scatter(g: Node, index: int, x: Node, updates: Node, *positions: Node, add: bool) -> Node:
    if index == 0:
        return g if add else scatter(g, zeros(updates.type), positions)
    shape = positions[0].shape
    if add or product(shape) == 1:
        return gather(g, positions)
    # Of the updates at one position, only the last is in the result.
    numbers = reshape(iota(product(shape)), shape)
    last = scatter(zeros(TensorType(numbers.dtype, x.shape[: len(positions)])), numbers, positions)
    kept = reshape(e.equal(gather(last, positions), numbers), shape + (1,) * (x.rank - len(positions)))
    return e.select(kept, gather(g, positions), 0)


def _by_lane(positions: Sequence[Node]) -> list[Node]:
    """Positions with lanes, after one that picks each lane's own part."""
    lanes, *shape = positions[0].shape
    return [spread_lanes(iota(lanes), tuple(shape)), *positions]


def _batch_gather(mapped: Mapped, x: Node, *positions: Node) -> Node:
    if not any(mapped[1:]):
        return move_axis(gather(move_axis(x, 0, len(positions)), positions), positions[0].rank, 0)
    in_lanes = with_lanes(mapped[1:], positions)
    return gather(x, _by_lane(in_lanes) if mapped[0] else in_lanes)


def _batch_scatter(mapped: Mapped, *operands: Node, add: bool) -> Node:
    x, updates, *positions = with_lanes(mapped, operands)
    return scatter(x, updates, _by_lane(positions), add)


GATHER = Op(
    "gather",
    _infer_gather,
    _evaluate_gather,
    bounds=same_bounds,
    derivative=Linear(lambda g, _, x, *positions: scatter(zeros(x.type), g, positions, add=True)),
    batch=_batch_gather,
)
SCATTER = Op(
    "scatter",
    _infer_scatter,
    _evaluate_scatter,
    lambda x, updates, *positions, add: x if 0 in x.shape + updates.shape else None,
    derivative=Linear(_transpose_scatter),
    batch=_batch_scatter,
)


def _together(positions: Sequence[Node]) -> list[Node]:
    shape = broadcast_shapes(*(p.shape for p in positions))
    return [broadcast(p, shape) for p in positions]


def gather(x: Node, positions: Sequence[Node]) -> Node:
    """NumPy's `x[positions]`: the positions' shape, then the axes of `x` that they leave."""
    return GATHER(x, *_together(positions))


def scatter(x: Node, updates: Node, positions: Sequence[Node], add: bool = False) -> Node:
    """`x` with `updates` added at `positions`, or put there, in which case the last of equal positions wins."""
    positions = _together(positions)
    return SCATTER(x, broadcast(updates, _infer_gather(x, *positions).shape), *positions, add=add)
