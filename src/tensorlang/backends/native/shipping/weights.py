"""A library's arrays. They never pass through LLVM: it only leaves room in the object file, which is filled later."""

from __future__ import annotations

import hashlib

import numpy as np

from tensorlang.backends.native.llvm import Code, Module, Value, machine
from tensorlang.backends.native.shipping.context import Layout
from tensorlang.diagnostics import CompileError
from tensorlang.ir import Array
from tensorlang.ir.program import ALIGNMENT

_MARK = hashlib.sha512(b"the weights go here").digest()
_MOST_BYTES = (2 << 30) - (64 << 20)  # code reaches its data by 32-bit offsets


class Weights:
    """One read-only block, which the system pages in on demand and shares between processes."""

    def __init__(self) -> None:
        self._layout = Layout(len(_MARK))
        self._arrays: dict[object, tuple[int, Array]] = {}

    def address(self, code: Code, owner: object, array: Array) -> Value:
        """Each owner's array is kept once."""
        if owner not in self._arrays:
            self._arrays[owner] = self._layout.take(array.nbytes), array
        return code.offset(code.address_of("weights"), self._arrays[owner][0])

    def declare(self, module: Module) -> None:
        if (size := self._layout.bytes) > _MOST_BYTES:
            raise CompileError(
                f"the weights take {size >> 20:,} MiB, and a library holds {_MOST_BYTES >> 20:,} at most"
            )
        rest = f"[{size - len(_MARK)} x i8]"
        type, content = f"<{{[{len(_MARK)} x i8], {rest}}}>", f"<{{{machine.array(_MARK)}, {rest} zeroinitializer}}>"
        # `externally_initialized` stops LLVM from taking the zeros for the values.
        module.declare(
            "weights", f"@weights = internal externally_initialized constant {type} {content}, align {ALIGNMENT}"
        )

    def fill(self, assembled: bytes) -> bytearray:
        code = bytearray(assembled)
        if (start := code.find(_MARK)) >= 0:  # else nothing reads them
            for offset, array in self._arrays.values():
                code[start + offset : start + offset + array.nbytes] = as_bytes(array).data
        return code


def as_bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)
