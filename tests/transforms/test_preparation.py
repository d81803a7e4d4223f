"""What a back end is spared: markers, unused parts of loops and conds, and work that no taken branch needs."""

import numpy as np
import pytest
from ir_helpers import checkpointed, cond, loop, named, prepared, program_of, run, while_loop

from tensorlang.diagnostics import RunError
from tensorlang.ir import TensorType, constant
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.checks import position
from tensorlang.ir.ops.effects import host_call, start
from tensorlang.ir.ops.indexing import gather
from tensorlang.ir.types import boolean, float32
from tensorlang.transforms import prepare

SCALAR, FLAG = TensorType(float32), TensorType(boolean)


def test_a_graph_with_nothing_to_do_is_left_alone():
    program = program_of(lambda x, c: cond(c, lambda: loop(3, lambda i, y: e.sin(y), x), lambda: x), SCALAR, FLAG)
    assert prepare(program).roots == program.roots


def test_markers_go_at_every_depth():
    nodes = prepared(lambda x: loop(2, lambda i, y: checkpointed(lambda z: e.sin(e.stop_gradient(z)))(y), x), SCALAR)
    assert {node.op.name for node in nodes} == {"param", "constant", "start", "loop", "result", "sin"}


def test_unused_carries_stacks_and_operands_go_to_a_fixed_point():
    def function(x, w):
        def body(i, a, b, c, d):
            inner = while_loop(lambda p, q: e.less(p, 9), lambda p, q: [e.add(p, b), e.exp(e.mul(q, d))], a, c)
            return inner[0], e.add(b, 1), inner[1], e.mul(d, w), e.cos(a)

        return loop(3, body, x, x, x, x)[0]

    nodes = prepared(function, SCALAR, SCALAR)
    assert [(len(node.args), len(node.types)) for node in named(nodes, "loop")] == [(3, 2)]
    assert not named(nodes, "exp") + named(nodes, "cos") + named(nodes, "mul")
    assert run(function, np.float32(2), np.float32(0)) == 10


def once(i, y):
    return cond(e.less(i, 3), lambda: y, lambda: constant(-1.0))[0]


def in_two_conds(i, y):
    return e.add(once(i, e.mul(y, 0.5)), cond(e.less(2, i), lambda: constant(0.0), lambda: e.mul(y, 0.5))[0])


def under_both_branches(i, y):
    return cond(e.less(i, 50), lambda: once(i, y), lambda: once(i, e.neg(y)))


def in_a_loop(i, y):
    return loop(2, lambda _, total: e.add(total, e.mul(once(i, y), 0.5)), constant(0.0))


@pytest.mark.parametrize("use", [once, in_two_conds, under_both_branches, in_a_loop])
def test_a_check_runs_only_in_the_branches_that_need_it(use):
    def function(x, i):
        return use(i, gather(x, [position(i, 3)]))

    assert [run(function, [5.0, 6.0, 7.0], np.int32(i)) for i in (1, 9, 99)] == [6, -1, -1]
    with pytest.raises(RunError, match="index -9 is out of bounds for an axis of size 3"):
        run(function, [5.0, 6.0, 7.0], np.int32(-9))


def test_work_that_cannot_fail_moves_but_is_not_copied():
    def function(x, a, b):
        shared, own = e.exp(x), e.sin(x)
        return cond(a, lambda: e.add(shared, own), lambda: x) + cond(b, lambda: shared, lambda: x)

    (first, _) = prepare(program_of(function, SCALAR, FLAG, FLAG)).outputs
    assert [len(named(first.args[0].attrs["then"].nodes, name)) for name in ("sin", "exp")] == [1, 0]
    assert len(named(prepared(function, SCALAR, FLAG, FLAG), "exp")) == 1


def test_an_effect_stays_where_it_is():
    seen = []

    def function(c):
        token, y = host_call(start(), lambda: seen.append(0) or [np.array(np.float32(1))], [], [SCALAR])
        return cond(c, lambda: y, lambda: constant(0, float32))[0], token

    assert (run(function, False), seen) == (0, [0])


def test_copying_does_not_double_at_every_level():
    def function(x, i):
        y = gather(x, [position(i, 3)])
        for k in range(40):
            halves = [cond(e.less(side * 10, e.add(i, k)), lambda y=y: y, lambda: constant(0.0))[0] for side in (-1, 9)]
            y = e.add(*halves)
        return y

    assert run(function, [5.0, 6.0, 7.0], np.int32(1)) == 6


def test_a_long_chain_of_conds():
    def function(x):
        y = x
        for k in range(400):
            (y,) = cond(e.less(-k, x), lambda y=y: e.add(y, 1), lambda: x)
        return y

    assert run(function, 1.0) == 401
