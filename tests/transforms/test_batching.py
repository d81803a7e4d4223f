"""`vmap` against a Python loop over the lanes."""

import itertools

import numpy as np
import pytest
from ir_helpers import cond, grad, listed, loop, program_of, run, summed, vmap, while_loop
from primitive_cases import CASES, inputs_of

from tensorlang import transforms
from tensorlang.diagnostics import CompileError, RunError
from tensorlang.ir import TensorType, constant, param
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.checks import nonzero, position
from tensorlang.ir.ops.effects import host_call, random_bits, start
from tensorlang.ir.ops.indexing import gather
from tensorlang.ir.sizes import named_size
from tensorlang.ir.types import int32, type_of

LANES = 3


def lanes_of(name, mapped):
    """Each lane's inputs. Integers shrink from lane to lane, so that counts and positions differ."""
    lanes = [[x if x.dtype.kind == "f" else x // (lane + 1) for x in inputs_of(name, lane)] for lane in range(LANES)]
    return [[x if flag else first for x, first, flag in zip(lane, lanes[0], mapped)] for lane in lanes]


def stacked(lanes, mapped):
    return [np.stack(column) if flag else column[0] for column, flag in zip(zip(*lanes), mapped)]


def assert_like_a_loop(function, lanes, mapped):
    expected = zip(*(listed(run(function, *lane)) for lane in lanes))
    for found, wanted in zip(listed(run(vmap(function, mapped), *stacked(lanes, mapped))), expected, strict=True):
        np.testing.assert_allclose(found, np.stack(wanted), rtol=1e-11, atol=1e-13, strict=True)


def total_of(function):
    return lambda *args: summed(e.sin(listed(function(*args))[0]))


@pytest.mark.parametrize("name", CASES)
def test_every_choice_of_mapped_inputs(name):
    function, *inputs = CASES[name]
    for mapped in filter(any, itertools.product([True, False], repeat=len(inputs))):
        assert_like_a_loop(function, lanes_of(name, mapped), mapped)


@pytest.mark.parametrize("name", CASES)
def test_gradients_inside_and_outside(name):
    function, mapped = total_of(CASES[name][0]), [True] * (len(CASES[name]) - 1)
    lanes = lanes_of(name, mapped)
    assert_like_a_loop(grad(function), lanes, mapped)
    outside = run(grad(lambda *args: summed(vmap(function)(*args)[0])), *stacked(lanes, mapped))
    for found, wanted in zip(listed(outside), listed(run(vmap(grad(function)), *stacked(lanes, mapped)))):
        np.testing.assert_allclose(found, wanted, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("name", ["gather", "scatter", "conv output", "cond", "while", "run-time count"])
def test_two_levels(name):
    mapped = [True] * (len(CASES[name]) - 1)
    inner = stacked(lanes_of(name, mapped), mapped)
    assert_like_a_loop(vmap(CASES[name][0]), [inner, [x[::-1] for x in inner]], mapped)


@pytest.mark.parametrize("name", CASES)
def test_a_named_number_of_lanes(name):
    types = [TensorType(type_of(x).dtype, (named_size("n"), *x.shape)) for x in inputs_of(name)]
    assert [x.type for x in program_of(vmap(grad(total_of(CASES[name][0]))), *types).outputs] == types


def test_lanes_that_skip_a_branch_raise_nothing():
    def function(i, table, zero):
        early = gather(table, [position(i, 3)])
        late = cond(e.less(i, 100), lambda: i, lambda: e.floor_div(i, nonzero(zero)))
        return cond(e.less(i, 3), lambda: early, lambda: late)

    mapped = vmap(function, [True, False, False])
    assert run(mapped, np.int32([2, 9, 0]), np.int32([5, 6, 7]), np.int32(0)).tolist() == [7, 9, 5]
    with pytest.raises(RunError, match="index -4 is out of bounds"):
        run(mapped, np.int32([9, -4]), np.int32([5, 6, 7]), np.int32(0))
    with pytest.raises(RunError, match="division by zero"):
        run(mapped, np.int32([2, 100]), np.int32([5, 6, 7]), np.int32(0))


def test_lanes_that_left_a_loop_raise_nothing_and_do_not_keep_one_running():
    def function(i, table):
        def search():
            return while_loop(lambda k: e.not_equal(k, 3), lambda k: e.add(k, gather(table, [position(k, 3)])), i)

        return cond(e.less(i, 4), search, lambda: i)

    assert run(vmap(function, [True, False]), np.int32([0, 2, 3, 50]), np.int32([1, 1, 1])).tolist() == [3, 3, 3, 50]


def test_a_replayed_counter_stays_within_its_bounds():
    def function(x, n):
        return loop(e.minimum(n, 8), lambda i, y: e.mul(e.sin(y), gather(x, [position(i, 8)])), summed(x))[0]

    lanes = [[np.linspace(1, 2, 8), np.int32(n)] for n in (8, 3, 0, 6, 7)]
    assert_like_a_loop(grad(function), lanes, [True, True])


def test_draws_are_fresh_in_every_lane_and_iteration():
    def draws(counts, before):
        n, stream = param(TensorType(int32)), param(before.type)
        last, after = loop(n, lambda i, _, state: list(random_bits(state, ())), constant(np.uint64(0)), stream)
        (found,), advanced = transforms.vmap([last], {n: counts}, 4, (stream, after), before)
        return found, advanced

    first, advanced = run(draws, np.int32([1, 1, 2, 3]), np.uint64(0))
    second, _ = run(draws, np.int32([1, 1, 2, 3]), advanced)
    third, _ = run(draws, np.int32([2, 2, 3, 4]), np.uint64(0))
    assert len({*first, *second, *third}) == 12


def test_effects_are_refused():
    with pytest.raises(CompileError, match="vmap cannot map over an effect"):
        run(vmap(lambda x: host_call(start(), lambda x: [x], [x], [x.type])[1]), np.ones(2))
