"""MNIST: the shipped sample, IDX files, and their download."""

import gzip
import hashlib
import struct

import numpy as np
import pytest

from tensorlang.diagnostics import CompileError
from tensorlang.host.data import digits

IMAGES = struct.pack(">4I", 0x803, 2, 2, 3) + bytes(range(12))
LABELS = struct.pack(">2I", 0x801, 2) + bytes([7, 1])
CONTENT = {name: IMAGES if "images" in name else LABELS for name, _ in digits.FILES.values()}


@pytest.fixture(autouse=True)
def mirror(server, monkeypatch):
    """No test here can reach the real mirror."""
    monkeypatch.setattr(digits, "MIRROR", f"{server.url}/")


def check(found):
    assert list(found) == ["trainImages", "trainLabels", "testImages", "testLabels"]
    assert found["testImages"].tolist() == np.arange(12).reshape(2, 2, 3, 1).tolist()
    assert (found["trainLabels"].tolist(), found["trainLabels"].dtype) == ([7, 1], np.int32)


def test_the_samples_labels_belong_to_its_images():
    sample = digits.mnist_sample()
    assert [array.shape for array in sample.values()] == [(8000, 28, 28, 1), (8000,), (2000, 28, 28, 1), (2000,)]
    assert sample["trainImages"].dtype == np.uint8
    means = np.stack([sample["trainImages"][sample["trainLabels"] == digit].mean(0).ravel() for digit in range(10)])
    nearest = ((means**2).sum(1) - 2.0 * sample["testImages"].reshape(2000, -1) @ means.T).argmin(1)
    assert (nearest == sample["testLabels"]).mean() > 0.75


@pytest.mark.parametrize(
    ("spell", "pack"),
    [("{}".format, bytes), ("{}.gz".format, gzip.compress), ("{}.gz".format, bytes),
     (lambda name: name.replace("-idx", ".idx"), bytes)],
)  # fmt: skip
def test_files_at_hand_are_read_whatever_their_checksum(tmp_path, server, spell, pack):
    for name, content in CONTENT.items():
        (tmp_path / spell(name)).write_bytes(pack(content))
    check(digits.mnist(str(tmp_path)))
    assert not server.requests


def test_missing_files_are_downloaded_and_verified(tmp_path, server, monkeypatch):
    server.files.update({f"/{name}.gz": gzip.compress(content) for name, content in CONTENT.items()})
    with pytest.raises(CompileError, match="discarded"):
        digits.mnist(str(tmp_path / "new"))
    for key, (name, _) in digits.FILES.items():
        monkeypatch.setitem(digits.FILES, key, (name, hashlib.sha256(server.files[f"/{name}.gz"]).hexdigest()))
    for _ in range(2):
        check(digits.mnist(str(tmp_path / "new")))
    assert len(server.requests) == 1 + 4


@pytest.mark.parametrize(
    ("content", "message"),
    [(IMAGES[:-1], "cut short"), (gzip.compress(IMAGES, mtime=0)[:-9], "cut short"), (b"<html>" * 9, "not an IDX")],
)
def test_a_damaged_file_is_named(tmp_path, content, message):
    (tmp_path / "train-images-idx3-ubyte").write_bytes(content)
    with pytest.raises(CompileError, match=f"train-images-idx3-ubyte is.* {message}"):
        digits.mnist(str(tmp_path))
