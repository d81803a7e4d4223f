"""Conditions and loops as `If` and `Loop`, whose graphs read what does not change from the scope around them."""

from __future__ import annotations

import math
from collections.abc import Callable

from tensorlang.backends.onnx.operators import SEVERAL, cast, op, rule, sizes
from tensorlang.ir import Graph, Node, Size, TensorType, constant, param
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.checks import REQUIRE
from tensorlang.ir.ops.control import COND, LOOP, RESULT, WHILE, results_of
from tensorlang.ir.ops.markers import BARRIER
from tensorlang.ir.ops.reductions import reduce
from tensorlang.ir.ops.views import reverse
from tensorlang.ir.types import boolean, int64


@rule(REQUIRE, BARRIER)
def _unchanged(node: Node, value: Node, *_: Node, **__: object) -> Node:
    return value


def repaired(quick: Node, suspect: Node, exact: Callable[..., Node], *operands: Node) -> Node:
    """`quick`, which is right if `suspect` is finite. Only where it is not is `exact(*operands)` worked out."""
    finite = e.less(e.abs_(reduce(suspect, "add", range(suspect.rank))), math.inf)
    params = tuple(param(x.type) for x in (quick, *operands))
    branches = {"then": Graph(params, params[:1]), "otherwise": Graph(params, (exact(*params[1:]),))}
    return RESULT(COND(finite, quick, *operands, **branches), index=0)


@rule(COND)
def _cond(node: Node, choice: Node, *operands: Node, then: Graph, otherwise: Graph) -> Node:
    made = op("If", node.types, choice, *operands, captured=len(operands), then_branch=then, else_branch=otherwise)
    return SEVERAL(*results_of(made))


@rule(WHILE)
def _while(node: Node, *operands: Node, body: Graph) -> Node:
    """The condition is both the loop's own and its first carried value."""
    step = Graph((param(TensorType(int64)), param(TensorType(boolean)), *body.params), (body.results[0], *body.results))
    endless, captured = constant(int64.limits[1], int64), len(operands) - len(body.results)
    return SEVERAL(*results_of(op("Loop", node.types, endless, operands[0], *operands, captured=captured, body=step)))


@rule(LOOP)
def _loop(node: Node, count: Node, *operands: Node, body: Graph, carried: int, length: Size, backward: bool) -> Node:
    done, going, total = param(TensorType(int64)), param(TensorType(boolean)), param(count.type)
    counter = e.sub(e.sub(total, 1), cast(done, count.dtype)) if backward else cast(done, count.dtype)
    step = Graph((done, going, *body.params[1:], total), (going, *body.apply([counter, *body.params[1:]])))
    inputs = cast(count, int64), constant(True), *operands, count
    results = results_of(op("Loop", node.types, *inputs, captured=len(operands) - carried + 1, body=step))
    stacks = results[carried:]
    if not isinstance(length, int):  # after no iterations, a stack has lost its shape
        stacks = [op("Reshape", stack.type, stack, sizes(stack.shape), allowzero=1) for stack in stacks]
    return SEVERAL(*results[:carried], *(reverse(stack, [0] * backward) for stack in stacks))
