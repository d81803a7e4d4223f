"""The tensors that a model stores: in its own file, or in files beside it."""

from __future__ import annotations

import hashlib
import math
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from tensorlang.interop.onnx.library import onnx
from tensorlang.ir import DTYPES, Array, DType, refuse

_NAMES = {code: name.lower() for name, code in onnx.TensorProto.DataType.items()}
_NAMES |= {onnx.TensorProto.FLOAT: "float32", onnx.TensorProto.DOUBLE: "float64"}
CODES = {DTYPES[name]: code for code, name in _NAMES.items() if name in DTYPES}


@dataclass(eq=False)
class Stored:
    """An initializer."""

    name: str
    array: Array


def element_type(code: int, what: str) -> DType:
    if (name := _NAMES.get(code, f"number {code}")) not in DTYPES:
        refuse(f"{what} has the element type {name}, which Tensorlang lacks")
    return DTYPES[name]


def array_of(tensor: Any, model: Path) -> Array:
    """The elements of a `TensorProto` or a `SparseTensorProto` of the file `model`."""
    shape = tuple(tensor.dims)
    if any(size < 0 for size in shape):
        raise ValueError(f"a tensor has the shape {shape}")
    if isinstance(tensor, onnx.SparseTensorProto):
        values, positions = array_of(tensor.values, model), array_of(tensor.indices, model)
        dense = np.zeros(shape, values.dtype)
        dense.flat[positions if positions.ndim == 1 else np.ravel_multi_index(tuple(positions.T), shape)] = values
        return dense
    dtype = element_type(tensor.data_type, f"the model's tensor {tensor.name!r}")
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        return _external(tensor, model, dtype, math.prod(shape)).reshape(shape)
    return np.asarray(onnx.numpy_helper.to_array(tensor))


def _external(tensor: Any, model: Path, dtype: DType, count: int) -> Array:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    file = _beside(model, entries.get("location", ""))
    offset, length = int(entries.get("offset", 0)), count * dtype.bytes
    if offset < 0 or int(entries.get("length", length)) != length:
        raise ValueError(f"the place of {tensor.name!r} in its file does not suit its shape")
    try:
        if (status := file.stat()).st_size < offset + length:
            refuse(f"{file} is cut short: the model's tensor {tensor.name!r} ends at byte {offset + length}")
        if (checksum := entries.get("checksum")) and checksum.lower() != _digest(file, status.st_ctime_ns):
            refuse(f"{file} is damaged or belongs to another model: it lacks the checksum that {model} gives")
        return np.fromfile(file, dtype.numpy, count, offset=offset)
    except OSError as error:
        refuse(f"cannot read {file}, which holds the model's tensor {tensor.name!r}: {error.strerror}")


@lru_cache(maxsize=16)
def _digest(file: Path, changed: int) -> str:
    """Many tensors may lie in one file, which is read again only if it has `changed`."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.sha1(usedforsecurity=False)).hexdigest()


def _beside(model: Path, location: str) -> Path:
    """A file of external data. Neither its name nor a link may lead out of the model's folder.

    A model that is itself a link, as in Hugging Face's cache, has two folders: that of the link and that of the file.
    """
    named = PureWindowsPath(location)  # which knows both kinds of separator and of root
    file = Path(os.path.realpath(model.parent / location))
    folders = [Path(os.path.realpath(model.parent)), Path(os.path.realpath(model)).parent]
    if named.anchor or ".." in named.parts or not any(map(file.is_relative_to, folders)):
        refuse(f"the external data {location!r} of {model} lies outside the model's folder", "copy it there")
    if not os.path.isfile(file):
        refuse(f"{model} keeps its weights in {location!r}, and there is no such file in its folder")
    return file
