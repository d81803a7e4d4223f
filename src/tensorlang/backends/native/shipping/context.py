"""The start of a library's context. Tables, packed weights, the variables that change and the arena follow."""

from __future__ import annotations

from tensorlang.backends.native.llvm import I64, PTR
from tensorlang.backends.native.runtime.records import WORD, Member, Record
from tensorlang.ir.program import ALIGNMENT


class Context(Record):
    threads = Member(I64)  # first, where the pool looks for it
    allocation = Member(PTR)
    failure = Member(PTR)  # the text of the last call's, or null
    lost_output = Member(I64)


class Layout:
    """Shares out a block of memory, in whole cache lines."""

    def __init__(self, start: int = 0) -> None:
        self.bytes = 0
        self.take(start)

    def take(self, count: int) -> int:
        """The offset of `count` more bytes."""
        offset = self.bytes
        self.bytes += -(-count // ALIGNMENT) * ALIGNMENT
        return offset


def context_layout() -> Layout:
    return Layout(len(Context.names) * WORD)
