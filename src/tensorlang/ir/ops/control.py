"""Conditions and loops. Their bodies are closed graphs, and what they use from outside is passed as operands.

The builders take open code instead: results that may use any node in scope, and the `mark()` taken before
that code was built. They work out what belongs inside.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tensorlang.ir.graph import Graph, newer, substitute, walk
from tensorlang.ir.node import CONSTANT, PARAM, SMALL_CONSTANT, Node, Op, param
from tensorlang.ir.ops.views import IOTA, SIZE, broadcast, filled_with
from tensorlang.ir.sizes import Size
from tensorlang.ir.types import TensorType, boolean

RESULT = Op("result", lambda node, index: node.types[index])


def results_of(node: Node) -> list[Node]:
    """The values of a primitive that gives several."""
    return [RESULT(node, index=index) for index in range(len(node.types))]


def _types(nodes: Sequence[Node]) -> tuple[TensorType, ...]:
    return tuple(node.type for node in nodes)


def _infer_cond(choice: Node, *operands: Node, then: Graph, otherwise: Graph) -> tuple[TensorType, ...]:
    assert choice.type == TensorType(boolean) and _types(then.results) == _types(otherwise.results)
    assert _types(operands) == _types(then.params) == _types(otherwise.params)
    return _types(then.results)


def _infer_loop(
    count: Node, *operands: Node, body: Graph, carried: int, length: Size | None, backward: bool
) -> tuple[TensorType, ...]:
    assert _types((count, *operands)) == _types(body.params)
    assert _types(operands[:carried]) == _types(body.results[:carried])
    stacks = []
    for entry in body.results[carried:]:
        assert length is not None
        stacks.append(TensorType(entry.dtype, (length, *entry.shape)))
    return (*_types(operands[:carried]), *stacks)


def _infer_while(*operands: Node, body: Graph) -> tuple[TensorType, ...]:
    assert operands[0].type == TensorType(boolean) and _types(operands) == _types(body.params)
    assert _types(operands[: len(body.results)]) == _types(body.results)
    return _types(body.results)


COND = Op("cond", _infer_cond, fallible=lambda *_, then, otherwise: then.fallible or otherwise.fallible)
"""Operands: the choice, then what both branches take."""
LOOP = Op("loop", _infer_loop, fallible=lambda *_, body, **__: body.fallible)
"""Operands: the count, the `carried` first values, then the invariants. The body takes the counter in the
count's place, and gives the next carried values, then an entry for each stack."""
WHILE = Op("while", _infer_while, fallible=lambda *_, body: True)
"""Operands: the carried first values, then the invariants. It runs while the first carried value is true."""


def cond(choice: Node, then: Sequence[Node], otherwise: Sequence[Node], since: int) -> list[Node]:
    """`then` if the scalar `choice` is true, else `otherwise`. Nodes made after `since` run only if chosen."""
    if (value := filled_with(choice)) is not None:
        return list(then if value else otherwise)
    differing = [i for i, (a, b) in enumerate(zip(then, otherwise, strict=True)) if a is not b or a.serial > since]
    results = list(then)
    if differing:
        branches = [[branch[i] for i in differing] for branch in (then, otherwise)]
        inside = set(newer([*branches[0], *branches[1]], since + 1))
        (first, second), captured = close((), branches, inside)
        for i, result in zip(differing, results_of(COND(choice, *captured, then=first, otherwise=second))):
            results[i] = result
    return results


def counter_for(count: Node, name: str = "") -> Node:
    """The parameter that counts the iterations of a loop that runs `count` times."""
    return param(count.type, name, bounds=(0, max(0, (count.bounds or count.dtype.limits)[1] - 1)))


def length_of(count: Node) -> Size | None:
    """How often a loop of this count runs, if that is a size."""
    length: Size | None = count.attrs["size"] if count.op is SIZE else filled_with(count)
    return max(0, length) if isinstance(length, int) else length


def loop(
    count: Node,
    counter: Node,
    carries: Sequence[tuple[Node, Node, Node]],
    yields: Sequence[Node],
    since: int,
    backward: bool = False,
) -> tuple[list[Node], list[Node]]:
    """Run `count` times, or not at all if that is negative. Gives the last carried values and the stacks.

    Each carry is (parameter, first value, next value). Entry `counter` of each stack is that iteration's
    value of a node in `yields`, which needs a count that is a size. A `backward` loop counts down to 0.
    """
    length: Any = length_of(count)
    moving, fixed = _moving(carries)
    entries = substitute([*(carry[2] for carry in moving), *yields], fixed)
    nexts, entries = entries[: len(moving)], entries[len(moving) :]
    params = [counter, *(carry[0] for carry in moving)]
    inside = _varying([*nexts, *entries], params, since)
    stacked = list(dict.fromkeys(entry for entry in entries if entry in inside))
    results: list[Node] = []
    if moving or stacked:
        (body,), captured = close(params, [[*nexts, *stacked]], inside)
        operands = (count, *(carry[1] for carry in moving), *captured)
        results = results_of(LOOP(*operands, body=body, carried=len(moving), length=length, backward=backward))
    last = fixed | dict(zip(params[1:], results))
    stacks = dict(zip(stacked, results[len(moving) :]))
    repeated = [stacks[e] if e in stacks else broadcast(e, (length, *e.shape)) for e in entries]
    return [last[carry[0]] for carry in carries], repeated


def while_loop(carries: Sequence[tuple[Node, Node, Node]], since: int) -> list[Node]:
    """Run while the first carried value, a scalar `bool`, is true. Gives the last carried values.

    So a condition is built twice: for the first values, and at the end of the body for the next ones.
    """
    moving, fixed = _moving(carries[1:])
    moving.insert(0, carries[0])
    params = [carry[0] for carry in moving]
    nexts = substitute([carry[2] for carry in moving], fixed)
    (body,), captured = close(params, [nexts], _varying(nexts, params, since))
    last = fixed | dict(zip(params, results_of(WHILE(*(carry[1] for carry in moving), *captured, body=body))))
    return [last[carry[0]] for carry in carries]


def _moving(
    carries: Sequence[tuple[Node, Node, Node]],
) -> tuple[list[tuple[Node, Node, Node]], dict[Node, Node]]:
    """The carries that change, and the value of each parameter that does not."""
    fixed = {parameter: first for parameter, first, following in carries if following is parameter}
    return [carry for carry in carries if carry[0] not in fixed], fixed


def _varying(roots: Sequence[Node], params: Sequence[Node], since: int) -> set[Node]:
    """What must stay in a loop's body. The rest is the same in every iteration and is safe to run before."""
    since = min(since, *(parameter.serial for parameter in params))
    inside = set(params)
    for node in newer(roots, since):
        if node.fallible or not inside.isdisjoint(node.args):
            inside.add(node)
    return inside


def _is_literal(node: Node) -> bool:
    """Whether a body is better off with its own copy of this node than with an operand."""
    small = node.op is CONSTANT and node.attrs["value"].size <= SMALL_CONSTANT
    return small or node.op in (IOTA, SIZE) or filled_with(node) is not None


def close(
    params: Sequence[Node], bodies: Sequence[Sequence[Node]], inside: set[Node]
) -> tuple[list[Graph], list[Node]]:
    """Graphs that take `params` and then the nodes from outside that any of them uses, and those nodes."""
    inside = {node for node in inside if node.op not in (PARAM, CONSTANT)} | set(params)
    roots = [root for body in bodies for root in body]
    used = walk(roots, lambda node: node not in inside)
    # A node with several results is not a value: its `result` nodes are what is passed in.
    hoisted = {node for node in used if node.op is RESULT and node.args[0] not in inside} & inside
    if hoisted:
        return close(params, bodies, inside - hoisted)
    captured = [node for node in used if node not in inside and not _is_literal(node)]
    inner = {node: param(node.type, bounds=node.bounds) for node in captured}
    return [Graph((*params, *inner.values()), tuple(substitute(body, inner))) for body in bodies], captured
