"""Checking functions without a call: annotated inputs have open sizes, and the other inputs are unknowable."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from tensorlang.diagnostics import CompileWarning, Error
from tensorlang.elaborate import calls
from tensorlang.elaborate.annotations import belongs, unbound_sizes
from tensorlang.elaborate.checker import CheckingSession
from tensorlang.elaborate.context import Fault
from tensorlang.elaborate.numbers import UNRUN
from tensorlang.elaborate.places import Place
from tensorlang.elaborate.signatures import has_shape, stand_in, usual_member
from tensorlang.elaborate.values import Closure, Family, Invalid, Namespace, Unknowable, single
from tensorlang.ir import DType, Size, at, param
from tensorlang.ir.sizes import named_size
from tensorlang.ir.types import bfloat16, boolean, float16, float64, int32, int64, uint8
from tensorlang.syntax import tree as t

_OTHER_TYPES = (float64, float16, bfloat16, int32, int64, uint8, boolean)
_DIVISIBLE = 60


def check_functions(session: CheckingSession, module: Namespace) -> Iterator[Error]:
    """The errors that the file's functions would have however they were called."""
    cx = session.cx
    called, worked = set(cx.entered), {statement for statement, passed in cx.passed.items() if passed}
    entries = [single(value) for name, value in module.names.items() if name[0].isupper()]
    given = [f for f in entries if isinstance(f, Closure) and f.attributes and not f.open and f.module is module]
    checked: set[t.Func] = set()
    while given or (given := [closure for tree, closure in cx.closures.items() if tree not in checked]):
        closure = given.pop(0)
        checked.add(closure.tree)
        if closure.attributes or id(closure.tree.body) not in called or any(map(has_shape, closure.tree.inputs or ())):
            for error, statement in _Trials(session, closure).errors():
                yield _only_for_some_sizes(closure, error) if statement in worked and not closure.attributes else error


def _only_for_some_sizes(closure: Closure, error: Error) -> Error:
    message = f"`{closure.name}` works only for some of the inputs that its annotations allow: {error.message}"
    return CompileWarning(message, error.origin, "give sizes that must be equal the same name or number", "some-sizes")


class _Trials:
    """An error stands only if no other choice of element types, and no numbers for the sizes, make it go away."""

    def __init__(self, session: CheckingSession, closure: Closure) -> None:
        self.session, self.cx, self.closure = session, session.cx, closure
        self.sizes: dict[str, int] = {}
        self.loose: set[str] = set()
        """The sizes that promise nothing: `?`, and names whose own values are unknowable."""
        self.families: list[Family] = []

    def errors(self) -> list[tuple[Error, t.Tree | None]]:
        """Each with its statement in the function."""
        found = [(fault.error, self._statement(fault)) for fault in self._evaluate(self._open_size, self._usual)]
        found = [(error, statement) for error, statement in found if not self._is_doubtful(error)]
        others = [dtype for dtype in _OTHER_TYPES if any(belongs(dtype, family) for family in self.families)]
        for dtype in [None] * bool(self.sizes) + others:
            if found:
                passed = self._passed_with(dtype)
                found = [(error, statement) for error, statement in found if not (statement and passed.get(statement))]
        return found

    def _open_size(self, name: str) -> Size:
        self.sizes.setdefault(name, _DIVISIBLE * (len(self.sizes) + 2))
        if not name.isidentifier() or isinstance(self.cx.nearby(name), Invalid):
            self.loose.add(name)
        return named_size(name)

    def _usual(self, family: Family) -> DType:
        self.families.append(family)
        return usual_member(family)

    def _is_doubtful(self, error: Error) -> bool:
        """A loose size may be whatever the code needs. A message ends with its reason."""
        reason = error.message.rpartition(": ")[2]
        loose = any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", reason) for name in self.loose)
        mixed = error.kind == "type" and len(self.families) > 1  # the trials give all of them one type
        return loose or mixed or error.kind == "internal" or (error.kind == "open-size" and bool(self.sizes))

    def _statement(self, fault: Fault) -> t.Tree | None:
        source, start, end = self.closure.tree.span
        own = [tree for tree in fault.statements if tree.span.source is source and start < tree.span.start < end]
        return own[-1] if own else None

    def _passed_with(self, dtype: DType | None) -> dict[t.Tree, bool]:
        def member(family: Family) -> DType:
            return dtype if dtype and belongs(dtype, family) else usual_member(family)

        with self.cx.using(passed={}, seen={}, pure={}, closures={}):
            self._evaluate(lambda name: self.sizes.get(name, _DIVISIBLE), member)
            return self.cx.passed

    def _evaluate(self, size_of: Callable[[str], Size], member: Callable[[Family], DType]) -> list[Fault]:
        cx, closure, faults = self.cx, self.closure, list[Fault]()
        with at(None):
            frame = calls.frame_for(cx, closure)
        frame.place = Place().child(closure.tree, closure.name)  # so that it makes variables of its own
        frame.is_function = frame.in_function = not closure.is_macro
        with self.session.evaluating(None), cx.using(frame=frame, faults=faults, checkpointed=[]):
            for parameter in [*closure.tree.attributes, *(closure.tree.inputs or ())]:
                cx.bind(parameter.name, Invalid(Unknowable(), may_be_variable=parameter.name in closure.wanted))
                with cx.recovering(parameter), cx.at(parameter):
                    self._bind(parameter, size_of, member)
            frame.inputs = {name: value for name, value in frame.scope.names.items() if name not in closure.wanted}
            with suppress(Unknowable):
                cx.statements(closure.tree.body)
        return faults

    def _bind(self, parameter: t.Parameter, size_of: Callable[[str], Size], member: Callable[[Family], DType]) -> None:
        cx, name, closure = self.cx, parameter.name, self.closure
        is_entry = closure.name[0].isupper() and not closure.is_macro  # the commands call these with their defaults
        if name in closure.attributes:
            cx.bind(name, closure.attributes[name])
        elif parameter.default and (is_entry or closure.attributes):
            cx.bind(name, calls.reference(cx, parameter.default))
        elif has_shape(parameter) and name not in closure.wanted:
            value = stand_in(cx, parameter, size_of, member)
            # A call may give a number or a shape here, which is then known at compile time.
            small = not value.rank or (value.rank == 1 and value.dtype.is_integer and isinstance(value.shape[0], int))
            cx.bind(name, param(value.type, holds=UNRUN) if small else value)
        for size in parameter.annotation.sizes or () if parameter.annotation else ():
            for free in unbound_sizes(cx, size):
                cx.bind(free, Invalid(Unknowable(), may_be_variable=False))
