"""What the definitions in `std/tf` need of the compiler, beyond what the rest of the library does."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tensorlang.elaborate import numbers
from tensorlang.elaborate.builtins import Counts, Signed, wrapped
from tensorlang.elaborate.values import Opaque, Value, Weak, leaves, single
from tensorlang.ir import Array, Node, Polynomial, Size, refuse, walk
from tensorlang.ir.node import SMALL_CONSTANT
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops import indexing, reductions, views

if TYPE_CHECKING:  # importing it imports TensorFlow
    from tensorlang.interop.tensorflow.opaque import Foreign

_ARITHMETIC = (e.add, e.sub, e.mul, e.neg)
_MOVES = (views.RESHAPE, views.SLICE, views.CONCAT, views.BROADCAST, views.REVERSE, views.TRANSPOSE)


class Declined(Exception):
    """The definition does not cover these arguments, so the op runs in TensorFlow."""


def _decline() -> None:
    raise Declined


def _folded(root: Node) -> Array | None:
    """The value of a graph's arithmetic on shapes, in which sizes may have names."""
    values: dict[Node, Any] = {}
    for node in walk([root], lambda node: node.dtype.is_float):
        if not all(isinstance(size, int) for size in node.shape) or node.dtype.is_float:
            return None
        args = [values[arg] for arg in node.args]
        if (array := numbers.known_array(node)) is not None:
            value = array
        elif node.op is views.SIZE:
            value = node.attrs["size"]
        elif node.op is views.IOTA and np.prod(node.shape) <= SMALL_CONSTANT:  # type: ignore[arg-type]
            value = np.arange(*node.shape)  # type: ignore[arg-type]
        elif node.op is e.CONVERT and node.dtype.bytes >= 4:
            value = args[0]
        elif node.op is reductions.REDUCE and node.attrs["combine"] == "mul":
            value = np.prod(args[0], tuple(node.attrs["axes"]))
        elif node.op is indexing.GATHER and len(args) == 2 and Polynomial not in map(type, args[1].flat):
            value = args[0][args[1].astype(int)]
        elif node.op in (*_ARITHMETIC, *_MOVES) and node.op.evaluate:
            value = node.op.evaluate(*args, **node.attrs)
        else:
            return None
        values[node] = np.asarray(value, object)
    return values[root]  # type: ignore[no-any-return]


def _known(value: Value) -> Value:
    """A tensor that is known at compile time as a number, or as lists of them."""
    value = single(value)
    if isinstance(value, tuple):
        return tuple(map(_known, value))
    if isinstance(value, Node):
        array = numbers.known_array(value)
        if array is None and (array := _folded(value)) is None:
            return numbers.compile_time(value, "this argument")
    elif isinstance(value, Weak):
        array = value.array
    else:
        return value
    return _nested(array.tolist())


def _nested(value: Any) -> Value:
    return tuple(map(_nested, value)) if isinstance(value, list) else value


def as_tensor(value: Value) -> Value:
    """A shape or a list as the tensor of its entries."""
    value = single(value)
    return numbers.stacked([as_tensor(entry) for entry in value]) if isinstance(value, tuple) else value


def _is_text(value: Value) -> bool:
    """Whether a value is a string, or a list that holds one."""
    return any(isinstance(leaf, str) for leaf in leaves(value))


def _rank(value: Value) -> int:
    """The rank of a tensor, also of an opaque one."""
    if isinstance(value, Opaque) and value.rank is not None:
        return value.rank
    return len(numbers.type_of(as_tensor(value)).shape)


def _chooses_rows(condition: Value, x: Value, y: Value) -> bool:
    """Whether these are a vector and two tensors with a row for each of its elements, as in TensorFlow 1's `where`."""

    def sizes(value: Value) -> Any:
        if isinstance(value, Opaque):
            return cast("Foreign", value).form.dims or ()
        return () if _is_text(value) else numbers.type_of(as_tensor(value)).shape

    return bool(len(sizes(x)) > 1 and sizes(x) == sizes(y) and sizes(x)[:1] == sizes(condition))


def _span(size: Size, begin: Size | None, end: Size | None, step: int) -> tuple[Size, Size]:
    """The first position and the count that Python's slice takes from an axis."""
    if isinstance(size, int) and not isinstance(begin, Polynomial) and not isinstance(end, Polynomial):
        taken = range(size)[begin:end:step]
        return (taken[0], len(taken)) if taken else (0, 0)
    if step != 1:
        refuse(f"an axis of the named size {size} can be sliced only with a stride of 1")
    first, last = (x + size if isinstance(x, int) and x < 0 else x for x in (begin or 0, size if end is None else end))
    return first, last - first


def _strided_slice(x: Node, begin: Signed, end: Signed, strides: Counts, masks: Counts) -> Node:
    """`masks` are those of `StridedSlice`: begin, end, ellipsis, new axis and shrink."""
    if not len(begin) == len(end) == len(strides) or 0 in strides:
        refuse("`begin`, `end` and `strides` must have one length, and no stride may be 0")
    flags = [[mask >> i & 1 for mask in masks] for i in range(len(begin))]
    if not any(flag[2] for flag in flags):
        flags.append([0, 0, 1, 0, 0])
    skipped = x.rank - sum(not (flag[2] or flag[3]) for flag in flags)
    if skipped < 0 or sum(flag[2] for flag in flags) > 1:
        refuse(f"this slice does not fit {x.type}")
    parts: list[tuple[Size, Size, int]] = []
    shape: list[Size] = []
    for i, (from_start, to_end, ellipsis, new_axis, shrink) in enumerate(flags):
        sizes = x.shape[len(parts) :]
        if ellipsis:
            parts += [(0, size, 1) for size in sizes[:skipped]]
            shape += sizes[:skipped]
        elif new_axis:
            shape.append(1)
        elif shrink:
            first, count = _span(sizes[0], begin[i], None if begin[i] == -1 else begin[i] + 1, 1)
            if count != 1:
                refuse(f"index {begin[i]} is out of bounds for an axis of size {sizes[0]}")
            parts.append((first, 1, 1))
        else:
            first, count = _span(sizes[0], None if from_start else begin[i], None if to_end else end[i], strides[i])
            parts.append((first + (count - 1) * strides[i] if strides[i] < 0 and count else first, count, strides[i]))
            shape.append(count)
    starts, counts = [part[0] for part in parts], [part[1] for part in parts]
    taken = views.slice_(x, starts, counts, [abs(step) for *_, step in parts])
    return views.reshape(views.reverse(taken, [axis for axis, part in enumerate(parts) if part[2] < 0]), shape)


INTRINSICS: dict[str, Value] = {
    "__choosesRows": wrapped("__choosesRows", _chooses_rows),
    "__decline": wrapped("__decline", _decline),
    "__isText": wrapped("__isText", _is_text),
    "__rank": wrapped("__rank", _rank),
    "__known": wrapped("__known", _known),
    "__tensor": wrapped("__tensor", as_tensor),
    "__stridedSlice": wrapped("__stridedSlice", _strided_slice),
}
