"""The readers of arrays, text and pictures."""

import sys

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

from tensorlang.diagnostics import CompileError
from tensorlang.host.data import READERS

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["npy", "npz", "safetensors", "csv", "csvMatrix", "bytes", "text", "image"])
def test_a_missing_file_or_a_folder(name, tmp_path):
    (tmp_path / "Train.bin").touch()
    for path, message in [("train.bin", r"(?s)no such file.*mean Train\.bin"), (".", "a folder"), (3, "as a string")]:
        with pytest.raises(CompileError, match=message):
            READERS[name](path)


@pytest.mark.parametrize("array", [MATRIX, MATRIX.T, MATRIX.astype(">f8"), MATRIX[0, 1], MATRIX[:0], MATRIX > 2])
def test_arrays_come_back_native_and_contiguous(array):
    np.save("a.npy", array)
    np.savez_compressed("a.npz", a=array)
    for found in READERS["npy"]("a.npy"), READERS["npz"]("a.npz")["a"]:
        np.testing.assert_array_equal(found, array.astype(array.dtype.name), strict=True)
        assert type(found) is np.ndarray and found.flags.c_contiguous


def test_a_large_npy_is_mapped(monkeypatch):
    monkeypatch.setattr("tensorlang.host.data.arrays._MOST_READ", 100)
    np.save("a.npy", MATRIX)
    assert isinstance(READERS["npy"]("a.npy").base, np.memmap)


def test_safetensors():
    save_file({"a.w": MATRIX}, "a.safetensors")
    assert READERS["safetensors"]("a.safetensors")["a.w"].tolist() == MATRIX.tolist()


@pytest.mark.parametrize(("array", "message"), [([{}], "pickled"), (["word"], "<U4 elements"), ([1j], "complex128")])
def test_arrays_that_are_not_tensors(array, message):
    np.save("a.npy", array)
    np.savez("a.npz", array)
    for name in "npy", "npz":
        with pytest.raises(CompileError, match=message):
            READERS[name](f"a.{name}")


@pytest.mark.parametrize(
    ("reader", "name", "write"),
    [
        ("npy", "a.npy", lambda name: np.save(name, MATRIX)),
        ("npz", "a.npz", lambda name: np.savez_compressed(name, MATRIX)),
        ("safetensors", "a.bin", lambda name: save_file({"a": MATRIX}, name)),
        ("image", "a.bmp", lambda name: Image.new("RGB", (4, 4)).save(name)),
    ],
)
def test_a_file_cut_anywhere_is_an_error(reader, name, write, tmp_path):
    write(name)
    content = (tmp_path / name).read_bytes()
    for length in range(len(content)):
        (tmp_path / name).write_bytes(content[:length])
        with pytest.raises(CompileError, match=name):
            READERS[reader](name)


def test_text_is_the_same_from_every_system(tmp_path):
    content = "\ufeffbe\u0301\r\nb🙂".encode()
    (tmp_path / "a.txt").write_bytes(content)
    assert READERS["text"]("a.txt").tolist() == [98, 233, 10, 98, 0x1F642]
    assert READERS["bytes"]("a.txt").tobytes() == content
    found = READERS["characters"]("a.txt")
    assert (found["tokens"].tolist(), found["alphabet"].tolist()) == ([1, 2, 0, 1, 3], [10, 98, 233, 0x1F642])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    (tmp_path / "a.txt").write_text("a\né", encoding)
    with pytest.raises(CompileError, match=r"line \d: this is not utf-8"):
        READERS["text"]("a.txt")
    assert READERS["text"]("a.txt", encoding=encoding).tolist() == [97, 10, 233]


@pytest.mark.parametrize(
    ("mode", "colour", "channels", "pixel"),
    [
        ("RGB", (1, 2, 3), 3, [1, 2, 3]),
        ("L", 9, 3, [9, 9, 9]),
        ("I;16", 257 * 100, 1, [100]),
        ("RGBA", (0, 0, 0, 0), 3, [255, 255, 255]),
        ("RGBA", (1, 2, 3, 4), 4, [1, 2, 3, 4]),
    ],
)
def test_pictures_of_every_kind(mode, colour, channels, pixel):
    Image.new(mode, (3, 2), colour).save("a.png")
    assert READERS["image"]("a.png", channels).tolist() == [[pixel] * 3] * 2


def test_a_photograph_is_turned_upright():
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (3, 2)).save("a.jpg", exif=exif)
    assert READERS["image"]("a.jpg").shape == (3, 2, 3)


def test_a_folder_of_classes(tmp_path):
    for shade, name in enumerate(["2/9.png", "2/10.PNG", "10/a.png"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (shade + 1, 2), shade).save(name)
    for clutter in [".DS_Store", "README.txt", "2/Thumbs.db", "2/._9.png"]:
        (tmp_path / clutter).touch()
    found = READERS["images"](".", channels=1, size=(1, 2))
    assert found["images"].tolist() == [[[[shade]] * 2] for shade in range(3)]
    assert found["labels"].tolist() == [0, 0, 1]
    with pytest.raises(CompileError, match="differ in size"):
        READERS["images"](".")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(CompileError, match=r'install "\.\[images\]'):
        READERS["image"]("a.png")


def test_a_large_uncompressed_npz_member_is_mapped(tmp_path, monkeypatch):
    monkeypatch.setattr("tensorlang.host.data.arrays._MOST_READ", 100)
    pixels = np.random.default_rng(0).integers(256, size=(5, 1 << 20), dtype=np.uint8)
    arrays = {"small": np.arange(3), "pixels": pixels, "turned": pixels.T, "floats": np.float32(pixels[:2])}
    np.savez(tmp_path / "a.npz", **arrays)
    found = READERS["npz"](str(tmp_path / "a.npz"))
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array)
    assert isinstance(found["pixels"].base, np.memmap)
