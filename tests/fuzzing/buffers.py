"""Hostile memory for the native back end: full of garbage at every call, and fenced so that overruns show."""

import ctypes
import mmap
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np

from tensorlang.backends.native.emit import program as emitting
from tensorlang.backends.native.passes.memory import plan_memory
from tensorlang.backends.native.runtime import cache, executable
from tensorlang.ir.program import ALIGNMENT, aligned_bytes

GARBAGE = 0xFF
"""NaN in every float type, -1 as a position, and neither true nor false."""
_FENCE = 4 * ALIGNMENT

_libc = ctypes.CDLL(None)
_libc.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_libc.posix_memalign.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t
_libc.free.argtypes = (ctypes.c_void_p,)


def _typed(memory, type):
    return memory.view(type.dtype.numpy).reshape(type.shape)


def _bytes(type):
    return int(np.prod(type.shape)) * type.dtype.bytes


class Dirty:
    """The memory of the programs that are compiled within `installed`."""

    def __init__(self):
        self._scratch, self._fences, self._spares = [], [], []

    @contextmanager
    def installed(self):
        spares = self._spares

        class Program(executable._Program):
            def _tensor(self, type, reused):
                self.size = _bytes(type)
                return super()._tensor(type, reused)

            def _object(self, value):
                if isinstance(value, list):  # of the arrays that an output's memory is taken from
                    value[0] = aligned_bytes(self.size + _FENCE)
                    spares.append((value, self.size))
                return super()._object(value)

        with (
            mock.patch.multiple(executable, _Program=Program, _arena=self._arena, ALIGNED_OUTPUT_BYTES=0),
            mock.patch.multiple(cache, fetch=lambda key: None, store=lambda key, payload: None),
        ):
            yield

    def _fenced(self, size):
        memory = aligned_bytes(size + 2 * _FENCE)
        memory[...] = GARBAGE
        self._fences += [memory[:_FENCE], memory[_FENCE + size :]]
        return memory[_FENCE : _FENCE + size]

    def _arena(self, size, _demand=None):
        self._scratch.append(self._fenced(size))
        return self._scratch[-1]

    def variable(self, type):
        return _typed(self._fenced(_bytes(type)), type)

    def input(self, array):
        """A copy that cannot be written, and that ends where the address space has a hole."""
        end = (array.nbytes // mmap.PAGESIZE + 1) * mmap.PAGESIZE
        memory = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE, access=mmap.ACCESS_COPY), np.uint8)
        memory[:end] = GARBAGE
        copy = memory[end - array.nbytes : end].view(array.dtype).reshape(array.shape)
        copy[...] = array
        assert _libc.mprotect(memory.ctypes.data, end, mmap.PROT_READ) == 0
        assert _libc.mprotect(memory.ctypes.data + end, mmap.PAGESIZE, 0) == 0
        return copy

    def call(self, function, inputs):
        """Copies of the outputs, so that their memory is free for the next call."""
        for memory in self._scratch:
            memory[...] = GARBAGE
        for arrays, _ in self._spares:
            arrays[0][...] = GARBAGE  # an array that a name refers to would count as in use
        try:
            return [np.array(output) for output in function(*map(self.input, inputs))]
        finally:
            fences = [*self._fences, *(arrays[0][size:] for arrays, size in self._spares)]
            assert all((fence == GARBAGE).all() for fence in fences), "a write went beyond its buffer"


class Apart(Dirty):
    """For valgrind, and one thread: every tensor is an allocation of its exact size, the arena's among them."""

    @contextmanager
    def installed(self):
        origin = aligned_bytes(ALIGNMENT)

        def planned(*args):
            arena = plan_memory(*args)
            places = {buffer: self._arena(buffer.bytes).ctypes.data - origin.ctypes.data for buffer in arena.offsets}
            return replace(arena, offsets=places)

        with (
            ExitStack() as self._allocations,
            mock.patch.object(emitting, "plan_memory", planned),
            mock.patch.multiple(executable, _arena=lambda *_: origin, ALIGNED_OUTPUT_BYTES=np.inf),
            mock.patch.multiple(cache, fetch=lambda key: None, store=lambda key, payload: None),
        ):
            yield

    def _fenced(self, size):
        address = ctypes.c_void_p()
        assert _libc.posix_memalign(ctypes.byref(address), ALIGNMENT, max(1, size)) == 0
        self._allocations.callback(_libc.free, address)
        return np.frombuffer((ctypes.c_uint8 * size).from_address(address.value), np.uint8)

    def input(self, array):
        return array.copy()
