"""Primitives that make or rearrange elements without computing on them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorlang.ir.node import CONSTANT, SMALL_CONSTANT, Bounds, Node, Op, constant, refuse
from tensorlang.ir.rules import Linear
from tensorlang.ir.sizes import Shape, Size, known, product, show_shape
from tensorlang.ir.types import Array, DType, TensorType, int32

Mapped: TypeAlias = Sequence[bool]
"""For each operand of a batching rule, whether it has lanes on axis 0. At least one has."""


def same_bounds(x: Node, *_: Node, **__: object) -> Bounds | None:
    return x.bounds


def positions_type(count: Size, dtype: DType) -> DType:
    """`dtype`, which must hold every position on an axis of `count`."""
    if isinstance(count, int) and dtype.is_integer and count - 1 > dtype.limits[1]:
        refuse(f"the positions on an axis of size {count} do not fit in {dtype}", "split it with `reshaped`", "limit")
    return dtype


IOTA = Op(
    "iota",
    lambda count, dtype: TensorType(positions_type(count, dtype), (count,)),
    lambda count, dtype: np.arange(count, dtype=dtype.numpy if dtype.is_integer else None),
    bounds=lambda count, dtype: (0, count - 1) if isinstance(count, int) else None,
)
SIZE = Op("size", lambda size, dtype: TensorType(dtype))


def iota(count: Size, dtype: DType = int32) -> Node:
    """0, 1, ..., count - 1."""
    return IOTA(count=count, dtype=dtype)


def size_value(size: Size, dtype: DType = int32) -> Node:
    """A size as a scalar."""
    return constant(size, dtype) if isinstance(size, int) else SIZE(size=size, dtype=dtype)


def broadcast_shapes(*shapes: Shape) -> Shape:
    if len(distinct := set(shapes) - {()}) <= 1:
        return distinct.pop() if distinct else ()
    rank = max(map(len, shapes))
    result: list[Size] = []
    for sizes in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes)):
        first, *others = dict.fromkeys(size for size in sizes if size != 1) or [1]
        if others:
            shown = " with ".join(map(show_shape, dict.fromkeys(shapes)))
            refuse(f"cannot broadcast {shown}: {first} is not {others[0]}")
        result.append(first)
    return tuple(result)


def _infer_broadcast(x: Node, shape: Shape) -> TensorType:
    if x.rank > len(shape) or any(a not in (1, b) for a, b in zip(x.shape[::-1], shape[::-1])):
        refuse(f"cannot broadcast {show_shape(x.shape)} to {show_shape(shape)}")
    return TensorType(x.dtype, shape)


def _simplify_broadcast(x: Node, shape: Shape) -> Node | None:
    if x.shape == shape:
        return x
    if x.op is BROADCAST:
        return broadcast(x.args[0], shape)
    return reshape(x, shape) if x.rank and product(x.shape) == product(shape) else None


# It is never folded, so that a tensor filled with one number stays recognisable at every size.
BROADCAST = Op("broadcast", _infer_broadcast, np.broadcast_to, _simplify_broadcast, same_bounds, folds=False)


def broadcast(x: Node, shape: Sequence[Size]) -> Node:
    """Repeat `x` to fill `shape`, by NumPy's rule."""
    return x if x.shape == shape else BROADCAST(x, shape=tuple(shape))


def full(type: TensorType, value: Any) -> Node:
    return broadcast(constant(value, type.dtype), type.shape)


def zeros(type: TensorType) -> Node:
    return full(type, 0)


def with_lanes(mapped: Mapped, operands: Sequence[Node]) -> list[Node]:
    """The operands, with those that have no lanes repeated for each."""
    lanes = operands[mapped.index(True)].shape[0]
    return [x if has_lanes else broadcast(x, (lanes, *x.shape)) for has_lanes, x in zip(mapped, operands)]


def spread_lanes(x: Node, shape: Shape) -> Node:
    """Broadcast each lane of `x` to `shape`."""
    lanes, *rest = x.shape
    return broadcast(reshape(x, (lanes, *(1,) * (len(shape) - len(rest)), *rest)), (lanes, *shape))


# The derivatives of a broadcast and of a pad are sums, and so stand with the reductions.
BROADCAST.batch = lambda _, x, shape: spread_lanes(x, shape)


def filler(x: Node) -> Node | None:
    """The scalar that `x` repeats, if it is just that."""
    x = x.args[0] if x.op is BROADCAST else x
    return x if x.rank == 0 else None


def filled_with(x: Node) -> Any:
    """The Python number that every element of `x` is known to be, or None."""
    scalar = filler(x)
    return scalar.attrs["value"].item() if scalar is not None and scalar.op is CONSTANT else None


def is_finite(x: Node) -> bool:
    """Whether `x` is known to hold no NaN and no infinity."""
    x = x.args[0] if x.op is BROADCAST else x
    return x.op is CONSTANT and x.attrs["value"].size <= SMALL_CONSTANT and bool(np.isfinite(x.attrs["value"]).all())


def _refill(x: Node, shape: Sequence[Size]) -> Node | None:
    scalar = filler(x)
    return None if scalar is None else broadcast(scalar, shape)


def _infer_reshape(x: Node, shape: Shape) -> TensorType:
    if (before := product(x.shape)) != (after := product(shape)):
        refuse(f"cannot reshape {show_shape(x.shape)} to {show_shape(shape)}: {before} elements are not {after}")
    return TensorType(x.dtype, shape)


def _simplify_reshape(x: Node, shape: Shape) -> Node | None:
    if x.shape == shape:
        return x
    return reshape(x.args[0], shape) if x.op is RESHAPE else _refill(x, shape)


RESHAPE = Op("reshape", _infer_reshape, lambda x, shape: x.reshape(shape), _simplify_reshape, same_bounds)
RESHAPE.derivative = Linear(lambda g, _, x, shape: reshape(g, x.shape))
RESHAPE.batch = lambda _, x, shape: reshape(x, (x.shape[0], *shape))


def reshape(x: Node, shape: Sequence[Size]) -> Node:
    return RESHAPE(x, shape=tuple(shape))


def _infer_transpose(x: Node, order: tuple[int, ...]) -> TensorType:
    if sorted(order) != list(range(x.rank)):
        refuse(f"{{{', '.join(map(str, order))}}} is not an order of the axes of {show_shape(x.shape)}")
    return TensorType(x.dtype, tuple(x.shape[axis] for axis in order))


def _simplify_transpose(x: Node, order: tuple[int, ...]) -> Node | None:
    if list(order) == sorted(order):
        return x
    if x.op is TRANSPOSE:
        return transpose(x.args[0], [x.attrs["order"][axis] for axis in order])
    return _refill(x, [x.shape[axis] for axis in order])


TRANSPOSE = Op("transpose", _infer_transpose, lambda x, order: x.transpose(order), _simplify_transpose, same_bounds)
TRANSPOSE.derivative = Linear(lambda g, _, x, order: transpose(g, [order.index(axis) for axis in range(x.rank)]))
TRANSPOSE.batch = lambda _, x, order: transpose(x, (0, *(axis + 1 for axis in order)))


def transpose(x: Node, order: Sequence[int]) -> Node:
    """Axis `i` of the result is axis `order[i]` of `x`."""
    return TRANSPOSE(x, order=tuple(order))


def move_axis(x: Node, source: int, target: int) -> Node:
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(target, source)
    return transpose(x, order)


REVERSE = Op(
    "reverse",
    lambda x, axes: x.type,
    lambda x, axes: np.flip(x, axes),
    lambda x, axes: _refill(x, x.shape) if axes else x,
    same_bounds,
    derivative=Linear(lambda g, _, x, axes: reverse(g, axes)),
    batch=lambda _, x, axes: reverse(x, [axis + 1 for axis in axes]),
)


def reverse(x: Node, axes: Sequence[int]) -> Node:
    return REVERSE(x, axes=tuple(sorted(axes)))


def _evaluate_slice(x: Array, starts: Shape, shape: Shape, steps: tuple[int, ...]) -> Array:
    return x[tuple(slice(a, a + n * step, step) for a, n, step in zip(known(starts), known(shape), steps))]


SLICE = Op(
    "slice",
    lambda x, starts, shape, steps: TensorType(x.dtype, shape),
    _evaluate_slice,
    lambda x, starts, shape, steps: x if shape == x.shape else _refill(x, shape),
    same_bounds,
    derivative=Linear(lambda g, _, x, starts, shape, steps: pad(g, constant(0, g.dtype), starts, x.shape, steps)),
    batch=lambda _, x, starts, shape, steps: slice_(x, (0, *starts), (x.shape[0], *shape), (1, *steps)),
)


def slice_(x: Node, starts: Sequence[Size], shape: Sequence[Size], steps: Sequence[int] | None = None) -> Node:
    """`shape` elements from `starts`, a positive step apart. The caller has checked that they exist."""
    return SLICE(x, starts=tuple(starts), shape=tuple(shape), steps=tuple(steps or (1,) * x.rank))


def slice_axis(x: Node, axis: int, start: Size, count: Size) -> Node:
    starts = [start if i == axis else 0 for i in range(x.rank)]
    return slice_(x, starts, (*x.shape[:axis], count, *x.shape[axis + 1 :]))


def _evaluate_pad(x: Array, fill: Array, starts: Shape, shape: Shape, steps: tuple[int, ...]) -> Array:
    result = np.full(known(shape), fill, x.dtype)
    if result.ndim:
        _evaluate_slice(result, starts, x.shape, steps)[...] = x
    return result


def _batch_pad(mapped: Mapped, x: Node, fill: Node, starts: Shape, shape: Shape, steps: tuple[int, ...]) -> Node:
    from tensorlang.ir.ops.elementwise import select  # which is built on this module

    x = with_lanes(mapped, (x, fill))[0]
    padded = pad(x, constant(0, x.dtype) if mapped[1] else fill, (0, *starts), (x.shape[0], *shape), (1, *steps))
    if not mapped[1]:
        return padded
    inside = pad(broadcast(constant(True), x.shape[1:]), constant(False), starts, shape, steps)
    return select(inside, padded, spread_lanes(fill, shape))


PAD = Op(
    "pad",
    lambda x, fill, starts, shape, steps: TensorType(x.dtype, shape),
    _evaluate_pad,
    lambda x, fill, starts, shape, steps: x if shape == x.shape else None,
    batch=_batch_pad,
)


def pad(x: Node, fill: Node, starts: Sequence[Size], shape: Sequence[Size], steps: Sequence[int] | None = None) -> Node:
    """The tensor of `shape` whose slice at `starts` and `steps` is `x`, and whose rest is the scalar `fill`."""
    return PAD(x, fill, starts=tuple(starts), shape=tuple(shape), steps=tuple(steps or (1,) * x.rank))


def _infer_concat(*parts: Node, axis: int) -> TensorType:
    first = parts[0]
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for part in parts:
        assert part.dtype is first.dtype
        if part.rank != first.rank or (part.shape[:axis], part.shape[axis + 1 :]) != (before, after):
            refuse(f"cannot join {show_shape(first.shape)} and {show_shape(part.shape)} along axis {axis}")
    return TensorType(first.dtype, (*before, sum(part.shape[axis] for part in parts), *after))


def _transpose_concat(g: Node, index: int, *parts: Node, axis: int) -> Node:
    return slice_axis(g, axis, sum(part.shape[axis] for part in parts[:index]), parts[index].shape[axis])


CONCAT = Op(
    "concat",
    _infer_concat,
    lambda *parts, axis: np.concatenate(parts, axis),
    lambda *parts, axis: parts[0] if len(parts) == 1 else None,
    derivative=Linear(_transpose_concat),
    batch=lambda mapped, *parts, axis: concat(with_lanes(mapped, parts), axis + 1),
)


def concat(parts: Sequence[Node], axis: int) -> Node:
    return CONCAT(*parts, axis=axis)
