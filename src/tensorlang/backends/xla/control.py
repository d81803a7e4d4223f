"""Conditions, loops, checks and calls into Python. The status passes through each, which is what orders effects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tensorlang.backends import located
from tensorlang.backends.xla.costs import stretch
from tensorlang.backends.xla.library import Tensor, jnp, lax
from tensorlang.backends.xla.lowering import Lowering, rule
from tensorlang.backends.xla.status import Status
from tensorlang.ir import Graph, Node, TensorType, Variable
from tensorlang.ir.graph import nested
from tensorlang.ir.ops.checks import REQUIRE
from tensorlang.ir.ops.control import COND, LOOP, RESULT, WHILE
from tensorlang.ir.ops.effects import HOST_CALL, START, HostFunction


@rule(START)
def _start(lower: Lowering, node: Node) -> Tensor:
    return jnp.zeros((), bool)


@rule(RESULT)
def _result(lower: Lowering, node: Node, results: list[Tensor], index: int) -> Tensor:
    return results[index]


@rule(REQUIRE)
def _require(lower: Lowering, node: Node, value: Tensor, ok: Tensor, *details: Tensor, message: object) -> Tensor:
    lower.status = lower.target.checks.after(lower.status, node, ok, details)
    return value


@rule(HOST_CALL)
def _host_call(
    lower: Lowering, node: Node, token: Tensor, *args: Tensor, function: HostFunction, gives: Sequence[TensorType]
) -> list[Tensor]:
    if lower.target.host is None:
        assert not gives
        return [token]
    code, *results = lower.target.host(lower.status.code, located(function, node.origin), args, gives)
    lower.status = lower.status._replace(code=code)
    return [token, *results]


@rule(COND)
def _cond(lower: Lowering, node: Node, choice: Tensor, *operands: Tensor, then: Graph, otherwise: Graph) -> Tensor:
    def branch(graph: Graph) -> tuple[list[Tensor], Status]:
        inner = lower.inner(graph, lower.status, operands)
        return inner.all(graph.results), inner.status

    results, lower.status = lax.cond(choice, partial(branch, then), partial(branch, otherwise))
    return results


class _State(NamedTuple):
    status: Status
    values: list[Tensor]
    done: Tensor = None
    """How many iterations of a counted loop."""


@rule(LOOP)
def _loop(
    lower: Lowering, node: Node, count: Tensor, *operands: Tensor, body: Graph, carried: int, backward: bool, **_: Any
) -> list[Tensor]:
    def step(state: _State) -> _State:
        counter = count - 1 - state.done if backward else state.done
        status, results = _iterate(lower, node, state.status, [counter, *state.values[:carried], *operands[carried:]])
        stacks = [
            lax.dynamic_update_index_in_dim(stack, entry, counter, 0, allow_negative_indices=False)
            for stack, entry in zip(state.values[carried:], results[carried:])
        ]
        return _State(status, results[:carried] + stacks, state.done + 1)

    values = [
        *operands[:carried],
        *(jnp.zeros(lower.target.shape(t.shape), t.dtype.numpy) for t in node.types[carried:]),
    ]
    if node.attrs["length"] == 0:
        return values
    return _repeat(lower, node, lambda state: state.done < count, step, _State(lower.status, values, count * 0))


@rule(WHILE)
def _while(lower: Lowering, node: Node, *operands: Tensor, body: Graph) -> list[Tensor]:
    def step(state: _State) -> _State:
        return _State(*_iterate(lower, node, state.status, [*state.values, *operands[len(node.types) :]]))

    return _repeat(
        lower, node, lambda state: state.values[0], step, _State(lower.status, [*operands[: len(node.types)]])
    )


def _iterate(lower: Lowering, loop: Node, status: Status, args: list[Tensor]) -> tuple[Status, list[Tensor]]:
    body: Graph = loop.attrs["body"]
    inner = lower.inner(body, status, args)
    results = inner.all(body.results)
    for index, (parameter, following) in enumerate(_carries(loop)):
        if not lower.target.hasty and _is_held(loop, index) and following.op is not RESULT:
            results[index] = jnp.where(inner.status.code == 0, results[index], inner.values[parameter])
    return inner.status, results


def _repeat(
    lower: Lowering, loop: Node, goes_on: Callable[[_State], Tensor], step: Callable[[_State], _State], state: _State
) -> list[Tensor]:
    host = lower.target.host
    iterations = stretch(loop, lower.target.on_cpu) if host else None
    # A short loop runs on after a failure: a GPU waits for no test if the count alone ends it.
    stops = iterations or loop.op is WHILE or any(node.op is HOST_CALL for node in nested([loop]))

    def going(state: _State) -> Tensor:
        return goes_on(state) & (state.status.code == 0) if stops else goes_on(state)

    def for_a_while(state: _State) -> _State:
        """Python is asked between stretches, so that the loop that does the work holds no call."""
        assert host and iterations
        first = (np.int32(iterations), state)
        last: _State = lax.while_loop(lambda x: (x[0] > 0) & going(x[1]), lambda x: (x[0] - 1, step(x[1])), first)[1]
        code = lax.cond(going(last), lambda code: host(code, tuple, (), ())[0], lambda code: code, last.status.code)
        return last._replace(status=last.status._replace(code=code))

    end: _State = lax.while_loop(going, for_a_while if iterations else step, state)
    lower.status = end.status
    return end.values


def _carries(loop: Node) -> list[tuple[Node, Node]]:
    """The parameter and the next value of each."""
    body, is_counted = loop.attrs["body"], loop.op is LOOP
    return list(zip(body.params[is_counted:], body.results[: loop.attrs.get("carried")]))


def _is_held(loop: Node, index: int) -> bool:
    """Whether a carried variable stays as it was in an iteration that fails. It does where that costs no pass."""
    parameter, following = _carries(loop)[index]
    variable = parameter.attrs["holds"]
    return (
        loop.fallible
        and isinstance(variable, Variable)
        and (following.op.elementwise or survives(following, parameter))
    )


def survives(value: Node, entry: Node) -> bool:
    """Whether `value`, which comes from a variable's value `entry`, is one that the variable had even after a failure.

    Then the value at entry need not be kept, which would double the memory of a model in training.
    """
    while value.op is RESULT and (loop := value.args[0]).op in (LOOP, WHILE):
        index, carries = value.attrs["index"], _carries(loop)
        if index >= len(carries) or carries[index][0].attrs["holds"] is not entry.attrs["holds"]:
            return False
        if not _is_held(loop, index):
            return False
        value = loop.args[index + (loop.op is LOOP)]
    return value is entry
