"""`run --debug`: compiling so that whatever fails at run time leaves its frame behind.

Each check gets a guard, a second `require` whose details are the frame's tensors, so that derivatives and `vmap` carry
them along. Just before compiling, the guard becomes a branch that hands them to the host. A run that does not fail
never takes it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from functools import cache, partial, wraps
from typing import TypeAlias

import numpy as np

from tensorlang.diagnostics import Error, Origin, Span
from tensorlang.elaborate.context import RULES, Context, Host
from tensorlang.elaborate.debugging import Snapshot, Stop
from tensorlang.elaborate.entries import EntrySession
from tensorlang.elaborate.values import Function, Namespace, Value, leaves, map_leaves
from tensorlang.ir import Array, Graph, Node, Program, TensorType, at, constant, mark, rebuild, walk
from tensorlang.ir.graph import newer
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.checks import REQUIRE
from tensorlang.ir.ops.control import RESULT, cond
from tensorlang.ir.ops.effects import HOST_CALL, HostFunction, host_call, start
from tensorlang.ir.ops.reductions import reduce
from tensorlang.ir.ops.views import filled_with
from tensorlang.ir.types import boolean
from tensorlang.syntax import tree as t

Note: TypeAlias = Callable[[Sequence[Array]], None]
"""Takes what the operands of a snapshot came to."""


class _Guard(tuple[()]):
    """The message of a guard, which is never shown."""

    note: Note

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)


def _guard(value: Node, ok: Node, snapshot: Snapshot, note: Note) -> Node:
    """The `bool` tensor `value`, after `note` has been given the frame if an element of `ok` is false."""
    message = _Guard()
    message.note = note
    return REQUIRE(value, _all(ok), *snapshot.operands, message=message)


def _all(x: Node) -> Node:
    return reduce(x, "and", range(x.rank))


def _is_guard(node: Node) -> bool:
    return isinstance(node.attrs.get("message"), _Guard)


def _is_unwatched(node: Node) -> bool:
    if node.op is HOST_CALL:  # `print` and `progress` would copy the frame at every call
        return hasattr(node.attrs["function"], "runs_python") and not hasattr(node.attrs["function"], "watched")
    return node.op is REQUIRE and not _is_guard(node) and not _is_guard(node.args[1])


def _path(origin: Origin | None) -> tuple[Span, ...]:
    return tuple(frame.span for frame in origin or ())


class WatchingContext(Context):
    watches_nans = False

    def __init__(self, host: Host, library: Namespace) -> None:
        super().__init__(host, library)
        self._watching = True
        self._unchecked: dict[Node, Node] = {}
        self._failed: Stop | None = None
        self._first_nans: dict[tuple[Span, ...], Stop] = {}

    def frame_of(self, error: Error) -> Stop | None:
        """The innermost of the user's frames that is known for an error. For a NaN, as when it first gave one."""
        stops = (self._first_nans.get(_path(frame)) for frame in error.origin or ())
        return self._failed or next(filter(None, stops), None)

    def refer(self, tree: t.Tree) -> Value:
        if self.frame.module.library or not self._watching:
            return super().refer(tree)
        if isinstance(tree, t.Binding) and tree.keyword in ("var", "state") and not self.at_top_level:
            with self.using(_watching=False):  # a first value is computed apart from its frame
                return super().refer(tree)
        first, links = t.unchain(tree)
        value = self._step(first)
        for link in links:
            value = self._step(link, value)
        return value

    def _step(self, tree: t.Tree, *left: Value) -> Value:
        """Evaluate one step. Its operands are watched already, so what is new shows only in its value and the state."""
        with self.at(tree):
            if not isinstance(tree, t.Call | t.Index | t.Binary | t.Pipe | t.Member | t.Update):
                return RULES[type(tree)](self, tree, *left)
            before, since = dict(self.state.changes), mark()
            value = RULES[type(tree)](self, tree, *left)
            after = self.state.changes
            results, updates = _made(value, since), _made(tuple(after.values()), since)
            nodes = newer([*results, *updates], since)
            may_be_nan = self.watches_nans and any(x.dtype.is_float for x in (*results, *updates))
            if not may_be_nan and not any(map(_is_unwatched, nodes)):
                return value
            self.state.changes = before
            snapshot = Snapshot(self)
            snapshot.operands = self._without_checks(snapshot.operands)
            new: dict[Node, Node] = {}
            for node in nodes:
                args = [new.get(arg, arg) for arg in node.args]
                new[node] = self._with_frame(node, args, snapshot) if _is_unwatched(node) else rebuild(node, args)
            # Any result may go unused, but updates always happen and so can share a guard.
            for group in [updates, *([x] for x in results if x not in updates)] if may_be_nan else ():
                floats = [x for x in group if x.dtype.is_float]
                new.update(zip(floats, self._noting_nans([new[x] for x in floats], snapshot)))

        def renewed(x: Value) -> Value:
            return map_leaves(x, lambda leaf: new.get(leaf, leaf) if isinstance(leaf, Node) else leaf)

        self.state.changes = {slot: renewed(x) for slot, x in after.items()}
        return renewed(value)

    def _without_checks(self, roots: list[Node]) -> list[Node]:
        """Watching a value that the program never uses must not make it fail. A position is clamped in any case."""
        new = self._unchecked
        for node in walk(roots, lambda node: node in new or node.op is RESULT):  # effects must not run twice
            if node not in new:
                args = node.args if node.op is RESULT else [new[arg] for arg in node.args]
                new[node] = args[0] if node.op is REQUIRE else rebuild(node, args)
        return [new[root] for root in roots]

    def _fail(self, snapshot: Snapshot, arrays: Sequence[Array]) -> None:
        self._failed = self._failed or snapshot.stop(arrays)  # outer frames are noted later

    def _with_frame(self, node: Node, args: list[Node], snapshot: Snapshot) -> Node:
        if node.op is HOST_CALL:
            return rebuild(node, [*args, *snapshot.operands], function=self._noting(node.attrs["function"], snapshot))
        value, ok, *details = args
        return rebuild(node, [value, _guard(ok, ok, snapshot, partial(self._fail, snapshot)), *details])

    def _noting_nans(self, values: list[Node], snapshot: Snapshot) -> list[Node]:
        """The same values. A NaN in them only has the frame noted, since it may yet be discarded."""

        def note(arrays: Sequence[Array]) -> None:
            if _path(snapshot.origin) not in self._first_nans:
                self._first_nans[_path(snapshot.origin)] = snapshot.stop(arrays)

        ok = functools.reduce(e.and_, [_all(e.equal(x, x)) for x in values], constant(True))
        guard = _guard(constant(True), ok, snapshot, note)
        return [REQUIRE(x, guard, message=()) for x in values]

    def _noting(self, function: HostFunction, snapshot: Snapshot) -> HostFunction:
        @wraps(function)
        def call(*arrays: Array) -> Sequence[Array]:
            count = len(arrays) - len(snapshot.operands)
            try:
                return function(*arrays[:count])
            except Error:
                self._fail(snapshot, arrays[count:])
                raise

        call.watched = True  # type: ignore[attr-defined]
        return call


def _made(value: Value, since: int) -> list[Node]:
    """The tensors in a value that were made since then, and that only a run can tell."""
    nodes = [x for x in leaves(value) if isinstance(x, Node) and x.serial > since]
    return [x for x in dict.fromkeys(nodes) if x.args and filled_with(x) is None]


def lowered(program: Program) -> Program:
    """The program with a branch in place of each guard."""

    @cache
    def graph(old: Graph) -> Graph:
        return old.with_results(nodes(old.results))

    def nodes(roots: Sequence[Node]) -> list[Node]:
        new: dict[Node, Node] = {}
        for node in walk(roots):
            args = [new[arg] for arg in node.args]
            if _is_guard(node):
                with at(node.origin):
                    new[node] = _branch(node.attrs["message"].note, *args)
            else:
                bodies = {name: graph(x) for name, x in node.attrs.items() if isinstance(x, Graph)}
                new[node] = rebuild(node, args, **bodies)
        return [new[root] for root in roots]

    return program.with_roots(nodes(program.roots))


def _branch(note: Note, value: Node, ok: Node, *frame: Node) -> Node:
    def call(lanes: Array, *arrays: Array) -> list[Array]:
        lane = np.unravel_index(np.argmin(lanes), lanes.shape)  # under `vmap`, the first that failed
        note([np.asarray(array[lane]) for array in arrays])
        return [np.array(True)]

    failed, since = e.not_(_all(ok)), mark()
    _, noted = host_call(start(), call, [ok, *frame], [TensorType(boolean)])
    # The check reads the branch's result, and so fails only after the frame is noted.
    return e.and_(value, cond(failed, [noted], [constant(True)], since)[0])


class WatchingSession(EntrySession):
    """Its host must pass the programs of top-level statements through `lowered`."""

    cx: WatchingContext

    def __init__(self, host: Host, watches_nans: bool) -> None:
        super().__init__(host, WatchingContext)
        self.cx.watches_nans = watches_nans

    def specialise(self, function: Function, args: list[Value], keywords: dict[str, Value]) -> tuple[Program, Value]:
        program, result = super().specialise(function, args, keywords)
        return lowered(program), result
