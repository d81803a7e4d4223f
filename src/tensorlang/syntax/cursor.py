"""The parser's position among the tokens, and the errors for a token that does not belong."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn, TypeVar

from tensorlang.diagnostics import CompileError, Span
from tensorlang.syntax.lexer import RESERVED, Token, reject, tokenize

_T = TypeVar("_T")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_HABITS = {
    "and": "write `&&`",
    "or": "write `||`",
    "not": "write `!`",
    "def": "a function is written `func name(x) { ... }`",
    "elif": "write `else if`",
    "while": "write `for name = first; condition { ... }`",
    "..": "a range stands only in an index or after `in`; `range(n)` makes a tensor",
    ":": "a keyword is `name: value`, with a space; an output is `r:name`, with none",
    "=": "`==` compares, and a keyword is written `name: value`",
}


class Cursor:
    def __init__(self, region: Span, errors: list[CompileError] | None = None) -> None:
        self.source = region.source
        self.errors = errors
        """Where errors are noted, if the parser is to go on after them."""
        self.tokens, self.comments = tokenize(region, errors)
        self.position = 0
        self.token = self.tokens[0]
        self.lines_count = True

    def advance(self) -> Token:
        token = self.token
        self.position += 1
        self.token = self.peek(0)
        return token

    def peek(self, distance: int = 1) -> Token:
        return self.tokens[min(self.position + distance, len(self.tokens) - 1)]

    def accept(self, kind: str) -> bool:
        return self.token.kind == kind and bool(self.advance())

    def expect(self, kind: str, wanted: str | None = None) -> Token:
        if self.token.kind != kind:
            self.unexpected(wanted or f"`{kind}`")
        return self.advance()

    def name(self) -> str:
        if self.token.kind in RESERVED:
            self.fail(f"`{self.token.text}` is a reserved word, so it cannot be a name")
        return self.expect("name", "a name").text

    @property
    def on_new_line(self) -> bool:
        return self.token.starts_line and self.lines_count

    def since(self, start: int) -> Span:
        return Span(self.source, start, self.peek(-1).end)

    def span_of(self, token: Token) -> Span:
        return Span(self.source, token.start, token.end)

    def fail(self, message: str, hint: str | None = None) -> NoReturn:
        reject(self.span_of(self.token), message, hint)

    def unexpected(self, wanted: str) -> NoReturn:
        found = "the end of the file" if self.token.kind == "end" else f"`{self.token.text}`"
        before = self.peek(-1)
        hint = _HABITS.get(self.token.text) or (_HABITS.get(before.text) if before.kind == "name" else None)
        if self.token.kind == "=" and not self.token.spaced and before.kind in ("+", "-", "*", "/"):
            hint = f"there is no `{before.kind}=`; write `x = x {before.kind} y`"
        self.fail(f"expected {wanted}, found {found}", hint)

    def closes(self, opener: Token) -> bool:
        """Pass the bracket that closes `opener`, if it is next."""
        if self.token.kind == "end":
            reject(self.span_of(opener), f"this `{opener.kind}` is never closed")
        if opener.kind == "<" and self.token.kind == ">=":
            self._split_closer()
        return self.accept(_CLOSERS[opener.kind])

    def _split_closer(self) -> None:
        """In `<3>= x` and `<3>== x`, the `>` closes a shape."""
        start, following = self.token.start, self.peek()
        text = "==" if following.kind == "=" and not following.spaced else "="
        self.token = self.token._replace(kind=">", text=">", end=start + 1)
        rest = Token(text, text, start + 1, start + 1 + len(text), False, False)
        self.tokens[self.position : self.position + len(text)] = [self.token, rest]

    def bracketed(self, entry: Callable[[], _T]) -> list[_T]:
        """The entries, separated by commas, from the bracket that is next to the one that closes it."""
        opener, outer, self.lines_count = self.advance(), self.lines_count, False
        entries = []
        while not self.closes(opener):
            entries.append(entry())
            if self.closes(opener):
                break
            self.expect(",", f"`,` or `{_CLOSERS[opener.kind]}`")
        self.lines_count = outer
        return entries
