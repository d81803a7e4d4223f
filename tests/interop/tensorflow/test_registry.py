"""The generated bindings, and the `ops` command."""

import subprocess
import sys

import numpy as np
import pytest

import tensorlang
from tensorlang.cli import main
from tensorlang.interop.tensorflow import registry

tf = pytest.importorskip("tensorflow")


def ops(capsys, *arguments, status=0):
    with pytest.raises(SystemExit) as stop:
        main(["ops", *map(str, arguments)])
    assert stop.value.code == status
    return "".join(capsys.readouterr())


def test_nine_in_ten_public_ops_are_bound(capsys, record_property):
    public = sorted(name for name in dir(tf.raw_ops) if not name.startswith("_"))
    *lines, summary = ops(capsys, "list").splitlines()
    statuses = dict(line.split(maxsplit=1) for line in lines)
    bound = [name for name, status in statuses.items() if not status.startswith("not bound")]
    record_property("bound", summary)
    assert list(statuses) == public and len(bound) >= 0.9 * len(public)
    assert summary.startswith(f"{len(bound)} of {len(public)} ops are bound")
    assert (statuses["MatMul"], statuses["Svd"]) == ("native, pure", "in TensorFlow, pure")
    assert statuses["Assign"] == statuses["QueueSizeV2"] == statuses["PrintV2"] == "in TensorFlow, effect"
    assert statuses["While"] == "not bound: its attribute `cond` is a TensorFlow function"


def test_bindings_come_from_the_disk_the_second_time(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORLANG_CACHE", str(tmp_path))
    fresh = registry.bindings.__wrapped__()
    monkeypatch.setattr(registry, "_generate", None)
    assert registry.bindings.__wrapped__()["Svd"] == fresh["Svd"]


def test_listing_without_tensorflow_names_the_extra():
    code = "import sys; sys.modules['tensorflow'] = None; from tensorlang.cli import main; main(['ops', 'list'])"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.returncode == 1 and "[tensorflow]" in run.stderr


def test_show(capsys):
    text = ops(capsys, "show", "svd")
    assert tf.raw_ops.Svd.__doc__.splitlines()[0] in text
    assert "func Svd[compute_uv = true, full_matrices = false](input)" in text
    assert "did you mean `Cholesky`" in ops(capsys, "show", "Choleski", status=1)


def test_a_generated_module_is_sorted_and_runs(capsys, tmp_path):
    ops(capsys, "gen", "--output", tmp_path / "ops.tl", "--prefix", "op", "--exclude", "Abs, Svd")
    tensorlang.api.check(tmp_path / "ops.tl")
    module = tensorlang.load(tmp_path / "ops.tl")
    names = [name for name, binding in registry.bindings().items() if not binding.obstacle]
    lines = (tmp_path / "ops.tl").read_text("utf-8").splitlines()
    declared = [line[5:].split("(")[0].split("[")[0] for line in lines if line.startswith("func ")]
    assert declared == [f"op{name}" for name in sorted(names) if name not in ("Abs", "Svd")]
    x = np.float32([[2, 0], [1, 4]])
    np.testing.assert_allclose(module.opMatrixInverse(x), np.linalg.inv(x))
    np.testing.assert_allclose(module.opMatMul.bind(transpose_a=True)(x, x), x.T @ x)
    assert "cannot start a name" in ops(capsys, "gen", "--output", tmp_path / "x.tl", "--prefix", "a-b", status=2)
