"""Which values a property reaches, through loops and conds: having a derivative, or differing between lanes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NoReturn, TypeAlias

from tensorlang.diagnostics import CompileError, Origin
from tensorlang.ir.graph import Graph
from tensorlang.ir.node import Node, param
from tensorlang.ir.ops.control import COND, LOOP, RESULT, WHILE
from tensorlang.ir.ops.effects import HOST_CALL
from tensorlang.ir.ops.markers import CHECKPOINT, CUSTOM_GRAD
from tensorlang.ir.rules import Derivative, Partials

Flags: TypeAlias = tuple[bool, ...]
CONTROL = (COND, LOOP, WHILE, CHECKPOINT, CUSTOM_GRAD)


class Flow:
    """`passes(node, index)` says whether a primitive's result has the property if that operand has it.

    With `steered`, whatever a loop or a cond gives has it too when its count or its condition has.
    """

    def __init__(self, passes: Callable[[Node, int], bool], holds: Callable[[Node], bool], steered: bool) -> None:
        self._passes, self._holds, self._steered = passes, holds, steered
        self._known: dict[tuple[Graph, Flags], Flags] = {}

    def reached(self, nodes: Sequence[Node], sources: Iterable[Node]) -> set[Node]:
        """Those of `nodes` that the property reaches. A node with several results counts if any does."""
        found = set(filter(self._holds, sources))
        several: dict[Node, Flags] = {}
        for node in nodes:
            if found.isdisjoint(node.args):
                continue
            if node.op in CONTROL:
                several[node] = self.results(node, tuple(arg in found for arg in node.args))
                reached = any(several[node])
            elif node.op is RESULT:
                source = node.args[0]
                reached = self._holds(node) and (source not in several or several[source][node.attrs["index"]])
            else:
                reached = any(arg in found and self._passes(node, index) for index, arg in enumerate(node.args))
            if reached:
                found.add(node)
        return found

    def through(self, graph: Graph, params: Flags) -> Flags:
        if (graph, params) not in self._known:
            found = self.reached(graph.nodes, (node for node, flag in zip(graph.params, params) if flag))
            self._known[graph, params] = tuple(result in found for result in graph.results)
        return self._known[graph, params]

    def results(self, node: Node, operands: Flags) -> Flags:
        """Which results of a node with bodies have the property, given which operands have."""
        if node.op is COND:
            then, otherwise = (self.through(node.attrs[name], operands[1:]) for name in ("then", "otherwise"))
            return tuple(a or b or (self._steered and operands[0]) for a, b in zip(then, otherwise))
        if node.op in (LOOP, WHILE):
            params, where = self.params(node, operands), carries(node)
            return params[where] + self.through(node.attrs["body"], params)[where.stop - where.start :]
        results = self.through(node.attrs["body"], operands)
        if node.op is CUSTOM_GRAD:
            outputs, inputs = custom_counts(node)
            # Lanes in anything that the gradients read make the cotangents differ by lane as well.
            if any(operands if self._steered else operands[:inputs]):
                return tuple(map(self._holds, node.attrs["body"].results[:outputs])) + results[outputs:]
        return results

    def params(self, node: Node, operands: Flags) -> Flags:
        """Which parameters of a loop's body have the property in some iteration."""
        body, where = node.attrs["body"], carries(node)
        # A counter is the same in every lane, even if the count is not.
        params = (False, *operands[1:]) if node.op is LOOP else operands
        while True:
            steered = self._steered and (operands[0] or params[0])
            results = zip(body.params[where], params[where], self.through(body, params))
            carried = tuple((a or b or steered) and self._holds(parameter) for parameter, a, b in results)
            if carried == params[where]:
                return params
            params = params[: where.start] + carried + params[where.stop :]


def carries(node: Node) -> slice:
    """Where the carried values stand among a loop's operands, and among its body's parameters."""
    return slice(1, 1 + node.attrs["carried"]) if node.op is LOOP else slice(0, len(node.types))


def custom_counts(node: Node) -> tuple[int, int]:
    """How many results and how many operands of a `custom_grad` its gradients relate."""
    gradients = node.attrs["gradients"]
    return (len(gradients.params) - len(node.args)) // 2, len(gradients.results)


def renewed(parameter: Node) -> Node:
    """A new parameter like this one, for a body that takes the place of its own."""
    return param(parameter.type, **parameter.attrs)


def derivative_of(node: Node) -> Derivative | None:
    rule = node.op.derivative
    return rule.get(node.attrs["combine"]) if isinstance(rule, Mapping) else rule


def has_slope(node: Node, index: int) -> bool:
    """Whether a primitive's result has a derivative by this operand. A host call is assumed to."""
    if node.op is HOST_CALL:
        return True
    rule = derivative_of(node)
    return node.dtype.is_float and (index in rule.rules if isinstance(rule, Partials) else rule is not None)


def activity() -> Flow:
    """Finds the values whose derivative may not be zero."""
    return Flow(has_slope, lambda node: node.dtype.is_float, steered=False)


def derived(origin: Origin | None) -> Origin | None:
    """The source stack for work that differentiation makes from the code at `origin`."""
    if origin is None or origin.derived:
        return origin
    return Origin(origin.span, origin.function, origin.caller, derived=True)


PYTHON_CALL = "a Python call"


def callee(call: Node) -> str:
    """What a host call runs, for a message. A function that is not the user's Python says so in `description`."""
    return str(getattr(call.attrs["function"], "description", PYTHON_CALL))


def refuse_host_result(name: str, origin: Origin | None) -> NoReturn:
    hint = "give the call a derivative with customGrad, or cut it off with stopGradient"
    raise CompileError(f"cannot differentiate through the result of {name}", origin, hint)
