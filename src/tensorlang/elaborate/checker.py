"""An evaluator that goes on after an error, and notes what it sees.

The names of a statement that fails become unknowable, and whatever uses them is passed over. So each error is
independent of the others.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tensorlang.diagnostics import CompileError, Error, Origin, Source, Span, out_of_memory
from tensorlang.elaborate.calls import RECURSION
from tensorlang.elaborate.context import RULES, Context, Fault, Frame, Host, Loop, rule
from tensorlang.elaborate.numbers import UNRUN, known_array
from tensorlang.elaborate.session import Session, bound_names
from tensorlang.elaborate.summaries import SUMMARY, Summaries
from tensorlang.elaborate.values import Bundle, Closure, Invalid, Namespace, Unknowable, Value, leaves, map_leaves
from tensorlang.ir import Node, TensorType, Variable, current_origin, param
from tensorlang.ir.types import float32
from tensorlang.syntax import parse_leniently
from tensorlang.syntax import tree as t
from tensorlang.syntax.scopes import Resolution, name_span

_NAMED = (t.Member, t.Naming, t.Binding, t.Emit, t.Func)


@rule(t.Broken)
def _broken(cx: Context, tree: t.Broken) -> Value:
    raise Unknowable


class Checker(Context):
    def __init__(self, host: Host, library: Namespace) -> None:
        super().__init__(host, library)
        self.source: Source | None = None
        """The file whose values are noted."""
        self.resolution = Resolution(t.File(Span(Source("", ""), 0, 0), [], []))
        self.seen: dict[Span, list[Value]] = {}
        self.closures: dict[t.Func, Closure] = {}
        """The first closure of each function that is made outside any call."""
        self.entered: set[int] = set()
        """The `id` of each block that has been evaluated."""
        self.passed: dict[t.Tree, bool] = {}
        """For each statement that was tried, whether it was ever evaluated in full without an error."""
        self.untaken: set[t.Tree] = set()
        self.pure: dict[t.Tree, bool] = {}
        """For each statement whose value is unread, whether it has always had a value and no effect."""
        self._statements: list[t.Tree] = []
        self._blocks: set[int] = set()
        self._owner: Loop | Frame | None = None
        self._lacking: set[Loop | Frame] = set()  # those with an `emit` or a `yield` that failed
        self._summaries = Summaries(self)
        self._unrun = param(TensorType(float32), holds=UNRUN)

    def calling(self, closure: Closure, inputs: dict[str, Value], evaluate: Callable[[], Value]) -> Value:
        return self._summaries.call(closure, inputs, evaluate)

    def expand(self, count: int = 1) -> None:
        if self.budget.exceeded:  # which has been reported once
            raise Unknowable
        super().expand(count)

    def passing_over(self, branch: t.Block) -> None:
        self.untaken.update(branch)

    def transformed(self, value: Value) -> Value:
        """Summaries have no derivatives, so one that seems to be a constant may not be."""

        def doubted(leaf: Value) -> Value:
            known = isinstance(leaf, Node) and leaf.dtype.is_float and known_array(leaf) is not None
            return Node(SUMMARY, (self._unrun,), {"type": leaf.type}, leaf.type) if known else leaf

        return map_leaves(value, doubted)

    def refer(self, tree: t.Tree) -> Value:
        if tree.span.source is not self.source:
            return Context.refer(self, tree)
        first, links = t.unchain(tree) if isinstance(tree, t.Chained) else (tree, ())
        value = Context.refer(self, first)
        self._note(first, value)
        for link in links:
            with self.at(link):
                value = RULES[type(link)](self, link, value)
            self._note(link, value)
        return value

    def _note(self, tree: t.Tree, value: Value) -> None:
        if type(tree) is t.Name:
            self.see(tree.span, value)
        elif isinstance(tree, _NAMED):
            if tree.name:
                self.see(name_span(tree, tree.name), value)
            if type(tree) is t.Func and not self.frame.in_function:
                self.closures.setdefault(tree, value)

    def see(self, span: Span, value: Value) -> None:
        if value is not None and type(value) is not Invalid and span.source is self.source:
            self.seen.setdefault(span, []).append(value)

    def statements(self, body: t.Block) -> Value:
        frame = self.frame
        if frame.module.library or (frame.scope.names is frame.module.names and self.checkpointed is None):
            return super().statements(body)
        for name, declaration in self.resolution.entering.get(id(body), {}).items():
            self.see(declaration.span, self.nearby(name))
        # Going on at each level of a recursion would take exponential time.
        if self.skipping or self.tentative or id(body) in self._blocks:
            return super().statements(body)
        self.entered.add(id(body))
        outer, self._owner = self._owner, frame.loop or frame
        owner, value = self._owner, Bundle({})
        self._blocks.add(id(body))
        try:
            for statement in body:
                value = self._attempt(statement)
        finally:
            self._blocks.remove(id(body))
            self._owner = outer
        if owner is not outer and owner in self._lacking:
            raise Unknowable
        return value

    def _attempt(self, statement: t.Tree) -> Value:
        faults, state = len(self.faults), self.state
        before = dict(state.changes) if statement in self.resolution.unread else None
        self.passed.setdefault(statement, False)
        with self.recovering(statement):
            value = super().statements([statement])
            self.passed[statement] |= len(self.faults) == faults
            if before is not None:
                unchanged = before.keys() == state.changes.keys() and all(state.changes[s] is before[s] for s in before)
                gives = not isinstance(value, Invalid) and any(True for _ in leaves(value))
                self.pure[statement] = self.pure.get(statement, True) and unchanged and gives and not self.doubts
            return value
        if _emits(statement):
            self._lacking.add(self.frame.loop or self.frame)
        self.forget(statement)
        return self.frame.scope.names["^"]

    @contextmanager
    def recovering(self, statement: t.Tree) -> Iterator[None]:
        """Note an error in the statement, and go on after the `with`."""
        self._statements.append(statement)
        outer, self.doubts = self.doubts, False
        try:
            yield
        except Unknowable:
            self.doubts = True
        except Exception as error:
            self.doubts = True
            fault = error if isinstance(error, Error) else _unforeseen(error)
            fault.origin = fault.origin or Origin(statement.span, self.frame.function, self.frame.caller)
            self.faults.append(Fault(fault.with_traceback(None), tuple(self._statements)))
        finally:
            self.doubts |= outer
            self._statements.pop()

    def forget(self, statement: t.Tree) -> None:
        """Make what a failed statement would have bound unknowable."""
        keyword = statement.keyword if isinstance(statement, t.Binding) else None
        for name in bound_names(statement):
            old = self.nearby(name) or self.frame.module.names.get(name)
            updates = isinstance(old, Variable) or (isinstance(old, Invalid) and old.may_be_variable)
            if not (updates and keyword == ""):
                self.bind(name, Invalid(Unknowable(), may_be_variable=keyword not in ("", "let")))
        self.frame.scope.names["^"] = Invalid(Unknowable())


def _unforeseen(error: Exception) -> Error:
    if isinstance(error, RecursionError):
        return CompileError(RECURSION[0], None, RECURSION[1], "recursion")
    if isinstance(error, MemoryError):
        return out_of_memory(error, None, CompileError)
    hint = "this is a fault in Tensorlang itself; run the file with TENSORLANG_TRACEBACK=1 to see where it arose"
    return CompileError(f"{type(error).__name__}: {error}", None, hint, "internal")


def _emits(statement: t.Tree) -> bool:
    """Whether a statement may give an output of the function or loop that it stands in."""
    match statement:
        case t.If():
            return any(map(_emits, [*statement.then, *(statement.otherwise or ())]))
        case t.After():
            return any(map(_emits, statement.body))
        case t.Binding():
            return _emits(statement.value)
    return isinstance(statement, t.Emit | t.Broken)


class CheckingSession(Session):
    """Checks `source`, and the modules that it imports."""

    cx: Checker

    def __init__(self, host: Host, source: Source) -> None:
        super().__init__(host, Checker)
        self.cx.source = source
        self.files: dict[Source, t.File] = {}
        self.imported: dict[t.Import, Source] = {}

    def _parse(self, source: Source) -> t.File:
        file, errors = parse_leniently(source)
        self.files[source] = file
        for error in errors:
            assert error.origin
            error.origin = Origin(error.origin.span, "", current_origin())
            self.cx.faults.append(Fault(error, ()))
        if source is self.cx.source:
            self.cx.resolution = Resolution(file)
        return file

    def _statement(self, tree: t.Tree) -> None:
        with self.cx.recovering(tree):
            return super()._statement(tree)
        self.cx.forget(tree)

    def _import(self, tree: t.Import) -> Value:
        module = super()._import(tree)
        self.cx.see(name_span(tree, tree.name), module)
        if isinstance(found := next((key for key, known in self._modules.items() if known is module), None), Source):
            self.imported[tree] = found
        return module

    def load_model(self, *_: object) -> Namespace:
        """Loading a model may run its initialisers."""
        raise Unknowable
