"""One version of an open file, and the way between its offsets and the client's positions."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from tensorlang.api.checking import Analysis, analyse
from tensorlang.diagnostics import Source, Span
from tensorlang.elaborate.library import FOLDER
from tensorlang.syntax import parse_leniently
from tensorlang.syntax import tree as t
from tensorlang.syntax.lexer import tokenize


class Lines:
    """pygls also ends lines at form feeds and the like, which the protocol does not."""

    def __init__(self, text: str, codec: PositionCodec) -> None:
        self._text, self._units = text, codec.client_num_units
        self._starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", text))]

    def position(self, offset: int) -> types.Position:
        line = bisect_right(self._starts, offset) - 1
        return types.Position(line, self._units(self._text[self._starts[line] : offset]))

    def range(self, start: int, end: int) -> types.Range:
        return types.Range(self.position(start), self.position(end))

    def offset(self, position: types.Position) -> int:
        """A position past the end of its line is that end."""
        if position.line >= len(self._starts):
            return len(self._text)
        at, left = self._starts[position.line], position.character
        while left > 0 and self._text[at : at + 1] not in ("", "\r", "\n"):
            left -= self._units(self._text[at])
            at += 1
        return at


@dataclass(eq=False)
class Document:
    uri: str
    version: int | None
    source: Source
    codec: PositionCodec
    roots: tuple[str, ...]
    abandoned: bool = False
    """Whether a newer version came so long ago that no answer about this one is wanted."""

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.source.text, self.codec)

    @cached_property
    def analysis(self) -> Analysis:
        return analyse(self.source, self.roots)

    @cached_property
    def tree(self) -> t.File:
        return parse_leniently(self.source)[0]

    @property
    def in_library(self) -> bool:
        return Path(self.source.path).resolve().is_relative_to(FOLDER.resolve())

    def with_blocks_closed(self) -> Document:
        """A block that is still being typed hides its names until it has its `}`."""
        kinds = [token.kind for token in tokenize(self.tree.span, [])[0]]
        missing = "\n}" * (kinds.count("{") - kinds.count("}"))
        return replace(self, source=Source(self.source.path, self.source.text + missing)) if missing else self

    def location(self, span: Span) -> types.Location:
        source, start, end = span
        if source is self.source:
            return types.Location(self.uri, self.lines.range(start, end))
        path = FOLDER.parent / source.path if source.library else Path(source.path)
        return types.Location(path.resolve().as_uri(), Lines(source.text, self.codec).range(start, end))
