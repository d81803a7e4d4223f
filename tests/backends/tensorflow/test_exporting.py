"""Exported graphs: their sizes, control flow, text and errors, judged by TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from ir_helpers import program_of

import tensorlang
from tensorlang.api.export import export
from tensorlang.backends.tensorflow import files
from tensorlang.backends.tensorflow.operations import operation
from tensorlang.ir import TensorType
from tensorlang.ir.ops.effects import host_call, start
from tensorlang.ir.types import float32

SOURCE = """func Scan(xs float32<n, ?>, limit float32<>) {
  r = for t in 0..n; total = 0.0 {
    emit total = if total < limit { total + xs[t].sum() } else { total }
    yield totals = total
  }
  emit totals = r:totals
}
func Pair(a float32<n>, b float32<2 * n + 1>) { emit concat({a, b}, axis: 0).mean() }
func Say(x int32<>) {
  print("{} %s", x)
  assert(x > 0, "{} is", x)
}"""


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model"
    export(tensorlang.compile(SOURCE, path="model.tl"), "savedmodel", path)
    return tf.saved_model.load(str(path))


@pytest.mark.parametrize("rows", [0, 1, 4])
def test_loops_serve_any_size(loaded, rows):
    found = loaded.signatures["Scan"](xs=tf.ones((rows, 2)), limit=tf.constant(3.0))
    assert found["totals"].numpy().tolist() == [2, 4, 4, 4][:rows]


def test_sizes_must_agree(loaded):
    assert loaded.signatures["Pair"](a=tf.fill([1], 4.0), b=tf.zeros(3))["result"] == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"2 \* n \+ 1 is 3, not 5.*model.tl:8"):
        loaded.signatures["Pair"](a=tf.ones(1), b=tf.ones(5))


def test_text_stays_text(loaded, capfd):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\{\} is -2 \(at model.tl:11:\d+ in Say\)"):
        loaded.signatures["Say"](x=tf.constant(-2))
    assert capfd.readouterr().out == "{} %s -2\n"


@pytest.mark.parametrize(
    "layers",
    [
        "nn.Conv2D[inputs: 1, outputs: 8, size: 3] -> nn.relu -> nn.maxPool",
        "nn.Conv2D[inputs: 1, outputs: 8, size: 3] -> nn.relu",
        "nn.flatten -> nn.Dense[inputs: 64, outputs: 8] -> nn.relu",
    ],
)
def test_nan_survives_the_optimisers(tmp_path, layers):
    module = tensorlang.compile(f"f = {layers}\nfunc F(x float32<n, 8, 8, 1>) {{ emit f(x) }}", backend="reference")
    export(module, "savedmodel", tmp_path)
    model, x = tf.saved_model.load(str(tmp_path)), np.ones((2, 8, 8, 1), np.float32)
    x[0, 3, 3] = np.nan
    expected = np.asarray(module.F(x))
    assert np.isnan(expected).any()
    np.testing.assert_allclose(model.signatures["F"](x=tf.constant(x))["result"], expected, atol=1e-5)


def test_a_host_function_can_supply_its_node(tmp_path):
    class Gamma:
        def tensorflow_node(self, x):
            return operation("Lgamma", x)

    program = program_of(lambda x: host_call(start(), Gamma(), [x], [x.type]), TensorType(float32))
    files.savedmodel({"F": files.Entry(program, ["x"], ["y"])}, tmp_path)
    model = tf.saved_model.load(str(tmp_path))
    assert model.signatures["F"](x=tf.constant(5.0))["y"].numpy() == pytest.approx(np.log(24))


@pytest.mark.parametrize(
    ("source", "words", "line"),
    [
        ("func F(x) { emit x }", "needs a type and a shape", 1),
        ("func F(i int32<>) {\n progress(i, 3)\n}", "runs Python", 2),
        ("func F[k](x int32<>) { emit x * k }", "attributes", 1),
    ],
)
def test_refusals_name_their_line(tmp_path, source, words, line):
    with pytest.raises(tensorlang.CompileError, match=words) as caught:
        export(tensorlang.compile(source), "savedmodel", tmp_path / "out")
    assert caught.value.frames[-1].line == line
    assert not (tmp_path / "out").exists()
