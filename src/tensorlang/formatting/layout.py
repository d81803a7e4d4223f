"""Where lines end and how far they are indented.

The author's line breaks stay where the style has a place for one. Breaks are then only added, until every line fits or
cannot be split, so the result is a fixed point.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate, pairwise

from tensorlang.formatting.pieces import Nest, Piece
from tensorlang.syntax.expressions import POWERS

WIDTH = 120
_STEP = 2
_SHORTEST_HEAD, _SHORTEST_TAIL = 40, 12
"""The columns that must stand before and after an operator, for a break there to be better than one in a bracket."""


def laid_out(pieces: list[Piece]) -> str:
    layout = _Layout(pieces)
    while True:
        layout.settle()
        lines = layout.lines()
        if not [line for line in lines if layout.split(line)]:
            return "".join(map(layout.text, lines))


class _Layout:
    def __init__(self, pieces: list[Piece]) -> None:
        self.pieces = pieces
        self.nests = [piece.own for piece in pieces if piece.role == "closer" and piece.own]  # inner ones first
        self.code = [piece for piece in pieces if piece.role != "comment"]
        self.before = {b: a for a, b in pairwise(self.code)}
        self.after = dict(pairwise(self.code))
        self.open: set[Nest] = set()
        self.indents: list[int] = []  # for each piece, that of its line
        self.separators: dict[Piece, str] = {}
        self._keep_breaks()
        if pieces:
            self._open(pieces[0].nest)

    def _keep_breaks(self) -> None:
        for a, b in pairwise(self.pieces):
            if not b.newlines or "comment" in (a.role, b.role) or _may_break(a, b):
                continue
            b.newlines = 0
            # A break on the wrong side of an operator goes to its other side.
            if a.text == "->" and self.pieces[a.index - 1].role != "comment":
                a.newlines = 1
            elif _ends_line(b):
                self._break(self.after[b])

    def _is_broken(self, piece: Piece) -> bool:
        """Whether a line ends between a token and the one before it, whatever comments stand there."""
        start = self.before[piece].index + 1 if piece in self.before else 0
        return start == 0 or any(other.newlines for other in self.pieces[start : piece.index + 1])

    def _break(self, piece: Piece) -> None:
        if not self._is_broken(piece):
            piece.newlines = 1

    def settle(self) -> None:
        """Add the breaks that the present ones imply, from the inside out."""
        for nest in self.nests:
            if nest.kind == "block":  # a bracket may stay shut around an open one, but a block may not
                inside = self.pieces[nest.opener + 1 : nest.closer + 1]
            else:
                inside = [*(piece for piece in nest.pieces if piece.role != "closer"), self.pieces[nest.closer]]
            if nest.kind == "imports" or any(piece.newlines for piece in inside):
                self._open(nest)
            if len(nest.arms) > 1 and nest is nest.arms[-1]:
                self._align_arms(nest.arms)

    def _open(self, nest: Nest) -> None:
        if nest in self.open:
            return
        self.open.add(nest)
        starts = [piece for piece in nest.pieces if piece.starts == "part"]
        for piece in starts if nest.kind in ("block", "imports") else starts[:1]:
            self._break(piece)
        if nest.depth and nest.pieces:
            self.pieces[nest.closer].newlines = 1

    def _align_arms(self, arms: list[Nest]) -> None:
        """The arms of an `if` share one line, or take one line each, or are all opened."""
        elses = [self.pieces[arm.anchor] for arm in arms[1:]]
        if not self.open.isdisjoint(arms):
            for arm in arms:
                self._open(arm)
            for piece in elses:
                piece.newlines *= self.pieces[piece.index - 1].role == "comment"
        elif any(map(self._is_broken, elses)):
            for piece in elses:
                self._break(piece)

    def lines(self) -> list[list[Piece]]:
        self.separators = {a: self._separator(a, b) for a, b in pairwise(self.code)}
        lines: list[list[Piece]] = []
        self.indents = []
        for piece in self.pieces:
            begins = piece.newlines or not lines
            self.indents.append(self._indent(piece) if begins else self.indents[-1])
            lines += [[]] if begins else []
            lines[-1].append(piece)
        return lines

    def _separator(self, a: Piece, b: Piece) -> str:
        if a.role == "opener":
            return ""
        if b.role == "closer":
            return "," if b.own in self.open and b.own and b.own.kind == "entries" else ""
        if b.starts == "part" and b.nest.kind == "entries":
            return ","
        return ";" if b.starts == "clause" or (b.starts and b.nest not in self.open) else ""

    def _indent(self, piece: Piece) -> int:
        nest = piece.nest
        if piece.role == "closer" and piece.own:
            return self.indents[piece.own.anchor]
        inner = self.indents[nest.anchor] + _STEP if nest.depth else 0
        while piece.role == "comment" and piece.index + 1 < len(self.pieces):  # it goes with the token below
            piece = self.pieces[piece.index + 1]
        if piece.role in ("comment", "closer") or piece.starts == "part" or nest.kind == "parentheses":
            return inner
        if _is_else(piece) and (arm := self.before[piece].own) and self.pieces[arm.arms[0].anchor].starts == "part":
            return inner
        return inner + _STEP * (1 + piece.in_header)  # a header's lines stand apart from its block's

    def _words(self, line: list[Piece]) -> Iterator[str]:
        for a, b in pairwise([line[0], *line]):
            spaced = b.spaced or a.role == "comment"
            yield " " * (self.indents[b.index] if a is b else spaced) + b.text + self.separators.get(b, "")

    def text(self, line: list[Piece]) -> str:
        first = line[0]
        parts = first.starts == "part" or first.role == "comment" or self.pieces[first.index - 1].role == "comment"
        edge = first.index in (0, first.nest.opener + 1) or first.role == "closer"
        return "\n" * (first.newlines > 1 and parts and not edge) + "".join(self._words(line)) + "\n"

    def split(self, line: list[Piece]) -> bool:
        """Break a line that is too long at its outermost place. Comments take no room, so they never move code."""
        widths = [0 if p.role == "comment" else len(word) for p, word in zip(line, self._words(line))]
        if sum(widths) <= WIDTH:
            return False
        columns = dict(zip(line, accumulate([0, *widths])))
        for depth in sorted({piece.nest.depth for piece in line}):
            if self._split_among([piece for piece in line if piece.nest.depth == depth], columns, sum(widths)):
                return True
        return False

    def _split_among(self, level: list[Piece], columns: dict[Piece, int], width: int) -> bool:
        def room(nest: Nest) -> int:
            return columns.get(self.pieces[nest.closer], width) - columns[self.pieces[nest.opener]]

        def fill(places: list[Piece]) -> bool:
            shift = 0
            for piece, end in zip(places, [*(columns[piece] for piece in places[1:]), width]):
                if end - shift > WIDTH:
                    piece.newlines, shift = 1, columns[piece] + piece.spaced - self._indent(piece)
            return bool(places)

        gaps = [piece for piece in level if columns[piece] and piece.role != "comment" and not self._is_broken(piece)]
        shut = [p.own for p in level if p.role == "opener" and p.own and p.own.pieces and p.own not in self.open]
        reachable = [nest for nest in shut if columns[self.pieces[nest.opener]] + 2 <= WIDTH]
        if fill([piece for piece in gaps if piece.starts == "part"]) or fill([p for p in gaps if p.text == "->"]):
            return True
        if blocks := [nest for nest in reachable if nest.kind == "block"]:
            self._open(max(blocks, key=room))
            return True
        if fill([piece for piece in gaps if piece.starts == "clause"]):
            return True
        powers = {piece: POWERS[self.before[piece].text] for piece in gaps if _ends_line(self.before[piece])}
        least = min(powers.values(), default=0)
        loosest = [piece for piece, power in powers.items() if power == least]
        even = any(_SHORTEST_HEAD <= columns[piece] <= min(WIDTH, width - _SHORTEST_TAIL) for piece in loosest)
        brackets = [nest for nest in reachable if room(nest) > _SHORTEST_TAIL]
        if brackets and not even:
            self._open(max(brackets, key=room))
            return True
        return fill(loosest)


def _is_else(piece: Piece) -> bool:
    return piece.text == "else" and piece.role == "word"


def _ends_line(piece: Piece) -> bool:
    """Whether it is an operator that a line may end with."""
    return piece.role == "binary" and piece.text not in ("->", "--")


def _may_break(a: Piece, b: Piece) -> bool:
    if b.role == "closer":
        return a.role != "opener"
    return bool(b.starts) or b.text == "->" or _is_else(b) or _ends_line(a)
