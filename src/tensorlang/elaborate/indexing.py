"""Reading and replacing parts of tensors, lists and shapes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from tensorlang.elaborate import numbers
from tensorlang.elaborate.values import Probe, Sizes, Unknowable, Value, describe, mismatch, single
from tensorlang.ir import Node, Size, refuse, show_shape
from tensorlang.ir.ops import checks
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.indexing import gather, scatter
from tensorlang.ir.ops.views import broadcast, broadcast_shapes, filled_with, iota, reshape, size_value, slice_
from tensorlang.ir.ops.views import transpose as transposed
from tensorlang.ir.types import boolean, int64


@dataclass
class Range:
    """`start..stop`, either of which may be None."""

    start: Value = None
    stop: Value = None


class _Part(NamedTuple):
    """What is taken from one axis: checked positions, or a range of `length` from one."""

    start: Size | Node
    length: Size | None = None


def _position(value: Value) -> Size | Node:
    value = single(value)
    if type(value) is tuple:
        value = numbers.stacked(value)
    if numbers.is_weak(value) and numbers.type_of(value).shape == () and not isinstance(value, Probe):
        return numbers.size(value, "a position")
    if not numbers.is_tensor(value) and not isinstance(value, Sizes):
        mismatch("a position", value)
    node = numbers.tensor(value)
    if 0 in node.shape:
        return e.convert(node, int64)
    if not node.dtype.is_integer:
        hint = "choose by a mask with `where`" if node.dtype is boolean else "use `int32(...)` or `floorDiv`"
        refuse(
            f"positions must be integers, not {node.dtype}",
            hint,
            "open-size" if numbers.awaits_sizes(node) else "index",
        )
    known: int | None = filled_with(node) if node.rank == 0 else None
    return node if known is None else known


def _from_end(position: Size, size: Size) -> Size:
    return position + size if isinstance(position, int) and position < 0 else position


def _ascending(*sizes: Size) -> bool:
    return all(not isinstance(gap := b - a, int) or gap >= 0 for a, b in pairwise(sizes))


def _part(item: Value, size: Size, of: str = "an axis of size") -> _Part:
    if not isinstance(item, Range):
        index = _position(item)
        if isinstance(index, Node):
            return _Part(checks.position(index, size))
        if not _ascending(0, _from_end(index, size), size - 1):
            refuse(
                f"index {index} is out of bounds for {of} {size}", "positions count from 0, and -1 is the last", "index"
            )
        return _Part(_from_end(index, size))
    start = 0 if item.start is None else _position(item.start)
    stop = size if item.stop is None else _position(item.stop)
    if not isinstance(start, Node) and not isinstance(stop, Node):
        first, last = _from_end(start, size), _from_end(stop, size)
        if not _ascending(0, first, last, size):
            refuse(
                f"the range {start}..{stop} is out of bounds for {of} {size}",
                "a range is not clipped; leave out an end to go all the way: `x[1..]`",
                "index",
            )
        return _Part(first, last - first)
    begin, end = (x if isinstance(x, Node) else size_value(x, int64) for x in (start, stop))
    if begin.rank or end.rank:
        refuse("the ends of a range must be scalars", kind="index")
    length = numbers.difference(end, begin)
    if length is None:
        if numbers.awaits_run(begin) or numbers.awaits_run(end):
            raise Unknowable
        refuse(
            "the length of a range must be known at compile time",
            "its start need not be: `x[i..i + 4]`",
            "run-time-value",
        )
    if length < 0:
        refuse(f"this range ends {-length} before it starts", kind="index")
    return _Part(checks.position(begin, size, length), length)


def _parts(x: Node, items: Sequence[Value]) -> list[_Part]:
    if len(items) > x.rank:
        refuse(
            f"{len(items)} position{'s' * (len(items) > 1)} cannot index {x.type}, which has rank {x.rank}",
            "give at most one position for each axis",
            "index",
        )
    return [_part(item, size) for item, size in zip([*items, *[Range()] * x.rank], x.shape)]


def _result_place(parts: Sequence[_Part]) -> int:
    """Where the axes of the positions go in the result. By NumPy's rule they come first unless adjacent."""
    picked = [axis for axis, part in enumerate(parts) if part.length is None]
    return picked[0] if picked and picked[-1] - picked[0] < len(picked) else 0


def _plan(x: Node, parts: Sequence[_Part], place: int) -> tuple[list[int], list[Node], list[int]]:
    """An order of the axes of `x`, positions to gather from it, and the order that makes the result of that."""
    picked = [axis for axis, part in enumerate(parts) if part.length is None]
    whole = [axis for axis, part in enumerate(parts) if part.length == x.shape[axis] and part.start == 0]
    ranged = [axis for axis in range(x.rank) if axis not in picked + whole]
    starts = [part.start if isinstance(part.start, Node) else size_value(part.start, int64) for part in parts]
    positions = [reshape(starts[axis], starts[axis].shape + (1,) * len(ranged)) for axis in picked]
    for i, axis in enumerate(ranged):
        length, start = parts[axis].length or 0, starts[axis]
        holds_end = start.dtype.bytes >= 4 and _ascending(x.shape[axis], start.dtype.limits[1])
        start = start if holds_end else e.convert(start, int64)
        positions.append(reshape(e.add(start, iota(length, start.dtype)), (length, *(1,) * (len(ranged) - 1 - i))))
    lead = len(broadcast_shapes((), *(starts[axis].shape for axis in picked)))
    result = [lead + (ranged + whole).index(axis) for axis in sorted(ranged + whole)]
    result[place:place] = range(lead)
    return picked + ranged + whole, positions, result


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _read(x: Node, items: Sequence[Value]) -> Node:
    parts = _parts(x, items)
    place = _result_place(parts)
    starts: list[Size] = []
    lengths: list[Size] = []
    kept: list[tuple[_Part, Size]] = []
    for part, size in zip(parts, x.shape):
        starts.append(0 if isinstance(part.start, Node) else part.start)
        lengths.append(size if isinstance(part.start, Node) else 1 if part.length is None else part.length)
        if isinstance(part.start, Node) or part.length is not None:
            kept.append((part if isinstance(part.start, Node) else _Part(0, part.length), lengths[-1]))
    x = reshape(slice_(x, starts, lengths), [length for _, length in kept])
    order, positions, result = _plan(x, [part for part, _ in kept], place)
    return transposed(gather(transposed(x, order), positions), result) if positions else x


def read(value: Value, items: Sequence[Value]) -> Value:
    """`value[items]`"""
    if isinstance(value, tuple):
        if len(items) != 1:
            refuse(f"{describe(value)} takes one position or range", kind="index")
        for end in (items[0].start, items[0].stop) if isinstance(items[0], Range) else items:
            numbers.whole(0 if end is None else end, "a position in a list")
        start, length = _part(items[0], len(value), "a shape of rank" if isinstance(value, Sizes) else "a list of")
        assert isinstance(start, int)
        return type(value)(value[start : start + length]) if isinstance(length, int) else value[start]
    if not numbers.is_tensor(value):
        refuse(f"cannot index {describe(value)}", "only tensors, lists, shapes and bundles take positions", "index")
    return numbers.rearranged(value, lambda x: _read(x, items))


def replaced(x: Node, items: Sequence[Value], value: Value, add: bool = False) -> Node:
    """`x` with `value` put in, or added to, the part that `items` select."""
    value = single(value)
    new = numbers.tensor(value, x.dtype)
    if new.dtype is not x.dtype:
        refuse(f"cannot put {new.dtype} in a tensor of {x.dtype}", f"convert it with `{x.dtype}(...)`", "type")
    parts = _parts(x, items)
    order, positions, result = _plan(x, parts, _result_place(parts))
    x = transposed(x, order)
    gathered = gather(x, positions).shape if positions else x.shape
    shape = tuple(gathered[axis] for axis in result)
    if new.rank > len(shape) or any(a not in (1, b) for a, b in zip(new.shape[::-1], shape[::-1])):
        refuse(f"cannot put {show_shape(new.shape)} in a part of shape {show_shape(shape)}", kind="index")
    new = transposed(broadcast(new, shape), _inverse(result))
    if not positions:
        return e.add(x, new) if add else new
    return transposed(scatter(x, new, positions, add), _inverse(order))
