"""The parser for statements, and for the expressions that hold blocks of them."""

from __future__ import annotations

import gc
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from threading import RLock

from tensorlang.diagnostics import CompileError, Source, Span, limits
from tensorlang.syntax import tree as t
from tensorlang.syntax.expressions import ExpressionParser
from tensorlang.syntax.habits import explain
from tensorlang.syntax.lexer import reject, string_value
from tensorlang.syntax.recovery import closing_braces, declared_names, statement_end

_STACK_FRAMES = 40_000
_BETWEEN_COLLECTIONS = 100_000
_TYPE = re.compile(r"(?:u?int|b?float)\d*|double|bool")
_stack_lock = RLock()


@contextmanager
def deep_stack() -> Iterator[None]:
    """Room to recurse as deeply as a program may nest, for one thread at a time.

    Trees and nodes are many and last long, so the cyclic collector runs less often meanwhile. It is not turned off,
    since a top-level statement may train for hours and call Python.
    """
    with _stack_lock:
        limit, (young, *older) = sys.getrecursionlimit(), gc.get_threshold()
        try:
            sys.setrecursionlimit(max(limit, _STACK_FRAMES))
            gc.set_threshold(young and max(young, _BETWEEN_COLLECTIONS), *older)
            yield
        finally:
            gc.set_threshold(young, *older)
            sys.setrecursionlimit(limit)


def parse(source: Source, start: int = 0, end: int | None = None) -> t.File:
    """The statements of a source, or of a part of it."""
    return _file(Span(source, start, len(source.text) if end is None else end), None)


def parse_leniently(source: Source) -> tuple[t.File, list[CompileError]]:
    """The statements of a source, with a `Broken` for each that cannot be read, and the errors."""
    errors: list[CompileError] = []
    whole = Span(source, 0, len(source.text))
    try:
        return _file(whole, errors), errors
    except CompileError as error:  # it is too long to read at all
        return t.File(whole, [], []), [error]


def _file(region: Span, errors: list[CompileError] | None) -> t.File:
    body: t.Block = []
    with deep_stack():
        parser = _Parser(region, errors)
        while parser.token.kind != "end":
            body += parser.statements()
    return t.File(region, body, parser.comments)


def parse_annotation(source: Source) -> t.Annotation:
    """A type on its own, such as `float32<n, 2>`."""
    parser = _Parser(Span(source, 0, len(source.text)))
    parser.lines_count = False
    annotation = parser.annotation() or parser.unexpected("a type")
    parser.expect("end", "the end of the type")
    return annotation


class _Parser(ExpressionParser):
    def __init__(self, region: Span, errors: list[CompileError] | None = None) -> None:
        super().__init__(region, errors)
        self._within: list[str] = []  # the keywords of the enclosing blocks

    @cached_property
    def _closers(self) -> dict[int, int]:
        return closing_braces(self.tokens)

    def statements(self) -> t.Block:
        """One statement and its end. There is none before a lone `;`, and a group of imports is several."""
        first, noted, placed, within = self.position, len(self.errors or ()), len(self._placed), len(self._within)
        depth = self._depth
        try:
            return self._statements()
        except CompileError as error:
            assert error.span
            fault = error.span
            explain(error)
            if self.errors is None:
                raise
            del self._placed[placed:], self._within[within:]
            self._depth, self.lines_count = depth, True
            self.position = statement_end(self.source, self.tokens, self._closers, first, fault.start, within > 0)
            self.token, skipped = self.peek(0), self.tokens[first : self.position]
            # What lies beyond is read again, and the lexer has already reported a bad token.
            self.errors[noted:] = [e for e in self.errors[noted:] if e.span and e.span.start < skipped[-1].end]
            if not any(token.kind == "bad" and token.start <= fault.end for token in [*skipped, self.token]):
                self.errors.append(error)
            return [t.Broken(self.since(skipped[0].start), declared_names(skipped))]

    def _statements(self) -> t.Block:
        if self.accept(";"):
            return []
        found = self._imports() if self.token.kind == "import" else [self._statement()]
        if not (self.token.starts_line or self.token.kind in (";", "}")):
            first = found[0] if found else None
            if isinstance(first, t.Name) and self.token.kind == "name" and self.peek().kind in ("=", "<"):
                words = [first.name, self.token.text][:: -1 if _TYPE.fullmatch(first.name) else 1]
                self.fail("a binding with a type starts with `let`", f"write `let {' '.join(words)} ...`")
            self.unexpected("the end of the statement")
        return found

    def _block(self, keyword: str) -> t.Block:
        opener, outer = self.expect("{"), self.lines_count
        self.lines_count = True
        self._within.append(keyword)
        body: t.Block = []
        while not self.closes(opener):
            body += self.statements()
        self._within.pop()
        self.lines_count = outer
        for statement in body[:-1] if keyword == "func" else body:
            if isinstance(statement, t.Emit) and statement.keyword == "return":
                hint = "use `emit`, which does not end the function"
                reject(statement.span, "`return` must be the last statement of a function", hint, "emit")
        return body

    def _statement(self) -> t.Tree:
        token, following = self.token, self.peek()
        if token.kind == "<" and following.kind == "-" and not following.spaced and self.peek(2).spaced:
            self.advance()
            return self._emit("emit", token.start)
        if token.kind in ("emit", "return", "yield", "←"):
            return self._emit("emit" if token.kind == "←" else token.kind, token.start)
        declares_state = token.text == "state" and following.kind == "name" and not following.starts_line
        if token.kind in ("let", "var") or declares_state or self._at_assignment():
            return self._binding()
        if token.kind == "func" and following.kind == "name":
            return self._func(named=True)
        value = self.expression()
        if isinstance(value, t.Index | t.Output | t.Member) and not self.on_new_line and self.accept("="):
            target, value = value, self.expression()
            return t.Update(self.since(token.start), target, value)
        return value

    def _at_assignment(self) -> bool:
        return self.token.kind == "name" and self.peek().kind == "="

    def _binding(self) -> t.Binding:
        start = self.token.start
        keyword = "" if self._at_assignment() else self.advance().text
        name, annotation = self.name(), self.annotation()
        self.expect("=", f"`=` and a value for `{name}`")
        value = self.expression()
        return t.Binding(self.since(start), keyword, name, annotation, value)

    def _emit(self, keyword: str, start: int) -> t.Emit:
        blocks = [block for block in self._within if block != "after"]
        owner = next((block for block in reversed(blocks) if block != "if"), None)
        if keyword == "yield" and owner != "for":
            self.fail("`yield` belongs in the body of a `for`", "a function gives its outputs with `emit`", "emit")
        if owner is None:
            self.fail(f"`{keyword}` belongs in a function or a loop", "to show a value, `print` it", "emit")
        if owner == "func" and blocks[-1] == "if":
            hint = "write `emit if condition { a } else { b }`"
            self.fail(f"a function cannot `{keyword}` from inside an `if`", hint, "emit")
        self.advance()
        if self.on_new_line:
            reject(
                self.since(start),
                f"`{keyword}` needs a value on its line",
                f"write `{keyword} value`; a function cannot end early",
                "emit",
            )
        name = self.advance().text if self._at_assignment() else None
        if name:
            self.advance()
        value = self.expression()
        return t.Emit(self.since(start), keyword, name, value)

    def annotation(self) -> t.Annotation | None:
        start = self.token.start
        if self.on_new_line or self.token.kind not in ("name", "<"):
            return None
        type: t.Tree | None = None
        if self.token.kind == "name":
            type = t.Name(self.span_of(self.token), self.name())
            while self.accept("."):
                name = self.name()
                type = t.Member(self.since(start), type, name)
        sizes = self.bracketed(self.size) if self.token.kind == "<" else None
        return t.Annotation(self.since(start), type, sizes)

    def _imports(self) -> t.Block:
        if self._within:
            self.fail("`import` belongs at the top level of a file", "move it out of this block", "import")
        self.advance()
        if self.token.kind != "(":
            return [self._import()]
        opener = self.advance()
        imports: t.Block = []
        while not self.closes(opener):
            if not (self.accept(";") or self.accept(",")):
                imports.append(self._import())
        return imports

    def _import(self) -> t.Import:
        start = self.token.start
        name = self.advance().text if self.token.kind == "name" else None
        path = self._string()
        options = self._string() if self.token.kind == "string" and not self.on_new_line else None
        name = name or re.split("[/:]", path)[-1].split(".")[0]
        if not name.isidentifier():
            reject(self.since(start), "this import needs a name", f'write `import name "{path}"`')
        return t.Import(self.since(start), name, path, options)

    def _string(self) -> str:
        token = self.expect("string", "a path in double quotes")
        return string_value(self.span_of(token), token.text)

    def compound(self) -> t.Tree:
        if self.token.kind == "func":
            return self._func(named=False)
        if self.token.kind == "if":
            return self._if()
        if self.token.kind == "for":
            return self._for()
        start = self.advance().start
        if self.token.text == "__leaves":
            self.advance()
        body = self._block("after")
        return t.After(self.since(start), body)

    def _func(self, named: bool) -> t.Func:
        start = self.advance().start
        name = self.name() if named else None
        if self.token.kind not in ("[", "("):
            self.unexpected("inputs in `()` or attributes in `[]`")
        attributes = self.bracketed(self._parameter) if self.token.kind == "[" else []
        inputs = self.bracketed(self._parameter) if self.token.kind == "(" else None
        seen = set()
        for parameter in attributes + (inputs or []):
            if parameter.name in seen:
                reject(parameter.span, f"`{parameter.name}` is already defined in this signature", "rename one of them")
            if parameter.collects and parameter in attributes:
                reject(parameter.span, "only an input can collect the rest with `...`")
            seen.add(parameter.name)
        body = self._block("func")
        return t.Func(self.since(start), name, attributes, inputs, body)

    def _parameter(self) -> t.Parameter:
        start, name = self.token.start, self.name()
        if self.token.kind == ":":
            self.fail(
                "a type follows its name without a colon", f"write `{name} float32`, or `{name} = 1` for a default"
            )
        collects, annotation = self.accept("..."), self.annotation()
        default = self.expression() if self.accept("=") else None
        return t.Parameter(self.since(start), name, annotation, default, collects)

    def _if(self) -> t.If:
        arms: list[tuple[int, t.Tree, t.Block]] = []
        otherwise: t.Block | None = None
        while True:
            if len(arms) == limits.BRANCHES:
                self.fail(f"this `if` has more than {limits.BRANCHES:,} branches", "index a tensor or a list", "limit")
            arms.append((self.advance().start, self.expression(), self._block("if")))
            if not self.accept("else"):
                break
            if self.token.kind != "if":
                otherwise = self._block("if")
                break
        for start, condition, then in reversed(arms):
            chain = t.If(self.since(start), condition, then, otherwise)
            otherwise = [chain]
        return chain

    def _for(self) -> t.For:
        start = self.advance().start
        names: list[str] = []
        source = condition = None
        if self.token.kind == "name" and self.peek().kind in ("in", ","):
            names = [self.name()]
            if self.accept(","):
                names.append(self.name())
            self.expect("in")
            source = self.range_or_expression()
        carried: list[t.Binding] = []
        while self.token.kind != "{" and condition is None:
            if (source or carried) and not self.accept(";") and not self.token.starts_line:
                self.unexpected("`;` or `{`")
            if self.token.kind == "let" or self._at_assignment():
                carried.append(self._binding())
                if carried[-1].name in (*names, *(binding.name for binding in carried[:-1])):
                    reject(carried[-1].span, f"`{carried[-1].name}` is already defined in this loop")
            elif self.token.kind != "{":
                condition = self.expression()
                if self.token.kind == "name":
                    self.fail("a carried name with a type starts with `let`")
        if source and condition:
            reject(
                condition.span, "a loop with `in` takes no condition", "carry the counter: `for i = 0; i < n && ...`"
            )
        if not (source or condition):
            self.fail("this loop needs a condition", "write `for i = 0; i < n { ... }` or `for i in 0..n { ... }`")
        body = self._block("for")
        return t.For(self.since(start), names, source, carried, condition, body)
