"""Primitives in terms of others, and patterns among them, for the back ends that write another library's graphs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorlang.ir import Array, Node, TensorType, constant, known
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.indexing import scatter
from tensorlang.ir.ops.products import Guards, Labels, dot
from tensorlang.ir.ops.views import TRANSPOSE, filled_with, pad, reshape, slice_, slice_axis, transpose, zeros
from tensorlang.ir.ops.windows import Window, overlap_add, windows
from tensorlang.ir.sizes import product
from tensorlang.ir.types import float32, float64, int32

Bilinear: TypeAlias = Callable[[Node, Node], Node]


def rectified(node: Node) -> Node | None:
    """`x`, if the node is `max(x, 0)` or `where(x <= 0, 0, x)`."""
    if node.dtype not in (float32, float64):
        return None
    if node.op is e.maximum and filled_with(node.args[1]) == 0:
        return node.args[0]
    if node.op is e.select and filled_with(node.args[1]) == 0:
        test, _, x = node.args
        return x if test.op is e.less_equal and test.args[0] is x and filled_with(test.args[1]) == 0 else None
    return None


def floor_of_quotient(a: Node, b: Node) -> Node:
    """Of the exact quotient. Rounding it first fits ten of 0.1 into 1 and leaves a remainder too."""
    dtype = a.dtype
    a, b = e.convert(a, dtype.wide), e.convert(b, dtype.wide)
    rest = e.mod(e.abs_(a), e.abs_(b))
    whole = e.round_(e.div(e.sub(e.abs_(a), rest), e.abs_(b)))
    below = e.neg(e.select(e.equal(rest, 0), whole, e.add(whole, 1)))
    signed = e.select(e.xor(e.less(a, 0), e.less(b, 0)), below, whole)
    return e.convert(e.select(e.or_(e.equal(a, 0), e.equal(b, 0)), e.div(a, b), signed), dtype)


def spaced(x: Node, fill: Node, axis: int, step: int) -> Node:
    """`x` with its elements `step` apart along an axis."""
    before, count, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    rows, width = product(before) * count, product(after)
    wide = pad(reshape(x, (rows, 1, width)), fill, (0, 0, 0), (rows, step, width))
    return slice_axis(reshape(wide, (*before, count * step, *after)), axis, 0, (count - 1) * step + 1)


def guarded(bilinear: Bilinear, a: Node, b: Node, guards: Guards) -> Node:
    """The sum of the finite terms, and the others by counting them. A term whose guarded factor is zero is none."""

    def ones(test: Node) -> Node:
        return e.convert(test, a.dtype)

    def both_ways(first: Callable[[Node, bool], Node], second: Callable[[Node, bool], Node]) -> Node:
        return e.add(
            bilinear(first(a, guards[0]), second(b, guards[1])), bilinear(second(a, guards[0]), first(b, guards[1]))
        )

    def sign(x: Node, _: bool) -> Node:
        return e.sub(ones(e.less(0, x)), ones(e.less(x, 0)))

    def wild(x: Node, _: bool) -> Node:
        return ones(e.not_(e.less(e.abs_(x), math.inf)))

    def infinite_sign(x: Node, guard: bool) -> Node:
        return e.mul(wild(x, guard), sign(x, guard))

    def counts(x: Node, guard: bool) -> Node:
        return ones(e.or_(e.not_equal(x, 0), not guard))

    # The terms that are not finite sum to an infinity if all are that infinity, and else to NaN.
    terms, balance = both_ways(wild, counts), both_ways(infinite_sign, sign)
    finite = bilinear(*(e.select(e.equal(wild(x, False), 0), x, 0) for x in (a, b)))
    unbounded = e.select(e.equal(e.abs_(balance), terms), e.mul(balance, math.inf), math.nan)
    return e.select(e.equal(terms, 0), finite, unbounded)


def _untransposed(x: Node, labels: Labels) -> tuple[Node, Labels]:
    if x.op is not TRANSPOSE:
        return x, labels
    return x.args[0], tuple(label for _, label in sorted(zip(x.attrs["order"], labels)))


class Matrices(NamedTuple):
    """A contraction as a batch of matrix products: each factor with its labels, and the labels in each role."""

    left: tuple[Node, Labels]
    right: tuple[Node, Labels]
    batch: list[int]
    rows: list[int]
    columns: list[int]
    summed: list[int]


def as_matrices(a: Node, b: Node, labels: tuple[Labels, Labels, Labels]) -> Matrices:
    (a, left), (b, right), result = _untransposed(a, labels[0]), _untransposed(b, labels[1]), labels[2]
    own = [label for label in result if (label in left) != (label in right)]
    if own and own[0] in right:
        a, b, left, right = b, a, right, left
    batch = [label for label in result if label not in own]
    rows, columns = ([label for label in own if label in side] for side in (left, right))
    return Matrices((a, left), (b, right), batch, rows, columns, [label for label in left if label not in result])


def over_windows(node: Node, a: Node, b: Node, solve: str, window: Window, groups: int) -> Node:
    """Any convolution, as one contraction between its windows, its kernel and its output."""
    image, weights = (node if solve == "input" else a), {"output": b, "input": a, "kernel": node}[solve]
    places, taps = image.shape[0] * math.prod(window.places), math.prod(window.taps)
    inputs, outputs = weights.shape[-2], known(weights.shape)[-1] // groups
    forms = {
        "input": ((places, taps, groups, inputs), (0, 1, 2, 3)),
        "kernel": ((taps, inputs, groups, outputs), (1, 3, 2, 4)),
        "output": ((places, groups, outputs), (0, 2, 4)),
    }
    _, labels = forms.pop(solve)
    operands = (a if solve == "input" else windows(a, window), b)
    p, q = (reshape(x, shape) for x, (shape, _) in zip(operands, forms.values()))
    result = dot(p, q, [*(axes for _, axes in forms.values()), labels])
    if solve != "input":
        return reshape(result, node.shape)
    return overlap_add(reshape(result, (node.shape[0], *window.places, *window.taps, node.shape[-1])), window)


def _corner(window: Window) -> tuple[int, ...]:
    return (0, *(low for low, _ in window.padding), 0)


def padded(x: Node, window: Window) -> Node:
    return pad(x, constant(0, x.dtype), _corner(window), (x.shape[0], *window.padded, x.shape[-1]))


def unpadded(x: Node, window: Window) -> Node:
    return slice_(x, _corner(window), (x.shape[0], *window.space, x.shape[-1]))


def _tiles(window: Window) -> bool:
    """Whether the windows cover every element exactly once."""
    covered = tuple(places * taps for places, taps in zip(window.places, window.taps))
    return window.taps == window.strides and set(window.dilations) <= {1} and covered == window.padded


def _sources(window: Window) -> Array:
    """For each place and tap, the number of the padded position that it reads."""
    rank = len(window.space)
    grid = np.indices(window.places + window.taps)
    along = [grid[i] * window.strides[i] + grid[rank + i] * window.dilations[i] for i in range(rank)]
    return np.asarray(np.ravel_multi_index(along, window.padded), np.int32)


def _interleaving(rank: int) -> list[int]:
    """The order of the axes of windows in which each axis of places is followed by its taps."""
    return [0, *(axis for i in range(1, rank + 1) for axis in (i, rank + i)), 2 * rank + 1]


def windows_by_gather(node: Node, x: Node, window: Window, gather_rows: Callable[[Node, Array], Node]) -> Node:
    """`gather_rows` picks along axis 1."""
    if 0 in node.shape:
        return zeros(node.type)
    x = padded(x, window)
    if _tiles(window):
        order = _interleaving(len(window.space))
        tiles = reshape(x, [node.shape[axis] for axis in order])
        return transpose(tiles, [order.index(axis) for axis in range(node.rank)])
    flat = reshape(x, (x.shape[0], math.prod(window.padded), x.shape[-1]))
    return gather_rows(flat, _sources(window))


def overlap_by_scatter(node: Node, x: Node, window: Window) -> Node:
    if 0 in x.shape + node.shape:
        return zeros(node.type)
    batch, channels = x.shape[0], x.shape[-1]
    if _tiles(window):
        total = transpose(x, _interleaving(len(window.space)))
    else:
        targets = _sources(window).ravel()
        terms = transpose(reshape(x, (batch, targets.size, channels)), (1, 0, 2))
        empty = zeros(TensorType(x.dtype, (math.prod(window.padded), batch, channels)))
        total = transpose(scatter(empty, terms, [constant(targets, int32)], add=True), (1, 0, 2))
    return unpadded(reshape(total, (batch, *window.padded, channels)), window)
