"""How each straight-line primitive becomes an expression or a nest."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from tensorlang.backends.native.loops.stages import weight
from tensorlang.backends.native.loops.terms import ZERO, Expr, as_index, compute, position, weighted_sum
from tensorlang.backends.native.lower.layouts import Order, row_major
from tensorlang.backends.native.lower.tensors import (
    Builder,
    Position,
    Tensor,
    derived,
    elementwise,
    filled,
    store,
    strides_of,
    sweep,
)
from tensorlang.ir import DType
from tensorlang.ir.ops.windows import Window
from tensorlang.ir.types import float64, int64

_UNROLLED_TERMS = 4
_REPEATABLE_COST = 2
_FILLED_WHOLE = 1 << 15


class Result(NamedTuple):
    """What a rule is asked for, and where it writes."""

    builder: Builder
    dtype: DType
    shape: tuple[int, ...]
    order: Order | None

    def allocate(self) -> Tensor:
        return self.builder.allocate(self.dtype, self.shape, self.order)


def _iota(out: Result, **_: Any) -> Tensor:
    if out.dtype.is_integer:
        return Tensor(out.dtype, out.shape, lambda where: position(where[0], out.dtype))
    return elementwise("convert", out.dtype, _iota(out._replace(dtype=int64)))


def _broadcast(out: Result, x: Tensor, shape: tuple[int, ...]) -> Tensor:
    def source(where: Position) -> Position:
        return [i if size > 1 else ZERO for i, size in zip(where[len(shape) - len(x.shape) :], x.shape)]

    return out.builder.settle(x, _REPEATABLE_COST).view(shape, source)


def _reshape(out: Result, x: Tensor, shape: tuple[int, ...]) -> Tensor:
    def source(where: Position) -> Position:
        flat = weighted_sum(zip(where, strides_of(shape, row_major(len(shape)))))
        # A remainder is written as a difference of quotients, so that they cancel on a row-major source.
        counts = [flat // stride for stride in strides_of(x.shape, row_major(len(x.shape)))]
        along = zip(counts, [ZERO, *counts], x.shape)
        return [count - outer * size if size > 1 else ZERO for count, outer, size in along]

    return x.view(shape, source)


def _transpose(out: Result, x: Tensor, order: tuple[int, ...]) -> Tensor:
    return x.view(out.shape, lambda where: [where[order.index(axis)] for axis in range(len(order))])


def _reverse(out: Result, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    steps = [-1 if axis in axes else 1 for axis in range(len(x.shape))]
    return x.part([size - 1 if step < 0 else 0 for size, step in zip(x.shape, steps)], x.shape, steps)


def _slice(out: Result, x: Tensor, starts: tuple[int, ...], shape: tuple[int, ...], steps: tuple[int, ...]) -> Tensor:
    return x.part(starts, shape, steps)


def _pad(out: Result, x: Tensor, fill: Tensor, starts: tuple[int, ...], steps: Any = None, **_: Any) -> Tensor:
    builder, target, filling = out.builder, out.allocate(), _broadcast(out, fill, out.shape)
    framed = set(steps or ()) <= {1} and 2 * x.size > target.size > _FILLED_WHOLE
    for axis, start in enumerate(starts if framed else ()):
        # The two borders on this axis, less what those of the axes before it have covered.
        borders = defaultdict(list)
        for first, stop in ((0, start), (start + x.shape[axis], out.shape[axis])):
            borders[stop - first].append((*starts[:axis], first, *[0] * len(starts[axis + 1 :])))
        for width, corners in borders.items():
            axes, where = sweep((*x.shape[:axis], width, *out.shape[axis + 1 :]))
            places = (target.part(corner, [a.extent for a in axes]).at(where) for corner in corners)
            builder.nest(axes, *(store(place, fill.at([])) for place in places))
    if not framed:
        builder.assign(target, filling)
    builder.assign(target.part(starts, x.shape, steps), x)
    return target


def _concat(out: Result, *parts: Tensor, axis: int) -> Tensor:
    target, starts = out.allocate(), [0] * len(out.shape)
    for part in parts:
        out.builder.assign(target.part(list(starts), part.shape), part)
        starts[axis] += part.shape[axis]
    return target


def _padded(out: Result, x_shape: tuple[int, ...], window: Window) -> tuple[Result, tuple[int, ...]]:
    """The padded tensor to ask for, and where the unpadded one starts in it."""
    shape = (x_shape[0], *window.padded, x_shape[-1])
    return out._replace(shape=shape, order=row_major(len(shape))), (0, *(low for low, _ in window.padding), 0)


def _slid(padded: Tensor, window: Window) -> Tensor:
    rank = len(window.space)

    def source(where: Position) -> Position:
        along = zip(where[1:], window.strides, where[1 + rank :], window.dilations)
        return [where[0], *(place * stride + tap * dilation for place, stride, tap, dilation in along), where[-1]]

    return padded.view((padded.shape[0], *window.places, *window.taps, padded.shape[-1]), source)


def _windows(out: Result, x: Tensor, window: Window) -> Tensor:
    padded, starts = _padded(out, x.shape, window)
    if padded.shape != x.shape:
        x = _pad(padded, x, filled(x.dtype, (), 0), starts)
    return _slid(out.builder.settle(x), window)


def _overlap_add(out: Result, x: Tensor, window: Window) -> Tensor:
    padded, starts = _padded(out, out.shape, window)
    wide = x.dtype.wide
    total = out.builder.materialise(filled(wide, padded.shape, 0), padded.order)
    if x.size:
        axes, where = sweep(x.shape)
        place = _slid(total, window).at(where)
        taps = axes[1 + len(window.space) : -1]
        value = compute("add", wide, place, _converted(x, wide).at(where))
        out.builder.nest(axes, store(place, value), ordered=taps, style="update")
    return _converted(total.part(starts, out.shape), x.dtype)


def _converted(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype is dtype else elementwise("convert", dtype, x)


def reduction(out: Result, x: Tensor, combine: str, axes: tuple[int, ...]) -> Tensor:
    sizes = [x.shape[axis] for axis in axes]
    if (count := math.prod(sizes)) <= _UNROLLED_TERMS:

        def at(where: Position) -> Expr:
            terms = []
            for fixed in itertools.product(*map(range, sizes)):
                full = list(where)
                for axis, index in zip(axes, fixed):
                    full.insert(axis, ZERO + index)
                terms.append(x.at(full))
            return reduce(lambda a, b: compute(combine, x.dtype, a, b), terms)

        return derived(x.dtype, out.shape, at, count * (x.cost + weight(combine)), [x])
    target = out.allocate()
    loops, where = sweep(x.shape)
    place = target.at([index for axis, index in enumerate(where) if axis not in axes])
    out.builder.nest(loops, store(place, x.at(where), combine), reduced=[loops[axis] for axis in axes])
    return target


def _cumulate(out: Result, x: Tensor, combine: str) -> Tensor:
    if x.shape[-1] == 1:
        return x
    # The terms come one by one, so only a wider total keeps a long sum accurate.
    terms = _converted(x, float64 if x.dtype.is_float else x.dtype)
    target = out.allocate()
    axes, where = sweep(x.shape)
    last = axes[-1:]
    out.builder.nest(
        axes, store(target.at(where), terms.at(where), combine), reduced=last, ordered=last, style="running"
    )
    return target


def _argsort(out: Result, x: Tensor) -> Tensor:
    keys, order = out.builder.settle(x), row_major(len(x.shape))
    target, *spares = (
        out.builder.allocate(dtype, x.shape, order) for dtype in (out.dtype, out.dtype, x.dtype, x.dtype)
    )
    axes, where = sweep(x.shape)
    stores = (store(side.at(where), keys.at(where)) for side in (target, *spares))
    out.builder.nest(axes, *stores, ordered=axes[-1:], style="sort")
    return target


def _picked(builder: Builder, x: Tensor, shape: tuple[int, ...], positions: tuple[Tensor, ...]) -> Tensor:
    rank = len(positions[0].shape)
    picks = [builder.settle(p, _REPEATABLE_COST) if len(shape) > rank else p for p in positions]

    def at(where: Position) -> Expr:
        return x.at([*(as_index(p.at(where[:rank]), size) for p, size in zip(picks, x.shape)), *where[rank:]])

    # Scalar positions only move the start of a view.
    return derived(x.dtype, shape, at, x.cost + (sum(1 + p.cost for p in picks) if rank else 0), [x, *picks])


def _gather(out: Result, x: Tensor, *positions: Tensor) -> Tensor:
    if not x.size:
        return filled(out.dtype, out.shape, 0)
    return _picked(out.builder, out.builder.settle(x) if math.prod(out.shape) > x.size else x, out.shape, positions)


def _scatter(out: Result, x: Tensor, updates: Tensor, *positions: Tensor, add: bool) -> Tensor:
    # Where `x` is not needed again, a later pass removes this copy.
    target = out.builder.materialise(_converted(x, x.dtype.wide if add else x.dtype), out.order)
    axes, where = sweep(updates.shape)
    place = _picked(out.builder, target, updates.shape, positions).at(where)
    value = _converted(updates, target.dtype).at(where)
    picking = axes[: len(positions[0].shape)]
    # Along an axis that one position follows exactly, no two updates meet.
    own = [as_index(p.at(where[: len(picking)]), size) for p, size in zip(positions, x.shape)]
    ordered = [axis for axis in picking if axis.index not in own]
    value = compute("add", target.dtype, place, value) if add else value
    out.builder.nest(axes, store(place, value), ordered=ordered, style="update")
    return _converted(target, x.dtype)


RULES: dict[str, Callable[..., Tensor]] = {
    "iota": _iota,
    "broadcast": _broadcast,
    "reshape": _reshape,
    "transpose": _transpose,
    "reverse": _reverse,
    "slice": _slice,
    "pad": _pad,
    "concat": _concat,
    "windows": _windows,
    "overlap_add": _overlap_add,
    "reduce": reduction,
    "cumulate": _cumulate,
    "argsort": _argsort,
    "gather": _gather,
    "scatter": _scatter,
}
