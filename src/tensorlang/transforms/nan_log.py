"""The host's half of `--check-nan`: a record of each NaN that was made, and the error that tells of one."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from tensorlang.diagnostics import Origin, RunError
from tensorlang.ir import Array, Node
from tensorlang.ir.ops.effects import HostFunction
from tensorlang.ir.text import show

GIVEN = 1
"""The blame of a NaN that came from outside, or was written as `nan`."""
SITES = 1 << 18
_FIRST = 1 << 62
"""A ticket is `_FIRST - number * SITES - site`, where `number` counts the elements of all events so far."""
_MOST_BYTES = 1 << 27
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%", "pow": "**"}
_WHOLES = {
    "reduce": "a reduction", "cumulate": "a running total", "dot": "a matrix product", "conv": "a convolution",
    "overlap_add": "adding up windows", "scatter": "adding at positions",
}  # fmt: skip


class _Site(NamedTuple):
    op: str
    origin: Origin | None
    loops: Sequence[Origin | None]


class _Event(NamedTuple):
    """One run of an operation that made some NaN."""

    first: int
    shape: tuple[int, ...]
    counters: list[int]
    operands: list[Array]

    @property
    def bytes(self) -> int:
        return 1000 + sum(operand.nbytes for operand in self.operands)


class NanLog:
    """Most NaNs here are discarded, so only the latest events are kept. A ticket names its site even so."""

    def __init__(self) -> None:
        self._sites: list[_Site] = []
        self._events: deque[_Event] = deque()
        self._count = self._bytes = 0
        self._lock = threading.Lock()

    def recorder(self, node: Node, loops: Sequence[Origin | None]) -> HostFunction:
        """Takes where the NaNs are, the loops' counters and the operands. Gives the first element's ticket."""
        site = len(self._sites)
        self._sites.append(_Site(node.op.name, node.origin, loops))

        def record(made: Array, *rest: Array) -> tuple[Array]:
            counters, operands = [int(x) for x in rest[: len(loops)]], [np.array(x) for x in rest[len(loops) :]]
            with self._lock:
                event = _Event(self._count, made.shape, counters, operands)
                self._count = (self._count + made.size) % (_FIRST // SITES // 2)
                while self._events and self._bytes + event.bytes > _MOST_BYTES:
                    self._bytes -= self._events.popleft().bytes
                self._events.append(event)
                self._bytes += event.bytes
            return (np.array(_FIRST - event.first * SITES - site, np.int64),)

        return record

    def stopper(self, reached: Sequence[str]) -> HostFunction:
        """Takes the blame of each thing that is reached, and raises the error for the earliest NaN."""

        def stop(*blames: Array) -> NoReturn:
            worst = max(range(len(blames)), key=lambda i: int(blames[i]))
            raise self._error(int(blames[worst]), reached[worst])

        return stop

    def _error(self, ticket: int, reached: str) -> RunError:
        number, index = divmod(_FIRST - ticket, SITES)
        site = self._sites[index]
        with self._lock:
            events = (x for x in reversed(self._events) if 0 <= number - x.first < np.prod(x.shape))
            event = next(events, None)
        what, notes = _WHOLES.get(site.op, f"`{site.op}`"), []
        if event:
            where = tuple(map(int, np.unravel_index(number - event.first, event.shape)))
            if site.op in _WHOLES:
                notes.append(operands_note(event.operands))
            else:
                what = operation(site.op, [show(operand[where]) for operand in event.operands])
            notes += element_notes(where, event.shape)
            notes += [f"in iteration {i} of {_loop(loop)}" for loop, i in zip(site.loops, event.counters)]
        return nan_error(what, site.origin, [*notes, f"it reaches {reached}"])


def operation(name: str, operands: Sequence[str]) -> str:
    """An element-wise primitive on some numbers, as it would be written."""
    if operator := _OPERATORS.get(name.removeprefix("chain_")):
        return f"`{f' {operator} '.join(operands)}`"
    return f"`{name.replace('floor_div', 'floorDiv')}({', '.join(operands)})`"


def nan_error(what: str, origin: Origin | None, notes: Sequence[str]) -> RunError:
    frames = list(origin or ())
    own = next((i for i, frame in enumerate(frames) if not frame.span.source.library), 0)
    message = f"{what} made a NaN"
    if origin and origin.derived:
        span = frames[own].span
        source = frames[own - 1].function if own else " ".join(span.source.text[span.start : span.end].split())
        message += f" in the gradient of `{source}`"
    elif own and frames[own - 1].function not in what:
        message += f" inside `{frames[own - 1].function}`"
    return RunError("\n  ".join([message, *notes]), origin)


def operands_note(operands: Sequence[Array]) -> str:
    return f"its operands hold {' and '.join(map(_range, operands))}"


def element_notes(where: Sequence[int], shape: Sequence[int]) -> list[str]:
    return [f"at element {list(where)} of <{', '.join(map(str, shape))}>"] * bool(where)


def _range(array: Array) -> str:
    if array.size == 1:
        return show(array.reshape(()))
    return (
        f"values from {show(np.asarray(array.min()))} to {show(np.asarray(array.max()))}" if array.size else "nothing"
    )


def _loop(origin: Origin | None) -> str:
    frames = list(origin or ())
    if not (frame := next((frame for frame in frames if not frame.span.source.library), None)):
        return "a loop"
    kind = "the loop" if frame is frames[0] else "a loop inside the call"
    return f"{'the gradient of ' * frames[0].derived}{kind} at {frame.span.source.path}:{frame.span.line}"
