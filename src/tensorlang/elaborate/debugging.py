"""`breakpoint()`, and how a frame's names travel out of compiled code to the debugger."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, runtime_checkable

from tensorlang.diagnostics import Origin
from tensorlang.elaborate.builtins import builtin
from tensorlang.elaborate.context import Context, Scope
from tensorlang.elaborate.values import Bundle, Closure, Composed, Function, Value, map_leaves
from tensorlang.ir import CONSTANT, Array, Node, Variable, constant, current_origin
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.views import IOTA, filled_with


class Stop(NamedTuple):
    """A frame of a running program, at one moment."""

    origin: Origin | None
    names: dict[str, Value]
    variables: dict[Variable, Array]
    """The values at that moment, which compiled code may not have stored."""


@runtime_checkable
class Pausing(Protocol):
    """A host that has a debugger."""

    def pause(self, stop: Callable[[], Stop]) -> None:
        """Return when the program is to go on."""


class Snapshot:
    """The names in scope at one point of the code. Only a run can tell what its `operands` are."""

    def __init__(self, cx: Context) -> None:
        self.origin = current_origin()
        captured = [name for name, value in cx.frame.captured.items() if value is not cx.library.names.get(name)]
        self._names = cx.frame.module.names | {x: cx.nearby(x) for x in [*captured, *_local_names(cx.frame.scope)]}
        self._variables = {variable: cx.state.read(variable) for variable in cx.variables.by_name().values()}
        found = dict.fromkeys(self._variables.values())

        def note(node: Node) -> Node:
            if node.op not in (CONSTANT, IOTA) and filled_with(node) is None:
                found[node] = None
            return node

        _copied(self._names, note)
        self._nodes = list(found)
        self.operands = list(map(_looked_at, found))

    def stop(self, arrays: Sequence[Array]) -> Stop:
        """The frame, given what its `operands` came to."""
        values = dict(zip(self._nodes, arrays, strict=True))
        names = _copied(self._names, lambda node: constant(values[node].copy()) if node in values else node)
        return Stop(self.origin, names, {variable: values[node] for variable, node in self._variables.items()})


def _looked_at(x: Node) -> Node:
    """`x`, but looking at it is no use of it: not for derivatives, and not for `--check-nan`."""
    if not x.dtype.is_float:
        return x
    x = e.stop_gradient(x)
    return e.select(e.not_equal(x, x), constant(math.nan, x.dtype), x)


def _local_names(scope: Scope | None) -> list[str]:
    return [*_local_names(scope.parent), *scope.names] if scope else []


def _copied(names: dict[str, Value], change: Callable[[Node], Node]) -> dict[str, Value]:
    """`names` with every tensor changed, also in closures, which are copied so that the program keeps its own."""
    copies: dict[Function, Function] = {}

    def inside(entries: dict[str, Value]) -> dict[str, Value]:
        return {name: map_leaves(value, visit) for name, value in entries.items()}

    def visit(leaf: Value) -> Value:
        if not isinstance(leaf, Function):
            return change(leaf) if isinstance(leaf, Node) else leaf
        if leaf not in copies:
            copy = copies[leaf] = replace(leaf)
            copy.attributes = inside(leaf.attributes)
            if isinstance(copy, Closure):
                copy.captured = inside(copy.captured)
            elif isinstance(copy, Composed):
                copy.stages = map_leaves(copy.stages, visit)
        return copies[leaf]

    return inside(names)


@dataclass(eq=False)
class Breakpoint:
    """The host function behind `breakpoint()`."""

    host: Pausing
    snapshot: Snapshot
    description = "a breakpoint"

    def __call__(self, *arrays: Array) -> tuple[()]:
        self.host.pause(lambda: self.snapshot.stop(arrays))
        return ()


@builtin("breakpoint")
def _breakpoint(cx: Context) -> Value:
    """Stop here, each time that this is reached, and open the REPL with the names in scope. `^` stays as it was."""
    if isinstance(cx.host, Pausing):
        snapshot = Snapshot(cx)
        cx.effect(Breakpoint(cx.host, snapshot), snapshot.operands)
    above = cx.nearby("^")
    return Bundle({}) if above is None else above
