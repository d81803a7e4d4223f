"""Constants, and the primitives that rearrange elements."""

from __future__ import annotations

from tensorlang.backends.expansions import spaced
from tensorlang.backends.tensorflow.elementwise import can_broadcast
from tensorlang.backends.tensorflow.lowering import Lowering, rule
from tensorlang.backends.tensorflow.operations import Tensor, cast, const, ints, op
from tensorlang.ir import CONSTANT, Array, DType, Node, Shape, Size
from tensorlang.ir.ops import views as v
from tensorlang.ir.ops.markers import BARRIER


@rule(CONSTANT)
def _constant(lower: Lowering, node: Node, value: Array) -> Tensor:
    return const(value)


@rule(v.IOTA)
def _iota(lower: Lowering, node: Node, count: Size, dtype: DType) -> Tensor:
    return cast(op("Range", ints(0), lower.size(count), ints(1)), dtype)


@rule(v.SIZE)
def _size(lower: Lowering, node: Node, size: Size, dtype: DType) -> Tensor:
    return cast(lower.size(size), dtype)


@rule(BARRIER)
def _barrier(lower: Lowering, node: Node, value: Node, after: Node) -> Tensor:
    # An op of two operands, since an optimiser would see through `Identity` and share the work again.
    return op("IdentityN", [lower(value), lower(after)])


@rule(v.BROADCAST)
def _broadcast(lower: Lowering, node: Node, x: Node, shape: Shape) -> Tensor:
    if not x.rank:
        return op("Fill", lower.sizes(shape), lower(x))
    if can_broadcast(shape, x.shape):
        return op("BroadcastTo", lower(x), lower.sizes(shape))
    aligned = (1,) * (len(shape) - x.rank) + x.shape
    repeats = [size if present == 1 else 1 for present, size in zip(aligned, shape)]
    return op("Tile", lower.reshaped(lower(x), aligned), lower.sizes(repeats))


@rule(v.RESHAPE)
def _reshape(lower: Lowering, node: Node, x: Node, shape: Shape) -> Tensor:
    return lower.reshaped(lower(x), shape)


@rule(v.TRANSPOSE)
def _transpose(lower: Lowering, node: Node, x: Node, order: tuple[int, ...]) -> Tensor:
    return op("Transpose", lower(x), ints(order))


@rule(v.REVERSE)
def _reverse(lower: Lowering, node: Node, x: Node, axes: tuple[int, ...]) -> Tensor:
    return op("ReverseV2", lower(x), ints(axes))


@rule(v.CONCAT)
def _concat(lower: Lowering, node: Node, *parts: Node, axis: int) -> Tensor:
    return op("ConcatV2", lower.all(parts), ints(axis))


@rule(v.SLICE)
def _slice(lower: Lowering, node: Node, x: Node, starts: Shape, shape: Shape, steps: tuple[int, ...]) -> Tensor | Node:
    if 0 in shape:
        return v.zeros(node.type)
    if set(steps) == {1}:  # unlike `StridedSlice`, this fails if a named size turns out too small
        return op("Slice", lower(x), lower.sizes(starts), lower.sizes(shape))
    stops = [start + count * step for start, count, step in zip(starts, shape, steps)]
    return op("StridedSlice", lower(x), lower.sizes(starts), lower.sizes(stops), ints(steps))


@rule(v.PAD)
def _pad(
    lower: Lowering, node: Node, x: Node, fill: Node, starts: Shape, shape: Shape, steps: tuple[int, ...]
) -> Tensor | Node:
    if 0 in x.shape:
        return v.broadcast(fill, shape)
    for axis, step in enumerate(steps):
        if step > 1:
            x = spaced(x, fill, axis, step)
    margins = [size for start, inner, outer in zip(starts, x.shape, shape) for size in (start, outer - inner - start)]
    paddings = lower.reshaped(lower.sizes(margins), (x.rank, 2))
    return op("Pad", lower(x), paddings) if _is_zero(fill) else op("PadV2", lower(x), paddings, lower(fill))


def _is_zero(fill: Node) -> bool:
    return fill.op is CONSTANT and not any(fill.attrs["value"].tobytes())
