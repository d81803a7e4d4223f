"""What the graphs of gradients keep, recompute and run only once."""

import numpy as np
import pytest
from ir_helpers import (
    checkpointed,
    cond,
    grad,
    jvp,
    loop,
    named,
    prepared,
    run,
    summed,
    vjp,
    vmap,
    while_loop,
    with_gradient,
)
from primitive_cases import MATMUL

from tensorlang.diagnostics import CompileError
from tensorlang.ir import TensorType, constant, param
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.checks import position
from tensorlang.ir.ops.effects import host_call, start
from tensorlang.ir.ops.indexing import gather
from tensorlang.ir.ops.products import dot
from tensorlang.ir.ops.reductions import reduce
from tensorlang.ir.ops.views import reshape, slice_axis, zeros
from tensorlang.ir.types import float32, int32
from tensorlang.transforms import custom_grad

T, B, H, N = 7, 2, 5, 11


def floats(*shapes):
    return [TensorType(float32, shape) for shape in shapes]


def passes(nodes):
    """The one forward loop and the one backward loop."""
    forward, backward = sorted(named(nodes, "loop"), key=lambda node: node.attrs["backward"])
    assert (forward.attrs["backward"], backward.attrs["backward"]) == (False, True)
    return forward, backward


def stacked(node):
    return sorted(entry.op.name for entry in node.attrs["body"].results[node.attrs["carried"] :])


def test_a_recurrent_cell():
    def lstm(drive, w):
        def cell(t, h, c):
            z = e.add(gather(drive, [t]), dot(h, w, MATMUL))
            i, f, g, o = (slice_axis(z, 1, k * H, H) for k in range(4))
            c = e.add(e.mul(e.sigmoid(f), c), e.mul(e.sigmoid(i), e.tanh(g)))
            return e.mul(e.sigmoid(o), e.tanh(c)), c

        return summed(loop(T, cell, *map(zeros, floats((B, H), (B, H))))[0])

    nodes = prepared(grad(lstm), *floats((T, B, 4 * H), (H, 4 * H)))
    forward, backward = passes(nodes)
    assert stacked(forward) == ["param", "param", "sigmoid", "sigmoid", "sigmoid", "tanh", "tanh"]
    # One stack is both the drive's gradient and a factor of the weight's, which is made after the loop.
    assert (stacked(backward), backward.attrs["carried"]) == (["concat"], 2)
    assert (len(named(backward.attrs["body"].nodes, "dot")), len(named(nodes, "dot"))) == (1, 3)
    assert not named(nodes, "pad") + named(nodes, "scatter")


def test_large_intermediates_are_recomputed_and_divided_once_summed():
    def nbody(x, v):
        def step(_, x, v):
            d = e.sub(reshape(x, (N, 1, 3)), reshape(x, (1, N, 3)))
            r = e.add(reshape(reduce(e.mul(d, d), "add", [2]), (N, N, 1)), 0.1)
            v = e.sub(v, e.mul(reduce(e.div(d, e.mul(r, e.sqrt(r))), "add", [1]), 0.001))
            return e.add(x, e.mul(v, 0.01)), v

        return summed(loop(T, step, x, v)[0])

    forward, backward = passes(prepared(grad(nbody), *floats((N, 3), (N, 3))))
    assert stacked(forward) == ["param"]
    body = backward.attrs["body"].nodes
    assert {node.shape for node in named(body, "div") + named(body, "chain_div")} == {(N, N, 1)}


def test_a_sine_stacks_only_its_operand():
    def pendulum(x, pull):
        return summed(loop(T, lambda _, x: e.sub(x, e.mul(e.mul(pull, e.sin(x)), 0.01)), x)[0])

    forward, backward = passes(prepared(grad(pendulum), *floats((N,), (N,))))
    assert (stacked(forward), stacked(backward)) == (["param"], [])


def test_a_gather_in_nested_loops_and_branches_adds_onto_one_sum():
    def lookup(table, ids):
        def inner(j, total):
            row = gather(table, [position(gather(ids, [j]), 1000)])
            return cond(e.less(j, 2), lambda: e.mul(total, row), lambda: total)

        return summed(loop(T, lambda i, total: loop(3, inner, total), gather(table, [constant(0, int32)]))[0])

    nodes = prepared(grad(lookup), *floats((1000, H)), TensorType(int32, (3,)))
    assert sorted(node.args[0].op.name for node in named(nodes, "scatter")) == ["param", "result"]
    assert not [node for node in named(nodes, "add") if node.shape == (1000, H)]


def test_sparse_cotangents_are_chained_onto_the_dense_one():
    def function(x, i, j):
        return e.add(e.mul(gather(x, [i]), gather(x, [j])), summed(e.sin(x)))

    nodes = prepared(grad(function), *floats((N,)), TensorType(int32), TensorType(int32))
    assert sorted(node.args[0].op.name for node in named(nodes, "scatter")) == ["cos", "scatter"]


def test_a_checkpoint_recomputes_behind_a_barrier():
    def layer(x):
        return e.tanh(e.exp(x))

    def counts(function):
        nodes = prepared(grad(lambda x: summed(e.sin(function(x)))), *floats((N,)))
        return len(named(nodes, "exp")), len(named(nodes, "barrier"))

    assert (counts(layer), counts(lambda x: checkpointed(layer)(x)[0])) == ((1, 0), (2, 1))


def test_a_custom_gradient_replaces_the_true_one_under_every_transformation():
    doubled = with_gradient(e.sin, lambda x, out, g: e.mul(g, 2))
    assert run(grad(doubled), 1.0) == 2
    assert run(lambda x: jvp(doubled, [x], [constant(3.0)])[1], 1.0) == 6
    assert run(grad(lambda x: summed(vmap(doubled)(x)[0])), [1.0, 2.0]).tolist() == [2, 2]
    assert run(grad(lambda x: loop(3, lambda i, y: doubled(y), x)[0]), 1.0) == 8


def test_a_custom_gradient_serves_a_host_call_that_still_runs_once():
    seen = []

    def square(y, token):
        x = param(y.type)
        token, result = host_call(token, lambda x: seen.append(float(x)) or [x * x], [x], [x.type])
        output, g = param(y.type), param(y.type)
        return custom_grad([result, token], {x: y}, [output], [g], [e.mul(e.mul(g, 2), x)])

    def slope(mode, x):
        (_, token), slopes = mode(lambda x: counted(square, x, start()), [x], [constant(1.0)])
        return slopes[0], token

    assert [run(lambda x, mode=mode: slope(mode, x), 2.0) for mode in (vjp, jvp)] == [8 * 2**7] * 2
    assert seen == [2, 4, 16] * 2


def test_a_branch_not_taken_checks_nothing_in_the_backward_pass():
    def function(x, i):
        y = gather(x, [position(i, 3)])
        return cond(e.less(i, 3), lambda: e.mul(y, y), lambda: summed(x))

    assert run(grad(function), [1.0, 2.0, 3.0], np.int32(9))[0].tolist() == [1, 1, 1]


def counted(step, x, token):
    return loop(3, lambda i, *state: step(*state), x, token)


def unbounded(step, x, token):
    return while_loop(lambda y, _: e.less(y, 100), step, x, token)


def in_branch(step, x, token):
    return cond(e.less(0, x), lambda: counted(step, x, token), lambda: [x, token])


def recomputed(step, x, token):
    return checkpointed(lambda y: counted(step, y, token))(x)


@pytest.mark.parametrize("repeat", [counted, unbounded, in_branch, recomputed])
def test_effects_run_once_to_any_order(repeat):
    seen = []

    def step(y, token):
        return e.mul(y, y), host_call(token, lambda y: seen.append(float(y)) or [], [y])[0]

    def differentiated(function):
        def both(x):
            (_, token), (slope,) = vjp(function, [x], [constant(1.0)])
            return slope, token

        return both

    assert run(differentiated(differentiated(lambda x: repeat(step, x, start()))), 2.0) == 56 * 2**6
    assert seen == [2, 4, 16]


def scaled_by_host(seen):
    def step(y, token):
        token, factor = host_call(token, lambda: seen.append(0) or [np.array(1.0 + len(seen))], [], [y.type])
        return e.mul(y, factor), token

    return step


@pytest.mark.parametrize("repeat", [counted, in_branch, recomputed])
def test_results_of_host_calls_are_kept(repeat):
    seen = []
    assert run(grad(lambda x: repeat(scaled_by_host(seen), x, start())), 1.0) == 2 * 3 * 4
    assert len(seen) == 3


def test_results_of_host_calls_cannot_be_replayed():
    with pytest.raises(CompileError, match="length is known only at run time"):
        run(grad(lambda x: unbounded(scaled_by_host([]), x, start())), 1.0)


@pytest.mark.parametrize("mode", [vjp, jvp])
def test_a_derivative_of_a_host_call_is_refused_only_if_needed(mode):
    def slope(use):
        def function(x):
            return use(x, host_call(start(), lambda x: [x], [x], [x.type])[1])

        return run(lambda x: mode(function, [x], [constant(1.0)])[1], 3.0)

    assert slope(lambda x, y: e.mul(x, e.stop_gradient(y))) == 3
    with pytest.raises(CompileError, match="cannot differentiate through the result of a Python call"):
        slope(e.mul)
