"""`build --target stablehlo`."""

import json

import jax
import numpy as np
import pytest
from jax.extend import backend as jax_backend
from safetensors.numpy import load_file

import tensorlang
from tensorlang.api.export import export

PROGRAM = """
model = nn.Conv2D[inputs: 1, outputs: 2, size: 3] -> nn.maxPool -> nn.flatten -> nn.Dense[inputs: 8, outputs: 3]
var seen int32<> = 5
func Slope(x float32<n, 4, 4, 1>, y int32<n>) { emit grad[func(x) { emit nn.crossEntropy(model(x), y) }](x) }
func Count(by int32<>) {
  assert(by > 0, "cannot count by", by)
  seen = seen + by
  print(seen)
  emit twice = 2 * seen
}
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    module, folder = tensorlang.compile(PROGRAM, backend="reference", path="p.tl"), tmp_path_factory.mktemp("a b")
    return module, folder, export(module, "stablehlo", folder)


@pytest.mark.parametrize("count", [1, 3])
def test_an_export_serves_any_batch(exported, count):
    module, folder, _ = exported
    x, y = np.random.default_rng(0).normal(size=(count, 4, 4, 1)).astype("f"), np.arange(count, dtype=np.int32)
    slope, error = jax.export.deserialize(bytearray((folder / "Slope.jax").read_bytes())).call(x, y)
    np.testing.assert_allclose(slope, module.Slope(x, y), 1e-4, 1e-6)
    assert error == 0


def test_the_text_runs_with_its_state_and_reports_errors(exported):
    _, folder, warnings = exported
    client = jax_backend.get_backend("cpu")
    compiled = client.compile_and_load((folder / "Count.mlir").read_text(), client.devices()[:1])
    seen = jax.device_put(load_file(folder / "state.safetensors")["seen"])
    assert list(map(int, compiled.execute([jax.device_put(np.int32(2)), seen]))) == [14, 7, 0]
    _, after, error = map(int, compiled.execute([jax.device_put(np.int32(-2)), seen]))
    manifest = json.loads((folder / "manifest.json").read_text())
    assert after == 5 and manifest["Count"]["errors"][str(error)] == "p.tl:6: assertion failed: cannot count by ?"
    assert manifest["Count"]["state"] == [{"name": "seen", "type": "int32", "shape": []}]
    assert manifest["Slope"]["inputs"][0]["shape"] == ["n", 4, 4, 1]
    assert len(warnings) == 1 and "p.tl:8" in warnings[0]


def test_refusals(exported, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(tensorlang.CompileError, match="neither an earlier export nor an empty folder"):
        export(exported[0], "stablehlo", tmp_path)
    with pytest.raises(tensorlang.CompileError, match="comes from Python"):
        export(tensorlang.compile('func Has() { emit data.exists("x") }'), "stablehlo", tmp_path / "out")
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]
