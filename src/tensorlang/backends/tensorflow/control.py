"""Conditions and loops, as functional `If` and `While`. The named sizes that a body uses are passed to it last."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tensorlang.backends.tensorflow.lowering import Lowering, rule
from tensorlang.backends.tensorflow.operations import (
    Function,
    Operation,
    Tensor,
    argument,
    cast,
    const,
    data_type,
    ints,
    op,
    operation,
)
from tensorlang.ir import Graph, Node, Size, param
from tensorlang.ir.ops.control import COND, LOOP, RESULT, WHILE
from tensorlang.ir.types import int32

Body: TypeAlias = Callable[[Lowering, list[Tensor]], list[Tensor]]


def _body_of(graph: Graph) -> Body:
    def body(inner: Lowering, params: list[Tensor]) -> list[Tensor]:
        inner.values.update(zip(graph.params, params))
        return inner.all(graph.results)

    return body


def _close(
    lower: Lowering, operands: Sequence[Tensor], *bodies: Body
) -> tuple[list[Tensor], list[Tensor], list[list[Tensor]]]:
    """All the operands, the parameters that stand for them, and each body's results."""
    params = list(map(argument, operands))
    sizes: dict[str, Tensor] = {}

    def named_size(name: str) -> Tensor:
        return sizes.setdefault(name, argument(ints(0)))

    results = [body(Lowering(lower.target, {}, named_size), params) for body in bodies]
    outer = [lower.named_size(name)._replace(dims=()) for name in sizes]
    return [*operands, *outer], [*params, *sizes.values()], results


def branch(
    lower: Lowering, choice: Tensor, operands: Sequence[Tensor], then: Body, otherwise: Body, inline: bool = True
) -> Operation:
    """With `inline`, TensorFlow runs the branches as part of the graph around them, as it does its own."""
    operands, params, results = _close(lower, operands, then, otherwise)
    first, second = (Function(params, side) for side in results)
    return operation(
        "If" if first.stateful or second.stateful else "StatelessIf",
        choice,
        operands,
        then_branch=first,
        else_branch=second,
        Tout=[x.dtype for x in results[0]],
        output_shapes=[x.dims for x in results[0]],
        _lower_using_switch_merge=inline,
    )


def _repeat(lower: Lowering, operands: Sequence[Tensor], condition: Body, body: Body) -> Operation:
    """`body` gives the next values of the first few operands. The rest stay as they are."""
    operands, params, (going, nexts) = _close(lower, operands, condition, body)
    step = Function(params, [*nexts, *params[len(nexts) :]])
    return operation(
        "While" if step.stateful else "StatelessWhile",
        operands,
        cond=Function(params, going),
        body=step,
        output_shapes=[x.dims for x in operands],
        _lower_using_switch_merge=True,
    )


def repaired(lower: Lowering, quick: Node, suspect: Node, exact: Callable[..., Node], *operands: Node) -> Node:
    """`quick`, which is right unless `suspect` holds a NaN. Only then is `exact(quick, *operands)` worked out."""
    if lower.target.lite:
        return quick
    params = tuple(param(x.type) for x in (quick, *operands))
    careful, plain = (_body_of(Graph(params, (result,))) for result in (exact(*params), params[0]))
    found = op("IsNan", op("Sum", lower(suspect), ints(range(suspect.rank))))
    chosen = branch(lower, found, lower.all([quick, *operands]), careful, plain, inline=False)
    return lower.lift(chosen.outputs[0], quick.type)


@rule(RESULT)
def _result(lower: Lowering, node: Node, source: Node, index: int) -> Tensor:
    return lower.results[source][index]


def _outputs(lower: Lowering, node: Node, made: Operation) -> list[Tensor]:
    return (lower.in_turn(made) if node.fallible else made).outputs


@rule(COND)
def _cond(lower: Lowering, node: Node, choice: Node, *operands: Node, then: Graph, otherwise: Graph) -> list[Tensor]:
    made = branch(lower, lower(choice), lower.all(operands), _body_of(then), _body_of(otherwise))
    return _outputs(lower, node, made)


@rule(WHILE)
def _while(lower: Lowering, node: Node, *operands: Node, body: Graph) -> list[Tensor]:
    return _outputs(lower, node, _repeat(lower, lower.all(operands), lambda _, params: params[:1], _body_of(body)))


@rule(LOOP)
def _loop(
    lower: Lowering, node: Node, count: Node, *operands: Node, body: Graph, carried: int, length: Size, backward: bool
) -> list[Tensor]:
    """The loop's values are the iterations done, the carried values, a list for each stack, the count, the rest."""
    entries = body.results[carried:]
    moving = 1 + carried + len(entries)
    shapes = [(lower.sizes(entry.shape), data_type(entry.dtype)) for entry in entries]
    lists = [op("TensorListReserve", shape, lower.size(length), element_dtype=dtype) for shape, dtype in shapes]

    def condition(_: Lowering, params: list[Tensor]) -> list[Tensor]:
        return [op("Less", params[0], params[moving])]

    def step(inner: Lowering, params: list[Tensor]) -> list[Tensor]:
        done = op("AddV2", params[0], const(1, count.dtype.numpy))
        counter = op("Sub", params[moving], done)._replace(dims=()) if backward else params[0]
        results = _body_of(body)(inner, [counter, *params[1 : 1 + carried], *params[moving + 1 :]])
        stacks = zip(params[1 + carried : moving], results[carried:])
        return [done, *results[:carried], *(op("TensorListSetItem", s, cast(counter, int32), x) for s, x in stacks)]

    values = lower.all(operands)
    scalars = [handle._replace(dims=()) for handle in lists]
    firsts = [const(0, count.dtype.numpy), *values[:carried], *scalars, lower(count), *values[carried:]]
    lasts = _outputs(lower, node, _repeat(lower, firsts, condition, step))[1:moving]
    known = length if isinstance(length, int) else -1
    stacked = [
        op("TensorListStack", handle, shape, element_dtype=dtype, num_elements=known)
        for handle, (shape, dtype) in zip(lasts[carried:], shapes)
    ]
    return [*lasts[:carried], *stacked]
