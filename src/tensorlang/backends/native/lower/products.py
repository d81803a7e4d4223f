"""Lowers a contraction: picks the axis that fills the vectors, cuts it into panels, and packs them if that pays."""

from __future__ import annotations

import math
from dataclasses import replace

from tensorlang.backends.native.loops.axes import coalesced
from tensorlang.backends.native.loops.stages import DEEPEST_BLOCK, Nest
from tensorlang.backends.native.loops.terms import Axis, Expr, compute
from tensorlang.backends.native.lower.layouts import natural_order, row_major
from tensorlang.backends.native.lower.primitives import Result, reduction
from tensorlang.backends.native.lower.tensors import Builder, Position, Tensor, elementwise, filled, store, sweep
from tensorlang.ir.ops.products import Guards, Labels
from tensorlang.ir.types import boolean

_TRANSPOSING_CYCLES = 0.3
_HORIZONTAL_SUM_CYCLES = 6
_UNPACKED_SPAN_BYTES = 512 << 10
_ROWS_THAT_REPAY_PACKING = 48
_UNKEPT_BYTES = 128 << 10
_CACHED_BYTES = 2 << 20
"""A larger weight that meets only one row is read as fast as memory allows along either axis, so it is not turned."""


def contraction(out: Result, a: Tensor, b: Tensor, labels: tuple[Labels, Labels, Labels], guards: Guards) -> Tensor:
    builder = out.builder
    sizes = dict(zip(labels[0] + labels[1], a.shape + b.shape))
    axes = {label: Axis(size) for label, size in sizes.items()}
    summed = [label for label in sizes if label not in labels[2]]
    a, b = _addressable(builder, a), _addressable(builder, b)
    loads = [x.at([axes[label].index for label in names]) for x, names in zip((a, b), labels)]

    order = out.order or natural_order(out.shape)
    kept = [axes[labels[2][axis]] for axis in order if out.shape[axis] > 1]
    column = _best_column(builder, loads, kept, [axes[label] for label in summed])
    if column is None:
        every = [*labels[2], *summed]
        left, right = (_spread(x, names, every, sizes) for x, names in zip((a, b), labels))
        return reduction(out, _terms(left, right, guards), "add", tuple(range(len(labels[2]), len(every))))

    order = tuple(sorted(order, key=lambda axis: axes[labels[2][axis]] is column))
    target = builder.allocate(out.dtype, out.shape, order)
    if column in loads[0].axes:
        loads, guards = loads[::-1], (guards[1], guards[0])
    total = store(target.at([axes[label].index for label in labels[2]]), compute("mul", out.dtype, *loads), "add")
    depth = [axes[label] for label in summed if sizes[label] > 1]
    # The sum follows the panels in memory, unless they are to be packed, which can be in any order.
    leader = loads[loads[1].index.stride(column) == 1]
    depth.sort(key=lambda axis: -abs(leader.index.terms.get(axis, 0)))
    whole = Nest((*kept, *depth), (total,), builder.origin, frozenset(depth), style="product", guards=guards)
    _in_panels(builder, coalesced(whole))
    return target


def _addressable(builder: Builder, x: Tensor) -> Tensor:
    """`x` as a buffer with a fixed stride along each axis."""
    axes, where = sweep(x.shape)
    element = x.at(where)
    strided = element.op == "load" and all(element.index.stride(axis) is not None for axis in axes)
    return x if strided else builder.settle(x, -1, row_major(len(axes)))


def _spread(x: Tensor, names: Labels, every: list[int], sizes: dict[int, int]) -> Tensor:
    def source(where: Position) -> Position:
        return [where[every.index(label)] for label in names]

    return x.view([sizes[label] for label in every], source)


def _terms(a: Tensor, b: Tensor, guards: Guards) -> Tensor:
    if not any(guards):
        return elementwise("mul", a.dtype, a, b)
    terms = elementwise("chain_mul", a.dtype, *((a, b) if guards[0] else (b, a)))
    zero = filled(a.dtype, a.shape, 0)
    return elementwise("select", a.dtype, elementwise("equal", boolean, b, zero), zero, terms) if all(guards) else terms


def _best_column(builder: Builder, loads: list[Expr], kept: list[Axis], depth: list[Axis]) -> Axis | None:
    """The axis of the result to run register tiles along, or None where a plain reduction is quicker."""
    lanes = builder.lanes(loads[0].dtype)
    outputs, terms = (math.prod(axis.extent for axis in group) for group in (kept, depth))

    def vectors(axis: Axis) -> float:
        return outputs * terms * math.ceil(axis.extent / lanes) / axis.extent

    def tiled(axis: Axis) -> float:
        (operand,) = (x for x in loads if axis in x.axes)
        elements = math.prod(other.extent for other in (*kept, *depth) if other in operand.axes)
        streamed = operand.axes.issuperset(kept) and operand.buffer.bytes > _CACHED_BYTES
        once = builder.is_invariant(operand) or (builder.keeper.accepts(operand, {*kept, *depth}) and not streamed)
        packed = elements if operand.index.stride(axis) != 1 and not once else 0
        # A result in another layout must be turned back, and keeps its neighbours from sharing tiles with it.
        moved = packed if axis is kept[-1] else 2 * (packed + outputs)
        return max(vectors(axis) / 2, elements / lanes) + moved * _TRANSPOSING_CYCLES

    def plain(axis: Axis) -> float:
        if any(x.index.stride(axis) not in (0, 1) for x in loads):
            return outputs * terms
        return 1.25 * vectors(axis) + (axis in depth) * outputs * _HORIZONTAL_SUM_CYCLES

    free = [axis for axis in kept if sum(axis in x.axes for x in loads) == 1]
    if terms == 1 or not free:
        return None
    best = min(reversed(free), key=tiled)
    return best if tiled(best) <= min(map(plain, (*kept, *depth))) else None


def _in_panels(builder: Builder, nest: Nest) -> None:
    (total,) = nest.stores
    column = next(axis for axis in nest.axes if total.index.stride(axis) == 1)
    rows = math.prod(axis.extent for axis in nest.axes if axis not in total.value.args[1].axes | nest.reduced)
    width = _panel_width(column.extent, rows, builder.lanes(total.buffer.dtype), builder.registers)
    count, left = divmod(column.extent, width)
    for panels, extent, start in ((count, width, 0), (1, left, count * width)):
        if panels and extent:
            panel, lane = Axis(panels), Axis(extent)
            part = nest.reindex({column: (panel.index * width + lane.index + start, (panel, lane))})
            looped = tuple(axis for axis in part.axes if axis.extent > 1)
            part = replace(part, axes=looped, vector=lane, ordered=frozenset([lane]))
            builder.block.append(_packed(builder, part, rows))


def _panel_width(columns: int, rows: int, lanes: int, registers: int) -> int:
    """As many columns as keep the multipliers busy: few rows need a wide panel."""
    vectors = math.ceil(columns / lanes)
    most = 8 if rows == 1 else 4 if rows == 2 or registers > 16 else 2
    return math.ceil(vectors / math.ceil(vectors / most)) * lanes


def _packed(builder: Builder, nest: Nest, rows: int) -> Nest:
    """`nest`, reading its panels from a contiguous copy unless they are good enough where they lie."""
    (total,) = nest.stores
    a, b = total.value.args
    lane = nest.vector
    assert lane is not None
    depth = [axis for axis in nest.axes if axis in nest.reduced]
    step = min(abs(b.index.terms.get(axis, 0)) for axis in depth)
    span = step * min(DEEPEST_BLOCK, math.prod(axis.extent for axis in depth)) * b.dtype.bytes
    scattered = step > lane.extent and span > _UNPACKED_SPAN_BYTES and rows >= _ROWS_THAT_REPAY_PACKING
    keeps = builder.keeper.accepts(b, set(nest.axes))
    scattered |= keeps and step > lane.extent and b.buffer.bytes > _UNKEPT_BYTES
    if not scattered and (lane.extent == 1 or b.index.stride(lane) == 1):
        return nest
    axes = [axis for axis in nest.axes if axis in b.axes and axis not in nest.reduced and axis is not lane]
    axes += [*depth, lane]
    lanes = builder.lanes(b.dtype)
    shape = [*(axis.extent for axis in axes[:-1]), math.ceil(lane.extent / lanes) * lanes]
    packed = builder.allocate(b.dtype, shape, row_major(len(shape))).at([axis.index for axis in axes])
    if keeps:
        packed = builder.keeper.keep(b, axes, packed.index, packed.buffer.size, builder.origin)
    else:
        builder.nest(axes, store(packed, b))
    return replace(nest, stores=(replace(total, value=compute("mul", b.dtype, a, packed)),))
