"""Chooses each nest's loop order and the axis that fills its vectors."""

from __future__ import annotations

import math
from dataclasses import replace

from tensorlang.backends.native.llvm import Target
from tensorlang.backends.native.loops.axes import coalesced
from tensorlang.backends.native.loops.stages import Block, Nest, Store
from tensorlang.backends.native.loops.terms import Axis, Buffer, Expr, Rewriter, load, weighted_sum

SHUFFLED_STRIDE = 4
"""The greatest stride that is loaded as whole vectors and shuffled, rather than gathered."""

_TRANSPOSED_EXTENT = 8
_TRANSPOSED_POINTS = 1024


def lanes_of(nest: Nest, target: Target) -> int:
    """How many of the nest's widest elements fit a vector register."""
    dtypes = [term.dtype for term in nest.terms] + [store.buffer.dtype for store in nest.stores]
    return target.vector_bytes // max(dtype.wide.bytes for dtype in dtypes)


def cycles(nest: Nest, vector: Axis | None, target: Target) -> float:
    """An estimate of the nest's time on one core, with all its data in cache."""
    extent = vector.extent if vector else 1
    lanes = min(extent, lanes_of(nest, target))
    each = nest.weight / 2
    if nest.style in ("plain", "update", "running"):
        for position, (_, index) in enumerate(nest.places):
            stride = index.stride(vector)
            if stride not in (0, 1):
                shuffled = position >= len(nest.stores) and stride is not None and -1 <= stride <= SHUFFLED_STRIDE
                each += abs(stride or 0) if shuffled else 1.5 * lanes + 4
    elif nest.style == "transpose":
        each += 3
    total = nest.points / extent * math.ceil(extent / lanes) * each
    if vector in nest.reduced:
        results = nest.points / math.prod(axis.extent for axis in nest.reduced)
        total += results * math.log2(lanes) * len(nest.stores)
    return total


def choose_loops(block: Block, depth: int, target: Target) -> Block:
    result: Block = []
    for stage in block:
        if isinstance(stage, Nest) and stage.style != "sort":
            nest = coalesced(stage)
            result += [nest] if nest.style == "product" else _vectorised(nest, depth, target)
        else:
            result.append(stage)
    return result


def _contiguous(nest: Nest, term: Expr | Store) -> Axis | None:
    """The axis along which an access is contiguous, if that is long enough and the rest are strided."""
    if any(term.index.stride(axis) is None for axis in nest.axes):
        return None
    return next((a for a in nest.axes if term.index.stride(a) == 1 and a.extent >= _TRANSPOSED_EXTENT), None)


def _vectorised(nest: Nest, depth: int, target: Target) -> list[Nest]:
    def span(axis: Axis) -> tuple[bool, int]:
        steps = (index.stride(axis) for _, index in nest.places)
        return axis not in nest.reduced, sum(abs(step or 0) for step in steps)

    # Ordered axes keep their order among themselves, since it decides which update comes last.
    ordered = iter([axis for axis in nest.axes if axis in nest.ordered])
    by_span = sorted(nest.axes, key=span, reverse=True)
    nest = replace(nest, axes=tuple(next(ordered) if axis in nest.ordered else axis for axis in by_span))
    written = _contiguous(nest, nest.stores[0]) if nest.style == "plain" and not nest.reduced else None
    crossing = [x for x in nest.loads if written and _contiguous(nest, x) not in (None, written) and written in x.axes]
    if crossing and len(nest.stores) == 1 and nest.stores[0].value is crossing[0]:
        return [replace(nest, style="transpose", vector=written)]
    if crossing and nest.points >= _TRANSPOSED_POINTS:
        assert written is not None
        return _transposed_first(nest, crossing[0], written, depth, target)
    choices: list[Axis | None] = [axis for axis in reversed(nest.axes) if axis not in nest.ordered]
    return [replace(nest, vector=min([*choices, None], key=lambda axis: cycles(nest, axis, target)))]


def _transposed_first(nest: Nest, crossing: Expr, written: Axis, depth: int, target: Target) -> list[Nest]:
    """Copy an operand into the layout of the result, which is far quicker than gathering it."""
    axes = [axis for axis in nest.axes if axis in crossing.axes and axis is not written] + [written]
    strides = [math.prod(axis.extent for axis in axes[i + 1 :]) for i in range(len(axes))]
    buffer = Buffer(crossing.dtype, strides[0] * axes[0].extent, depth=depth)
    copy = load(buffer, weighted_sum((axis.index, stride) for axis, stride in zip(axes, strides)))
    first = Nest(tuple(axes), (Store(buffer, copy.index, crossing),), nest.origin, style="transpose", vector=written)
    rest = nest.rewrite(Rewriter(values={(crossing.buffer, crossing.index): copy}))
    return [first, *_vectorised(coalesced(rest), depth, target)]
