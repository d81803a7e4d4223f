"""The readers of the module `data`. Each runs at compile time, and its docstring is its entry in the manual."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from tensorlang.host.data import arrays, digits, pictures, tables, texts
from tensorlang.ir.types import Array

READERS: dict[str, Callable[..., Array | str | Mapping[str, Array]]] = {
    "mnistSample": digits.mnist_sample,
    "mnist": digits.mnist,
    "npy": arrays.npy,
    "npz": arrays.npz,
    "safetensors": arrays.safetensors,
    "csv": tables.csv,
    "csvMatrix": tables.csv_matrix,
    "bytes": texts.file_bytes,
    "text": texts.text,
    "characters": texts.characters,
    "image": pictures.image,
    "images": pictures.images,
}
"""Arguments are strings, numbers, booleans, `DType`s, and lists or shapes as sequences. A dict is a bundle.

The arrays are C-contiguous and aligned, and may be read-only.
"""
