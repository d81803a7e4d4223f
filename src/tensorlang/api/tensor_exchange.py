"""Sharing a tensor's memory where Python or NumPy alone cannot: buffers on Python 3.11, and bfloat16 over DLPack."""

from __future__ import annotations

import ctypes
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlang.ir.types import Array, bfloat16


def _c_api(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _forwarding_base() -> type:
    """A base class whose instances export the buffer of the object in their first slot.

    Before Python 3.12 only C code can export a buffer. `PickleBuffer` has a function that does just this: it
    passes the request to the object in the second word after its header. This class borrows that function and
    reserves the first word, so a subclass's first slot is the second. Python 3.11's layout will not change.
    """
    from pickle import PickleBuffer

    class Slot(ctypes.Structure):
        _fields_ = (("id", ctypes.c_int), ("function", ctypes.c_void_p))

    class Spec(ctypes.Structure):
        _fields_ = (
            ("name", ctypes.c_char_p),
            ("size", ctypes.c_int),
            ("item_size", ctypes.c_int),
            ("flags", ctypes.c_uint),
            ("slots", ctypes.POINTER(Slot)),
        )

    get_buffer, subclassable = 1, 1 << 10  # Py_bf_getbuffer, Py_TPFLAGS_BASETYPE
    forward = _c_api("PyType_GetSlot", ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(PickleBuffer, get_buffer)
    size = object.__basicsize__ + ctypes.sizeof(ctypes.c_void_p)
    spec = Spec(b"tensorlang.BufferBase", size, 0, subclassable, (Slot * 2)(Slot(get_buffer, forward)))
    base: type = _c_api("PyType_FromSpec", ctypes.py_object, ctypes.POINTER(Spec))(spec)
    return base


if TYPE_CHECKING or sys.version_info >= (3, 12):

    class BufferBase:
        __slots__ = ()

else:
    BufferBase = _forwarding_base()

_UNSIGNED, _BFLOAT = 1, 4
_TYPE_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}  # from dlpack.h, with 64-bit pointers


def _type_code(capsule: object) -> ctypes.c_uint8:
    name = _c_api("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)(capsule)
    address = _c_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(capsule, name)
    return ctypes.c_uint8.from_address(address + _TYPE_CODE_OFFSETS[name])


def to_dlpack(array: Array, **options: Any) -> Any:
    """NumPy does not export bfloat16, so that leaves as `uint16` and is relabelled."""
    if array.dtype.name != bfloat16.name:
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    _type_code(capsule).value = _BFLOAT
    return capsule


class _Relabelled:
    """Another library's tensor, offered to NumPy with bfloat16 as `uint16`."""

    def __init__(self, source: Any) -> None:
        self.source, self.was_bfloat16 = source, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.source.__dlpack__(**options)
        if (code := _type_code(capsule)).value == _BFLOAT:
            code.value, self.was_bfloat16 = _UNSIGNED, True
        return capsule


def from_dlpack(source: object) -> Array:
    relabelled: Any = _Relabelled(source)
    array = np.from_dlpack(relabelled)
    return array.view(bfloat16.numpy) if relabelled.was_bfloat16 else array
