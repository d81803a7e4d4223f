"""Run-time checks: the one primitive that fails, and the checks of positions and divisors built on it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from tensorlang.ir.node import Node, Op, refuse
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.views import Mapped, broadcast, filled_with, same_bounds, size_value, with_lanes
from tensorlang.ir.rules import Partials
from tensorlang.ir.sizes import Size
from tensorlang.ir.types import Array, TensorType, boolean, int32, int64, uint64

Message: TypeAlias = tuple[str | int, ...]
"""Text, and the numbers of the details to print between it."""


def _infer_require(value: Node, ok: Node, *details: Node, message: Message) -> TensorType:
    assert ok.dtype is boolean and all(detail.shape[: ok.rank] == ok.shape for detail in details)
    return value.type


def _batch_require(mapped: Mapped, *operands: Node, message: Message) -> Node:
    value, *check = with_lanes(mapped, operands)
    return REQUIRE(value, *(check if any(mapped[1:]) else operands[1:]), message=message)


REQUIRE = Op(
    "require",
    _infer_require,
    simplify=lambda value, ok, *_, message: value if filled_with(ok) or 0 in ok.shape else None,
    bounds=same_bounds,
    fallible=lambda *_, message: True,
    derivative=Partials(lambda g, *_: g),
    batch=_batch_require,
)


def require(value: Node, ok: Node, message: Sequence[str | Node]) -> Node:
    """`value`, unless an element of `ok` is false, which is a run-time error.

    The nodes in `message` are shown at the first false position, so their shapes start with that of `ok`.
    The check runs only if the result is needed. With a token as the value it is an effect: an assertion.
    """
    details = [part for part in message if isinstance(part, Node)]
    parts = tuple(details.index(part) if isinstance(part, Node) else part for part in message)
    return REQUIRE(value, ok, *details, message=parts)


def failure(message: Message, ok: Array, details: Sequence[Array]) -> str:
    """What a failed `require` says: its message, with the details at the first false position."""
    where = np.unravel_index(np.argmin(ok), ok.shape)
    return "".join(part if isinstance(part, str) else _show(np.asarray(details[part][where])) for part in message)


def _show(value: Array) -> str:
    return np.array2string(value, separator=", ", formatter={"all": lambda element: str(element).lower()})


def position(index: Node, size: Size, count: Size | None = None) -> Node:
    """`index` as a position on an axis of `size`, counted from the end if negative, and checked.

    With `count`, it is the start of a range of that length. The result is clamped as well as checked, so
    that it is safe to use in a lane of `vmap` whose failures are ignored.
    """
    last = size - (1 if count is None else count)
    if index.bounds and isinstance(last, int) and index.bounds[0] >= 0 and index.bounds[1] <= last:
        return index
    if count is not None and isinstance(last, int) and last < 0:
        refuse(f"a range of {count} is out of bounds for an axis of size {size}")
    narrow = index.dtype.limits[1] <= int32.limits[1] and isinstance(size, int) and size <= int32.limits[1]
    dtype = int32 if narrow else int64
    signed = e.convert(e.minimum(index, int64.limits[1]) if index.dtype is uint64 else index, dtype)
    forward = e.select(e.less(signed, 0), e.add(signed, size_value(size, dtype)), signed)
    limit = size_value(last, dtype)
    ok = e.and_(e.less_equal(0, forward), e.less_equal(forward, limit))
    what = "index " if count is None else f"a range of {count} from "
    shown = broadcast(size_value(size, int64), index.shape)
    clamped = e.maximum(e.minimum(forward, limit), 0)
    return require(clamped, ok, [what, index, " is out of bounds for an axis of size ", shown])


def nonzero(divisor: Node) -> Node:
    """An integer divisor, checked."""
    if divisor.bounds and not divisor.bounds[0] <= 0 <= divisor.bounds[1]:
        return divisor
    return require(divisor, e.not_equal(divisor, 0), ["integer division by zero"])
