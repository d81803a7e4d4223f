"""`run --debug`: compiling so that whatever fails at run time leaves its frame behind.

Each check gets a guard, a second `require` whose details are the frame's tensors, so that derivatives and `vmap` carry
them along. Just before compiling, the guard becomes a branch that hands them to the host. A run that does not fail
never takes it.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, wraps

import numpy as np

from tensorlang.diagnostics import Error
from tensorlang.elaborate.context import RULES, Context, Host
from tensorlang.elaborate.debugging import Snapshot, Stop
from tensorlang.elaborate.entries import EntrySession
from tensorlang.elaborate.values import Function, Value, leaves, map_leaves
from tensorlang.ir import Array, Graph, Node, Program, TensorType, at, constant, mark, rebuild, walk
from tensorlang.ir.graph import newer
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.checks import REQUIRE
from tensorlang.ir.ops.control import cond
from tensorlang.ir.ops.effects import HOST_CALL, HostFunction, host_call, start
from tensorlang.ir.ops.reductions import reduce
from tensorlang.ir.types import boolean
from tensorlang.syntax import tree as t


class _Guard(tuple[()]):
    """The message of a guard, which is never shown."""

    snapshot: Snapshot

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)


def _is_guard(node: Node) -> bool:
    return isinstance(node.attrs.get("message"), _Guard)


def _is_unwatched(node: Node) -> bool:
    if node.op is HOST_CALL:  # `print` and `progress` would copy the frame at every call
        return hasattr(node.attrs["function"], "runs_python") and not hasattr(node.attrs["function"], "watched")
    return node.op is REQUIRE and not _is_guard(node) and not _is_guard(node.args[1])


class WatchingContext(Context):
    failure: Stop | None = None
    """The innermost of the user's frames in which something failed. Outer ones are noted later, if at all."""
    _watching = True

    def refer(self, tree: t.Tree) -> Value:
        if self.frame.module.library or not self._watching:
            return super().refer(tree)
        if isinstance(tree, t.Binding) and tree.keyword in ("var", "state") and not self.at_top_level:
            with self.using(_watching=False):  # a first value is computed apart from its frame
                return super().refer(tree)
        first, links = t.unchain(tree)
        value = self._watched(first)
        for link in links:
            value = self._watched(link, value)
        return value

    def _watched(self, tree: t.Tree, *left: Value) -> Value:
        """Evaluate one step. Its operands are watched already, so new checks show only in its value and the state."""
        with self.at(tree):
            if not isinstance(tree, t.Call | t.Index | t.Binary | t.Pipe | t.Member | t.Update):
                return RULES[type(tree)](self, tree, *left)
            before, since = dict(self.state.changes), mark()
            value = RULES[type(tree)](self, tree, *left)
            after = self.state.changes
            nodes = newer([x for x in leaves((value, *after.values())) if isinstance(x, Node)], since)
            if not any(map(_is_unwatched, nodes)):
                return value
            self.state.changes = before
            snapshot = Snapshot(self)
        new: dict[Node, Node] = {}
        for node in nodes:
            args = [new.get(arg, arg) for arg in node.args]
            new[node] = self._with_frame(node, args, snapshot) if _is_unwatched(node) else rebuild(node, args)

        def renewed(x: Value) -> Value:
            return map_leaves(x, lambda leaf: new.get(leaf, leaf) if isinstance(leaf, Node) else leaf)

        self.state.changes = {slot: renewed(x) for slot, x in after.items()}
        return renewed(value)

    def _with_frame(self, node: Node, args: list[Node], snapshot: Snapshot) -> Node:
        frame = [e.stop_gradient(x) if x.dtype.is_float else x for x in snapshot.nodes]
        if node.op is HOST_CALL:
            return rebuild(node, [*args, *frame], function=self._noting(node.attrs["function"], snapshot))
        value, ok, *details = args
        message = _Guard()
        message.snapshot = snapshot
        with at(node.origin):
            guard = REQUIRE(ok, reduce(ok, "and", range(ok.rank)), *frame, message=message)
        return rebuild(node, [value, guard, *details])

    def _noting(self, function: HostFunction, snapshot: Snapshot) -> HostFunction:
        @wraps(function)
        def call(*arrays: Array) -> Sequence[Array]:
            count = len(arrays) - len(snapshot.nodes)
            try:
                return function(*arrays[:count])
            except Error:
                self.failure = self.failure or snapshot.stop(arrays[count:])
                raise

        call.watched = True  # type: ignore[attr-defined]
        return call

    def lowered(self, program: Program) -> Program:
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
                        new[node] = self._branch(node.attrs["message"].snapshot, *args)
                else:
                    bodies = {name: graph(x) for name, x in node.attrs.items() if isinstance(x, Graph)}
                    new[node] = rebuild(node, args, **bodies)
            return [new[root] for root in roots]

        return program.with_roots(nodes(program.roots))

    def _branch(self, snapshot: Snapshot, value: Node, ok: Node, *frame: Node) -> Node:
        def note(lanes: Array, *arrays: Array) -> list[Array]:
            lane = np.unravel_index(np.argmin(lanes), lanes.shape)  # under `vmap`, the first that failed
            self.failure = self.failure or snapshot.stop([np.asarray(array[lane]) for array in arrays])
            return [np.array(True)]

        failed, since = e.not_(reduce(ok, "and", range(ok.rank))), mark()
        _, noted = host_call(start(), note, [ok, *frame], [TensorType(boolean)])
        # The check reads the branch's result, and so fails only after the frame is noted.
        return e.and_(value, cond(failed, [noted], [constant(True)], since)[0])


class WatchingSession(EntrySession):
    """Its host must pass the programs of top-level statements through `cx.lowered`."""

    cx: WatchingContext

    def __init__(self, host: Host) -> None:
        super().__init__(host, WatchingContext)

    def specialise(self, function: Function, args: list[Value], keywords: dict[str, Value]) -> tuple[Program, Value]:
        program, result = super().specialise(function, args, keywords)
        return self.cx.lowered(program), result
