"""Programs mean the same in TensorFlow as in the reference. `TENSORLANG_TEST_SEEDS=N` tries more random ones."""

import os

import ir_helpers as h
import numpy as np
import pytest
from primitive_cases import CASES, MATMUL, inputs_of
from random_programs import assert_close, outcome

import tensorlang
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.products import dot
from tensorlang.ir.ops.reductions import argsort, cumulate, reduce
from tensorlang.ir.ops.views import reshape
from tensorlang.ir.types import DTYPES

EDGES = np.float32([0, -0.0, 1, -1, 0.1, 2.5, -3.5, 300, -3e9, 1e20, np.inf, -np.inf, np.nan])


def agree(function, *arrays):
    assert_close(*(h.listed(h.run(function, *arrays, backend=name)) for name in ("tensorflow", "reference")))


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENSORLANG_TEST_SEEDS", "60"))))
def test_random_programs(seed):
    assert_close(outcome(seed, "tensorflow"), outcome(seed, "reference"))


@pytest.mark.parametrize("name", CASES)
def test_every_primitive(name):
    agree(CASES[name][0], *inputs_of(name))


def test_conversions_saturate():
    agree(lambda x: [e.convert(x, dtype) for dtype in DTYPES.values()], EDGES)


def test_operations_at_the_edges():
    ops = (e.maximum, e.minimum, e.chain_mul, e.chain_div, e.floor_div)
    agree(lambda a, b: [op(a, b) for op in ops], EDGES[:, None], EDGES)
    agree(lambda x: [argsort(x), cumulate(x, "max"), e.select(e.less_equal(x, 0), 0, x)], EDGES)
    integers = np.int32([0, 1, -1, 7, -7, 33, -(2**31)])
    agree(lambda a, b: [op(a, b) for op in (e.floor_div, e.mod, e.shift_left)], integers[:, None], integers)


def test_pooling_passes_nan_on():
    x = np.ones((1, 4, 4, 2), np.float32)
    x[0, 1, 2, 1] = np.nan
    agree(lambda x: reduce(reshape(x, (1, 2, 2, 2, 2, 2)), "max", (2, 4)), x)


@pytest.mark.parametrize("guards", [(True, False), (False, True), (True, True)])
def test_zero_gradients_win_in_products(guards):
    a, b = np.random.default_rng(0).choice([0, 0, 1, -2, np.inf, -np.inf, np.nan], (2, 30, 2))
    agree(lambda a, b: dot(a, b, MATMUL, guards), a, b.T)


def test_effects_keep_their_order_and_errors_their_stack(capsys):
    source = """var calls = 0
func pick(x, i) { emit x[i] }
func f(x, n) {
  calls = calls + 1
  for i in 0..n { print("at", i, pick(x, i)) }
}"""
    module = tensorlang.compile(source, backend="tensorflow")
    module.variables["calls"] = 5
    module.f([7, 8], 2)
    assert int(module.variables["calls"]) == 6
    with pytest.raises(tensorlang.RunError, match="index 2 is out of bounds") as caught:
        module.f([7, 8], 3)
    assert [frame.line for frame in caught.value.frames] == [5, 2]
    assert capsys.readouterr().out == "at 0 7\nat 1 8\n" * 2


def test_erf_of_huge_numbers():
    x = np.float64([7, 11, 1e20, 1e100, 1e250, 1e308, np.inf, np.nan])
    found = tensorlang.compile("func f(x) { emit erf(x) }", backend="tensorflow").f(np.concatenate([x, -x]))
    np.testing.assert_array_equal(found, np.sign([*x, *-x]))
