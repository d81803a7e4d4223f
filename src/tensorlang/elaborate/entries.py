"""A session that also takes its program piece by piece, as the REPL, the debugger and a notebook give it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tensorlang.diagnostics import Origin
from tensorlang.elaborate.context import Context, Frame, Host, Scope
from tensorlang.elaborate.places import Place, Registry
from tensorlang.elaborate.session import Session
from tensorlang.elaborate.state import State
from tensorlang.elaborate.values import Forward, Namespace, Value
from tensorlang.ir import Variable, at
from tensorlang.syntax import tree as t
from tensorlang.syntax.statements import deep_stack


class _Registry(Registry):
    def __init__(self) -> None:
        super().__init__()
        self._paths: dict[Variable, str] = {}  # the names that the latest variables asked for

    def fix_names(self) -> None:
        self._paths |= {variable: place.path for variable, place in self._new.items()}
        super().fix_names()

    @contextmanager
    def superseding(self) -> Iterator[None]:
        """A variable that is declared again takes the name, so that a cell may run twice and save the same keys."""
        before, self._paths = set(self.named), {}
        try:
            yield
        except BaseException:
            for variable in self._paths.keys() - self.owners.keys():  # these never got their first values
                self.named.pop(variable.name, None)
            raise
        for variable, path in self._paths.items():
            if path in before and variable.name not in before:
                older = self.named[path]
                older.name, variable.name = variable.name, path
                self.named |= {older.name: older, path: variable}
                before.remove(path)


class EntrySession(Session):
    def __init__(self, host: Host, context: type[Context] = Context) -> None:
        super().__init__(host, context)
        self.cx.variables = self._registry = _Registry()
        self.latest = Namespace("")
        """The module whose statement ended last."""

    def _statement(self, tree: t.Tree) -> None:
        """A statement that fails binds nothing."""
        if not self.cx.host.runs:
            return super()._statement(tree)
        module, scope = self.cx.frame.module, self.cx.frame.scope
        scope.bound.clear()
        unbind = scope.checkpoint()
        try:
            super()._statement(tree)
        except BaseException:
            unbind()
            raise
        finally:
            scope.bound.clear()  # or it would keep the values that were replaced
            self.latest = module

    @contextmanager
    def _top_level(self, module: Namespace, scope: Scope, place: Place) -> Iterator[Frame]:
        """Start afresh, even in the middle of a program that has stopped at a breakpoint."""
        frame = Frame(module, scope, place)
        with deep_stack(), self.cx.using(frame=frame, checkpointed=None, width=None), at(None):
            yield frame

    def enter(self, body: t.Block, module: Namespace) -> None:
        """Run more statements of a module. Those above one that fails stay done."""
        names, before = module.names, dict(module.names)
        declared: dict[t.Tree, Value] = {}
        with self._top_level(module, Scope(None, names), self.cx.variables.root) as frame:
            try:
                for tree in reversed(body):
                    if isinstance(tree, t.Func) and tree.name:
                        names[tree.name] = Forward(self._resolver(frame, tree, declared))
                for tree in body:
                    with self._registry.superseding():
                        self._statement(tree)
                    if isinstance(tree, t.Func) and tree.name:
                        declared[tree] = names[tree.name]
            finally:
                for name in [name for name, value in names.items() if isinstance(value, Forward)]:
                    del names[name]
                    names.update({name: before[name]} if name in before else {})

    def preview(self, body: t.Block, module: Namespace) -> Value:
        """What statements would give, with unknowns for what only a run can tell. Nothing runs or is bound."""
        cx, origin = self.cx, Origin(body[0].span, "")
        with (
            self._top_level(module, Scope(None, dict(module.names)), Place()),
            self.evaluating(origin),
            cx.using(state=State(cx.state), skipping=True),
        ):
            return cx.snapshot(cx.statements(body))
