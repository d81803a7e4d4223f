"""`tensorlang build`: a trained LeNet gives the same predictions in a process that has only TensorFlow."""

import subprocess
import sys

import numpy as np
import pytest

import tensorlang
from tensorlang.cli import main

MODEL = """
func scaled(images uint8<n, 28, 28, 1>) { emit images / 255 }
lenet = scaled
  -> nn.Conv2D[inputs: 1, outputs: 4, size: 5] -> nn.relu -> nn.maxPool
  -> nn.Conv2D[inputs: 4, outputs: 8, size: 5] -> nn.relu -> nn.maxPool
  -> nn.flatten -> nn.Dense[inputs: 7 * 7 * 8, outputs: 10]
func Predict(images uint8<n, 28, 28, 1>) {
  assert(n > 0, "no images")
  emit logits = lenet(images)
}
"""
TRAINER = """
func loss(images uint8<n, 28, 28, 1>, labels Integral<n>) { emit loss = nn.crossEntropy(lenet(images), labels) }
Learn = train.Adam[loss: loss, rate: 0.003]
"""
DATA = """
digits = data.mnistSample()
images = digits:trainImages[..100]
labels = int32(digits:trainLabels[..100])
func save[path]() { data.save(path) }
"""
CONSUMER = """
import sys
sys.modules["tensorlang"] = None
import numpy as np, tensorflow as tf

images, labels, logits = np.load("expected.npz").values()

def check(predict):
    for batch in (1, 100):
        np.testing.assert_allclose(predict(images[:batch]), logits[:batch], atol=1e-4)

for path in ("model.meta", "model.pbtxt"):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.compat.v1.train.import_meta_graph(path)
        session.run(tf.compat.v1.global_variables_initializer())
        check(lambda x: session.run("Predict/logits:0", {"Predict/images:0": x}))

model = tf.saved_model.load("saved")
for name in ("Predict", "serving_default"):
    check(lambda x: model.signatures[name](images=tf.constant(x))["logits"])
    runner = tf.lite.Interpreter("model.tflite").get_signature_runner(name)
    check(lambda x: runner(images=x)["logits"])
learn = model.signatures["Learn"]
np.save("losses.npy", [learn(images=tf.constant(images), labels=tf.constant(labels))["loss"] for _ in range(5)])
"""


def build(*words):
    with pytest.raises(SystemExit) as exit:
        main(["build", *words])
    return exit.value.code


def test_a_trained_model_runs_with_only_tensorflow(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    module = tensorlang.compile(MODEL + TRAINER + DATA)
    images, labels = np.asarray(module.images), np.asarray(module.labels)
    for _ in range(10):
        module.Learn(images, labels)
    module.save.bind(path="trained")()
    np.savez("expected.npz", images, labels, module.Predict(images))
    losses = [float(module.Learn(images, labels)) for _ in range(5)]

    (tmp_path / "both.tl").write_text(MODEL + TRAINER)
    (tmp_path / "predict.tl").write_text(MODEL)
    for file, target, output in [
        ("both.tl", "savedmodel", "saved"),
        ("both.tl", "metagraph", "model.meta"),
        ("predict.tl", "metagraph", "model.pbtxt"),
        ("predict.tl", "litert", "model.tflite"),
    ]:
        assert build(file, "--target", target, "--output", output, "--restore", "trained") == 0
    assert "predict.tl:8:" in capsys.readouterr().err  # the assertion that LiteRT lacks
    text = (tmp_path / "model.pbtxt").read_text()
    assert all(f'op: "{kind}"' in text for kind in ("Conv2D", "BiasAdd", "Relu", "MaxPool", "MatMul"))

    run = subprocess.run([sys.executable, "-c", CONSUMER], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
    np.testing.assert_allclose(np.load("losses.npy"), losses, rtol=1e-2)
    assert losses[-1] < losses[0]


def test_nothing_else_is_overwritten(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "f.tl").write_text(source := "func F(x float32<>) { emit x }")
    assert build("f.tl", "--target", "metagraph", "--output", "f.tl") == 2
    assert build("f.tl", "--target", "savedmodel", "--output", ".") == 1
    assert "neither a SavedModel" in capsys.readouterr().err
    assert [file.read_text() for file in tmp_path.iterdir()] == [source]
