"""Reverse-mode differentiation: the entry point, and the rules for conds, markers and host calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tensorlang.ir.graph import nested, rebuild, substitute
from tensorlang.ir.node import Node, Op, mark, param
from tensorlang.ir.ops.control import COND, LOOP, RESULT, WHILE, cond, results_of
from tensorlang.ir.ops.effects import HOST_CALL, start
from tensorlang.ir.ops.markers import BARRIER, CHECKPOINT, CUSTOM_GRAD
from tensorlang.ir.ops.views import zeros
from tensorlang.ir.types import TOKEN
from tensorlang.transforms.flow import activity, callee, custom_counts, refuse_host_result
from tensorlang.transforms.reverse_loops import reverse_loop
from tensorlang.transforms.sinking import sink
from tensorlang.transforms.sums import total
from tensorlang.transforms.sweep import PRODUCTS, TRANSCENDENTAL, ControlRule, Cotangents, Reversed, Sweep, stand_ins


def vjp(
    roots: Sequence[Node], bindings: Mapping[Node, Node], cotangents: Sequence[Node | None]
) -> tuple[list[Node], list[Node]]:
    """The roots with the bindings substituted, and each binding's cotangent, given those of the first roots."""
    # What a branch alone needs moves into it first, so that its derivative also runs only there.
    roots = sink(roots, bindings)
    sweep = Sweep(activity(), _RULES).run(zip(roots, cotangents), list(bindings))
    grads = [sweep.take(parameter) or zeros(parameter.type) for parameter in bindings]
    results = substitute(sweep.settled([*roots, *grads]), bindings)
    return results[: len(roots)], results[len(roots) :]


def _reverse_cond(sweep: Sweep, node: Node, cotangents: Cotangents) -> None:
    choice, *operands = node.args
    seeds, actual = stand_ins(cotangents)
    # The branches add onto what an operand has so far, which keeps a gather's gradient sparse.
    so_far = {index: g for index, operand in enumerate(operands) if (g := sweep.take(operand))}
    sums = {index: param(g.type) for index, g in so_far.items()}
    actual |= {sums[index]: g for index, g in so_far.items()}
    active = [operand in sweep.active for operand in operands]
    branches = [Reversed(sweep, node.attrs[name], active, seeds, sums) for name in ("then", "otherwise")]
    reached = [index for index in range(len(operands)) if any(branch.terms[index] for branch in branches)]
    grads = [[total(branch.terms[i]) or zeros(operands[i].type) for i in reached] for branch in branches]

    first, second = (b.kept(g, lambda x: x.op in PRODUCTS + TRANSCENDENTAL) for b, g in zip(branches, grads))
    then = branches[0].giving([*first, *(zeros(x.type) for x in second)])
    otherwise = branches[1].giving([*(zeros(x.type) for x in first), *second])
    kept = sweep.amend(node, rebuild(node, node.args, then=then, otherwise=otherwise))

    since = mark()
    taken, other = (
        substitute(roots, actual | dict(zip(branch.forward.params, operands)) | dict(values))
        for branch, roots, values in zip(branches, grads, (zip(first, kept), zip(second, kept[len(first) :])))
    )
    for index, g in zip(reached, cond(choice, taken, other, since)):
        sweep.add(operands[index], g)


def _reverse_body(sweep: Sweep, node: Node, cotangents: Cotangents, active: list[bool], operands: list[Node]) -> None:
    """Differentiate a marker's body, recomputing from `operands` all but what the host gave."""
    seeds, actual = stand_ins(cotangents)
    body = Reversed(sweep, node.attrs["body"], active, seeds)
    terms = [(arg, term) for arg, some in zip(node.args, body.terms) for term in some]
    roots = [term for _, term in terms]
    kept = body.kept(roots, lambda x: x.op is RESULT and any(y.op is HOST_CALL for y in nested(x.args)))
    if kept:
        actual |= dict(zip(kept, sweep.amend(node, rebuild(node, node.args, body=body.giving(kept)))))
    for (arg, _), term in zip(terms, substitute(roots, actual | dict(zip(body.forward.params, operands)))):
        sweep.add(arg, term)


def _reverse_checkpoint(sweep: Sweep, node: Node, cotangents: Cotangents) -> None:
    after = max(filter(None, cotangents), key=lambda g: g.serial)
    fenced = [start() if arg.type == TOKEN else BARRIER(arg, after) for arg in node.args]
    _reverse_body(sweep, node, cotangents, [arg in sweep.active for arg in node.args], fenced)


def _reverse_custom(sweep: Sweep, node: Node, cotangents: Cotangents) -> None:
    outputs, inputs = custom_counts(node)
    if any(cotangents[:outputs]):
        filled = [g or zeros(type) for g, type in zip(cotangents[:outputs], node.types)]
        for arg, g in zip(node.args, node.attrs["gradients"].apply([*results_of(node)[:outputs], *filled, *node.args])):
            sweep.add(arg, g)
    active = [arg in sweep.active for arg in node.args]
    if any(active[inputs:]):
        _reverse_body(sweep, node, cotangents[:outputs], [False] * inputs + active[inputs:], list(node.args))
    if any(cotangents[outputs:]):
        _reverse_body(sweep, node, [*[None] * outputs, *cotangents[outputs:]], active, list(node.args))


def _refuse_host_call(sweep: Sweep, node: Node, cotangents: Cotangents) -> None:
    refuse_host_result(callee(node), node.origin)


_RULES: dict[Op, ControlRule] = {
    COND: _reverse_cond,
    LOOP: reverse_loop,
    WHILE: reverse_loop,
    CHECKPOINT: _reverse_checkpoint,
    CUSTOM_GRAD: _reverse_custom,
    HOST_CALL: _refuse_host_call,
}
