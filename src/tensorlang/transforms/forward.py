"""Forward-mode differentiation: each value is rebuilt beside its tangent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from tensorlang.ir.graph import Graph, rebuild, since_any
from tensorlang.ir.node import Node, Op, at, mark, param
from tensorlang.ir.ops.control import COND, LOOP, RESULT, WHILE, cond, loop, results_of, while_loop
from tensorlang.ir.ops.effects import HOST_CALL
from tensorlang.ir.ops.markers import CHECKPOINT, CUSTOM_GRAD, checkpoint
from tensorlang.ir.ops.views import zeros
from tensorlang.ir.rules import Bilinear, Forward, Partials
from tensorlang.ir.types import TOKEN
from tensorlang.transforms.flow import (
    activity,
    callee,
    carries,
    custom_counts,
    derivative_of,
    derived,
    has_slope,
    refuse_host_result,
    renewed,
)
from tensorlang.transforms.preparation import surviving
from tensorlang.transforms.reverse import vjp
from tensorlang.transforms.sinking import sink
from tensorlang.transforms.sums import total

Dual: TypeAlias = tuple[Node, Node | None]
"""A value and its tangent, which is None if it is known to be zero."""

_UNKNOWN = Op("unknown_tangent", lambda value, callee: value.type)
"""The tangent of a host call's result. It is an error only if something needs it."""


def jvp(
    roots: Sequence[Node], bindings: Mapping[Node, Node], tangents: Sequence[Node]
) -> tuple[list[Node], list[Node]]:
    """The roots with the bindings substituted, and each one's tangent, given one for each binding."""
    roots, since = sink(roots, bindings), mark()
    given = {p: (x, t if p.dtype.is_float else None) for (p, x), t in zip(bindings.items(), tangents, strict=True)}
    duals = _Pusher().push(since_any(roots, bindings), roots, given)
    results = [t or (x if x.type == TOKEN else zeros(x.type)) for x, t in duals]
    if unknown := surviving(_UNKNOWN, results, since):
        refuse_host_result(unknown.attrs["callee"], unknown.origin)
    return [x for x, _ in duals], results


class _Pusher:
    def __init__(self) -> None:
        self._flow = activity()

    def push(self, nodes: Sequence[Node], roots: Sequence[Node], given: Mapping[Node, Dual]) -> list[Dual]:
        duals = dict(given)
        several: dict[Node, list[Dual]] = {}
        for node in nodes:
            if node.op is RESULT and node.args[0] in several:
                duals[node] = several[node.args[0]][node.attrs["index"]]
            elif any(arg in duals for arg in node.args):
                operands = [duals.get(arg, (arg, None)) for arg in node.args]
                if node.op in (COND, LOOP, WHILE, CHECKPOINT, CUSTOM_GRAD, HOST_CALL):
                    with at(node.origin):
                        several[node] = self._several(node, operands)
                else:
                    duals[node] = _primitive(node, operands)
        return [duals.get(root, (root, None)) for root in roots]

    def _inline(self, graph: Graph, operands: Sequence[Dual]) -> list[Dual]:
        return self.push(graph.nodes, graph.results, dict(zip(graph.params, operands, strict=True)))

    def _several(self, node: Node, operands: list[Dual]) -> list[Dual]:
        active = tuple(t is not None for _, t in operands)
        if not any(active) or node.op is HOST_CALL:
            values = results_of(rebuild(node, [x for x, _ in operands]))
            return [(x, _UNKNOWN(x, callee=callee(node)) if any(active) and x.dtype.is_float else None) for x in values]
        if node.op is CUSTOM_GRAD:
            return self._custom(node, operands)
        moving, since = self._flow.results(node, active), mark()
        if node.op is COND:
            then, otherwise = (self._inline(node.attrs[name], operands[1:]) for name in ("then", "otherwise"))
            return _paired(cond(operands[0][0], _flat(then, moving), _flat(otherwise, moving), since), moving)
        if node.op is CHECKPOINT:
            params = _parameters(node.attrs["body"].params, active)
            results = _flat(self._inline(node.attrs["body"], params), moving)
            return _paired(
                checkpoint(results, dict(zip(_flat(params, active), _flat(operands, active))), since), moving
            )
        return self._loop(node, operands, moving)

    def _loop(self, node: Node, operands: list[Dual], moving: Sequence[bool]) -> list[Dual]:
        body, where, since = node.attrs["body"], carries(node), mark()
        carried = where.stop - where.start
        params = _parameters(body.params[: where.stop], [False] * where.start + [*moving[:carried]])
        results = self._inline(body, params + operands[where.stop :])
        triples = list(zip(*(_flat(duals, moving) for duals in (params[where], operands[where], results[:carried]))))
        if node.op is WHILE:
            return _paired(while_loop(triples, since), moving)
        yields = _flat(results[carried:], moving[carried:])
        lasts, stacks = loop(operands[0][0], params[0][0], triples, yields, since, node.attrs["backward"])
        return _paired([*lasts, *stacks], moving)

    def _custom(self, node: Node, operands: list[Dual]) -> list[Dual]:
        outputs, inputs = custom_counts(node)
        args = [x for x, _ in operands]
        values = results_of(rebuild(node, args))
        # The gradients are linear in the cotangents, and the tangents are their transpose.
        cotangents = [param(x.type) for x in values[:outputs]]
        grads = node.attrs["gradients"].apply([*values[:outputs], *cotangents, *args])
        _, own = vjp(grads, {g: zeros(g.type) for g in cotangents}, [t for _, t in operands[:inputs]])
        captured = self._inline(node.attrs["body"], [*((x, None) for x in args[:inputs]), *operands[inputs:]])
        tangents = [total(filter(None, (t, other))) for t, (_, other) in zip(own, captured)]
        if len(values) > outputs:
            tangents += [t for _, t in self._inline(node.attrs["body"], operands)[outputs:]]
        return list(zip(values, tangents))


def _primitive(node: Node, operands: Sequence[Dual]) -> Dual:
    args = [x for x, _ in operands]
    out, rule = rebuild(node, args), derivative_of(node)
    moving = {index: t for index, (_, t) in enumerate(operands) if t and has_slope(node, index)}
    if not moving:
        return out, None
    with at(derived(node.origin)):
        if isinstance(rule, Partials):
            terms = [rule.rules[index](t, out, *args) for index, t in moving.items()]
        elif isinstance(rule, Forward):
            terms = [rule.rule(moving[0], out, *args, **node.attrs)]
        elif isinstance(rule, Bilinear):
            terms = []
            for index, t in moving.items():
                guards = tuple(guard or side == index for side, guard in enumerate(node.attrs["guards"]))
                terms.append(node.op(*args[:index], t, *args[index + 1 :], **(node.attrs | {"guards": guards})))
        else:
            linear = [moving.get(i) or (zeros(x.type) if x.dtype.is_float else x) for i, x in enumerate(args)]
            terms = [node.op(*linear, **node.attrs)]
        return out, total(terms)


def _parameters(params: Sequence[Node], moving: Sequence[bool]) -> list[Dual]:
    return [(renewed(x), param(x.type) if flag else None) for x, flag in zip(params, moving)]


def _flat(duals: Sequence[Dual], moving: Sequence[bool]) -> list[Node]:
    """Each value, followed by its tangent if it is one that moves."""
    return [y for (x, t), flag in zip(duals, moving) for y in ((x, t or zeros(x.type)) if flag else (x,))]


def _paired(flat: Sequence[Node], moving: Sequence[bool]) -> list[Dual]:
    nodes = iter(flat)
    return [(next(nodes), next(nodes) if flag else None) for flag in moving]
