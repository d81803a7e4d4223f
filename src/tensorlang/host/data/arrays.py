"""Readers for files of arrays: NumPy's and safetensors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tensorlang.diagnostics import CompileError, Error
from tensorlang.host.checkpoints import RANDOM_STREAM, read_safetensors
from tensorlang.host.files import reading
from tensorlang.ir.types import DTYPES, Array

_SIGNATURES = {".npy": b"\x93NUMPY", ".npz": b"PK"}


def npy(path: str) -> Array:
    """The array in a file that `numpy.save` wrote.

    The file is mapped into memory, so it may be larger than memory and must not change while the program runs.
    Pickled objects are never loaded.
    """
    with _numpy_file(path, ".npy") as file:
        return _usable(np.load(file, mmap_mode="r", allow_pickle=False), path)


def npz(path: str) -> dict[str, Array]:
    """A bundle of the arrays in a file that `numpy.savez` or `numpy.savez_compressed` wrote, by name.

    Pickled objects are never loaded.
    """
    with _numpy_file(path, ".npz") as file, file.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
        return {name: _usable(archive[name], f"{name} in {path}") for name in archive.files}


def safetensors(path: str) -> dict[str, Array]:
    """A bundle of the tensors in a safetensors file, by name. Read a name that has dots as `r["hidden.w"]`."""
    tensors, _ = read_safetensors(path, CompileError)
    return {name: _usable(array, path) for name, array in tensors.items() if name != RANDOM_STREAM}


@contextmanager
def _numpy_file(path: str, format: str) -> Iterator[Path]:
    with reading(path) as file:
        with file.open("rb") as stream:
            start = stream.read(8)
        found = next((name for name, signature in _SIGNATURES.items() if start.startswith(signature)), None)
        if found != format:
            hint = f"it looks like a {found} file, which data{found} reads" if found else None
            raise CompileError(f"{path} is not a {format} file", hint=hint)
        try:
            yield file
        except (Error, OSError):
            raise
        except Exception as error:  # damage surfaces from NumPy, zipfile, zlib and the header's parser alike
            if "object" in str(error).lower():
                hint = "save arrays of numbers, each with rows of one length"
                raise CompileError(f"{path} holds pickled Python objects, which are never loaded", hint=hint) from error
            raise CompileError(f"{path} is damaged or cut short: {error}") from error


def _usable(array: Array | bytes, what: str) -> Array:
    """The array as compiled code needs it, which is no copy for most files."""
    if not isinstance(array, np.ndarray):
        raise CompileError(f"{what} is not an array")
    if array.dtype.name not in DTYPES:
        raise CompileError(f"{what} holds {array.dtype} elements, and a tensor holds booleans, integers or floats")
    return np.require(array, DTYPES[array.dtype.name].numpy, ["C", "A", "E"])
