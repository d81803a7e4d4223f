"""The Pratt parser for operators, literals and postfix forms."""

from __future__ import annotations

from abc import ABC, abstractmethod

from tensorlang.diagnostics import CompileError, Span, limits
from tensorlang.syntax import tree as t
from tensorlang.syntax.cursor import Cursor
from tensorlang.syntax.lexer import RESERVED, number_value, reject, string_value

_NAMING, _PIPE, _OR, _AND, _COMPARISON, _SUM, _PRODUCT, _UNARY, _POWER = range(1, 10)
POWERS = {
    "--": _NAMING,
    "->": _PIPE,
    "||": _OR,
    "&&": _AND,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), _COMPARISON),
    **dict.fromkeys("+-", _SUM),
    **dict.fromkeys("*/%@", _PRODUCT),
    "**": _POWER,
}
"""How tightly each binary operator binds."""
RANGE_HINT = "a range is written with `..`, as in `x[1..3]` and `x[.., 0]`"


class ExpressionParser(Cursor, ABC):
    def __init__(self, region: Span, errors: list[CompileError] | None = None) -> None:
        super().__init__(region, errors)
        self._depth = 0
        self._placed: list[bool] = []  # for each pipe whose right side is being read, whether it has met a `.`

    @abstractmethod
    def compound(self) -> t.Tree:
        """An operand that holds a block."""

    def expression(self, weakest: int = _NAMING) -> t.Tree:
        self._depth += 1
        if self._depth > limits.NESTING:
            self.fail(
                f"this is nested more than {limits.NESTING} levels deep", "give names to some of its parts", "limit"
            )
        start = self.token.start
        left = self._operand()
        while (power := POWERS.get(self.token.kind, 0)) >= weakest and (power == _PIPE or not self.on_new_line):
            operator = self.advance().kind
            if power == _NAMING:
                name = self.name()
                left = t.Naming(self.since(start), left, name)
            elif power == _PIPE:
                self._placed.append(False)
                right = self.expression(power + 1)
                left = t.Pipe(right.span, left, right, self._placed.pop())
            else:
                right = self.expression(power if power in (_COMPARISON, _POWER) else power + 1)
                left = t.Binary(self.since(start), left, operator, right)
        self._depth -= 1
        return left

    def _operand(self) -> t.Tree:
        start = self.token.start
        if self.token.kind in ("-", "!"):
            operator, operand = self.advance().kind, self.expression(_UNARY)
            return t.Unary(self.since(start), operator, operand)
        left = self._primary()
        while not self.on_new_line:
            kind = self.token.kind
            if kind in ("(", "["):
                arguments = self.bracketed(self._argument if kind == "(" else self._subscript)
                left = (t.Call if kind == "(" else t.Index)(self.since(start), left, arguments)
            elif kind == "." and self.peek().kind in ("name", *RESERVED):
                self.advance()
                name = self.advance().text
                left = t.Member(self.since(start), left, name)
            elif kind == ":" and not self.peek().spaced and (self.peek().kind == "name" or self.peek().text.isdigit()):
                self.advance()
                key = self.advance()
                left = t.Output(self.since(start), left, int(key.text[:18]) if key.kind == "number" else key.text)
            else:
                break
        return left

    def _primary(self) -> t.Tree:
        token, span = self.token, self.span_of(self.token)
        match token.kind:
            case "name" | "^":
                return t.Name(span, self.advance().text)
            case "number":
                return t.Literal(span, number_value(span, self.advance().text))
            case "string":
                return t.Literal(span, string_value(span, self.advance().text))
            case ".":
                if not self._placed:
                    self.fail(
                        "`.` stands for a piped value, so it must be on the right of `->`",
                        "start the line with `->`, as in `-> .sum()`",
                    )
                self._placed[-1] = True
                if self.peek().kind != "name" or self.peek().spaced:  # `.sum()` shares its dot with the method
                    self.advance()
                return t.Name(span, ".")
            case "(":
                inner = self.bracketed(self.expression)
                if len(inner) != 1:
                    hint = "a list is `{a, b}`, a shape `<a, b>` and a tensor `[a, b]`"
                    message = "there are no tuples" if inner else "brackets must hold one expression"
                    reject(self.since(token.start), message, hint)
                return inner[0]
            case "[" | "{" | "<":
                entries = self.bracketed(self.size if token.kind == "<" else self._entry)
                return t.Collection(self.since(token.start), token.kind, entries)
            case "func" | "if" | "for" | "after":
                return self.compound()
        self.unexpected("a value")

    def size(self) -> t.Tree:
        if self.token.kind == "?":
            return t.Name(self.span_of(self.advance()), "?")
        return self.expression(_SUM)

    def _entry(self) -> t.Tree:
        return self._spread(self.expression())

    def _spread(self, value: t.Tree) -> t.Tree:
        return t.Spread(self.since(value.span.start), value) if self.accept("...") else value

    def _keyword(self) -> str | None:
        if self.token.kind != "name" or self.peek().kind != ":" or not self.peek(2).spaced:
            return None
        keyword = self.advance().text
        self.advance()
        return keyword

    def _argument(self) -> t.Argument:
        keyword = self._keyword()
        return t.Argument(keyword, self.expression() if keyword else self._entry())

    def _subscript(self) -> t.Argument:
        if self.token.kind == "...":
            return t.Argument(None, t.Spread(self.span_of(self.advance()), None))
        keyword = self._keyword()
        value = None if self.token.kind == ":" else self.range_or_expression()
        if value is None or self.token.kind == ":":
            self.fail("`:` does not make a range", f"{RANGE_HINT}; an attribute is `name: value`, with a space")
        return t.Argument(keyword, self._spread(value))

    def range_or_expression(self) -> t.Tree:
        at = self.token.start
        start = None if self.token.kind == ".." else self.expression()
        if not self.accept("..") and start:
            return start
        stop = None if self.token.kind in (",", "]") else self.expression()
        return t.Range(self.since(at), start, stop)
