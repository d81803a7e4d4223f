"""External data is read from the model's folder, and from nowhere else."""

import hashlib

import numpy as np
import onnx
import pytest
from onnx_helpers import floats, model, refusal, saved

import tensorlang

TEXT = "(float[4] x) => (float[2] y) { h = MatMul(x, w) y = Add(h, b) }"
W, B, X = floats(4, 2), floats(2), floats(4)


def pointing_at(folder, location, **place):
    """A model in `folder` whose `w` is external."""
    proto = model(TEXT, w=W, b=B)
    w = proto.graph.initializer[0]
    w.ClearField("raw_data")
    w.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **place}.items():
        w.external_data.add(key=key, value=str(value))
    folder.mkdir(parents=True, exist_ok=True)
    return saved(folder, proto)


def assert_works(path):
    np.testing.assert_allclose(np.asarray(tensorlang.load(path, backend="reference").Main(X)), X @ W + B, 1e-6)


@pytest.mark.parametrize("in_one_file", [True, False])
def test_what_the_onnx_package_saves(tmp_path, in_one_file):
    path = tmp_path / "model.onnx"
    proto = model(TEXT, w=W, b=B)
    onnx.save(proto, path, save_as_external_data=True, all_tensors_to_one_file=in_one_file, size_threshold=0)
    assert W.tobytes() not in path.read_bytes()
    assert_works(path)


@pytest.mark.parametrize("location", ["../outside", "inner/../../outside", "..\\outside", "ROOT", "link", "up/outside"])
def test_it_cannot_lie_outside_the_folder(tmp_path, location):
    (tmp_path / "outside").write_bytes(W.tobytes())
    path = pointing_at(tmp_path / "model", location.replace("ROOT", str(tmp_path / "outside")))
    (path.parent / "inner").mkdir()
    (path.parent / "link").symlink_to(tmp_path / "outside")
    (path.parent / "up").symlink_to(tmp_path)
    assert "lies outside the model's folder" in refusal(path)


def test_a_checksum_is_verified(tmp_path):
    (tmp_path / "data").write_bytes(W.tobytes())
    assert_works(pointing_at(tmp_path, "data", checksum=hashlib.sha1(W.tobytes()).hexdigest().upper()))
    assert "is damaged" in refusal(pointing_at(tmp_path, "data", checksum=hashlib.sha1(B.tobytes()).hexdigest()))


def test_a_cache_of_links_to_blobs(tmp_path):
    """This is how Hugging Face keeps files."""
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    pointing_at(blobs, "model.onnx_data").rename(blobs / "1f")
    (blobs / "2e").write_bytes(W.tobytes())
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/1f")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/2e")
    assert_works(snapshot / "model.onnx")


@pytest.mark.parametrize(
    ("location", "place", "message"),
    [
        ("absent", {}, "there is no such file in its folder"),
        ("", {}, "there is no such file in its folder"),
        pytest.param("x" * 300, {}, "there is no such file in its folder", id="too long"),
        ("data", {"offset": 4}, "data is cut short: the model's tensor 'w' ends at byte 36"),
        ("data", {"length": 8}, "does not suit its shape"),
        ("data", {"offset": -1}, "does not suit its shape"),
        ("data", {"offset": "x"}, "is damaged"),
        ("da\0ta", {}, "is damaged"),
    ],
)
def test_a_wrong_place(tmp_path, location, place, message):
    (tmp_path / "data").write_bytes(W.tobytes())
    assert message in refusal(pointing_at(tmp_path, location, **place))
