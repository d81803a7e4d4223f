"""Files that are mapped into memory, and noticing that one has changed under the program."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tensorlang.diagnostics import RunError
from tensorlang.ir import CONSTANT, Array, Executable, Node, Program, walk
from tensorlang.ir.graph import nested


class _File(NamedTuple):
    path: Path
    status: os.stat_result

    def require_unchanged(self) -> None:
        try:
            now = self.path.stat()
        except OSError:
            return  # a file that is deleted, or replaced by another, lives on in its mapping
        then = self.status
        if os.path.samestat(now, then) and (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
            hint = "a file this large is used where it lies: read it again, or write new data under another name"
            raise RunError(f"{self.path} has changed since the program read it", hint=hint)


_files: WeakKeyDictionary[object, _File] = WeakKeyDictionary()


def watched(array: Array, path: Path) -> Array:
    """Note that `array` is a mapping of the file."""
    _files[_owner(array)] = _File(path.resolve(), path.stat())
    return array


def _owner(array: object) -> object:
    while isinstance(array, np.ndarray):
        array = array.base
    return array


def _files_behind(nodes: Iterable[Node]) -> set[_File]:
    owners = {id(_owner(node.attrs["value"])) for node in nodes if node.op is CONSTANT}
    return {file for mapping, file in list(_files.items()) if id(mapping) in owners}


class MappedFiles:
    """Those that a program reads. Making this checks them, since compiling may read them too."""

    def __init__(self, program: Program) -> None:
        self._files = _files_behind(nested(walk(program.roots))) if _files else set()
        self._check()

    def _check(self) -> None:
        for file in self._files:
            file.require_unchanged()

    def around(self, run: Executable) -> Executable:
        """`run`, with a check before it and after it."""

        def checked(*arrays: Array) -> tuple[Array, ...] | None:
            self._check()
            outputs = run(*arrays)
            self._check()
            return outputs

        return checked if self._files else run
