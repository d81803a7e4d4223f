"""A file as a row of pieces, which are its tokens and comments, each knowing its role and the brackets around it.

Separators are left out, since the layout decides which are written.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from tensorlang.syntax import tree as t
from tensorlang.syntax.expressions import POWERS
from tensorlang.syntax.lexer import RESERVED, Token, tokenize
from tensorlang.syntax.walking import subtrees

Role = Literal["word", "operand", "prefix", "binary", "link", "opener", "closer", "comment"]
Start = Literal["", "part", "clause"]
_HEADS = ("func", "if", "for", "after", "else")


@dataclass(eq=False)
class Piece:
    text: str
    role: Role
    nest: Nest
    """What holds it. A bracket is held by the nest outside it."""
    newlines: int
    """How many line ends come before it: 0, 1, or 2 for a blank line."""
    index: int
    spaced: bool = True
    starts: Start = ""
    """Whether it is the first token of a statement or an entry, or of a later clause in the header of a `for`."""
    in_header: bool = False
    """Whether it stands between `if`, `for` or `func` and the block."""
    own: Nest | None = None
    """What a bracket opens or closes."""


@dataclass(eq=False)
class Nest:
    """What stands between two brackets, or the whole file."""

    kind: Literal["block", "imports", "entries", "parentheses"]
    depth: int
    opener: int = -1
    closer: int = -1
    anchor: int = -1
    """The piece from whose line it is indented: its opener, or the keyword of a block."""
    pieces: list[Piece] = field(default_factory=list)
    arms: list[Nest] = field(default_factory=list)
    """The blocks of the same `if`, with this one."""
    heads: list[Piece] = field(default_factory=list)
    """While it is being read, the keywords in it whose block has not come yet."""


class _Marks:
    """What only the parser can tell about a token, by the offset where it starts."""

    def __init__(self, file: t.File, tokens: list[Token]) -> None:
        self.starts: dict[int, Start] = {token.start: "part" for token in tokens if token.kind == "import"}
        self.literals: set[int] = set()
        self.shape_ends: set[int] = set()
        self.sizes: dict[int, bool] = {}  # the `<` of each annotation, and whether a type stands before it
        self.arrows: set[int] = set()
        self._tokens, self._numbers = tokens, {token.start: number for number, token in enumerate(tokens)}
        for tree in subtrees(file):
            self._mark(tree)

    def _mark(self, tree: t.Tree) -> None:
        _, start, end = tree.span
        if isinstance(tree, t.Collection):
            self.literals.add(start)
            self.shape_ends.update([end - 1] * (tree.bracket == "<"))
        elif isinstance(tree, t.Annotation) and tree.sizes is not None:
            opener = next(n for n in range(self._numbers[start], len(self._tokens)) if self._tokens[n].kind == "<")
            self.sizes[self._tokens[opener].start] = tree.type is not None
            self.shape_ends.add(end - 1)
        elif isinstance(tree, t.Emit) and self._tokens[self._numbers[start]].kind == "<":
            self.arrows.add(start)
        elif isinstance(tree, t.For):
            clauses = [*filter(None, [tree.source, *tree.carried, tree.condition])]
            self.starts |= {self._first(clause).start: "clause" for clause in clauses[1:]}
        chained = tree.otherwise[0] if isinstance(tree, t.If) and tree.otherwise else None
        for statement in [s for name in ("body", "then", "otherwise") for s in getattr(tree, name, None) or ()]:
            first = self._first(statement)
            # Neither the `if` of `else if` nor the path of a single import begins a line.
            before = self._tokens[self._numbers[first.start] - 1].kind
            if before != ("import" if isinstance(statement, t.Import) else "else" if statement is chained else None):
                self.starts[first.start] = "part"

    def _first(self, tree: t.Tree) -> Token:
        """The tree does not keep parentheses, so its first token may come before its first span."""
        number = self._numbers[t.unchain(tree)[0].span.start]
        while self._tokens[number - 1].kind == "(" and not isinstance(tree, t.Import):
            number -= 1
        return self._tokens[number]


def _as_parsed(tokens: list[Token], marks: _Marks) -> Iterator[Token]:
    """`<-` as one token, and `>=` as two where it closes a shape."""
    remaining = pairwise(tokens)
    for token, following in remaining:
        if token.start in marks.arrows:
            next(remaining)
            yield token._replace(kind="emit", end=following.end)
        elif token.kind == ">=" and token.start in marks.shape_ends:
            yield token._replace(kind=">", end=token.start + 1)
            end = next(remaining)[0].end if following.kind == "=" and not following.spaced else token.end
            yield token._replace(kind="=" * (end - token.start - 1), start=token.start + 1, end=end)
        else:
            yield token


class _Reader:
    def __init__(self, file: t.File) -> None:
        tokens, comments = tokenize(file.span)
        self.text, self.marks = file.span.source.text, _Marks(file, tokens)
        self.pieces: list[Piece] = []
        self.nests = [Nest("block", 0)]
        self.last = Piece("", "word", self.nests[0], 0, -1)  # the latest piece that is not a comment
        self.after_comma, self.end = False, 0
        notes = [Token("comment", "", start, end, True, False) for _, start, end in comments]
        for token in sorted([*_as_parsed(tokens, self.marks), *notes], key=lambda token: token.start):
            self.read(token)

    def read(self, token: Token) -> None:
        nest = self.nests[-1]
        if token.kind == ";" or (token.kind == "," and not nest.heads):
            self.after_comma = token.kind == ","
            return
        lines = self.text[self.end : token.start].split("\n")
        newlines = min(len(lines), 2) - 1 + any(not line.strip() for line in lines[1:-1])
        piece = Piece(self.text[token.start : token.end].rstrip(), "comment", nest, newlines, len(self.pieces))
        self.end = token.end
        if token.kind != "comment":
            first_entry = nest.kind != "block" and (self.after_comma or self.last.index == nest.opener)
            piece.starts = "part" if first_entry else self.marks.starts.get(token.start, "")
            piece.in_header = bool(nest.heads)
            self.classify(piece, token)
            self.last, self.after_comma = piece, False
        piece.nest.pieces.append(piece)
        self.pieces.append(piece)

    def classify(self, piece: Piece, token: Token) -> None:
        last, kind = self.last, token.kind
        continues = last.role in ("operand", "closer") and not piece.starts
        named = last.role == "link" and (last.text == "." or not token.spaced)
        shares_dot = last.text == "." and kind == "name" and not (token.spaced or piece.starts)
        if named or shares_dot:
            piece.role, piece.spaced, piece.starts = "operand", False, ""
        elif kind in (")", "]", "}") or token.start in self.marks.shape_ends:
            self.close(piece)
        elif kind in ("(", "[", "{") or token.start in self.marks.literals or token.start in self.marks.sizes:
            self.open(piece, token, continues)
        elif kind in (":", ".") and continues:
            piece.role, piece.spaced = "link", False
        elif kind in ("..", "...", ","):
            piece.role, piece.spaced = "prefix" if kind == ".." else "word", not continues
        elif kind in POWERS or kind == "!":
            piece.role = "binary" if continues else "prefix"
        elif kind in RESERVED or kind in ("=", "←"):
            piece.role = "word"
            if kind in _HEADS and (last.text, last.role) != ("else", "word"):
                piece.nest.heads.append(piece)
        else:
            piece.role = "operand"
        if last.role == "prefix" and not piece.starts:
            piece.spaced = False
        elif last.role == "opener" and piece.role != "closer":
            piece.spaced = piece.nest.kind == "block"
        # Without a space, these would run together into other tokens.
        piece.spaced |= last.text[-1:] + piece.text[0] in ("..", "--")

    def open(self, piece: Piece, token: Token, continues: bool) -> None:
        outer, last = piece.nest, self.last
        nest = Nest("entries", outer.depth + 1, piece.index, anchor=piece.index)
        follows = last.text if last.role == "word" else ""
        if token.kind == "{" and token.start not in self.marks.literals:
            head = outer.heads.pop()
            nest.kind, nest.anchor = "block", head.index
            before = next((p.own for p in reversed(outer.pieces) if p.index < head.index and p.own), None)
            nest.arms = before.arms if head.text == "else" and before else []
            nest.arms.append(nest)
        elif token.kind in ("(", "[") and (continues or follows == "func"):
            piece.spaced = False
        elif token.kind == "(":
            nest.kind = "imports" if follows == "import" else "parentheses"
        elif self.marks.sizes.get(token.start):
            piece.spaced = False
        piece.role, piece.own = "opener", nest
        self.nests.append(nest)

    def close(self, piece: Piece) -> None:
        nest = self.nests.pop()
        nest.closer = piece.index
        piece.role, piece.own, piece.nest, piece.starts = "closer", nest, self.nests[-1], ""
        piece.spaced = nest.kind == "block" and bool(nest.pieces)


def read_pieces(file: t.File) -> list[Piece]:
    return _Reader(file).pieces
