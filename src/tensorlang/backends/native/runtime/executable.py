"""Makes a Python function of an image, and owns all the memory that its code refers to."""

from __future__ import annotations

import ctypes
import functools
import math
import mmap
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn, cast

import numpy as np

from tensorlang.backends.native.runtime import entry, halves, pool
from tensorlang.backends.native.runtime.image import Image, Site
from tensorlang.backends.native.runtime.linker import Library, resident
from tensorlang.backends.native.runtime.records import WORD
from tensorlang.backends.native.runtime.system import HUGE_PAGE
from tensorlang.backends.native.runtime.trials import new_trial
from tensorlang.diagnostics import Error, Origin, RunError
from tensorlang.ir import Array, Executable, Program, TensorType, known, show_shape, walk
from tensorlang.ir.graph import nested
from tensorlang.ir.ops.views import BROADCAST
from tensorlang.ir.program import ALIGNMENT, aligned_bytes

ALIGNED_OUTPUT_BYTES = 256
"""Outputs from this size up start on a cache line, and their memory is reused."""

_BEYOND_ANY_MEMORY = 1 << 62

new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def load(image: Image, fixed: Sequence[Array], sites: Sequence[Site], source: Program | None = None) -> Executable:
    """The image as a builtin function. Its code and memory last until that is collected.

    `source` is what it was compiled from, which gives a lack of memory its line.
    """
    if sys.platform not in ("linux", "darwin", "win32") or "free-threading" in sys.version:
        raise Error("the native back end needs Linux, macOS or Windows, and a Python with the GIL")
    runtime = resident(entry.write, entry.EXPORTS, entry.imports)
    imports = dict(runtime)
    for part in pool, halves:
        if any(name.encode() in image.code for name in part.EXPORTS):  # an object file spells out what it calls
            imports |= resident(part.write, part.EXPORTS)
    if "tl_forget_workers" in imports and hasattr(os, "register_at_fork"):
        _forget_workers_after_fork(imports["tl_forget_workers"])
    program = _Program(image, Library(image.code, ["main"], imports), fixed, sites, _demands(source))
    return cast(Executable, new_builtin(runtime["tl_method"], program.describe(), None))


def _demands(program: Program | None) -> dict[int | None, Origin | None]:
    """Where each output is made, and under None, the largest value, which stands for the arena."""
    if program is None:
        return {}
    made = [node for node in nested(walk(program.roots)) if node.args and node.rank]
    largest = max(made, key=lambda node: (node.op is not BROADCAST, _bytes(node.type), node.serial), default=None)
    return {None: largest.origin if largest else None, **dict(enumerate(node.origin for node in program.outputs))}


@functools.cache
def _forget_workers_after_fork(address: int) -> None:
    os.register_at_fork(after_in_child=ctypes.PYFUNCTYPE(None)(address))


class _Descriptor(np.ndarray[Any, Any]):
    """An array of words that keeps alive what they point to."""

    keeps: object


class _Program:
    """What a builtin needs from Python. Nothing here refers back to the builtin, so it is freed at once."""

    def __init__(
        self,
        image: Image,
        library: Library,
        fixed: Sequence[Array],
        sites: Sequence[Site],
        demands: Mapping[int | None, Origin | None],
    ) -> None:
        self._demands = demands
        self._image = image
        self._library = library
        self._fixed = tuple(fixed)
        self._sites = tuple(sites)
        self._kept: list[object] = []
        self._descriptor = 0

    def describe(self) -> _Descriptor:
        image = self._image
        callbacks = {"new_context": self._new_context, "call_site": self._call_site, "no_memory": self._no_memory}
        words = entry.Descriptor.pack(
            main=self._library.addresses["main"],
            brief=image.brief,
            input_count=len(image.inputs),
            inputs=self._words([word for type in image.inputs for word in self._tensor(type, reused=False)]),
            output_count=len(image.outputs),
            outputs=self._words([word for type in image.outputs for word in self._tensor(type, reused=True)]),
            idle=0,
            **{name: id(callback) for name, callback in callbacks.items()},
        )
        descriptor = np.array(words, np.uint64).view(_Descriptor)
        descriptor.keeps = callbacks
        self._descriptor = descriptor.ctypes.data
        return descriptor

    def _tensor(self, type: TensorType, reused: bool) -> list[int]:
        size = _bytes(type)
        return entry.Tensor.pack(
            dtype=self._object(type.dtype.numpy),
            rank=len(type.shape),
            shape=self._words(known(type.shape)),
            spares=self._object([None] * entry.SPARES) if reused and size >= ALIGNED_OUTPUT_BYTES else 0,
            room=min(size + ALIGNMENT, _BEYOND_ANY_MEMORY),
            oldest=0,
        )

    def _object(self, value: object) -> int:
        self._kept.append(value)
        return id(value)

    def _memory(self, array: Array) -> int:
        self._kept.append(array)
        return array.ctypes.data

    def _words(self, words: Sequence[int]) -> int:
        return self._memory(np.array(words, np.uint64))

    def _new_context(self) -> int:
        image = self._image
        arguments = [0] * (len(image.inputs) + len(image.outputs))
        arena = _arena(image.arena_bytes, self._demands.get(None))
        table = [*arguments, self._memory(arena), *(array.ctypes.data for array in self._fixed)]
        context = entry.Context.pack(
            threads=image.threads,
            descriptor=self._descriptor,
            table=self._words(table),
            thread_state=0,
            next_poll=0,
            next_idle=0,
            trial=self._words(new_trial()),
        )
        return self._words(context)

    def _call_site(self, index: int, pointer: int) -> None:
        site = self._sites[index]
        takes = len(site.takes)
        addresses = np.frombuffer(_bytes_at(pointer, WORD * (takes + len(site.gives))), np.uint64).tolist()
        # Copies, since a traceback or a careless function could keep a view beyond the life of its memory.
        results = site.function(*(_view(type, at).copy() for type, at in zip(site.takes, addresses)))
        if len(results) != len(site.gives):
            raise RunError(f"a host function gave {len(results)} results, but should give {len(site.gives)}")
        for result, type, at in zip(map(np.asarray, results), site.gives, addresses[takes:]):
            if (result.dtype, result.shape) != (type.dtype.numpy, type.shape):
                raise RunError(f"a host function gave {result.dtype}{show_shape(result.shape)}, but should give {type}")
            _view(type, at)[...] = result

    def _no_memory(self, output: int) -> NoReturn:
        type = self._image.outputs[output]
        raise _out_of_memory(_bytes(type), f"a result of type {type}", self._demands.get(output))


def _bytes(type: TensorType) -> int:
    return math.prod(known(type.shape)) * type.dtype.bytes


def _view(type: TensorType, address: int) -> Array:
    return np.ndarray(known(type.shape), type.dtype.numpy, _bytes_at(address, _bytes(type)))


def _bytes_at(address: int, count: int) -> memoryview:
    return memoryview((ctypes.c_char * count).from_address(address))


def _arena(size: int, origin: Origin | None) -> Array:
    try:
        if size < HUGE_PAGE // 4:
            return aligned_bytes(size)
        # Private, or a forked child would share it. There is room to start and end on a huge page's boundary.
        pages = mmap.mmap(-1, size + 2 * HUGE_PAGE, access=mmap.ACCESS_COPY)
    except (MemoryError, OSError, OverflowError):
        raise _out_of_memory(size, "the program's intermediate values", origin) from None
    with suppress(AttributeError, OSError):  # only advice, which not every system takes
        pages.madvise(mmap.MADV_HUGEPAGE)
    memory = np.frombuffer(pages, np.uint8)
    return memory[-memory.ctypes.data % HUGE_PAGE :]


def _out_of_memory(size: int, what: str, origin: Origin | None) -> RunError:
    return RunError(f"out of memory: cannot get {-(-size >> 20):,} MiB for {what}", origin)
