"""Readers for MNIST: the sample that ships in the package, and the full set as IDX files."""

from __future__ import annotations

import gzip
import math
import zlib
from pathlib import Path

import numpy as np

from tensorlang.diagnostics import CompileError
from tensorlang.host.assets import download
from tensorlang.host.data.arrays import npz
from tensorlang.host.files import as_path, reading
from tensorlang.ir.types import Array

SAMPLE = Path(__file__).with_name("mnist_sample") / "digits.npz"
MIRROR = "https://storage.googleapis.com/cvdf-datasets/mnist/"
FILES = {
    "trainImages": ("train-images-idx3-ubyte", "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"),
    "trainLabels": ("train-labels-idx1-ubyte", "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"),
    "testImages": ("t10k-images-idx3-ubyte", "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"),
    "testLabels": ("t10k-labels-idx1-ubyte", "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"),
}
"""Each file's name, and the SHA-256 of its published archive."""


def mnist_sample() -> dict[str, Array]:
    """8,000 training and 2,000 test digits from MNIST, which ship with Tensorlang.

    Gives `trainImages` and `testImages` (`uint8<n, 28, 28, 1>`), and `trainLabels` and `testLabels` (`int32<n>`).
    MNIST is by Yann LeCun, Corinna Cortes and Christopher Burges, under CC BY-SA 3.0.
    """
    return npz(str(SAMPLE))


def mnist(folder: str) -> dict[str, Array]:
    """All 60,000 training and 10,000 test digits of MNIST, in the form that `mnistSample` gives.

    Reads the four IDX files in `folder`, plain or gzipped. Missing ones are downloaded into it and verified.
    """
    place = as_path(folder)
    if place.exists() and not place.is_dir():
        raise CompileError(f"{folder} is a file", hint="give the folder that holds the four files of MNIST")
    digits: dict[str, Array] = {}
    for part in ("train", "test"):
        images = _idx(_find(place, *FILES[f"{part}Images"]), rank=3)
        labels = _idx(_find(place, *FILES[f"{part}Labels"]), rank=1)
        if len(images) != len(labels):
            raise CompileError(f"{folder} holds {len(images)} {part} images but {len(labels)} labels for them")
        digits |= {f"{part}Images": images[..., None], f"{part}Labels": labels.astype(np.int32)}
    return digits


def _find(folder: Path, name: str, sha256: str) -> Path:
    # Some unpackers write `images.idx3` for `images-idx3`, or put the file in a folder of its own name.
    dotted = name.replace("-idx", ".idx")
    for spelling in (name, f"{name}.gz", dotted, f"{dotted}.gz", f"{name}/{name}", f"{name}/{dotted}"):
        if (folder / spelling).is_file():
            return folder / spelling
    return download(f"{MIRROR}{name}.gz", sha256, folder / f"{name}.gz")


def _idx(path: Path, rank: int) -> Array:
    """An IDX file of bytes: two zeros, the type 8, the rank, each size as four big-endian bytes, then the data."""
    hint = "delete it, and it will be downloaded again"
    with reading(path) as file:
        content = file.read_bytes()
    if content.startswith(b"\x1f\x8b"):  # by content, since browsers unpack archives and keep their names
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise CompileError(f"{path} is damaged or cut short: {error}", hint=hint) from error
    start = 4 + 4 * rank
    if len(content) < start or content[:4] != bytes([0, 0, 8, rank]):
        raise CompileError(f"{path} is not an IDX file of {'images' if rank == 3 else 'labels'}", hint=hint)
    shape = np.frombuffer(content, ">u4", rank, offset=4).tolist()
    if len(content) - start != math.prod(shape):
        sizes = f"it has {len(content) - start} bytes of data, and its header says {math.prod(shape)}"
        raise CompileError(f"{path} is damaged or cut short: {sizes}", hint=hint)
    if math.prod(shape[1:]) >= 2**32:  # which the length does not rule out when there are no images
        raise CompileError(f"{path} is damaged: its header gives images of {shape[1]} by {shape[2]} pixels", hint=hint)
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)
