"""Text that generated code builds up in a buffer, without allocating and without the C library's formatting."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Self

from tensorlang.backends.native.llvm import I8, I32, I64, PTR, VOID, Code, Module, Value
from tensorlang.backends.native.runtime import system
from tensorlang.backends.native.runtime.records import Member, Record
from tensorlang.backends.native.shipping.processor import anywhere

STANDARD_OUTPUT, STANDARD_ERROR = 1, 2
_MOST_DIGITS = 20


class Text(Record):
    """A full buffer goes to the `stream`, or if that is 0, takes no more."""

    bytes = Member(PTR)
    length = Member(I64)
    room = Member(I64)
    column = Member(I64)
    stream = Member(I64)
    lost = Member(I64)  # whether the stream has refused anything

    @classmethod
    def new(cls, code: Code, room: int, stream: int = 0, memory: Value | None = None) -> Self:
        text = cls(code.allocate(f"[{len(cls.names)} x i64]"))
        text.bytes.set(memory or code.allocate(f"[{room} x i8]"))
        for field, value in (text.length, 0), (text.room, room), (text.column, 0), (text.stream, stream):
            field.set(value)
        text.lost.set(0)
        return text

    def call(self, key: Hashable, write: Callable[[Module], Code], *args: Value, attributes: str = "") -> None:
        """Call the module's one copy of a function that takes this text first."""
        module = self.code.module
        self.code.call(module.shared(key, lambda: write(module), attributes), VOID, self.address, *args)

    def _plainly(self, write: Callable[[Module], Code], *args: Value) -> None:
        self.call(write, write, *args, attributes=anywhere(self.code.target))

    def add(self, literal: str) -> None:
        if literal:
            self.add_bytes(self.code.string(literal), self.code.index(size_of(literal)))

    def add_bytes(self, start: Value, count: Value) -> None:
        self._plainly(_add_bytes, start, count)

    def add_byte(self, byte: Value) -> None:
        self._plainly(_add_byte, byte)

    def add_spaces(self, count: Value) -> None:
        with self.code.loop(count):
            self.add(" ")

    def add_unsigned(self, number: Value) -> None:
        self._plainly(_add_unsigned, number)

    def add_signed(self, number: Value) -> None:
        with self.code.when(number < 0):
            self.add("-")
        self.add_unsigned(self.code.select(number < 0, -number, number))

    def flush(self) -> None:
        self._plainly(_flush)


def size_of(literal: str) -> int:
    return len(literal.encode(errors="backslashreplace"))


def _add_byte(module: Module) -> Code:
    code = Code(module, [PTR, I8])
    text, byte = Text(code.params[0]), code.params[1]
    with code.when(text.length.get() >= text.room.get()):
        with code.when(text.stream.get().eq(0)):
            code.ret()
        text.flush()
    code.store(byte, code.offset(text.bytes.get(), text.length.get()))
    text.length.set(text.length.get() + 1)
    starts_character = code.cast("zext", (byte & 0xC0).ne(0x80), I64)
    text.column.set(code.select(byte.eq(ord("\n")), 0, text.column.get() + starts_character))
    return code


def _add_bytes(module: Module) -> Code:
    code = Code(module, [PTR, PTR, I64])
    text, start, count = code.params
    with code.loop(count) as i:
        Text(text).add_byte(code.load(I8, code.offset(start, i)))
    return code


def _add_unsigned(module: Module) -> Code:
    code = Code(module, [PTR, I64])
    digits, first = code.allocate(f"[{_MOST_DIGITS} x i8]"), code.slot(code.index(_MOST_DIGITS))
    rest = code.slot(code.params[1])
    with code.repeat(lambda: rest.get().ne(0) | first.get().eq(_MOST_DIGITS)):
        first.set(first.get() - 1)
        code.store(
            code.cast("trunc", code.binary("urem", rest.get(), 10), I8) + ord("0"), code.offset(digits, first.get())
        )
        rest.set(code.binary("udiv", rest.get(), 10))
    Text(code.params[0]).add_bytes(code.offset(digits, first.get()), _MOST_DIGITS - first.get())
    return code


def _flush(module: Module) -> Code:
    code = Code(module, [PTR])
    text, done = Text(code.params[0]), code.slot(code.index(0))
    stream, length = code.cast("trunc", text.stream.get(), I32), text.length.get()
    text.length.set(0)
    with code.repeat(lambda: done.get() < length):
        taken = system.write(code, stream, code.offset(text.bytes.get(), done.get()), length - done.get())
        with code.when(taken <= 0):
            text.lost.set(1)
            code.ret()
        done.set(done.get() + taken)
    return code
