"""Rewrites the IR into the forms that lowering handles best.

Convolutions become products over windows, which are only views. Half-precision sums are widened. Long sums are
cut into chunks: that bounds their rounding error, and gives the threads independent parts. The chunks depend on
shapes alone, so the result is the same for any number of threads.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tensorlang.ir import DTYPES, Graph, Node, Op, at, known, subgraphs, walk
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.effects import RANDOM_BITS
from tensorlang.ir.ops.indexing import scatter
from tensorlang.ir.ops.products import DOT, Guards, Labels, dot
from tensorlang.ir.ops.reductions import ARGSORT, REDUCE, argsort, reduce
from tensorlang.ir.ops.views import iota, reshape, reverse, slice_axis, transpose, zeros
from tensorlang.ir.ops.windows import CONV, Window, overlap_add, windows
from tensorlang.ir.types import int32

_CHUNK_ELEMENTS = 16384
_LONGEST_SERIAL_SUM = 1024
_SMALL_RESULT = 4096
_LONGEST_RANKED_ROW = 128


def legalize(roots: Sequence[Node]) -> list[Node]:
    new: dict[Node, Node] = {}
    for node in walk(roots):
        args = tuple(new[arg] for arg in node.args)
        if (rule := _RULES.get(node.op)) or args != node.args or subgraphs(node):
            attrs = {
                name: Graph(value.params, tuple(legalize(value.results))) if isinstance(value, Graph) else value
                for name, value in node.attrs.items()
            }
            with at(node.origin):
                new[node] = (rule or node.op)(*args, **attrs)
        else:
            new[node] = node
    return [new[root] for root in roots]


def _chunk_size(extent: int, wanted: int) -> int:
    """A size near `wanted` that divides `extent`, if there is one."""
    return next((size for size in range(wanted, wanted // 2, -1) if extent % size == 0), wanted)


def _cut(x: Node, axis: int, chunk: int) -> tuple[Node, Node]:
    """The whole chunks along `axis`, as two axes, and what is left over."""
    shape = known(x.shape)
    count, left = divmod(shape[axis], chunk)
    whole = reshape(slice_axis(x, axis, 0, count * chunk), (*shape[:axis], count, chunk, *shape[axis + 1 :]))
    return whole, slice_axis(x, axis, count * chunk, left)


def _reduce(x: Node, combine: str, axes: tuple[int, ...]) -> Node:
    if x.dtype.wide is not x.dtype:
        return e.convert(_reduce(e.convert(x, x.dtype.wide), combine, axes), x.dtype)
    shape = known(x.shape)
    first, *others = axes
    # Where kept axes lie inside, each lane sums on its own; else the lanes share the work.
    inside = math.prod(shape[max(axes) + 1 :])
    most = _CHUNK_ELEMENTS if inside == 1 else max(32, min(_LONGEST_SERIAL_SUM, _CHUNK_ELEMENTS // inside))
    per_step = math.prod(shape[axis] for axis in others)
    if shape[first] * per_step < 2 * most:
        return reduce(x, combine, axes)
    if others and per_step * 2 > most:
        return _reduce(_reduce(x, combine, tuple(others)), combine, (first,))
    whole, left = _cut(x, first, _chunk_size(shape[first], most // per_step))
    total = _reduce(reduce(whole, combine, [axis + 1 for axis in axes]), combine, (first,))
    return e.ELEMENTWISE[combine](total, reduce(left, combine, axes)) if left.shape[first] else total


def _dot(a: Node, b: Node, labels: Sequence[Labels], guards: Guards) -> Node:
    if a.dtype.wide is not a.dtype:
        return e.convert(_dot(e.convert(a, a.dtype.wide), e.convert(b, a.dtype.wide), labels, guards), a.dtype)
    left, right, result = labels
    sizes = dict(zip((*left, *right), known(a.shape + b.shape)))
    summed = [label for label in left if label not in result and sizes[label] > 1]
    depth, outputs = (math.prod(sizes[label] for label in group) for group in (summed, result))
    wanted = max(_LONGEST_SERIAL_SUM, _CHUNK_ELEMENTS // max(1, outputs))
    if depth < 4 * wanted or outputs > _SMALL_RESULT:
        return dot(a, b, labels, guards)

    label, chunks = summed[0], max(sizes) + 1
    chunk = _chunk_size(sizes[label], max(1, wanted * sizes[label] // depth))
    (whole_a, left_a), (whole_b, left_b) = _cut(a, left.index(label), chunk), _cut(b, right.index(label), chunk)
    cut = [(*axes[: axes.index(label)], chunks, *axes[axes.index(label) :]) for axes in (left, right)]
    total = _reduce(_dot(whole_a, whole_b, (*cut, (chunks, *result)), guards), "add", (0,))
    return e.add(total, dot(left_a, left_b, labels, guards)) if sizes[label] % chunk else total


def _conv(a: Node, b: Node, solve: str, window: Window, groups: int, guards: Guards) -> Node:
    if a.dtype.wide is not a.dtype:
        wide = _conv(e.convert(a, a.dtype.wide), e.convert(b, a.dtype.wide), solve, window, groups, guards)
        return e.convert(wide, a.dtype)
    rank = len(window.space)
    *rest, group, inputs, outputs = range(2 * rank + 4)
    places, taps = tuple(rest[: rank + 1]), tuple(rest[rank + 1 :])
    patch, kernel, output = (*places, *taps, group, inputs), (*taps, inputs, group, outputs), (*places, group, outputs)

    def grouped(x: Node) -> Node:
        return reshape(x, (*x.shape[:-1], groups, known(x.shape)[-1] // groups))

    def joined(x: Node) -> Node:
        return reshape(x, (*x.shape[:-2], x.shape[-2] * x.shape[-1]))

    if solve == "output":
        return joined(_dot(grouped(windows(a, window)), grouped(b), (patch, kernel, output), guards))
    if solve == "kernel":
        return joined(_dot(grouped(windows(a, window)), grouped(b), (patch, output, kernel), guards))
    spans = [(count - 1) * dilation for count, dilation in zip(window.taps, window.dilations)]
    padding = tuple((span - low, span - high) for span, (low, high) in zip(spans, window.padding))
    channels = known(a.shape)[-2]
    if set(window.strides) <= {1} and all(min(pair) >= 0 for pair in padding) and guards[1] and not 1 < channels < 8:
        # The transpose of a unit-stride convolution is one with the kernel reversed. It is exact
        # because the zeros that pad a guarded gradient give zero against any weight.
        slid = grouped(windows(b, window._replace(space=window.places, padding=padding)))
        labels = (kernel, (*places, *taps, group, outputs), (*places, group, inputs))
        if channels * groups >= 8:
            return joined(_dot(grouped(reverse(a, range(rank))), slid, labels, guards))
    return overlap_add(joined(_dot(grouped(a), grouped(b), (kernel, output, patch), guards)), window)


def _sort_key(x: Node) -> Node:
    """Unsigned integers in the order of `x`, with NaN last and the two zeros equal."""
    unsigned = DTYPES[f"uint{8 * x.dtype.bytes}"]
    sign = 1 << 8 * x.dtype.bytes - 1
    if not x.dtype.is_float:
        return e.xor(e.convert(x, unsigned), sign if x.dtype.kind == "int" else 0)
    bits = e.bitcast(x, unsigned)
    ordered = e.select(e.less(x, 0), e.not_(bits), e.or_(bits, sign))
    return e.select(e.equal(x, x), ordered, unsigned.limits[1])


def _argsort(x: Node) -> Node:
    *rows, count = known(x.shape)
    if count > _LONGEST_RANKED_ROW or 0 in x.shape:
        return argsort(_sort_key(x))
    # In a short row, counting the keys that go before each is quicker, since it is all vector work.
    keys, steps = reshape(_sort_key(x), (math.prod(rows), 1, count)), iota(count)
    other = transpose(keys, (0, 2, 1))
    before = e.select(e.less(reshape(steps, (count, 1)), steps), e.less_equal(other, keys), e.less(other, keys))
    ranks = reduce(e.convert(before, int32), "add", [1])
    row = reshape(iota(math.prod(rows)), (math.prod(rows), 1))
    return reshape(scatter(zeros(ranks.type), steps, [row, ranks]), x.shape)


assert RANDOM_BITS.expand is not None
_RULES: dict[Op, Callable[..., Any]] = {
    ARGSORT: _argsort,
    REDUCE: _reduce,
    DOT: _dot,
    CONV: _conv,
    RANDOM_BITS: RANDOM_BITS.expand,
}
