"""Builds and runs IR from Python functions of nodes, the way that the front end does from source."""

import numpy as np

from tensorlang import transforms
from tensorlang.backends import Options, compile_program
from tensorlang.ir import Program, constant, mark, param, walk
from tensorlang.ir.graph import nested
from tensorlang.ir.ops import control
from tensorlang.ir.ops.effects import start
from tensorlang.ir.ops.reductions import reduce
from tensorlang.ir.types import TOKEN, int32, type_of


def program_of(function, *types):
    """The program of a function that gives a node or a list of nodes. A token among them is its effects."""
    inputs = tuple(param(type) for type in types)
    results = listed(function(*inputs))
    effects = next((result for result in results if result.type == TOKEN), start())
    return Program(inputs, tuple(result for result in results if result is not effects), {}, {}, effects)


def run(function, *arrays, backend="reference"):
    arrays = [np.array(array, order="C") for array in arrays]
    outputs = compile_program(program_of(function, *map(type_of, arrays)), Options(backend))(*arrays)
    return outputs[0] if len(outputs) == 1 else outputs


def prepared(function, *types):
    """Every node that a back end is given for `function`, at any depth."""
    return list(nested(walk(transforms.prepare(program_of(function, *types)).roots)))


def named(nodes, name):
    return [node for node in nodes if node.op.name == name]


def listed(results):
    return list(results) if isinstance(results, list | tuple) else [results]


def summed(x):
    return reduce(x, "add", range(x.rank))


def fresh(args):
    return {param(arg.type): arg for arg in args}


def vjp(function, args, cotangents):
    bindings = fresh(args)
    return transforms.vjp(listed(function(*bindings)), bindings, cotangents)


def jvp(function, args, tangents):
    bindings = fresh(args)
    return transforms.jvp(listed(function(*bindings)), bindings, tangents)


def grad(function):
    """The gradients of a scalar function by all its inputs."""
    return lambda *args: vjp(function, args, [constant(1, args[0].dtype)])[1]


def vmap(function, mapped=None):
    def over_lanes(*args):
        flags = mapped or [True] * len(args)
        inner = [param(x.type._replace(shape=x.shape[1:])) if flag else x for x, flag in zip(args, flags)]
        bindings = {p: x for p, x, flag in zip(inner, args, flags) if flag}
        return transforms.vmap(listed(function(*inner)), bindings, args[flags.index(True)].shape[0])[0]

    return over_lanes


def checkpointed(function):
    def marked(*args):
        since, bindings = mark(), fresh(args)
        return transforms.checkpoint(listed(function(*bindings)), bindings, since)

    return marked


def with_gradient(function, backward):
    """`function`, of one result, whose gradients are `backward(*inputs, output, cotangent)`."""

    def marked(*args):
        bindings = fresh(args)
        result = function(*bindings)
        output, cotangent = param(result.type), param(result.type)
        grads = listed(backward(*bindings, output, cotangent))
        return transforms.custom_grad([result], bindings, [output], [cotangent], grads)[0]

    return marked


def cond(choice, then, otherwise):
    since = mark()
    return control.cond(choice, listed(then()), listed(otherwise()), since)


def loop(count, body, *firsts, backward=False):
    """`body(counter, *carried)` gives the next carried values, then what to stack. Gives the last ones and stacks."""
    count, since = constant(count, int32) if isinstance(count, int) else count, mark()
    counter, params = control.counter_for(count), list(fresh(firsts))
    results = listed(body(counter, *params))
    carries = list(zip(params, firsts, results))
    lasts, stacks = control.loop(count, counter, carries, results[len(firsts) :], since, backward)
    return lasts + stacks


def while_loop(condition, body, *firsts):
    going, since = condition(*firsts), mark()
    params = list(fresh([going, *firsts]))
    nexts = listed(body(*params[1:]))
    return control.while_loop(list(zip(params, (going, *firsts), (condition(*nexts), *nexts))), since)[1:]
