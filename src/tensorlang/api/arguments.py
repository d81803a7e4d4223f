"""Python's values as the arrays that compiled code takes."""

from __future__ import annotations

import numpy as np

from tensorlang.api.tensor import CLASSES, Tensor, from_numbers
from tensorlang.api.tensor_exchange import from_dlpack
from tensorlang.diagnostics import CompileError
from tensorlang.ir import DTYPES, Array, DType


def is_typed(value: object) -> bool:
    """Whether a value brings its own element type, as Python's numbers and lists do not."""
    return hasattr(value, "dtype") or hasattr(value, "__dlpack__") or hasattr(value, "__array__")


def as_array(value: object, what: str, declared: DType | None = None) -> Array:
    """A C-contiguous, aligned array in this machine's byte order. Only plain Python data takes the `declared` type."""
    if type(value) is np.ndarray and value.dtype in CLASSES and value.dtype.isnative and value.flags.carray:
        return value
    try:
        if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
            raise ValueError("it has masked elements")
        if isinstance(value, Tensor):
            array = value.numpy()
        elif hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            array = from_dlpack(value)
        elif isinstance(value, memoryview) or is_typed(value) or _holds_arrays(value):
            array = np.asarray(value)
        else:
            array = from_numbers(value, declared)
    except (ValueError, TypeError, OverflowError, BufferError, RuntimeError) as error:
        raise CompileError(f"{what} cannot be a tensor: {error}") from None
    if array.dtype.name not in DTYPES:
        raise CompileError(f"{what} has the element type {array.dtype}, which Tensorlang lacks")
    return np.require(array, DTYPES[array.dtype.name].numpy, ["C", "A", "E"])


def _holds_arrays(value: object) -> bool:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return is_typed(value)
