"""Ops that run in TensorFlow: their values, shapes, effects, gradients and exports."""

import re
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest

import tensorlang
from tensorlang.elaborate.library import declarations

tf = pytest.importorskip("tensorflow")
rng = np.random.default_rng(0)
X = rng.normal(size=(4, 4)).astype(np.float32)
IMAGE = rng.integers(0, 256, (6, 4, 3)).astype(np.uint8)
PRELUDE = """
square = x @ x.transposed() + eye(4)
pictures = float32(image).expanded(at: 0) / 255
"""
SQUARE, PICTURES = X @ X.T + np.eye(4, dtype=np.float32), IMAGE[None].astype(np.float32) / 255

OTHERS = [
    ("tf.FFT(tf.Complex(x, 1))", np.fft.fft(X + 1j)),
    ("tf.Real(tf.IFFT2D(tf.FFT2D(tf.cast(x, tf.complex64))))", X),
    ("tf.ComplexAbs(tf.RFFT(x, {4}))", abs(np.fft.rfft(X))),
    ("tf.Imag(tf.multiply(tf.Conj(tf.Complex(x, 2)), 3))", np.full((4, 4), -6)),
    ("tf.Svd(x):s", np.linalg.svd(X)[1]),
    ("tf.Svd(x, compute_uv: false):s", np.linalg.svd(X)[1]),
    ("tf.Real(tf.reduce_sum(tf.constant(2, tf.complex64, <3>)))", 6),
    ('tf.StringLength(tf.concat({tf.constant({"a", "bc"}), tf.constant("def", shape: <2>)}, 0))', [1, 2, 3, 3]),
    ("tf.FusedBatchNormV3(pictures, ones(<3>), zeros(<3>), {}, {}):batch_mean", PICTURES.mean((0, 1, 2))),
    ("abs(tf.qr(x):r)", abs(np.linalg.qr(X)[1])),
    ("tf.Cholesky(square)", np.linalg.cholesky(SQUARE)),
    ("tf.linalg.inverse(square)", np.linalg.inv(SQUARE)),
    ("tf.MatrixDeterminant(x)", np.linalg.det(X)),
    ("tf.MatrixSolve(square, x)", np.linalg.solve(SQUARE, X)),
    ("tf.SelfAdjointEigV2(square):e", np.linalg.eigvalsh(SQUARE)),
    ("tf.Lgamma([1.0, 5.0])", np.log([1, 24])),
    ("tf.Digamma(1.0)", -np.euler_gamma),
    ("tf.Zeta(2, 1)", np.pi**2 / 6),
    ("tf.Bucketize[boundaries: {0, 1}](x)", np.digitize(X, [0, 1])),
    ("tf.Roll(x, 1, 0)", np.roll(X, 1, 0)),
    ("tf.InvertPermutation([2, 0, 1])", [1, 2, 0]),
    ("tf.IdentityN({x, 3})[1]", 3),
    ("tf.GatherV2(x, [1, 0, 3, 2], 1, batch_dims: 1)", X[range(4), [1, 0, 3, 2]]),
    ('tf.StringUpper(tf.StringJoin({"a", "b"}, separator: "-"))', b"A-B"),
    ("tf.strings.length(tf.AsString([1, 200]))", [1, 3]),
    ('tf.StringToNumber({"1.5", "2"})', [1.5, 2]),
    ('tf.RegexFullMatch(tf.Substr({"hello", "world"}, 1, 2), "e.")', [True, False]),
    ('tf.DecodeBase64(tf.EncodeBase64("é"))', "é".encode()),
    ('tf.Equal({"a", "b"}, "a")', [True, False]),
    ("tf.image.resize_nearest_neighbor(pictures, <3, 2>)", PICTURES[:, ::2, ::2]),
    ("tf.ResizeBilinear(pictures, {3, 2})", PICTURES[:, ::2, ::2]),
    ("tf.HSVToRGB(tf.RGBToHSV(pictures))", PICTURES),
    ("tf.SpaceToDepth(pictures, 2)[0, 0, 0]", PICTURES[0, :2, :2].ravel()),
    ("let y uint8<6, 4, 3> = tf.DecodePng(tf.EncodePng(image))", IMAGE),
    ("let y int32<2> = tf.Unique(int32(x[0] * 0) + [5, 5, 2, 5]):y", [5, 2]),
    ("q = tf.QuantizeV2([0.0, 51.0], 0, 255, tf.quint8); tf.Dequantize(q:0, q:1, q:2)", [0, 51]),
    (
        """q = tf.FIFOQueueV2[component_types: {float32, int32}, shapes: {<4>, <>}]()
        for i in 0..3 { tf.QueueEnqueueV2(q, {x[i], i}) }
        tf.QueueDequeueV2(q, {float32, int32})
        let row float32<4> = tf.QueueDequeueV2(q, {float32, int32})[0]
        row + tf.QueueSizeV2(q)""",
        X[1] + 1,
    ),
    (
        """table = tf.MutableHashTableV2(tf.string, int64)
        tf.LookupTableInsertV2(table, {"a", "b"}, int64([1, 2]))
        let found int64<2> = tf.LookupTableFindV2(table, {"b", "c"}, int64(-1))""",
        [2, -1],
    ),
    (
        """v = tf.VariableV2(<4>, float32)
        tf.Assign(v, x[0]); tf.AssignAdd(v, x[1])
        tf.Neg(v)""",
        -X[0] - X[1],
    ),
]


def test_there_are_thirty_others():
    used = {name for body, _ in OTHERS for name in re.findall(r"tf\.([A-Z]\w+)", body)}
    assert len(used - set(declarations("tf"))) >= 30


@pytest.mark.parametrize(("body", "expected"), OTHERS, ids=[body[:30] for body, _ in OTHERS])
def test_others_run(body, expected):
    found = tensorlang.compile(f"func f(x, image) {{ {PRELUDE}{body}\n emit ^ }}", backend="reference").f(X, IMAGE)
    if isinstance(expected, bytes):
        assert found == expected
    else:
        np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-4, atol=1e-4)


def test_shapes_that_depend_on_data_and_opaque_values_at_the_top_level(capsys):
    tensorlang.compile(
        """
        func distinct(x) { emit tf.Unique(x):y }
        print(tf.where(random.uniform(<3>) < [2, -1, 2]).shape, tf.Unique([3, 3, 1]):y * 2)
        y = distinct(random.integers(<5>, below: 1))
        words = tf.StringSplit({"a bc"}, " "):values
        first = tf.FIFOQueueV2({int32}); second = tf.FIFOQueueV2({int32})
        tf.QueueEnqueueV2(first, {7})
        print(y + 1, words, tf.StringLength(words), tf.QueueSizeV2(second), tf.QueueDequeueV2(first, {int32})[0] + 1)
        """
    )
    assert capsys.readouterr().out == "<2, 1> [6, 2]\n[1] [a, bc] [1, 2] 0 8\n"


def test_opaque_values_pass_through_loops_and_conditions(backend):
    program = """func f(n) {
      r = for i in 0..n; s = tf.AsString(n) { emit s = if i % 2 == 0 { tf.StringJoin({s, tf.AsString(i)}) } else { s } }
      emit r:s
    }"""
    assert tensorlang.compile(program, backend=backend).f(5) == b"5024"


def test_a_named_value_outlasts_many_others(monkeypatch):
    monkeypatch.setattr("tensorlang.interop.tensorflow.opaque._recent", OrderedDict())
    monkeypatch.setattr("tensorlang.interop.tensorflow.opaque.MOST_IN_FLIGHT", 8)
    m = tensorlang.compile(
        """kept = tf.AsString(7)
        func churn(x) { emit (for i in 0..20; n = x { emit n = n + tf.StringLength(tf.AsString(i)) }):n }
        func early(x) { emit tf.StringJoin({tf.AsString(x), tf.AsString(churn(x))}) }
        total = churn(0)""",
        backend="reference",
    )
    assert (m.kept, int(m.total)) == (b"7", 30)
    with pytest.raises(tensorlang.RunError, match="cannot keep more than 8"):
        m.early(1)


def test_a_pure_op_runs_only_if_it_is_needed_and_an_effect_always(backend):
    m = tensorlang.compile(
        """q = tf.FIFOQueueV2({float32})
        func f(x) { tf.MatrixInverse(x); tf.QueueEnqueueV2(q, {x}); emit tf.QueueSizeV2(q) }
        func g(x) { emit tf.MatrixInverse(x) }""",
        backend=backend,
    )
    singular = np.zeros((2, 2), np.float32)
    assert [int(m.f(singular)) for _ in range(2)] == [1, 2]
    with pytest.raises(tensorlang.RunError, match=r"`tf.MatrixInverse` failed: Input is not invertible") as caught:
        m.g(singular)
    assert caught.value.frames[-1].line == 3


def test_gradients(backend):
    m = tensorlang.compile(
        """determinant = grad[func(x) { emit tf.MatrixDeterminant(x) }]
        energy = grad[func(x) { emit tf.ComplexAbs(tf.FFT(tf.Complex(x, 0))).squared().sum() }]
        second = grad[grad[func(x) { emit tf.Lgamma(x) }]]
        looped = grad[func(x) { emit (for i in 0..3; y = x { emit y = tf.Roll(y * y, 1, 0) }):y.sum() }]
        segments = grad[func(x, ids) { let y float32<2> = tf.SegmentSum(x, ids); emit y @ [2, 3] }]
        forward = func(x) { emit jvp[func(x) { emit tf.Lgamma(x) }](x, 2.0):tangent }""",
        backend=backend,
    )
    np.testing.assert_allclose(m.determinant(X), np.linalg.det(X) * np.linalg.inv(X).T, rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(m.energy(X[0]), 8 * X[0], rtol=1e-4)  # by Parseval's theorem
    np.testing.assert_allclose(m.second(1.0), np.pi**2 / 6, rtol=1e-5)
    np.testing.assert_allclose(m.looped(X[0]), 8 * X[0] ** 7, rtol=1e-4)
    assert m.segments(X[0], [0, 1, 1, 1]).tolist() == [2, 3, 3, 3]
    np.testing.assert_allclose(m.forward(1.0), -2 * np.euler_gamma, rtol=1e-5)


def test_an_export_holds_the_very_nodes(tmp_path):
    from tensorlang.cli import main

    (tmp_path / "m.tl").write_text(
        """func energy(x) { emit tf.ComplexAbs(tf.FFT(tf.Complex(x, x))).squared().sum() }
        func Predict(x float32<n, 4>) {
          emit rolled = tf.Roll(x, 1, 0) + x
          emit letters = tf.StringLength(tf.StringJoin({"ab", tf.AsString(x.shape[0])}))
          emit slope = grad[energy](x)
        }"""
    )
    with pytest.raises(SystemExit, match="0"):
        main(["build", str(tmp_path / "m.tl"), "--target", "savedmodel", "--output", str(tmp_path / "m")])
    model = tf.saved_model.load(str(tmp_path / "m"))
    function = model.signatures["Predict"]
    kinds = {operation.type for operation in function.graph.get_operations()}
    assert {"FFT", "IFFT", "Roll", "StringJoin"} <= kinds and not any("PyFunc" in kind for kind in kinds)
    result = function(x=X[:3])
    np.testing.assert_allclose(result["rolled"], np.roll(X[:3], 1, 0) + X[:3])
    np.testing.assert_allclose(result["slope"], 16 * X[:3], rtol=1e-4)
    assert int(result["letters"]) == 3


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("tf.Cholesky(int32([[1]]))", "`input` of `tf.Cholesky` cannot be int32"),
        ("tf.Igamma(float32(1), float64(1))", "`a` and `x` of `tf.Igamma` must have the same type"),
        (
            "tf.DynamicStitch({[0]}, {[1.0], [2.0]})",
            "`indices` and `data` of `tf.DynamicStitch` must have the same len",
        ),
        ("tf.SpaceToDepth(zeros(<1, 2, 2, 1>))", "missing arguments for `tf.SpaceToDepth`: `block_size`"),
        ("tf.SpaceToDepth(zeros(<1, 2, 2, 1>), 1)", "must be at least 2"),
        ('tf.Svd([[1.0]], compute_uv: "yes")', "must be of the kind bool"),
        ("tf.StringJoin(1)", "is a list"),
        ("tf.StringLength(1)", "must be string, not int32"),
        ("tf.Cholesky(zeros(<2, 3>))", "cannot take these arguments: Dimensions must be equal"),
        ("tf.While({1})", "its attribute `cond` is a TensorFlow function"),
        ("tf.Assign(1.0, 2.0)", "must be a reference"),
        ("let s <?> = tf.AsString([1])", "with every size known"),
        ("tf.AsString(1) + 1", "TensorFlow's string<>"),
        ("func f(x) { emit tf.Unique(x):y + 1 }; f(random.permutation(3))", "whose shape depends on the data"),
        ("func f(x) { let y int32<2> = tf.Unique(x):y; emit y }; f(random.permutation(3))", r"gave the shape <3>"),
        (
            "grad[func(x) { emit tf.StringToNumber(tf.AsString(x)) }](1.0)",
            "of `tf.StringToNumber` in TensorFlow",
        ),
        ("jvp[func(x) { emit tf.AdjustHue(x, 0.1) }](ones(<1, 1, 3>), ones(<1, 1, 3>))", "of `tf.AdjustHue` in"),
        ("vmap[func(x) { emit tf.Lgamma(x) }]([1.0, 2])", "cannot map over `tf.Lgamma` in TensorFlow"),
        ("grad[func(x) { emit (for s = x; s < 9 { emit s = s * tf.Lgamma(s) }):s }](4.0)", "repeat .*`tf.Lgamma` in"),
    ],
)
def test_errors(program, message):
    with pytest.raises(tensorlang.Error, match=message):
        tensorlang.compile(program)


MANUAL = (Path(__file__).parents[3] / "docs" / "tensorflow-ops.md").read_text("utf-8")


@pytest.mark.parametrize("text", re.findall(r"(?s)```tensorlang\n(.*?)```", MANUAL), ids=lambda text: text[:20])
def test_the_manual(text, capsys):
    tensorlang.compile(text)
    assert capsys.readouterr().out.splitlines() == re.findall(r"// prints: (.*)", text)
