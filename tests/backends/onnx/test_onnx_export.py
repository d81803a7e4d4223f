"""`build --target onnx`, as its user sees it."""

from pathlib import Path

import numpy as np
import pytest

import tensorlang
from tensorlang.api.export import export
from tensorlang.cli import main
from tensorlang.host.data import READERS

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
onnxruntime.set_default_logger_severity(3)

MNIST = Path(__file__).parents[3] / "examples" / "mnist.tl"


def opened(path):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    return lambda **inputs: dict(zip((y.name for y in session.get_outputs()), session.run(None, inputs)))


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def test_mnist(tmp_path):
    weights, path = str(tmp_path / "lenet.safetensors"), tmp_path / "a café" / "lenet.onnx"
    module, digits = tensorlang.load(MNIST), READERS["mnistSample"]()
    module.Main.bind(epochs=1, save=weights)()
    with pytest.raises(SystemExit) as exit:
        main(["build", str(MNIST), "--target", "onnx", "--restore", weights, "--output", str(path)])
    assert not exit.value.code
    predict, imported = opened(path), tensorlang.load(path)
    for batch in (1, 100):
        images = digits["testImages"][:batch]
        found = predict(images=images)["digit"]
        np.testing.assert_array_equal(found, module.Predict(images))
        np.testing.assert_array_equal(found, imported.Main(images))
    assert (found == digits["testLabels"][:100]).mean() > 0.85
    graph = onnx.load(path).graph
    kinds = [node.op_type for node in graph.node]
    assert [kinds.count(kind) for kind in ("Conv", "MaxPool", "MatMul", "Relu")] == [2, 2, 2, 3]
    assert set(module.variables) >= (named := {t.name for t in graph.initializer if t.name.startswith("lenet")})
    assert len(named) == 8
    assert [side[0].type.tensor_type.shape.dim[0].dim_param for side in (graph.input, graph.output)] == ["n", "n"]


PROGRAMS = {
    "attention": """
        layer = nn.MultiHeadAttention[width: 4, heads: 2, causal: true] -> nn.LayerNorm[channels: 4] -> nn.gelu
        func F(x float32<n, m, 4>) { emit y = layer(x) }""",
    "recurrence": """
        cell = nn.Dense[inputs: 4, outputs: 4]
        func F(x float32<n, m, 4>) {
          r = for t in 0..m; h = zeros(<n, 4>) { emit h = tanh(cell(h) + x[.., t]); yield states = h }
          emit last = r:h
          emit states = r:states
        }""",
    "control": """
        func F(x float32<n, m, 4>) {
          r = for y = x; steps = 0; y.squared().sum() < 100 {
            emit y = if steps % 2 == 0 { y * 2 } else { y + 1 / m }
            emit steps = steps + 1
          }
          emit y = r:y
          emit steps = r:steps
        }""",
    "gradient": """
        func f(x <n, m, 4>) { emit (for t in 0..3; h = x { emit h = sin(h @ x[0, 0..1].transposed()) + x }).sum() }
        func F(x float32<n, m, 4>) { emit g = grad[f](x) }""",
    "shapes": """
        func F(x float32<n, m, 4>) {
          emit joined = concat({x, x[.., 1..].reversed(alongAxes: 1)}, axis: 1).reshaped(to: <-1, 2>)
          emit order = x.argsort(alongAxis: 1)
          emit mean = x.mean(squeezingAxes: {0, 1})
          emit padded = pad(x, {{0, 0}, {1, 2}, {0, 0}}).cumulativeSum(alongAxis: 1)
        }""",
    "margins": """
        func F(x float32<n, m, 4>) {
          emit edge = pad(x, {0, {1, 2}, 1}, mode: "edge")
          emit reflect = pad(x, {0, {1, 2}, 1}, mode: "reflect")
          emit wrap = pad(x, {0, {1, 2}, 1}, mode: "wrap")
          emit top = x.topK(1, alongAxis: 1):values
          emit two = concat({x, x + 1}, axis: 1).topK(2, alongAxis: 1):indices
        }""",
    "nesting": """
        func F(x float32<n, m, 4>) {
          r = for i in 0..n; s = 0.0 {
            yield row = (for j in 0..m { yield z = if x[i, j, 0] > 0 { x[i, j] } else { x[0, 0] - j } }):z
            emit s = (for j in 0..i; t = s { emit t = t + x[j, 0, 0] }):t
          }
          emit table = r:row
          emit triangle = r:s
          emit doubled = vmap[func(r) { emit (for y = abs(r) + 0.1; y.sum() < 20 { emit y = y * 2 }):y }](x)
        }""",
    "pooling": """
        func F(x float32<n, m, 4>) {
          image = x.reshaped(to: <n * m, 2, 2, 1>)
          emit greatest = nn.maxPool(image, size: 3, strides: 1, padding: "SAME")
          emit mean = nn.averagePool(image, size: 2, strides: 1, padding: "SAME")
        }""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_named_sizes_stay_open_and_the_importer_reads_it_back(name, tmp_path):
    module, path = tensorlang.compile(PROGRAMS[name], backend="reference"), tmp_path / "f.onnx"
    export(module, "onnx", path)
    exported, imported = opened(path), tensorlang.load(path, backend="reference").Main
    for x in (floats(1, 1, 4), floats(3, 5, 4)):
        expected = module.F.named_outputs(x)
        for found in (exported(x=x), imported.named_outputs(x)):
            assert list(found) == list(expected)
            for key, value in expected.items():
                np.testing.assert_allclose(found[key], value, 1e-4, 1e-5)


def test_empty_axes(tmp_path):
    export(tensorlang.compile(PROGRAMS["recurrence"]), "onnx", tmp_path / "f.onnx")
    found = opened(tmp_path / "f.onnx")(x=floats(3, 0, 4))
    assert found["states"].shape == (0, 3, 4) and found["last"].tolist() == [[0] * 4] * 3


def test_a_size_is_worked_out_from_an_axis(tmp_path):
    export(tensorlang.compile("func F(x float32<2 * n + 1>) { emit y = range(n) }"), "onnx", tmp_path / "f.onnx")
    assert opened(tmp_path / "f.onnx")(x=floats(7))["y"].tolist() == [0, 1, 2]
    export(tensorlang.compile("func F(x float32<m, m + n>) { emit y = range(n) }"), "onnx", tmp_path / "f.onnx")
    assert opened(tmp_path / "f.onnx")(x=floats(3, 5))["y"].tolist() == [0, 1]


def test_several_entry_points_get_a_file_each_and_names_do_not_clash(tmp_path):
    source = "var y = 3.0\nfunc A(x float32<>) { emit x = x * y }\nfunc B(x float32<>) { emit z = y; emit y = x }"
    renamed, listed = export(tensorlang.compile(source), "onnx", tmp_path / "m.onnx")
    assert "`x.out`" in renamed and "m.A.onnx" in listed
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.A.onnx", "m.B.onnx"]
    assert opened(tmp_path / "m.A.onnx")(x=np.array(2, "f")) == {"x.out": 6}
    assert opened(tmp_path / "m.B.onnx")(x=np.array(2, "f")) == {"z": 3, "y": 2}


def test_checks_and_prints_are_left_out_with_a_warning(tmp_path):
    source = """func F(x float32<3>, i int32<>) {
      assert(i > 0, "small")
      r = for t in 0..2; y = x { print(y); emit y = y * 2 }
      emit y = r:y[i]
    }"""
    (warning,) = export(tensorlang.compile(source, path="f.tl"), "onnx", tmp_path / "f.onnx")
    assert all(f"f.tl:{line}:" in warning for line in (2, 3, 4))
    assert opened(tmp_path / "f.onnx")(x=np.array([1, 2, 3], "f"), i=np.array(9, "i")) == {"y": 12}


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("w = w + x", "an update of `w`"),
        ("x = x + random.uniform()", "keeps no random stream"),
        ("x = helper.f(x)", "cannot export this call"),
    ],
)
def test_what_a_graph_cannot_hold_is_refused_at_its_line(statement, message, tmp_path):
    (tmp_path / "helper.py").write_text("def f(x) -> float:\n    return x\n")
    source = f"""import "helper"; var w = 1.0
    func Good(x float32<>) {{ emit x * w }}
    func Bad(x float32<>) {{
      {statement}
      emit x
    }}"""
    with pytest.raises(tensorlang.CompileError, match=message) as caught:
        export(tensorlang.compile(source, roots=[tmp_path]), "onnx", tmp_path / "m.onnx")
    assert caught.value.frames[-1].line == 4 and not list(tmp_path.glob("*.onnx"))


def test_weights_that_the_file_cannot_hold_lie_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr("tensorlang.backends.onnx.files._LARGEST_PROTO", 10_000)
    source = "net = nn.Dense[inputs: 50, outputs: 70] -> nn.Dense[inputs: 70, outputs: 60]\n"
    module, x = tensorlang.compile(source + "func F(x float32<n, 50>) { emit y = net(x) }"), floats(2, 50)
    export(module, "onnx", tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").stat().st_size < 2000 < (tmp_path / "m.onnx.data").stat().st_size
    np.testing.assert_allclose(opened(tmp_path / "m.onnx")(x=x)["y"], module.F(x), atol=1e-5)
    np.testing.assert_allclose(tensorlang.load(tmp_path / "m.onnx").Main(x), module.F(x), atol=1e-5)
