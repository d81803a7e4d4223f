"""Adds up the terms of a derivative, without making dense what is mostly zero."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce

from tensorlang.ir.node import Node
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.indexing import SCATTER
from tensorlang.ir.ops.views import PAD, concat, filled_with, zeros
from tensorlang.ir.sizes import Size
from tensorlang.ir.types import TensorType


def is_zero(term: Node) -> bool:
    return bool(filled_with(term) == 0)


def total(terms: Iterable[Node]) -> Node | None:
    """The sum of some tensors of one type, or None if all are known to be zero."""
    dense: list[Node] = []
    scattered: list[Node] = []
    padded: dict[int, list[Node]] = defaultdict(list)
    for term in terms:
        if links := scatters(term):
            scattered += links
        elif (axis := _padded_axis(term)) is not None:
            padded[axis].append(term)
        elif not is_zero(term):
            dense.append(term)
    for axis, pads in padded.items():
        dense += _joined(pads, axis)
    if not dense and not scattered:
        return None
    result = reduce(_add, dense) if dense else zeros(scattered[0].type)
    for link in scattered:
        result = SCATTER(result, *link.args[1:], add=True)
    return result


def scatters(term: Node) -> list[Node]:
    """The scatter-adds that make `term` from zeros, in order, if it is nothing else."""
    links = []
    while term.op is SCATTER and term.attrs["add"]:
        links.append(term)
        term = term.args[0]
    return links[::-1] if is_zero(term) else []


def _add(a: Node, b: Node) -> Node:
    a, b = (b, a) if a.op is e.neg else (a, b)
    return e.sub(a, b.args[0]) if b.op is e.neg else e.add(a, b)


def _padded_axis(term: Node) -> int | None:
    """The axis along which `term` is a tensor with zeros before and after it, if there is just one."""
    if term.op is not PAD or not is_zero(term.args[1]) or set(term.attrs["steps"]) != {1}:
        return None
    axes = [axis for axis, size in enumerate(term.args[0].shape) if size != term.shape[axis]]
    return axes[0] if len(axes) == 1 and isinstance(term.attrs["starts"][axes[0]], int) else None


def _joined(pads: Sequence[Node], axis: int) -> list[Node]:
    """Tensors with the same sum as `pads`: one concat for each set of them that do not overlap."""
    whole = pads[0].type
    pieces: dict[tuple[int, Size], list[Node]] = defaultdict(list)
    for pad in pads:
        pieces[pad.attrs["starts"][axis], pad.args[0].shape[axis]].append(pad.args[0])

    def gap(size: Size) -> list[Node]:
        return [zeros(TensorType(whole.dtype, (*whole.shape[:axis], size, *whole.shape[axis + 1 :])))] if size else []

    rows: list[list[Node]] = []
    ends: list[Size] = []
    for (start, size), parts in sorted(pieces.items(), key=lambda item: item[0][0]):
        row = next((row for row, end in enumerate(ends) if isinstance(end, int) and end <= start), len(rows))
        if row == len(rows):
            rows.append([])
            ends.append(0)
        rows[row] += [*gap(start - ends[row]), reduce(_add, parts)]
        ends[row] = start + size
    if len(rows) == len(pads):
        return list(pads)
    return [concat(row + gap(whole.shape[axis] - end), axis) for row, end in zip(rows, ends)]
