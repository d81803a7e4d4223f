"""Exported graphs in ONNX Runtime agree with the reference. `TENSORLANG_TEST_SEEDS=N` tries more programs."""

import itertools
import os

import numpy as np
import pytest
from random_programs import assert_close, random_program

from tensorlang.backends import Options, compile_program
from tensorlang.backends.entries import Entry
from tensorlang.ir import DTYPES, Program, constant, param, substitute, walk
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.effects import HOST_CALL, start
from tensorlang.ir.ops.indexing import scatter
from tensorlang.ir.ops.products import dot
from tensorlang.ir.ops.reductions import argsort, cumulate, reduce
from tensorlang.ir.ops.windows import Window, conv, windows
from tensorlang.ir.types import bfloat16, float32, type_of

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
files = pytest.importorskip("tensorlang.backends.onnx.files")

FLOATS = [0, 1e-30, 1e-9, -1e-4, 0.1, 0.5, -0.5, 1, -1, 2.5, -3, 7, 300.7, -3e9, 1e30, np.inf, -np.inf, np.nan]
INTEGERS = [name for name, dtype in DTYPES.items() if dtype.is_integer]


@pytest.fixture
def both(tmp_path):
    """The outputs from ONNX Runtime and from the reference. The former's Python API cannot pass bfloat16."""

    def run(outputs, inputs, reads=None):
        fixed = {x: constant(array) for x, array in inputs.items() if x.dtype is bfloat16}
        inputs = {x: array for x, array in inputs.items() if x not in fixed}
        outputs = [e.convert(y, float32) if y.dtype is bfloat16 else y for y in outputs]
        program = Program(tuple(inputs), tuple(substitute(outputs, fixed)), reads or {}, {}, start())
        feeds = {f"x{i}": array for i, array in enumerate(inputs.values())}
        files.onnx({"F": Entry(program, list(feeds), [f"y{i}" for i in range(len(outputs))])}, tmp_path / "f.onnx")
        onnx.checker.check_model(tmp_path / "f.onnx", full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        found = onnxruntime.InferenceSession(tmp_path / "f.onnx", options).run(None, feeds)
        return found, compile_program(program, Options("reference"))(*inputs.values())

    return run


@pytest.fixture
def agree(both):
    def check(function, *arrays, rtol=0, atol=0):
        inputs = {param(type_of(array)): np.ascontiguousarray(array) for array in arrays}
        outputs = function(*inputs)
        for node, a, b in zip(outputs, *both(outputs, inputs), strict=True):
            assert (a.dtype, a.shape) == (b.dtype, b.shape)
            if b.dtype.kind == "f":
                np.testing.assert_allclose(a, b, rtol, atol, err_msg=f"{node} {node.attrs}")
            else:
                np.testing.assert_array_equal(a, b, f"{node} {node.attrs}")

    return check


def pairs(values, dtype):
    return np.array(list(itertools.product(values, values)), dtype).T


def extremes(name):
    least, greatest = DTYPES[name].limits
    values = {least, least + 1, -7, -1, 0, 1, 2, 7, 100, 2**31, 2**32 + 5, greatest // 2 + 1, greatest - 1, greatest}
    return sorted(value for value in values if least <= value <= greatest)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENSORLANG_TEST_SEEDS", 100))))
def test_random_programs(seed, both):
    program, arrays = random_program(seed)
    outputs = [y for y in (*program.outputs, *program.writes.values()) if all(x.op is not HOST_CALL for x in walk([y]))]
    found, expected = both(outputs, dict(zip(program.inputs, arrays)), program.reads)
    assert_close(found, expected)


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 2e-6), ("float64", 1e-13)])
def test_floats_at_their_edges(agree, dtype, rtol):
    binary = (e.maximum, e.minimum, e.mod, e.floor_div, e.chain_mul, e.chain_div, e.atan2, e.pow_, e.not_equal)
    agree(lambda a, b: [f(a, b) for f in binary], *pairs(FLOATS, dtype), rtol=rtol, atol=1e-37)
    x = np.array(FLOATS, dtype)
    agree(lambda x: [f(x) for f in (e.expm1, e.log1p, e.erf, e.trunc, e.round_, e.tanh)], x, rtol=rtol)
    agree(lambda x: [e.maximum(x, 0), e.select(e.less_equal(x, 0), 0, x), e.sigmoid(x)], x, atol=2e-7)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_casts_saturate(agree, dtype):
    with np.errstate(over="ignore"):
        x = np.array([*FLOATS, 127.9, 128, 255.5, 2.0**31, 2.0**32, 2.0**63, 1.5 * 2.0**63, 2.0**64]).astype(dtype)
    agree(lambda x: [e.convert(x, DTYPES[name]) for name in (*INTEGERS, "bool")], x)


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_at_their_edges(agree, name):
    binary = (e.add, e.mul, e.floor_div, e.mod, e.maximum, e.minimum, e.shift_left, e.shift_right, e.less)
    agree(lambda a, b: [*(f(a, b) for f in binary), e.neg(a), e.abs_(a)], *pairs(extremes(name), name))

    def along(x):
        totals = [(reduce(x, f, [0]), reduce(x, f, [1]), cumulate(x, f)) for f in ("add", "mul", "max", "min")]
        return [*itertools.chain(*totals), argsort(x), dot(x, x, ((0, 1), (2, 1), (0, 2)))]

    agree(along, np.random.default_rng(0).choice(np.array(extremes(name), name), (19, 21)))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_nan_in_extremes_and_sorts(agree, dtype):
    x = np.random.default_rng(0).choice([1, 2, -3, 0, np.inf, -np.inf, np.nan], (40, 9)).astype(dtype)
    x[0], x[1] = -np.inf, np.inf
    agree(lambda x: [*(g for f in ("max", "min") for g in (reduce(x, f, [1]), cumulate(x, f))), argsort(x)], x)


@pytest.mark.parametrize("odd", [1, np.nan, -np.inf])
def test_pooling(agree, odd):
    x = np.random.default_rng(0).normal(size=(2, 6, 6, 16)).astype(np.float32)
    x[0, :3, :3] = odd
    window = Window((6, 6), (3, 3), (2, 2), (1, 1), ((1, 0), (0, 1)))
    agree(lambda x: [reduce(windows(x, window), "max", [3, 4])], x)


def test_a_zero_gradient_gives_zero_in_products(agree):
    g, x = np.array([[0, 1], [0, 0], [2, 1]], np.float32), np.array([[np.nan, np.inf], [1, 2]], np.float32)
    window = Window((3,), (1,), (1,), (1,), ((0, 0),))
    agree(lambda g, x: [dot(g, x, ((0, 1), (1, 2), (0, 2)), (True, False))], g, x)
    agree(lambda x, g: [conv(x, g, window, 1, "input", (False, True))], x[None], g[None])


def test_repeated_positions(agree):
    updates, positions = np.arange(3000, dtype=np.float32), np.arange(3000, dtype=np.int32) % 3
    agree(lambda x, u, i: [scatter(x, u, [i], add) for add in (False, True)], np.ones(4, "f"), updates, positions)


def test_bitcasts(agree):
    for real, whole in (("float16", "int16"), ("float32", "uint32"), ("float64", "int64")):
        agree(lambda x, whole=whole: [e.bitcast(x, DTYPES[whole])], np.array([-1.5, np.inf, 0], real))
