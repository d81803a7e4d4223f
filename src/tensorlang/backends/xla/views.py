"""Primitives that make, rearrange or place elements, and sliding windows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from tensorlang.backends.xla.elementwise import widened
from tensorlang.backends.xla.library import Tensor, jnp, lax
from tensorlang.backends.xla.lowering import Lowering, rule
from tensorlang.ir import CONSTANT, TOKEN, Array, DType, Node, Shape, Size
from tensorlang.ir.ops import views as v
from tensorlang.ir.ops.markers import BARRIER, SHARD
from tensorlang.ir.ops.windows import OVERLAP_ADD, WINDOWS, Window


@rule(CONSTANT)
def _constant(lower: Lowering, node: Node, value: Array) -> Tensor:
    return lower.target.constants[node] if node in lower.target.constants else jnp.asarray(value)


@rule(v.IOTA)
def _iota(lower: Lowering, node: Node, count: Size, dtype: DType) -> Tensor:
    return lax.iota(dtype.wide.numpy, lower.target.size(count)).astype(dtype.numpy)


@rule(v.SIZE)
def _size(lower: Lowering, node: Node, size: Size, dtype: DType) -> Tensor:
    return jnp.asarray(lower.target.size(size)).astype(dtype.numpy)


@rule(v.BROADCAST)
def _broadcast(lower: Lowering, node: Node, x: Tensor, shape: Shape) -> Tensor:
    return lax.broadcast_in_dim(x, lower.target.shape(shape), range(len(shape) - x.ndim, len(shape)))


@rule(v.RESHAPE)
def _reshape(lower: Lowering, node: Node, x: Tensor, shape: Shape) -> Tensor:
    return lax.reshape(x, lower.target.shape(shape))


@rule(v.TRANSPOSE)
def _transpose(lower: Lowering, node: Node, x: Tensor, order: tuple[int, ...]) -> Tensor:
    return lax.transpose(x, order)


@rule(v.REVERSE)
def _reverse(lower: Lowering, node: Node, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return lax.rev(x, axes)


@rule(v.CONCAT)
def _concat(lower: Lowering, node: Node, *parts: Tensor, axis: int) -> Tensor:
    return lax.concatenate(parts, axis)


def _ends(starts: Sequence[Any], counts: Sequence[Any], steps: Sequence[int]) -> list[Any]:
    """Along each axis, the position after the last of `count` elements."""
    return [start + (count - 1) * step + 1 for start, count, step in zip(starts, counts, steps)]


@rule(v.SLICE)
def _slice(lower: Lowering, node: Node, x: Tensor, starts: Shape, shape: Shape, steps: tuple[int, ...]) -> Tensor:
    starts, shape = lower.target.shape(starts), lower.target.shape(shape)
    return jnp.zeros(shape, x.dtype) if 0 in node.shape else lax.slice(x, starts, _ends(starts, shape, steps), steps)


@rule(v.PAD)
def _pad(
    lower: Lowering, node: Node, x: Tensor, fill: Tensor, starts: Shape, shape: Shape, steps: tuple[int, ...]
) -> Tensor:
    starts, shape = lower.target.shape(starts), lower.target.shape(shape)
    if 0 in node.args[0].shape:
        return lax.broadcast(fill, shape)
    ends = _ends(starts, x.shape, steps)
    return lax.pad(x, fill, [(start, n - end, step - 1) for start, end, n, step in zip(starts, ends, shape, steps)])


@rule(BARRIER)
def _barrier(lower: Lowering, node: Node, value: Tensor, after: Tensor) -> Tensor:
    return value if node.type == TOKEN else lax.optimization_barrier((value, after))[0]


@rule(SHARD)
def _shard(lower: Lowering, node: Node, x: Tensor, axis: int) -> Tensor:
    devices = lower.target.spread
    return lax.with_sharding_constraint(x, devices.sharding(axis)) if devices and x.shape[axis] >= devices.count else x


def _pad_axis(x: Tensor, axis: int, widths: tuple[int, int, int]) -> Tensor:
    return lax.pad(x, jnp.zeros((), x.dtype), [widths if i == axis else (0, 0, 0) for i in range(x.ndim)])


# Windows are taken one axis at a time, so the code grows with the sum of the taps and not with their product.


@rule(WINDOWS)
def _windows(lower: Lowering, node: Node, x: Tensor, window: Window) -> Tensor:
    if 0 in node.shape:
        return jnp.zeros(lower.target.shape(node.shape), x.dtype)
    along = zip(window.taps, window.strides, window.dilations, window.padding, window.places)
    for axis, (taps, stride, dilation, padding, places) in enumerate(along, 1):
        x, span = _pad_axis(x, axis, (*padding, 0)), (places - 1) * stride + 1
        x = jnp.stack([lax.slice_in_dim(x, k * dilation, k * dilation + span, stride, axis) for k in range(taps)], -2)
    return x


@rule(OVERLAP_ADD)
def _overlap_add(lower: Lowering, node: Node, x: Tensor, window: Window) -> Tensor:
    if 0 in node.args[0].shape:
        return jnp.zeros(lower.target.shape(node.shape), x.dtype)
    x = widened(x, node.dtype)
    along = zip(window.taps, window.strides, window.dilations, window.padding, window.places, window.space)
    for axis, (taps, stride, dilation, (low, _), places, size) in reversed(list(enumerate(along, 1))):
        span, starts = (places - 1) * stride + 1, [k * dilation - low for k in range(taps)]
        parts = (_pad_axis(x[..., k, :], axis, (a, size - a - span, stride - 1)) for k, a in enumerate(starts))
        x = reduce(lax.add, parts)
    return x.astype(node.dtype.numpy)
