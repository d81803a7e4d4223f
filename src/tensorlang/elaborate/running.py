"""Running top-level code at once, so that the values that it leaves behind are constants."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tensorlang.elaborate.context import Context
from tensorlang.elaborate.numbers import UNRUN
from tensorlang.elaborate.state import EFFECTS, State
from tensorlang.elaborate.values import Closure, Composed, Function, Value, map_leaves
from tensorlang.ir import CONSTANT, TOKEN, Node, constant, param, substitute, walk
from tensorlang.ir.ops.control import RESULT
from tensorlang.ir.ops.effects import start
from tensorlang.ir.ops.views import IOTA, filled_with


def _is_settled(node: Node) -> bool:
    return node.op in (CONSTANT, IOTA) or filled_with(node) is not None or node.attrs.get("holds") is UNRUN


def run_now(cx: Context, state: State, outputs: Sequence[Node]) -> list[Node]:
    """Run a state's effects. Gives the outputs as constants, or as unknowns if the program is only being checked."""
    if not cx.host.runs:
        return [param(node.type, holds=UNRUN) for node in outputs]
    program = state.program([], outputs)
    if not (outputs or program.writes) and program.effects is start():
        return []
    program = program.with_roots(substitute(program.roots, cx.finished))
    return [constant(array) for array in cx.host.run(program)]


def run_so_far(cx: Context, outputs: Sequence[Node]) -> list[Node]:
    """Run the first part of a top-level statement, noting whatever the rest must not compute again."""
    state = cx.state
    needed = walk([state.read(EFFECTS), *outputs])
    once = [*state.params.values(), *(node for node in needed if node.op is RESULT and node.type != TOKEN)]
    values = run_now(cx, state, [*outputs, *once])
    cx.finished.update(zip(once, values[len(outputs) :]))
    state.params = {}
    for variable in [EFFECTS, *state.writes]:
        state.changes.pop(variable, None)
    return values[: len(outputs)]


def settle(cx: Context, values: tuple[Value, ...], since: int) -> tuple[Value, ...]:
    """End a top-level statement: run it, and put the results in `values` and in the closures made `since`."""
    pending: dict[Node, None] = {}

    def note(node: Node) -> Node:
        if not _is_settled(node):
            pending[node] = None
        return node

    _change_tensors(values, note, since)
    results = dict(zip(pending, run_now(cx, cx.state, list(pending))))
    return _change_tensors(values, lambda node: results.get(node, node), since) if results else values


def _change_tensors(values: tuple[Value, ...], change: Callable[[Node], Node], since: int) -> tuple[Value, ...]:
    functions: list[Function] = []
    seen: set[Function] = set()

    def visit(leaf: Value) -> Value:
        if isinstance(leaf, Function) and leaf.serial > since and leaf not in seen:
            seen.add(leaf)
            functions.append(leaf)
        return change(leaf) if isinstance(leaf, Node) else leaf

    changed: tuple[Value, ...] = map_leaves(values, visit)
    for function in functions:  # which grows as it is read
        for names in (function.attributes, function.captured if isinstance(function, Closure) else {}):
            names.update({name: map_leaves(value, visit) for name, value in names.items()})
        map_leaves(function.stages if isinstance(function, Composed) else (), visit)
    return changed
