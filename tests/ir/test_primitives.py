"""The factory's normal form, and the meaning of primitives at the edges."""

import numpy as np
import pytest
from ir_helpers import run

from tensorlang.diagnostics import CompileError, RunError
from tensorlang.ir import DTYPES, TensorType, constant, param
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops import views as v
from tensorlang.ir.ops.checks import position
from tensorlang.ir.ops.effects import random_bits
from tensorlang.ir.ops.indexing import scatter
from tensorlang.ir.ops.products import dot
from tensorlang.ir.ops.reductions import reduce
from tensorlang.ir.ops.windows import Window, conv
from tensorlang.ir.types import float32, int32

INF, NAN = np.inf, np.nan


def test_equal_computations_are_one_node():
    x, y = param(TensorType(float32, (3,))), param(TensorType(float32, (3,)))
    assert e.add(x, y) is e.add(y, x)
    assert e.mul(x, 1) is x
    assert e.add(constant(1.0), 2) is constant(3.0)
    assert e.add(x, 0) is not x, "it would change -0.0"
    assert v.filled_with(e.mul(x, 0)) is None, "it would lose NaN"


def test_shapes_that_do_not_fit_are_named():
    with pytest.raises(CompileError, match="cannot broadcast <2, 3> with <4>: 3 is not 4"):
        e.add(param(TensorType(float32, (2, 3))), param(TensorType(float32, (4,))))


@pytest.mark.parametrize("name", ["int8", "uint8", "int32", "int64", "uint64"])
def test_floats_become_integers_by_truncating_and_saturating(name):
    least, greatest = DTYPES[name].limits
    found = run(lambda x: e.convert(x, DTYPES[name]), np.float32([NAN, INF, -INF, 1e30, 2.9, -0.9]))
    assert found.tolist() == [0, greatest, least, greatest, 2, 0]


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_half_precision_sums_are_wide(name):
    assert float(run(lambda x: reduce(x, "add", [0]), np.ones(4096, DTYPES[name].numpy))) == 4096


def test_positions_count_from_the_end_and_are_checked():
    assert run(lambda i: position(i, 300), np.int8([-1, 0, 127])).tolist() == [299, 0, 127]
    with pytest.raises(RunError, match="index 18446744073709551615 is out of bounds for an axis of size 3"):
        run(lambda i: position(i, 3), np.uint64(2**64 - 1))
    counter = param(TensorType(int32), bounds=(0, 2))
    assert position(counter, 3) is counter
    assert position(e.add(counter, 1), 3).fallible


def test_the_last_of_equal_positions_wins():
    assert run(lambda x, u, i: scatter(x, u, [i]), [0, 0], [1, 2, 3], [1, 0, 1]).tolist() == [2, 3]


@pytest.mark.parametrize(
    ("gradient", "other", "expected"),
    [([0, 2], [NAN, 3], 6), ([0, -2], [NAN, INF], -INF), ([INF, 0], [0, 1], NAN), ([1, 1], [INF, -INF], NAN)],
)
def test_a_guarded_product_drops_only_the_terms_with_a_zero_gradient(gradient, other, expected):
    found = run(lambda a, b: dot(a, b, ((0,), (0,), ()), (True, False)), np.float32(gradient), np.float32(other))
    np.testing.assert_equal(found, expected)


def test_a_convolution_is_a_correlation():
    x, w = np.arange(7.0) ** 2, np.array([1.0, -2.0, 5.0])
    window = Window((7,), (3,), (2,), (2,), ((1, 2),))
    found = run(lambda x, w: conv(x, w, window), x.reshape(1, 7, 1), w.reshape(3, 1, 1))
    assert found.ravel().tolist() == np.correlate(np.pad(x, (1, 2)), [1, 0, -2, 0, 5])[::2].tolist()


def test_random_bits_are_balanced_and_fresh():
    def two_draws(stream):
        first, stream = random_bits(stream, (40, 100))
        return first, random_bits(stream, (40, 100))[0]

    bits = np.stack(run(two_draws, np.uint64(0))).ravel()
    assert len(set(bits)) == bits.size
    assert abs(np.unpackbits(bits.view(np.uint8)).reshape(-1, 64).mean(0) - 0.5).max() < 0.03
