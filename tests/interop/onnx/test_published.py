"""Two published models agree with ONNX Runtime, and learn."""

import runpy
from pathlib import Path

import numpy as np
from onnx_helpers import floats, hub_file, peer, saved

import tensorlang

ROOT = Path(__file__).parents[3]
MINILM = "Xenova/all-MiniLM-L6-v2"
TUNING = """net = data.model("{path}")
func loss(labels, inputs...) {{ emit nn.crossEntropy({logits}, labels) }}
step = train.SGD[loss: loss, rate: 1e-5]"""


def check(path, logits, labels, *inputs):
    module = tensorlang.compile(TUNING.format(path=Path(path).as_posix(), logits=logits))
    (expected,) = peer(path, *inputs)
    np.testing.assert_allclose(np.asarray(module.net.Main(*inputs)), expected, rtol=0, atol=1e-4, strict=True)
    before = float(module.step(labels, *inputs))
    assert float(module.step(labels, *inputs)) < before


def test_minilm():
    ids = np.random.default_rng(0).integers(1000, 30000, (2, 16))
    mask = (np.arange(16) < np.array([[16], [9]])).astype(np.int64)
    path = hub_file(MINILM, "onnx/model.onnx")
    check(path, "net.Main(inputs...)[.., 0, ..2]", np.int32([0, 1]), ids, mask, np.zeros_like(ids))


def test_resnet18(tmp_path):
    hub_file("timm/resnet18.a1_in1k", "model.safetensors")
    path = saved(tmp_path, runpy.run_path(str(ROOT / "benchmarks" / "resnet18.py"))["resnet18"]())
    check(path, "net.Main(inputs...)", np.int32([3]), floats(1, 3, 224, 224))
