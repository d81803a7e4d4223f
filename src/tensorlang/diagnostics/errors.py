"""The one record of what went wrong and where, and the one way that it is printed."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from tensorlang.diagnostics.places import Origin, Span

_MOST_CALLERS = 12
_WIDEST_EXCERPT = 160
_FIXES = {
    r"index \S+ is out of bounds": "positions count from 0 and -1 is the last; `x.shape` gives the sizes",
    "integer division by zero": "test the divisor with `if`, or divide with `/`, which gives a float",
    "assertion failed$": 'give `assert` the values to show, as in `assert(x > 0, "x is", x)`',
    "out of memory": "use smaller tensors or batches, or a narrower element type",
}
"""For the failures that every back end reports, by how the message starts."""


class Frame(NamedTuple):
    """One call in an error's stack. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    function: str


class Error(Exception):
    """A fault in a Tensorlang program. `str(error)` is what the command prints."""

    severity = "error"
    kind = "other"
    """The name of its entry in docs/errors.md."""

    def __init__(
        self, message: str, origin: Origin | None = None, hint: str | None = None, kind: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.origin = origin
        self.hint = hint
        self.kind = kind or self.kind

    @property
    def span(self) -> Span | None:
        """The code that the message underlines."""
        return self.spans[0] if self.origin else None

    @property
    def spans(self) -> list[Span]:
        """That code, then each call that led to it."""
        return [frame.span for frame in self._stack()]

    @property
    def frames(self) -> list[Frame]:
        """The calls in the user's own code that led here, outermost first."""
        return [Frame(o.span.source.path, o.span.line, o.span.column, o.function) for o in self._stack()][::-1]

    def _stack(self) -> list[Origin]:
        stack = list(self.origin or ())
        own = [frame for frame in stack if not frame.span.source.library]
        if own and stack[0].derived:  # only the innermost frame has the mark
            own[0] = replace(own[0], derived=True)
        return own or stack

    def __str__(self) -> str:
        lines = [f"{self.severity}: {self.message}"]
        if stack := self._stack():
            margin = " " * len(str(stack[0].span.line))
            lines += [f"{margin} --> {_place(stack[0])}", *_excerpt(stack[0].span), *_callers(stack[1:])]
        if self.hint:
            lines.append(f"  help: {self.hint}")
        return "\n".join(lines)


class CompileError(Error):
    """A fault found before the code ran: syntax, names, types or shapes."""

    kind = "compile"


class CompileWarning(Error):
    """Code that is valid, and probably not what was meant. It is reported and never raised."""

    severity = "warning"


class RunError(Error):
    """A fault met while running: a failed assertion, a position out of bounds, a division by zero."""

    kind = "run"

    def __init__(
        self, message: str, origin: Origin | None = None, hint: str | None = None, kind: str | None = None
    ) -> None:
        fixes = (fix for pattern, fix in _FIXES.items() if re.match(pattern, message))
        super().__init__(message, origin, hint or next(fixes, None), kind)


def out_of_memory(error: MemoryError, origin: Origin | None, stage: type[Error] = RunError) -> Error:
    """NumPy's error says how much it asked for, and Python's says nothing."""
    detail = str(error).replace("Unable to allocate", "cannot get").partition(" for an array")[0]
    return stage(f"out of memory: {detail}" if detail else "out of memory", origin)


def _place(frame: Origin) -> str:
    place = f"{frame.span.source.path}:{frame.span.line}:{frame.span.column}"
    if not frame.function:
        return place
    return f"{place} in {'the gradient of ' if frame.derived else ''}{frame.function}"


def _excerpt(span: Span) -> list[str]:
    text = span.source.text[span.start - span.column + 1 :].partition("\n")[0].rstrip("\r").replace("\t", " ")
    skipped = max(0, span.column - 1 - _WIDEST_EXCERPT // 2) if len(text) > _WIDEST_EXCERPT else 0
    text, before = text[skipped : skipped + _WIDEST_EXCERPT], span.column - 1 - skipped
    marks = "^" * max(1, min(span.end - span.start, len(text) - before))
    number = str(span.line)
    return [f" {number} | {text}", f" {' ' * len(number)} | {' ' * before}{marks}"]


def _callers(stack: list[Origin]) -> list[str]:
    lines = []
    for place, repeats in groupby(map(_place, stack)):
        count = len(list(repeats))
        lines.append(f"  called from {place}" + (f" ({count} times)" if count > 1 else ""))
    if len(lines) > _MOST_CALLERS:
        kept = _MOST_CALLERS // 2
        lines[kept:-kept] = [f"  ... {len(lines) - 2 * kept} more calls"]
    return lines
