"""Tensors cross to and from other libraries without a copy."""

import jax.numpy as jnp
import numpy as np
import pytest

from tensorlang.api.tensor import Tensor, wrap
from tensorlang.ir import DTYPES
from tensorlang.ir.program import aligned_bytes

NAMES = ["float32", "int32", "bool", "float16", "bfloat16"]


def ones(name):
    array = aligned_bytes(4 * DTYPES[name].bytes).view(DTYPES[name].numpy)
    array[:] = 1
    return array


def test_buffer_protocol():
    array = np.zeros((2, 3), np.float32)
    view = memoryview(wrap(array.T))
    view[2, 0] = 7
    assert (view.format, view.shape, array[0, 2]) == ("f", (3, 2), 7)


@pytest.mark.parametrize("name", NAMES)
def test_jax(name):
    array = ones(name)
    theirs = jnp.from_dlpack(wrap(array))
    assert (theirs.dtype.name, theirs.unsafe_buffer_pointer()) == (name, array.ctypes.data)
    back = Tensor(theirs)
    assert (back.dtype.name, back.ctypes.data, back.tolist()) == (name, array.ctypes.data, [1] * 4)


@pytest.mark.parametrize("name", NAMES)
def test_torch(name):
    torch = pytest.importorskip("torch")
    array = ones(name)
    theirs = torch.from_dlpack(wrap(array))
    assert (theirs.dtype, theirs.data_ptr()) == (getattr(torch, name), array.ctypes.data)
    back = Tensor(theirs)
    theirs[0] = 0
    assert (back.dtype.name, back.tolist()) == (name, [0, 1, 1, 1])
