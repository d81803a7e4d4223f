"""Readers for files of arrays: NumPy's and safetensors."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_STORED, ZipInfo

import numpy as np

from tensorlang.diagnostics import CompileError, Error
from tensorlang.host.checkpoints import RANDOM_STREAM, read_safetensors
from tensorlang.host.files import reading
from tensorlang.host.mapped import watched
from tensorlang.ir.types import DTYPES, Array

_SIGNATURES = {".npy": b"\x93NUMPY", ".npz": b"PK"}
_MOST_READ = 256 << 20
"""Files of up to this many bytes are read, so that nothing done to them later matters. Larger ones are mapped."""
_LEAST_MAPPED_MEMBER = 4 << 20
_ZIP_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the two fields between it and the data


def npy(path: str) -> Array:
    """The array in a file that `numpy.save` wrote.

    A file of over 256 MiB is mapped, so it may be larger than memory, and using it after it has changed is an error.
    Pickled objects are never loaded.
    """
    with _numpy_file(path, ".npy") as file:
        if file.stat().st_size <= _MOST_READ:
            return _usable(np.load(file, allow_pickle=False), path)
        return _usable(watched(np.load(file, mmap_mode="r", allow_pickle=False), file), path)


def npz(path: str) -> dict[str, Array]:
    """A bundle of the arrays in a file that `numpy.savez` or `numpy.savez_compressed` wrote, by name.

    In a file of over 256 MiB, large arrays that lie uncompressed and aligned are mapped, as by `data.npy`.
    Pickled objects are never loaded.
    """
    with _numpy_file(path, ".npz") as file, file.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
        arrays, is_large = {}, file.stat().st_size > _MOST_READ
        for name, member in zip(archive.files, archive.zip.infolist(), strict=True):
            mapped = _mapped(stream, member) if is_large else None
            arrays[name] = _usable(archive[name] if mapped is None else watched(mapped, file), f"{name} in {path}")
        return arrays


def _mapped(stream: BinaryIO, member: ZipInfo) -> Array | None:
    """A member's array where it lies, if it can be used there. Small ones are read, which verifies their checksum."""
    if member.compress_type != ZIP_STORED or member.file_size < _LEAST_MAPPED_MEMBER:
        return None
    stream.seek(member.header_offset)
    stream.seek(sum(_ZIP_HEADER.unpack(stream.read(_ZIP_HEADER.size))), os.SEEK_CUR)
    if np.lib.format.read_magic(stream) != (1, 0):
        return None
    shape, by_columns, dtype = np.lib.format.read_array_header_1_0(stream)
    return None if by_columns or dtype.hasobject else np.memmap(stream, dtype, "r", stream.tell(), shape)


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
