"""Readers for text: as bytes, as code points, and as the tokens of a character-level model."""

from __future__ import annotations

import unicodedata

import numpy as np

from tensorlang.diagnostics import CompileError
from tensorlang.host.files import read_text, reading
from tensorlang.ir.types import Array


def file_bytes(path: str) -> Array:
    """The bytes of any file, exactly as they are, as `uint8<n>`."""
    with reading(path) as file:
        return np.frombuffer(file.read_bytes(), np.uint8)


def text(path: str, encoding: str = "utf-8") -> Array:
    """The Unicode code points of a text file, as `int32<n>`.

    Every line ending becomes 10, a byte order mark is dropped, and accents are composed with their letters
    (NFC), so a text gives the same tensor whichever system saved it.
    """
    content = unicodedata.normalize("NFC", read_text(path, str(encoding)))
    if not content:
        raise CompileError(f"{path} is empty")
    return np.frombuffer(content.encode("utf-32-le", "surrogatepass"), "<i4").astype(np.int32, copy=False)


def characters(path: str, encoding: str = "utf-8") -> dict[str, Array]:
    """A text file for a character-level model, as a bundle of two `int32` vectors.

    `alphabet` holds the distinct code points in rising order, and `tokens` the position in it of each character,
    so `alphabet[tokens]` is what `text` gives.
    """
    points = text(path, encoding)
    present = np.bincount(points) > 0
    positions = np.cumsum(present, dtype=np.int32) - 1
    return {"tokens": positions[points], "alphabet": np.flatnonzero(present).astype(np.int32)}
