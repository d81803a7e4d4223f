"""Places in source text, and the call stacks that lead to them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, eq=False)
class Source:
    """A file's text. Errors in `library` sources point first at the user's call."""

    path: str
    text: str
    library: bool = False


class Span(NamedTuple):
    """The characters `start` up to `end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)


@dataclass(eq=False, slots=True)
class Origin:
    """The innermost frame of a source stack: `span` lies in `function`, which `caller` called.

    Frames are never changed, so stacks share their outer parts. `derived` marks work that
    differentiation made from the code at `span`.
    """

    span: Span
    function: str
    caller: Origin | None = None
    derived: bool = False

    def __iter__(self) -> Iterator[Origin]:
        """The frames, innermost first."""
        frame: Origin | None = self
        while frame is not None:
            yield frame
            frame = frame.caller
