"""What the evaluator knows at one point of a program: the names in scope, the present state, and its host."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn, Protocol, TypeVar

from tensorlang.diagnostics import Error, Origin, Source
from tensorlang.elaborate.habits import name_hint
from tensorlang.elaborate.limits import Budget
from tensorlang.elaborate.places import Place, Registry
from tensorlang.elaborate.state import EFFECTS, Carried, State
from tensorlang.elaborate.values import Bundle, Closure, Forward, Invalid, Namespace, Value, map_leaves, single
from tensorlang.ir import Array, DType, Node, Program, TensorType, Variable, at, current_origin, refuse
from tensorlang.ir.ops.effects import HostFunction, host_call
from tensorlang.ir.types import uint64
from tensorlang.syntax import tree as t

_T = TypeVar("_T")
_Rule = TypeVar("_Rule", bound=Callable[..., Value])
RULES: dict[type, Callable[..., Value]] = {}
"""How each kind of tree is evaluated. The rule for a link of a chain also takes the value on its left."""


def rule(kind: type[t.Tree]) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        RULES[kind] = function
        return function

    return register


class Host(Protocol):
    """The evaluator's only way to the world outside."""

    @property
    def runs(self) -> bool:
        """False when a program is only being checked."""

    def run(self, program: Program) -> tuple[Array, ...]:
        """Run a program that takes no inputs."""

    def lending(self) -> AbstractContextManager[None]:
        """Let a callback share its caller's turn to update variables. A back end may run it on another thread."""

    def find(self, path: str, beside: Source) -> Source | str:
        """The source of an imported module, always the same object, or the file name of a Python one."""

    def perform(self, action: Callable[..., _T], /, *args: Any, **keywords: Any) -> _T:
        """Call a function that reads files or runs Python."""


@dataclass(eq=False)
class Scope:
    parent: Scope | None = None
    names: dict[str, Value] = field(default_factory=dict)
    bound: list[tuple[str, Value]] = field(default_factory=list)
    """Each name that was bound here since this list was last emptied, with its value before, or None."""

    def checkpoint(self) -> Callable[[], None]:
        """Gives what takes back all later bindings. To copy the names for each statement would be quadratic."""
        count, above = len(self.bound), ("^", self.names.get("^"))

        def undo() -> None:
            for name, value in reversed([above, *self.bound[count:]]):
                if value is None:
                    self.names.pop(name, None)
                else:
                    self.names[name] = value
            del self.bound[count:]

        return undo


@dataclass(eq=False)
class Loop:
    carried: dict[str, Carried]
    state: State
    """The state of the body itself, outside any run-time `if`."""
    yields: dict[str | int, Value] = field(default_factory=dict)


@dataclass(eq=False)
class Frame:
    """One call of a function or macro, or a file's top level."""

    module: Namespace
    scope: Scope
    place: Place
    function: str = ""
    caller: Origin | None = None
    captured: dict[str, Value] = field(default_factory=dict)
    inputs: dict[str, Value] = field(default_factory=dict)
    """The inputs, the sizes that their annotations bound, and the names that were computed from those."""
    outputs: dict[str | int, Value] = field(default_factory=dict)
    loop: Loop | None = None
    depth: int = 0
    is_function: bool = False
    in_function: bool = False
    """Whether this is a function, or a macro that was applied in one."""
    owner: str = ""
    """The name of that function."""
    in_run_time_loop: bool = False
    applied_in_loop: bool = False
    """Whether this is a macro whose application stands in a run-time loop."""


class Fault(NamedTuple):
    """An error that checking went on after, and the statements that were being evaluated, outermost first."""

    error: Error
    statements: tuple[t.Tree, ...]


class _Replacing:
    """A class, since a generator would cost several times as much at every call of a function."""

    __slots__ = ("_before", "_cx", "_fields")

    def __init__(self, cx: Context, fields: dict[str, Any]) -> None:
        self._cx, self._fields = cx, fields

    def __enter__(self) -> None:
        self._before = {}
        for name, value in self._fields.items():
            self._before[name] = getattr(self._cx, name)
            setattr(self._cx, name, value)

    def __exit__(self, *_: object) -> None:
        for name, value in self._before.items():
            setattr(self._cx, name, value)


class Context:
    def __init__(self, host: Host, library: Namespace) -> None:
        self.host = host
        self.library = library
        self.variables = Registry()
        self.stream = Variable("random.stream", TensorType(uint64))
        self.frame = Frame(Namespace(""), Scope(), self.variables.root)
        self.state = State()
        self.budget = Budget()
        self.training = False
        self.differentiated: frozenset[Variable] | None = None
        self.finished: dict[Node, Node] = {}
        """The values of effects that ran in the middle of the present top-level statement."""
        self.width: DType | None = None
        """The float type for a transformation's weak inputs, where float32 has failed."""
        self.skipping = False
        """Whether the code at hand will never run, and is evaluated only for its shape."""
        self.checkpointed: list[int] | None = None
        """How many variables there were at each `data.save` or `data.restore` of the statement or call at hand."""
        self.faults: list[Fault] = []
        self.doubts = False
        """Whether checking has passed over some of the statement at hand."""
        self.tentative = False
        """Whether an error in the code at hand would be answered by trying it in another way."""

    def using(self, **fields: Any) -> _Replacing:
        """Replace some of this context's fields for a while."""
        return _Replacing(self, fields)

    @property
    def at_top_level(self) -> bool:
        """Whether the code at hand runs exactly once, now."""
        return not self.frame.in_function and self.state.parent is None

    def takes_turns(self, program: Program) -> bool:
        """Whether a program must not run beside another such. A save, which reads the stream, is of one moment."""
        return bool(program.writes) or self.stream in program.reads

    def whole(self, evaluate: Callable[[], _T]) -> _T:
        """Evaluate a program: twice, if it made variables below a checkpoint, which must hold those too."""
        state, params = self.state, self.state.params
        changes, unbind, counts = dict(state.changes), self.frame.scope.checkpoint(), list[int]()
        with self.using(checkpointed=counts):
            value = evaluate()
            if not counts or counts[0] == len(self.variables):
                return value
            if state.params is not params:  # a part has run, and cannot be taken back
                refuse("this statement calls Python, uses a checkpoint and then makes variables", "split it up")
            state.changes = changes
            unbind()
            return evaluate()

    def expand(self, count: int = 1) -> None:
        """Count calls or iterations that are about to be written out. The library's own end by themselves."""
        self.budget.spend(0 if self.frame.module.library else count)

    def calling(self, closure: Closure, inputs: dict[str, Value], evaluate: Callable[[], Value]) -> Value:
        """The result of a call, which a checker may know without evaluating it."""
        return evaluate()

    def passing_over(self, branch: t.Block) -> None:
        """Note a branch that a known condition does not choose."""

    def transformed(self, value: Value) -> Value:
        """The result of a transformation."""
        return value

    def at(self, tree: t.Tree) -> at:
        return at(Origin(tree.span, self.frame.function, self.frame.caller))

    # Evaluation, from the least demanding to the most.

    def refer(self, tree: t.Tree) -> Value:
        """A tree's result as it is: a variable stays a variable, and a missing value is not yet an error."""
        if type(tree) is t.Literal:
            return tree.value
        if type(tree) is t.Name and (value := self._plainly(tree.name)) is not None:
            return value  # nothing can fail here, so the commonest case needs no origin
        if not isinstance(tree, t.Chained):
            with at(Origin(tree.span, self.frame.function, self.frame.caller)):
                return RULES[type(tree)](self, tree)
        first, links = t.unchain(tree)
        value = Context.refer(self, first)
        for link in links:
            with self.at(link):
                value = RULES[type(link)](self, link, value)
        return value

    def _plainly(self, name: str) -> Value:
        """What `lookup` gives if it has nothing to load, resolve or refuse; otherwise None."""
        value, names = self.nearby(name), self.frame.module.names
        if value is None and name[0].isalpha() and name != "training":
            value = (names if name in names else self.library.names).get(name)
        return None if type(value) is Forward else value

    def evaluate(self, tree: t.Tree) -> Value:
        """A tree's present value."""
        return self.present(self.refer(tree))

    def operand(self, tree: t.Tree) -> Value:
        """A tree's present value, looking through a bundle with one output."""
        return self.present(single(self.refer(tree)))

    def present(self, value: Value) -> Value:
        if type(value) is Invalid:
            raise value.error
        return self.state.read(value) if type(value) is Variable else value

    def snapshot(self, value: Value) -> Value:
        """A value with every variable in it replaced by its present value."""
        return map_leaves(value, self.present)

    def evaluate_at(self, key: object, label: str, tree: t.Tree) -> Value:
        """Evaluate the right side of a binding, whose name goes to the variables that are made there."""
        frame, outer = self.frame, self.frame.place
        frame.place = outer.child(key, label)
        try:
            return self.evaluate(tree)
        finally:
            frame.place = outer

    def statements(self, body: t.Block) -> Value:
        if self.frame.scope.names is self.frame.module.names and self.checkpointed is None:
            return self.whole(lambda: self.statements(body))
        value: Value = Bundle({})
        for statement in body:
            names = isinstance(statement, t.Naming) and statement.name
            value = self.evaluate_at(statement, names, statement) if names else self.refer(statement)
            value = self.frame.scope.names["^"] = value if isinstance(value, Invalid) else self.present(value)
        return value

    def block(self, body: t.Block) -> Value:
        frame, outer = self.frame, self.frame.scope
        frame.scope = Scope(outer)
        try:
            return self.statements(body)
        finally:
            frame.scope = outer

    def effect(self, function: HostFunction, args: list[Node], gives: list[TensorType] | None = None) -> list[Node]:
        """Call the host at run time, after every effect so far."""
        self.state.changes[EFFECTS], *results = host_call(self.state.read(EFFECTS), function, args, gives or ())
        return results

    # Names.

    def bind(self, name: str, value: Value) -> None:
        scope = self.frame.scope
        scope.bound.append((name, scope.names.get(name)))
        scope.names[name] = value

    def scope_of(self, name: str) -> Scope | None:
        scope: Scope | None = self.frame.scope
        while scope and name not in scope.names:
            scope = scope.parent
        return scope

    def nearby(self, name: str) -> Value:
        """What a name is bound to in this call or was when its closure was made; otherwise None."""
        scope = self.scope_of(name)
        value = scope.names[name] if scope else self.frame.captured.get(name)
        return self.state.read(value) if type(value) is Carried else value

    def lookup(self, name: str) -> Value:
        value = self.nearby(name)
        if value is None and name != "^":
            value = self.frame.module.get(name)
            if value is None:
                value = self.training if name == "training" else self.builtin(name)
        if value is None:
            self._unknown(name)
        return value.resolve() if type(value) is Forward else value

    def builtin(self, name: str) -> Value:
        return self.library.get(name) if self.frame.module.library or not name.startswith("_") else None

    def _unknown(self, name: str) -> NoReturn:
        if name == "^":
            refuse(
                "`^` is the value of the statement above, and there is none",
                "a power is written `x ** 2`",
                "unknown-name",
            )
        if name == "?":
            refuse("`?` stands for any size only in an annotation", "in `reshaped`, write -1", "annotation")
        candidates = [*self.frame.captured, *self.frame.module.names]
        scope: Scope | None = self.frame.scope
        while scope:
            candidates += scope.names
            scope = scope.parent
        span = origin.span if (origin := current_origin()) else None
        members = re.match(r"(?:\.\w+)*", span.source.text[span.end : span.end + 100]) if span else None
        hint = name_hint(self.library, name, candidates, members[0].split(".")[1:] if members else [])
        refuse(f"unknown name `{name}`", hint, "unknown-name")
