"""Each op and function that is defined in Tensorlang gives what TensorFlow's own does."""

import math
import subprocess
import sys

import numpy as np
import pytest

import tensorlang
from tensorlang.api.export import export
from tensorlang.elaborate.library import declarations
from tensorlang.interop.tensorflow import registry

tf = pytest.importorskip("tensorflow")
v1 = tf.compat.v1
rng = np.random.default_rng(0)


def floats(*shape):
    return rng.normal(size=shape).astype(np.float32)


X, Y, CUBE, IMAGES, KERNEL = floats(3, 4) * 4, floats(3, 4), floats(2, 3, 4), floats(2, 7, 6, 4), floats(3, 2, 4, 6)
UNIT, POSITIVE = np.tanh(Y), abs(X) + 1
ODD = np.float32([0, -0.5, 1.5, 2.5, np.inf, -np.inf, np.nan])
A, B = np.int32([7, -7, 7, -7, 6, 0]), np.int32([2, 2, -2, -2, -3, 5])
P, Q = X > 0, Y > 0
LABELS, CHANNELS, PLACES = np.int32([3, 0, 1]), abs(floats(4)), np.int32([[1, 2], [0, 0]])
SHARES = POSITIVE / POSITIVE.sum(1, keepdims=True)
STEPS, ONES = [1, 2, 2, 1], [1, 1, 1, 1]


def each(names, *calls):
    return [(name, *call) for name in names.split() for call in calls]


# An array is an input at run time, a dict at the end holds keywords, and the rest is written into the program.
OPS = [
    *each("Abs Sign Neg Square Relu Relu6 Identity ZerosLike OnesLike Shape Size Rank", [X], [A]),
    *each("Exp Expm1 Sin Cos Tan Atan Sinh Cosh Tanh Asinh Erf Erfc Sigmoid Reciprocal StopGradient L2Loss", [X]),
    *each("Elu Selu LeakyRelu Softplus Softsign Softmax LogSoftmax", [X]),
    *each("Log Log1p Sqrt Rsqrt Acosh", [POSITIVE]),
    *each("Asin Acos Atanh", [UNIT]),
    *each("Floor Ceil Round Rint IsNan IsInf IsFinite", [ODD]),
    *each("Add AddV2 Sub Mul Div FloorDiv FloorMod Mod Maximum Minimum SquaredDifference", [X, Y[0]], [A, B]),
    *each("Less LessEqual Greater GreaterEqual Equal NotEqual", [A, np.int32([7, 0, 0, -7, 6, 1])]),
    *each("RealDiv Atan2 Pow", [POSITIVE, Y]),
    *each("DivNoNan MulNoNan", [ODD, np.float32([0, 1, 0, 2, 0, 1, 0])]),
    *each("BitwiseAnd BitwiseOr BitwiseXor", [A, B]),
    *each("LogicalAnd LogicalOr", [P, Q]),
    *each("Sum Prod Max Min Mean", [CUBE, [0, -1]], [CUBE, 1, True], [CUBE, []], [-abs(A), 0]),
    *each("All Any", [P, 1], [P, [0], True]),
    *each("ArgMax ArgMin", [CUBE, -1], [X, 0, tf.int32]),
    *each("Cumsum Cumprod", [X, 1], [X, 0, True], [X, 1, True, True]),
    *each("BatchMatMul BatchMatMulV2", [CUBE, CUBE, True], [CUBE, CUBE, False, True]),
    *each("Select SelectV2", [P, X, Y]),
    *each("MaxPool AvgPool", [IMAGES, [1, 3, 3, 1], STEPS, "SAME"], [IMAGES, STEPS, STEPS, "VALID"]),
    *each("TensorScatterAdd TensorScatterUpdate", [CUBE, PLACES, Y[:2]]),
    *each("Cast", [X, tf.int32], [A, tf.bool], [P, tf.float64]),
    *each("Squeeze", [floats(1, 3, 1)], [floats(1, 3, 1), [-1]]),
    *each("MirrorPad", [X, [[1, 2], [0, 3]], "REFLECT"], [X, [[1, 2], [0, 3]], "SYMMETRIC"]),
    *each("Range", [2, 11, 3], [5, 0, -2], [np.float32(0.5), np.float32(2), np.float32(0.25)]),
    *each("Conv2D", [IMAGES, KERNEL, STEPS, "SAME"], [IMAGES, KERNEL, ONES, "VALID", {"dilations": STEPS}]),
    *each(
        "StridedSlice",
        [CUBE, [0, -1, 1], [2, 0, 9], [1, -1, 2]],
        [CUBE, [0, 0, -1], [0, 0, 0], [1, 1, 1], {"ellipsis_mask": 2, "new_axis_mask": 1, "shrink_axis_mask": 4}],
        [CUBE, [1, 1], [1, 1], [1, -2], {"begin_mask": 2, "end_mask": 3}],
        [CUBE, [1], [1], [1]],
    ),
    ("Conv2D", IMAGES, KERNEL, STEPS, "EXPLICIT", {"explicit_paddings": [0, 0, 1, 2, 0, 1, 0, 0]}),
    ("Conv3D", floats(1, 4, 4, 4, 2), floats(2, 2, 3, 2, 3), [1, 1, 2, 1, 1], "SAME"),
    ("DepthwiseConv2dNative", IMAGES, floats(3, 3, 4, 2), STEPS, "SAME"),
    ("Conv2DBackpropInput", [2, 7, 6, 4], KERNEL, floats(2, 4, 3, 6), STEPS, "SAME"),
    ("FusedBatchNormV3", IMAGES, Y[0], Y[1], Y[2], CHANNELS, {"is_training": False}),
    ("BiasAdd", IMAGES, CHANNELS), ("BiasAdd", IMAGES, floats(7), "NCHW"), ("Select", P[:, 0], X, Y),
    ("SoftmaxCrossEntropyWithLogits", X, SHARES), ("SparseSoftmaxCrossEntropyWithLogits", X, LABELS),
    ("Invert", A), ("LogicalNot", P), ("Bitcast", X, tf.int32), ("CheckNumerics", X, "x"),
    ("Assert", np.array(True), ["why", X]), ("Xlogy", np.float32([0, 2]), np.float32([0, 3])), ("AddN", [X, Y, X]),
    ("ClipByValue", X, -1.0, 2.0), ("TopKV2", X, 2), ("MatMul", X, Y, True), ("MatMul", X, Y, False, True),
    ("Einsum", [X, CUBE], "ij,bkj->bik"), ("MatrixBandPart", CUBE, 1, -1), ("MatrixBandPart", X, 0, 1),
    ("Fill", [2, 3], np.array(1.5)), ("LinSpace", 1.0, 2.0, 5), ("OneHot", A, 7, 2.0, -1.0, 0),
    ("Reshape", CUBE, [-1, 2]), ("EnsureShape", X, [3, 4]), ("ExpandDims", X, -1), ("Transpose", CUBE, [2, 0, 1]),
    ("ReverseV2", CUBE, [0, 2]), ("BroadcastTo", X, [2, 3, 4]), ("Tile", X, [2, 3]), ("ConcatV2", [X, Y], -1),
    ("Concat", 0, [X, Y]), ("Pack", [X, Y], -1), ("Unpack", CUBE, 3, 1), ("Split", 1, X, 2),
    ("SplitV", X, [1, -1, 1], 1, 3), ("Pad", X, [[1, 0], [2, 3]]), ("PadV2", X, [[1, 0], [2, 3]], 7.0),
    ("Slice", CUBE, [1, 0, 1], [1, -1, 2]), ("GatherV2", CUBE, PLACES, 1), ("Gather", X, PLACES),
    ("GatherNd", CUBE, PLACES), ("ScatterNd", PLACES, Y[:2], [2, 3, 4]),
    ("UnsortedSegmentSum", X, np.int32([2, -1, 2]), 3),
]  # fmt: skip
FUNCTIONS = [
    *each("multiply subtract divide truediv div mod", [X, Y], [A, B]),
    *each("divide_no_nan multiply_no_nan", [X, Y * Q]),
    *each("reduce_sum reduce_prod reduce_mean reduce_max reduce_min", [Y], [X, {"reduction_indices": [1]}]),
    *each("reduce_logsumexp reduce_variance reduce_std", [X], [X, 0, True]),
    *each("reduce_all reduce_any", [P], [P, 0]),
    *each("argmax argmin", [X], [X, 1]),
    *each("negative to_int32 to_int64 to_float to_double zeros_like ones_like transpose silu gelu", [X]),
    *each("softmax log_softmax l2_normalize expand_dims", [X, 0]),
    *each("zeros ones", [[2, 3]], [[2], tf.int64]),
    *each("constant convert_to_tensor", [[[1, 2], [3, 4]]], [3, tf.float64]),
    *each("concat stack", [[X, Y], 1]),
    *each("split", [X, 2, 1], [X, [1, 2]]),
    *each("range", [4], [1, 7, 2]),
    *each("softmax_cross_entropy_with_logits sigmoid_cross_entropy_with_logits", [{"labels": SHARES, "logits": X}]),
    ("sparse_softmax_cross_entropy_with_logits", {"labels": LABELS, "logits": X}),
    ("constant", 0.1, {"shape": [2, 3]}), ("top_k", X, 2), ("band_part", X, 0, -1), ("logical_xor", P, Q),
    ("matmul", CUBE, Y, {"transpose_b": True}), ("einsum", "ij,kj->ik", X, Y), ("tensordot", CUBE, X, 2),
    ("cast", X, tf.int8), ("eye", 2, 3), ("one_hot", LABELS, 5), ("one_hot", LABELS, 5, 3, 1), ("where", P, X, Y),
    ("squeeze", floats(1, 3, 1), 0), ("reverse", X, [1]), ("unstack", X), ("pad", X, [[1, 1], [0, 2]], "REFLECT"),
    ("pad", A, [[1, 1]]), ("gather", X, LABELS, {"axis": 1}), ("conv2d", IMAGES, KERNEL, 2, "VALID"),
    ("depthwise_conv2d", IMAGES, KERNEL, ONES, "VALID"), ("max_pool", IMAGES, 2, 2, "SAME"),
    ("conv2d_transpose", floats(2, 4, 3, 6), KERNEL, [2, 7, 6, 4], 2), ("embedding_lookup", X, PLACES),
    ("moments", CUBE, [0, 1]), ("batch_normalization", X, Y[0], CHANNELS, Y[1], Y[2], 0.001),
]  # fmt: skip
DRAWS = [
    *each("RandomUniform RandomStandardNormal TruncatedNormal", [[20000], tf.float32]),
    *each("random_uniform random_normal truncated_normal", [[20000], 1.0, 3.0]),
    ("RandomUniformInt", [20000], -2, 3),
    ("dropout", np.ones(20000, np.float32), 0.8),
]


def ours(name, *args, backend="reference"):
    arrays = []

    def written(value):
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return f"x{len(arrays)}"
        if isinstance(value, dict):
            return ", ".join(f"{key}: {written(entry)}" for key, entry in value.items())
        if isinstance(value, list):
            return "{" + ", ".join(map(written, value)) + "}"
        if isinstance(value, tf.DType):
            return f"tf.{value.name}"
        return f'"{value}"' if isinstance(value, str) else str(value).lower()

    call = f"tf.{name}({', '.join(map(written, args))})"
    inputs = ", ".join(f"x{i + 1}" for i in range(len(arrays)))
    result = tensorlang.compile(f"func f({inputs}) {{ emit {call} }}", backend=backend).f(*arrays)
    several = isinstance(result, tensorlang.TensorList | tensorlang.TensorMap)
    entries = result.values() if isinstance(result, tensorlang.TensorMap) else result
    return [np.asarray(x) for x in (entries if several else [result]) if x is not None]


def theirs(name, *args):
    args, keywords = (args[:-1], args[-1]) if isinstance(args[-1], dict) else (args, {})
    if name[0].isupper():
        function = getattr(tf.raw_ops, name).__wrapped__
    else:
        function = next(getattr(m, name) for m in (v1, v1.nn, tf.nn, tf.math, tf.linalg) if hasattr(m, name))
    return [np.asarray(x) for x in tf.nest.flatten(function(*args, **keywords)) if x is not None]


def test_the_tables_cover_every_definition():
    public = {name for name in declarations("tf") if not name.startswith("_")}
    assert {case[0] for case in OPS + FUNCTIONS + DRAWS} == public
    assert len(public) >= 150


@pytest.mark.parametrize("case", OPS + FUNCTIONS, ids=lambda case: case[0])
def test_values_types_and_shapes(case, monkeypatch):
    monkeypatch.setattr("tensorlang.interop.tensorflow.namespace._run_in_tensorflow", None)
    found, expected = ours(*case), theirs(*case)
    assert len(found) == len(expected)
    documented = 3 if case[0] == "FusedBatchNormV3" else None  # the rest is scratch space
    for a, b in zip(found[:documented], expected):
        np.testing.assert_allclose(a, b, rtol=2e-5, atol=2e-5, strict=True)


@pytest.mark.parametrize("case", DRAWS, ids=lambda case: case[0])
def test_draws_have_the_same_distribution(case):
    tf.random.set_seed(0)
    (found,), (expected,) = ours(*case), theirs(*case)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    for point in np.quantile(expected, np.linspace(0, 1, 41)):
        assert (found <= point).mean() == pytest.approx((expected <= point).mean(), abs=0.02)


@pytest.mark.parametrize(
    "call",
    [
        *(f"{name}(<2>, seed: 0)" for name in ("random_uniform", "random_normal", "truncated_normal")),
        *(f"{name}(<2>, seed: 1)" for name in ("RandomUniform", "RandomStandardNormal", "TruncatedNormal")),
        "RandomUniformInt(<2>, 0, 5, seed2: 1)",
        "dropout([1.0], rate: 0.5, seed: 1)",
    ],
)
def test_a_seed_for_one_draw_is_refused(call):
    with pytest.raises(tensorlang.CompileError, match="cannot have a seed of its own"):
        tensorlang.compile(f"x = tf.{call}")


def test_definitions_name_their_arguments_as_the_registry_does():
    module = tensorlang.compile("m = tf")._namespace.get("m")
    for name in {case[0] for case in OPS + DRAWS if case[0][0].isupper()}:
        binding, ours = registry.bindings()[name], list(module.native(name).defaults)[:-1]
        assert ours == binding.parameters, name


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
def test_erfc_is_accurate_where_it_is_small(dtype, tolerance):
    x = np.linspace(-3, 8, 111).astype(dtype)
    np.testing.assert_allclose(ours("Erfc", x)[0], list(map(math.erfc, x)), rtol=tolerance)


@pytest.mark.parametrize(
    "case",
    [
        *each("range", [0.0, 0.9, 0.3], [0.0, 2.1, 0.7], [1.0, 1.3, 0.1], [2.1, 0, -0.3], [2.5]),
        *each("range", [0.0, 1.0, 0.1, tf.float64], [0, 3, 1, tf.float32]),
        *each("divide", *([dtype([1]), dtype([3])] for dtype in (np.uint16, np.uint32, np.uint64))),
        *each("Mean", [np.uint8([200, 200, 100]), 0], [np.int8([-100] * 200), 0], [np.int32([2**30] * 4), 0]),
        *each("Mean", [np.uint64([2**63, 2]), 0], [np.int32([]), 0]),
        ("FloorDiv", np.float32([1, 6, 1, np.inf]), np.float32([0.1, 0.2, -np.inf, 2])),
        ("L2Loss", np.float16([200, 200])),
        ("sigmoid_cross_entropy_with_logits", {"labels": np.ones(4), "logits": np.float64([40, 20, 0, -20])}),
    ],
    ids=lambda case: case[0],
)
def test_corners_of_rounding_and_overflow(case):
    (found,), (expected,) = ours(*case), theirs(*case)
    tolerance = 8 * np.finfo(expected.dtype).eps if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(found, expected, rtol=tolerance, strict=True)


def test_sigmoid_cross_entropy_has_its_slope_at_0():
    module = tensorlang.compile("slope = grad[func(x) { emit tf.nn.sigmoid_cross_entropy_with_logits(0.25, x) }]")
    assert float(module.slope(0.0)) == 0.5 - 0.25


def test_channels_may_come_first():
    first = IMAGES.transpose(0, 3, 1, 2)
    (found,) = ours("Conv2D", first, KERNEL, [1, 1, 2, 1], "SAME", {"data_format": "NCHW"})
    (expected,) = theirs("Conv2D", IMAGES, KERNEL, [1, 2, 1, 1], "SAME")
    np.testing.assert_allclose(found.transpose(0, 2, 3, 1), expected, atol=1e-4)


WITHOUT_TENSORFLOW = """
import sys
sys.modules["tensorflow"] = None
import tensorlang
m = tensorlang.compile('''
import (
  flow "tensorflow:"
  nn "tensorflow:nn"
)
var w = tf.truncated_normal[shape: <5, 5>, stddev: 0.1]()
tf.Assert(tf.reduce_max(tf.abs(w)) <= 0.2, {"too wide", w})
func loss(x) { emit flow.reduce_sum(nn.relu(tf.MatMul[transpose_b: true](x, tf.identity(x)))) }
slope = grad[loss]
print(tf.to_int32(2.7), tf.reshape([1, 2, 3, 4], {-1, 2}).shape, tf.nn.bias_add([[1.0]], [2.0]).dtype == tf.float32)
''')
print(m.slope([[1.0, 2.0]]).tolist())
try:
    tensorlang.compile("tf.Svd([[1.0]])")
except tensorlang.CompileError as error:
    print(error)
"""


def test_definitions_need_no_tensorflow():
    run = subprocess.run([sys.executable, "-c", WITHOUT_TENSORFLOW], capture_output=True, text=True)
    assert run.stdout.splitlines()[:2] == ["2 <2, 2> true", "[[2.0, 4.0]]"], run.stderr
    assert 'pip install ".[tensorflow]"' in run.stdout


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("tf.matmull", "did you mean `MatMul`"),
        ("tf.reshape[shape: <2>]([1, 2], shape: <2>)", "`shape` of `tf.Reshape` is given twice"),
        ("tf.reduce_sum([1], axes: 0)", "did you mean `axis`"),
        ("tf.Neg(1, 2)", "takes at most 1"),
        ('tf.Assert(1 > 2, {"why", 3})', "assertion failed: why 3"),
        ('import "tensorflow:abs"', "is not a module"),
        ("tf.cast(1, 3)", "`dtype` of `tf.cast` must be an element type"),
        ("tf.zeros({2}, exp)", "`dtype` of `tf.zeros` must be an element type"),
        ("tf.one_hot([0.5], 2)", "Integral"),
        ("tf.nn.dropout([1.0], 50)", "at most 1, not 50"),
        ("tf.nn.dropout([1.0], rate: 1)", "above 0"),
        ("tf.nn.conv2d(ones(<1, 2, 2, 1>))", "needs a `filter`"),
        ("tf.concat(0, {[1], [2]})", "the list of tensors comes first"),
        ("tf.nn.sparse_softmax_cross_entropy_with_logits([[0], [1]], eye(2))", "the labels must be <2> not <2, 1>"),
        ("tf.nn.sigmoid_cross_entropy_with_logits([[0.0], [1]], [1.0, 2])", "the labels must be <2> not <2, 1>"),
        ("tf.IdentityReader()", "has removed it .Use IdentityReaderV2"),
        ("tf.add_n({})", "nothing to add"),
        ("tf.expand_dims([1])", "needs an `axis`"),
    ],
)
def test_errors(program, message):
    with pytest.raises(tensorlang.Error, match=message):
        tensorlang.compile(program)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("tf.add({1, 2}, {3, 4})", [4, 6]),
        ("tf.add(zeros(<2, 3>).shape, <1, 1>)", [3, 4]),
        ("tf.add_n({{1, 2}, {3, 4}})", [4, 6]),
        ("tf.reduce_mean({1.0, 2.0})", 1.5),
        ("tf.matmul({{1.0, 2}}, {{1.0}, {2.0}})", [[5]]),
        ('tf.cast(2.5, "int32")', 2),
        ("tf.where([true, false], [[1, 2], [3, 4]], [[5, 6], [7, 8]])", [[1, 2], [7, 8]]),
        ("tf.where([true, false], ones(<2, 2>), zeros(<2, 2>))", [[1, 1], [0, 0]]),
        ("tf.where([true, false], ones(<2, 2>), 0)", [[1, 0], [1, 0]]),
        ("tf.Real(tf.where([true, false], tf.Complex(ones(<2, 2>), 1), tf.Complex(eye(2), 1)))", [[1, 1], [0, 1]]),
        ("tf.expand_dims([1, 2], dim: 1)", [[1], [2]]),
        ("tf.squeeze([[1]], squeeze_dims: {0})", [1]),
    ],
)
def test_arguments_as_tensorflow_1_reads_them(expression, expected):
    assert np.asarray(tensorlang.compile(f"y = {expression}").y).tolist() == expected


def test_checks_of_shapes_pass_for_named_sizes(tmp_path):
    module = tensorlang.compile("""
        func F(x float32<n, 3>, labels int32<n>) {
          emit rows = tf.where(labels > 0, x, -x)
          emit sparse = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, x)
          emit mean = tf.reduce_mean(labels + 2)
          emit places = tf.range(n, dtype: float32)
          emit sigmoid = tf.nn.sigmoid_cross_entropy_with_logits(x, x)
        }""")
    export(module, "savedmodel", tmp_path / "saved")
    loaded = tf.saved_model.load(str(tmp_path / "saved"))
    found = loaded.signatures["F"](x=tf.ones([2, 3]), labels=tf.constant([0, 1]))
    np.testing.assert_array_equal(found["rows"], [[-1] * 3, [1] * 3])
    assert (found["mean"].numpy(), found["places"].numpy().tolist()) == (2, [0, 1])
    np.testing.assert_allclose(found["sparse"], np.log([3, 3]), rtol=1e-6)
