"""What the definitions in `std/_onnx` leave to Python: arithmetic on shapes and known positions, and one pattern."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from tensorlang.elaborate import numbers
from tensorlang.elaborate.builtins import Counts, Signed, wrapped
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.values import Value
from tensorlang.interop.onnx.folding import at_least, value_of
from tensorlang.interop.onnx.tensors import element_type
from tensorlang.ir import DType, Node, Shape, Size, constant, refuse
from tensorlang.ir.ops import checks, views
from tensorlang.ir.ops.elementwise import exp
from tensorlang.ir.ops.indexing import gather
from tensorlang.ir.ops.reductions import REDUCE
from tensorlang.ir.types import int64

INTRINSICS: dict[str, Value] = {}
_Function = TypeVar("_Function", bound=Callable[..., Value])
_ENDLESS = 2**31 - 1
"""Exporters write this, or more, for "to the end"."""


def _intrinsic(name: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        INTRINSICS[name] = wrapped(name, function)
        return function

    return register


@_intrinsic("__type")
def _type(code: int) -> DType:
    """The element type that ONNX gives this number."""
    return element_type(code, "a result")


@_intrinsic("__sizes")
def _sizes(sizes: Signed) -> Node:
    """Sizes as a vector of `int64`."""
    if all(isinstance(size, int) for size in sizes):
        return constant(sizes, int64)
    return views.concat([views.reshape(views.size_value(size, int64), (1,)) for size in sizes], 0)


@_intrinsic("__filling")
def _filling(x: Node) -> bool:
    """Whether the one value that fills `x` is other than 0."""
    value = views.filled_with(x) if 0 not in x.shape else 0
    if value is None:
        refuse("a shape cannot depend on the data, as it does in NonZero")
    return bool(value)


@_intrinsic("__take")
def _take(cx: Context, x: Node, positions: Node, axis: int) -> Node:
    """`x.gathered`. Known positions are checked now, and are a slice if they are evenly spaced."""
    (axis,) = numbers.axes(axis, x.rank)
    size = x.shape[axis]
    if not positions.dtype.is_integer:
        refuse(f"positions must be integers, not {positions.dtype}")
    shape = (*x.shape[:axis], *positions.shape, *x.shape[axis + 1 :])
    known = value_of(cx, positions)
    if known is None or known.dtype == object or not known.size:
        positions = checks.position(positions, size)
    elif not isinstance(size, int):
        if known.size == 1:
            return views.reshape(views.slice_axis(x, axis, known.item() + (size if known.item() < 0 else 0), 1), shape)
        positions = checks.position(positions, size)
    else:
        if (outside := known[(known < -size) | (known >= size)]).size:
            refuse(f"index {outside[0]} is out of bounds for an axis of size {size}")
        flat = known.ravel().astype(np.int64) % size
        steps = set(np.diff(flat).tolist()) or {1}
        if len(steps) == 1 and min(steps) > 0:
            return views.reshape(_stepping(x, axis, int(flat[0]), flat.size, min(steps)), shape)
        positions = constant(flat.reshape(known.shape))
    added = positions.rank
    order = [*range(added, added + axis), *range(added), *range(added + axis, len(shape))]
    return views.transpose(gather(views.move_axis(x, axis, 0), [positions]), order)


def _stepping(x: Node, axis: int, start: Size, count: Size, step: int) -> Node:
    starts, shape, steps = list[Size]([0] * x.rank), list(x.shape), [1] * x.rank
    starts[axis], shape[axis], steps[axis] = start, count, 1 if count in (0, 1) else step
    return views.slice_(x, starts, shape, steps)


@_intrinsic("__between")
def _between(x: Node, axis: int, ends: Signed, step: int) -> Node:
    """The elements along an axis from one end up to the other. The ends are clamped, as in ONNX's Slice."""
    (axis,) = numbers.axes(axis, x.rank)
    size = x.shape[axis]
    if step == 0:
        refuse("a slice cannot have a step of 0")
    start, stop = (end + size if at_least(-1, end) else end for end in ends)
    if step < 0:
        x, step = views.reverse(x, [axis]), -step
        start, stop = size - 1 - (0 if at_least(0, start) else start), size - 1 - stop
    start, stop = _clamped(start, size), _clamped(stop, size)
    if isinstance(span := stop - start, int):
        return _stepping(x, axis, start, max(0, -(-span // step)), step)
    if step != 1:
        refuse(f"a slice of {span} elements with a step of {step} has no size", "give the named sizes as numbers")
    return _stepping(x, axis, start, span, step)


def _clamped(position: Size, size: Size) -> Size:
    """A position that a named size leaves in doubt is taken to lie on the axis."""
    if at_least(0, position) or at_least(size - _ENDLESS, position):
        return 0
    return size if at_least(position, size) or at_least(position, _ENDLESS) else position


@_intrinsic("__margins")
def _margins(space: Counts, spans: Counts, strides: Counts, pads: Counts, mode: str) -> Value:
    """The {before, after} of each spatial axis, for windows that cover `spans`. `mode` is ONNX's `auto_pad`."""
    count = len(space)
    if len(spans) != count or len(strides) != count or len(pads) not in (0, 2 * count) or min(strides, default=0) < 1:
        refuse(f"the kernel, strides and pads do not suit {count} spatial axes")
    if mode in ("NOTSET", "VALID"):
        return tuple(zip(pads, pads[count:])) if pads and mode == "NOTSET" else ((0, 0),) * count
    if mode not in ("SAME_UPPER", "SAME_LOWER"):
        refuse(f"{mode!r} is not a kind of `auto_pad`")
    totals = [max(0, (-(-n // stride) - 1) * stride + span - n) for n, span, stride in zip(space, spans, strides)]
    return tuple((total // 2, total - total // 2)[:: 1 if mode == "SAME_UPPER" else -1] for total in totals)


@_intrinsic("__sumOfPowers")
def _sum_of_powers(x: Node) -> Value:
    """The list {y, axes} if `x` holds the sums of `exp(y)` along those axes, and otherwise false."""
    total = x.args[0] if x.op is views.RESHAPE else x
    if total.op is REDUCE and total.attrs["combine"] == "add" and total.args[0].op is exp:
        return total.args[0].args[0], total.attrs["axes"]
    return False


@_intrinsic("__reshapedTo")
def _reshaped_to(before: Shape, after: Signed) -> Value:
    """`after`, with each 0 replaced by the size that `before` has there."""
    return tuple(before[axis] if size == 0 and axis < len(before) else size for axis, size in enumerate(after))
