"""Evaluating an expression beside a file, having run only the statements that define what it uses."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tensorlang.api.environment import Environment
from tensorlang.backends import Options
from tensorlang.diagnostics import CompileError, Source, Span
from tensorlang.elaborate import Session
from tensorlang.elaborate.context import Frame, Scope
from tensorlang.elaborate.running import settle
from tensorlang.elaborate.session import bound_names
from tensorlang.elaborate.values import Value
from tensorlang.ir import mark
from tensorlang.syntax import parse
from tensorlang.syntax import tree as t
from tensorlang.syntax.names import free_names


class Definitions(Session):
    """A session that passes over the statements which only train, print or save."""

    def __init__(self, roots: Sequence[str] = ()) -> None:
        self._environment = Environment(Options(), roots, runs=True)
        super().__init__(self._environment)
        self._needed: dict[Source, set[Span]] = {}

    def value(self, path: str, expression: str) -> Value:
        body = parse(Source("the expression", expression)).body
        if len(body) != 1 or isinstance(body[0], t.Import):
            raise CompileError("give one expression to show, such as `loss` or `grad[loss]`")
        source, cx = self._environment.source(path), self.cx
        self._needed[source] = _needed(parse(source).body, free_names(body[0]).read)
        module, since = self.run(source), mark()
        frame = Frame(module, Scope(None, dict(module.names)), cx.variables.root)
        with self.evaluating(None), cx.using(frame=frame):
            return settle(cx, (cx.evaluate(body[0]),), since)[0]

    def _statement(self, tree: t.Tree) -> None:
        source = tree.span.source
        if source not in self._needed:  # an imported module, any of whose names may be used
            body = parse(source).body
            self._needed[source] = _needed(body, [name for statement in body for name in bound_names(statement)])
        if tree.span in self._needed[source]:
            super()._statement(tree)


def _needed(body: t.Block, names: Iterable[str]) -> set[Span]:
    """The statements that lead to these names. A function may use names from below it, so this takes several passes."""
    wanted, needed, count = set(names), set[Span](), -1
    while count != len(needed):
        count, is_used = len(needed), False
        for tree in reversed(body):
            if is_used := is_used or not wanted.isdisjoint(bound_names(tree)):
                needed.add(tree.span)
                free = free_names(tree)
                wanted.update(free.read, free.assigned)
                is_used = "^" in free.read
    return needed
