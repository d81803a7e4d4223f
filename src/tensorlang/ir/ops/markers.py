"""Primitives that only steer differentiation or placement. `transforms.prepare` removes all but the barrier."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tensorlang.ir.graph import Graph, dependents, newer
from tensorlang.ir.node import Node, Op
from tensorlang.ir.ops.control import close, results_of
from tensorlang.ir.ops.views import same_bounds
from tensorlang.ir.rules import Linear, Partials
from tensorlang.ir.types import TensorType

BARRIER = Op(
    "barrier",
    lambda value, after: value.type,
    lambda value, after: value,
    bounds=same_bounds,
    folds=False,
    derivative=Partials(lambda g, *_: g),
)
"""Its first operand, but not before the second is known. Work on it is never shared with work on the original."""
BARRIER.batch = lambda _, value, after: BARRIER(value, after)

SHARD = Op("shard", lambda x, axis: x.type, lambda x, axis: x, bounds=same_bounds, folds=False)
"""Its operand, split along `axis` where there are several devices."""
SHARD.derivative = Linear(lambda g, _, x, axis: SHARD(g, axis=axis))
SHARD.batch = lambda _, x, axis: SHARD(x, axis=axis + 1)


def _infer_call(*operands: Node, body: Graph, **_: object) -> tuple[TensorType, ...]:
    assert [operand.type for operand in operands] == [parameter.type for parameter in body.params]
    return tuple(result.type for result in body.results)


def _fallible(*_: Node, body: Graph, **__: object) -> bool:
    return body.fallible


CHECKPOINT = Op("checkpoint", _infer_call, fallible=_fallible)
"""The results of `body`, which the backward pass runs again."""
CUSTOM_GRAD = Op("custom_grad", _infer_call, fallible=_fallible)
"""The results of `body`. `gradients` takes its first few results, their cotangents and then the operands, and
gives the cotangents of the first few operands. The other operands have the derivatives of `body`."""
CALLS = (CHECKPOINT, CUSTOM_GRAD)


def checkpoint(roots: Sequence[Node], bindings: Mapping[Node, Node], since: int) -> list[Node]:
    """`roots` with the bindings substituted. A backward pass recomputes the nodes made after `since`."""
    inside = dependents(roots, bindings) | set(newer(roots, since))
    (body,), captured = close(list(bindings), [roots], inside)
    return results_of(CHECKPOINT(*bindings.values(), *captured, body=body))


def custom_grad(
    results: Sequence[Node],
    bindings: Mapping[Node, Node],
    outputs: Sequence[Node],
    cotangents: Sequence[Node],
    grads: Sequence[Node],
) -> list[Node]:
    """`results` with the bindings substituted, whose gradients by the bindings are `grads`.

    The parameters `outputs` and `cotangents` stand, in `grads`, for the first results and their cotangents.
    """
    assert [grad.type for grad in grads] == [parameter.type for parameter in bindings]
    params = [*outputs, *cotangents, *bindings]
    (forward, gradients), captured = close(params, [results, grads], dependents([*results, *grads], params))
    body = Graph(forward.params[2 * len(outputs) :], forward.results)
    return results_of(CUSTOM_GRAD(*bindings.values(), *captured, body=body, gradients=gradients))
