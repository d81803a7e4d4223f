"""The parser's position among the tokens, and the errors for a token that does not belong."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate
from typing import NoReturn, TypeVar

from tensorlang.diagnostics import CompileError, Span
from tensorlang.syntax.lexer import RESERVED, Token, reject, tokenize

_T = TypeVar("_T")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_FIXES = {
    "..": "a range stands only in an index or after `in`; `range(n)` makes a tensor",
    ":": "a keyword is `name: value`, with a space; an output is `r:name`, with none",
    "=": "only a name can be bound; `==` compares, and a keyword is written `name: value`",
    "else": "`else` follows the `}` of an `if`",
}
_MISSING = {
    "a value": "add the value that is missing before it",
    "the end of the statement": "join the two with an operator, or start a new line",
    "`{`": "a block is written in braces, even if it has one statement",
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
        self.token = token if token.kind == "end" else self.tokens[self.position]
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
            self.fail(f"`{self.token.text}` is a reserved word, so it cannot be a name", "choose another name")
        return self.expect("name", "a name").text

    @property
    def on_new_line(self) -> bool:
        return self.token.starts_line and self.lines_count

    def since(self, start: int) -> Span:
        return Span(self.source, start, self.peek(-1).end)

    def span_of(self, token: Token) -> Span:
        return Span(self.source, token.start, token.end)

    def fail(self, message: str, hint: str | None = None, kind: str = "syntax") -> NoReturn:
        reject(self.span_of(self.token), message, hint, kind)

    def unexpected(self, wanted: str) -> NoReturn:
        found = "the end of the file" if self.token.kind == "end" else f"`{self.token.text}`"
        kind, hint = self.token.kind, _MISSING.get(wanted, f"add {wanted}")
        if kind in (")", "]", "}") and (wanted == "the end of the statement" or not self.position or self._is_stray()):
            self.fail(f"this `{kind}` closes nothing", "remove it, or add the bracket that opens it")
        if kind in RESERVED and self.peek().kind == "=":
            self.name()
        self.fail(f"expected {wanted}, found {found}", _FIXES.get(kind, hint))

    def _is_stray(self) -> bool:
        kinds = [token.kind for token in self.tokens[: self.position + 1]]
        return sum(kinds.count(closer) - kinds.count(opener) for opener, closer in ("()", "[]", "{}")) > 0

    def never_closed(self, opener: Token) -> NoReturn:
        closer, hint = _CLOSERS[opener.kind], f"add `{_CLOSERS[opener.kind]}`"
        line = self.source.text[opener.start :].partition("\n")[0]
        if closer in line.partition("//")[2] and opener.kind != "{":
            hint = "`//` starts a comment; to divide and round down, write `floorDiv(a, b)`"
        reject(self.span_of(opener), f"this `{opener.kind}` is never closed", hint, "unclosed")

    def closes(self, opener: Token) -> bool:
        """Pass the bracket that closes `opener`, if it is next."""
        if self.token.kind == "end":
            self.never_closed(opener)
        if opener.kind == "<" and self.token.kind == ">=":
            self._split_closer()
        return self.accept(_CLOSERS[opener.kind])

    def _closed_later(self, opener: Token) -> bool:
        steps = {opener.kind: 1, _CLOSERS[opener.kind]: -1}
        return -1 in accumulate(steps.get(token.kind, 0) for token in self.tokens[self.position :])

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
            if self.token.kind != "," and self.token.starts_line and not self._closed_later(opener):
                self.never_closed(opener)
            self.expect(",", f"`,` or `{_CLOSERS[opener.kind]}`")
        self.lines_count = outer
        return entries
