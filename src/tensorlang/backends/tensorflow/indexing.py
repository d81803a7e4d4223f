"""Gathers and scatters."""

from __future__ import annotations

from collections.abc import Sequence

from tensorlang.backends.tensorflow.lowering import Lowering, rule
from tensorlang.backends.tensorflow.operations import Tensor, cast, ints, op
from tensorlang.ir import Node
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.indexing import GATHER, SCATTER
from tensorlang.ir.ops.views import IOTA, TRANSPOSE, filler, reshape, zeros
from tensorlang.ir.sizes import product
from tensorlang.ir.types import int32, int64


def _indices(lower: Lowering, positions: Sequence[Node]) -> list[Tensor]:
    dtype = int64 if any(p.dtype.limits[1] > int32.limits[1] for p in positions) else int32
    return [cast(lower(p), dtype) for p in positions]


def _start_of_range(position: Node) -> Node | None:
    """The scalar, if `position` is one plus 0, 1, 2 and so on."""
    pairs = (position.args, position.args[::-1]) if position.op is e.add else ()
    return next((filler(start) for start, offsets in pairs if offsets.op is IOTA), None)


@rule(GATHER)
def _gather(lower: Lowering, node: Node, x: Node, *positions: Node) -> Tensor | Node:
    if 0 in x.shape + node.shape:
        return zeros(node.type)
    if len(positions) > 1:
        return op("GatherNd", lower(x), op("Pack", _indices(lower, positions), axis=-1))
    if start := _start_of_range(positions[0]):
        corner = op("Pack", [cast(lower(start), int32), *[ints(0)] * (x.rank - 1)])
        return op("Slice", lower(x), corner, lower.sizes(node.shape))
    (index,) = _indices(lower, positions)
    if x.op is TRANSPOSE and not positions[0].rank:
        # One entry of an inner axis: a loop over time must not transpose its whole input for each.
        axis, *others = x.attrs["order"]
        if others == sorted(others):
            return op("GatherV2", lower(x.args[0]), index, ints(axis))
    return op("GatherV2", lower(x), index, ints(0))


@rule(SCATTER)
def _scatter(lower: Lowering, node: Node, x: Node, updates: Node, *positions: Node, add: bool) -> Tensor:
    """The CPU kernel applies updates in order, so the last of equal positions wins."""
    count = product(positions[0].shape)
    indices = op("Pack", _indices(lower, [reshape(p, (count,)) for p in positions]), axis=-1)
    rows = reshape(updates, (count, *x.shape[len(positions) :]))
    dtype = x.dtype.wide if add else x.dtype
    kind = "TensorScatterAdd" if add else "TensorScatterUpdate"
    return cast(op(kind, cast(lower(x), dtype), indices, cast(lower(rows), dtype)), x.dtype)
