"""Loads object files into this process, through ORC."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorlang.backends.native.llvm import Module
from tensorlang.backends.native.runtime import cache
from tensorlang.backends.native.runtime.toolchain import assemble, host_target, llvm


class Library:
    """Loaded code, which lasts as long as this object. What `imports` lacks is looked up in the process."""

    def __init__(self, code: bytes, exports: Sequence[str], imports: Mapping[str, int]) -> None:
        with llvm() as binding:
            # A JIT never forgets a library, even an unloaded one, so each library has a JIT of its own.
            jit = binding.create_lljit_compiler(use_jit_link=os.name != "nt")  # llvmlite lacks it there
            builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
            for name, address in imports.items():
                builder.import_symbol(name, address)
            for name in exports:
                builder.export_symbol(name)
            tracker = builder.link(jit, "tensorlang")
        self.addresses: dict[str, int] = {name: tracker[name] for name in exports}
        self._unload = weakref.finalize(self, _unload, tracker, jit)
        self._unload.atexit = False  # other threads may still be running the code


def _unload(tracker: Any, jit: Any) -> None:
    with llvm():
        tracker.close()
        jit.close()


_residents: dict[str, Library] = {}


def resident(
    write: Callable[[Module], None], exports: Sequence[str], imports: Callable[[], Mapping[str, int]] = dict
) -> Mapping[str, int]:
    """The addresses in a part of the runtime, which is loaded on first need and stays for good."""
    name = write.__module__
    with llvm():
        if name not in _residents:
            key = f"{name} {sys.version}"  # some parts know the layout of Python's objects
            code = cache.fetch(key)
            if code is None:
                write(module := Module(host_target()))
                cache.store(key, code := assemble(module))
            _residents[name] = Library(code, exports, imports())
        return _residents[name].addresses
