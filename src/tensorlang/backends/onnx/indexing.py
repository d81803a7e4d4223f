"""Gathers and scatters, and the sliding windows that are made of them."""

from __future__ import annotations

from collections.abc import Sequence

from tensorlang.backends.expansions import overlap_by_scatter, windows_by_gather
from tensorlang.backends.onnx.operators import cast, on_widened, op, rule, widened
from tensorlang.ir import Array, Node, Shape, TensorType, constant
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.indexing import GATHER, SCATTER, gather
from tensorlang.ir.ops.views import TRANSPOSE, broadcast, iota, reshape, size_value, zeros
from tensorlang.ir.ops.windows import OVERLAP_ADD, WINDOWS, Window
from tensorlang.ir.sizes import product
from tensorlang.ir.types import int32, int64


def _row(shape: Shape, positions: Sequence[Node]) -> Node:
    """Positions on the leading axes, as one position on those axes joined."""
    row = cast(positions[0], int64)
    for size, position in zip(shape[1:], positions[1:]):
        row = e.add(e.mul(row, size_value(size, int64)), cast(position, int64))
    return row


@rule(GATHER)
def _gather(node: Node, x: Node, *positions: Node) -> Node:
    if 0 in x.shape:
        return zeros(node.type)
    count = len(positions)
    row = positions[0] if count == 1 and positions[0].dtype is int32 else _row(x.shape, positions)
    if x.op is TRANSPOSE and count == 1 and not row.rank:
        # One entry of an inner axis: a loop over time must not transpose its whole input for each.
        axis, *others = x.attrs["order"]
        if others == sorted(others):
            return op("Gather", node.type, x.args[0], row, axis=axis)
    return op("Gather", node.type, reshape(x, (product(x.shape[:count]), *x.shape[count:])), row)


@rule(SCATTER)
def _scatter(node: Node, x: Node, updates: Node, *positions: Node, add: bool) -> Node:
    count, width = product(positions[0].shape), product(x.shape[len(positions) :])
    table = reshape(x, (product(x.shape[: len(positions)]), width))
    rows, updates = reshape(_row(x.shape, positions), (count,)), reshape(updates, (count, width))
    column = reshape(rows, (count, 1))
    if add:  # ONNX Runtime's `ScatterND` shares the updates among threads, which race where positions repeat
        terms = widened("ScatterElements", updates)
        total = on_widened(
            "ScatterElements", table.type, table, broadcast(column, updates.shape), terms, reduction="add"
        )
        return reshape(total, x.shape)
    if count != 1:  # ONNX leaves open which of equal positions wins, so each brings the last one's update
        nothing = zeros(TensorType(int64, table.shape[:1]))
        last = op("ScatterElements", nothing.type, nothing, rows, iota(count, int64), reduction="max")
        updates = gather(updates, [gather(last, [rows])])
    return reshape(op("ScatterND", table.type, table, column, updates), x.shape)


@rule(WINDOWS)
def _windows(node: Node, x: Node, window: Window) -> Node:
    def gather_rows(flat: Node, rows: Array) -> Node:
        return op("Gather", node.type, flat, constant(rows), axis=1)

    return windows_by_gather(node, x, window, gather_rows)


rule(OVERLAP_ADD)(overlap_by_scatter)
