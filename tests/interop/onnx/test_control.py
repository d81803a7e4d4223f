"""If, Loop, Scan, a model's own functions, and inputs that decide shapes."""

import numpy as np
import pytest
from onnx_helpers import assert_agrees, floats, model, saved

import tensorlang

IF = """(float[n] x) => (float[n] y) {
  total = ReduceSum <keepdims = 0> (x)
  zero = Constant <value_float = 0.0> ()
  positive = Greater(total, zero)
  y = If(positive) <
    then_branch = a () => (float[n] scaled) { scaled = Mul(x, w) },
    else_branch = b () => (float[n] negated) { negated = Neg(x) }
  >
}"""
WHILE = """(float[3] x, int64 most) => (float[3] y) {
  yes = Constant <value = bool {1}> ()
  y = Loop(most, yes, x) <body = b (int64 i, bool going, float[3] v) => (bool more, float[3] next) {
    next = Mul(v, w)
    size = ReduceL1 <keepdims = 0> (next)
    limit = Constant <value_float = 100.0> ()
    more = Less(size, limit)
  }>
}"""
STACKING = """(float[n, 3] x) => (float[3] y, float[n, 3] sums) {
  shape = Shape(x)
  zero = Constant <value_int = 0> ()
  count = Gather(shape, zero)
  y, sums = Loop(count, "", w) <body = b (int64 i, bool going, float[3] v) => (bool more, float[3] next, float[3] out) {
    row = Gather(x, i)
    next = Add(v, row)
    out = Identity(next)
    more = Identity(going)
  }>
}"""
GROWING = """(float[3] x) => (float[k] y) {
  count = Constant <value_int = 3> ()
  y = Loop(count, "", x) <body = b (int64 i, bool going, float[p] v) => (bool more, float[q] next) {
    next = Concat <axis = 0> (v, w)
    more = Identity(going)
  }>
}"""
SCAN = """(float[3, n] x) => (float[3] y, float[3, n] states) {
  y, states = Scan(w, x) <
    num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [-1],
    scan_output_directions = [1],
    body = b (float[3] h, float[3] column) => (float[3] next, float[3] out) {
      sum = Add(h, column)
      next = Tanh(sum)
      out = Identity(next)
    }
  >
}"""
FUNCTIONS = """(float[3] x) => (float[3] y) {
  z = own.Leak <slope = 0.5> (x, w)
  y = own.Leak(z, w)
}
<domain: "own", opset_import: ["": 18]>
Leak <slope: float = 0.25> (a, b) => (c) {
  product = Mul(a, b)
  c = LeakyRelu <alpha: float = @slope> (product)
}"""
SEQUENCES = """(float[4, 3] x) => (float[3, 5] y) {
  rows = SplitToSequence <keepdims = 0> (x)
  one = Constant <value_int = 1> ()
  more = SequenceInsert(rows, w, one)
  y = ConcatFromSequence <axis = 1, new_axis = 1> (more)
}"""
W = np.float32([2, -3, 1.5])


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        (IF, [[np.float32([1, 2, 3])], [np.float32([1, -9, 3])]]),
        (WHILE, [[floats(3), np.array(most)] for most in (0, 2, 50)]),
        (STACKING, [[floats(4, 3)]]),
        (GROWING, [[floats(3)]]),
        (SCAN, [[floats(3, 5)]]),
        (FUNCTIONS, [[floats(3)]]),
        (SEQUENCES, [[floats(4, 3)]]),
    ],
    ids=["if", "while", "stacking", "growing", "scan", "functions", "sequences"],
)
def test_it_agrees_with_onnx_runtime(tmp_path, text, calls):
    path = saved(tmp_path, model(text, w=W))
    main = tensorlang.load(path).Main
    for arrays in calls:
        assert_agrees(main, path, *arrays)


def test_a_long_loop_is_not_unrolled(tmp_path):
    main = tensorlang.load(saved(tmp_path, model(STACKING, w=W))).Main
    np.testing.assert_array_equal(np.asarray(main(np.ones((5000, 3), np.float32))["y"]), W + 5000)


def test_gradients_go_through_a_loop_that_ends_on_the_data(tmp_path):
    saved(tmp_path, model(WHILE, w=W))
    source = """import net "model.onnx"
    func f(x) { emit net.Main(x, 50).sum() }
    func Slopes(x) { emit grad[f, wrt: variables[f]](x)["net.w"] }"""
    slopes = tensorlang.compile(source, roots=[tmp_path], backend="reference").Slopes(np.ones(3, np.float32))
    np.testing.assert_allclose(np.asarray(slopes), 4 * W**3)  # 16 + 81 + 5.06 is the first sum over 100


RESHAPE = "(float[n] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }"


def test_python_compiles_a_call_for_each_value_that_decides_a_shape(tmp_path):
    main = tensorlang.load(saved(tmp_path, model(RESHAPE))).Main
    for seed, shape in enumerate([(2, 3), (3, -1), (2, 3)]):
        x = floats(6, seed=seed)
        np.testing.assert_array_equal(np.asarray(main(x, np.int64(shape))), x.reshape(shape), strict=True)
    main.check(x, shape=[1, 6])
    assert np.asarray(main(shape=[6, 1], x=x)).shape == (6, 1)


def test_an_input_may_choose_the_one_branch_that_suits_the_shapes(tmp_path):
    text = """(float[n] x, bool[1] cached) => (float[n] y) {
      y = If(cached) <
        then_branch = a () => (float[n] u) { u = Add(x, w) }, else_branch = b () => (float[n] v) { v = Neg(x) }
      >
    }"""
    main = tensorlang.load(saved(tmp_path, model(text, w=W)), backend="reference").Main
    assert np.asarray(main([1, 2], [False])).tolist() == [-1, -2]
    with pytest.raises(tensorlang.CompileError, match="cannot broadcast"):
        main([1, 2], [True])


def test_a_program_must_know_a_value_that_decides_a_shape(tmp_path):
    saved(tmp_path, model(RESHAPE))
    source = """import net "model.onnx"
    func Known(x) { emit net.Main(x, [3, 2]) }
    func Unknown(x) { emit net.Main(x, int64(x[..2])) }"""
    module = tensorlang.compile(source, roots=[tmp_path], backend="reference")
    assert np.asarray(module.Known(floats(6))).shape == (3, 2)
    with pytest.raises(tensorlang.CompileError, match="the input `shape` of Reshape must be known at compile time"):
        module.Unknown(floats(600))
