"""Runs a graph node by node, with each primitive's own `evaluate` or `expand`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorlang.backends import Options, located
from tensorlang.diagnostics import RunError, out_of_memory
from tensorlang.ir import PARAM, Array, Executable, Graph, Node, Op, Program, at, known, param
from tensorlang.ir.node import evaluate
from tensorlang.ir.ops.checks import REQUIRE, failure
from tensorlang.ir.ops.control import COND, LOOP, RESULT, WHILE
from tensorlang.ir.ops.effects import HOST_CALL

Step: TypeAlias = Callable[[Sequence[Any]], Any]
"""Operands to the result, or to a list of them. No step changes its operands, so results may be views."""


def compile_program(program: Program, options: Options) -> Executable:
    run = _plan(Graph((*program.inputs, *program.reads.values()), program.roots))
    count = len(program.outputs)

    def execute(*args: object) -> tuple[Array, ...] | None:
        if len(args) != len(program.inputs) or not all(map(_fits, args, program.inputs)):
            return None
        results = run([*args, *(variable.storage for variable in program.reads)])
        # Any result may be a view of a variable, so all are copied before one is written.
        copies = list(map(_copy, results, program.roots))
        for variable, value in zip(program.writes, copies[count:]):
            variable.assign(value)
        return tuple(copies[:count])

    return execute


def _copy(result: Array, node: Node) -> Array:
    try:
        return np.array(result, order="C")
    except MemoryError as error:
        raise out_of_memory(error, node.origin) from None


def _fits(array: object, input: Node) -> bool:
    if not isinstance(array, np.ndarray) or not (array.flags.c_contiguous and array.flags.aligned):
        return False
    return bool(array.dtype == input.dtype.numpy and array.shape == input.shape)


def _plan(graph: Graph) -> Step:
    nodes = [node for node in graph.nodes if node.op is not PARAM]
    last_use = {arg: node for node in nodes for arg in node.args}
    results = set(graph.results)
    steps = [
        (node, _STEPS.get(node.op, _primitive)(node), {arg for arg in node.args if last_use[arg] is node} - results)
        for node in nodes
    ]

    def run(args: Sequence[Array]) -> list[Array]:
        values = dict(zip(graph.params, args, strict=True))
        for node, step, dead in steps:
            try:
                values[node] = step([values[arg] for arg in node.args])
            except MemoryError as error:
                raise out_of_memory(error, node.origin) from None
            for arg in dead:
                del values[arg]
        return [values[result] for result in graph.results]

    return run


def _primitive(node: Node) -> Step:
    if node.op.expand is None:
        return lambda arrays: evaluate(node.op, arrays, node.attrs, node.type)
    params = tuple(param(arg.type) for arg in node.args)
    with at(node.origin):
        run = _plan(Graph(params, (node.op.expand(*params, **node.attrs),)))
    return lambda arrays: run(arrays)[0]


def _result(node: Node) -> Step:
    return lambda operands: operands[0][node.attrs["index"]]


def _require(node: Node) -> Step:
    def step(arrays: Sequence[Array]) -> Array:
        value, ok, *details = arrays
        if not ok.all():
            raise RunError(failure(node.attrs["message"], ok, details), node.origin)
        return value

    return step


def _host_call(node: Node) -> Step:
    function = located(node.attrs["function"], node.origin)
    # Both ways are copied: the host may write to what it is given, and reuse what it gave.
    return lambda arrays: [arrays[0], *map(np.array, function(*(np.array(a, order="C") for a in arrays[1:])))]


def _cond(node: Node) -> Step:
    then, otherwise = _plan(node.attrs["then"]), _plan(node.attrs["otherwise"])
    return lambda arrays: (then if arrays[0] else otherwise)(arrays[1:])


def _loop(node: Node) -> Step:
    body, carried = _plan(node.attrs["body"]), node.attrs["carried"]

    def step(arrays: Sequence[Array]) -> list[Array]:
        count, state, invariants = arrays[0], arrays[1 : 1 + carried], arrays[1 + carried :]
        stacks = [np.empty(known(type.shape), type.dtype.numpy) for type in node.types[carried:]]
        for counter in range(int(count))[:: -1 if node.attrs["backward"] else 1]:
            results = body([np.array(counter, count.dtype), *state, *invariants])
            state = results[:carried]
            for stack, entry in zip(stacks, results[carried:]):
                stack[counter] = entry
        return [*state, *stacks]

    return step


def _while(node: Node) -> Step:
    body, carried = _plan(node.attrs["body"]), len(node.types)

    def step(arrays: Sequence[Array]) -> Sequence[Array]:
        state = arrays[:carried]
        while state[0]:
            state = body([*state, *arrays[carried:]])
        return state

    return step


_STEPS: dict[Op, Callable[[Node], Step]] = {
    RESULT: _result,
    REQUIRE: _require,
    HOST_CALL: _host_call,
    COND: _cond,
    LOOP: _loop,
    WHILE: _while,
}
