"""Records of 64-bit fields, which Python fills and generated code reads and writes."""

from __future__ import annotations

from typing import Self

from tensorlang.backends.native.llvm import Type, Value

WORD = 8


class Field:
    """One field of one record, in generated code. An `ordering` of LLVM's makes an access atomic."""

    def __init__(self, address: Value, type: Type) -> None:
        self.code = address.code
        self.address = address
        self.type = type

    def get(self, ordering: str = "") -> Value:
        if not ordering:
            return self.code.load(self.type, self.address)
        return self.code.emit(self.type, f"load atomic {self.type}, {self.address} {ordering}, align {WORD}")

    def set(self, value: Value | int, ordering: str = "") -> None:
        atomic = "atomic" if ordering else ""
        self.code.line(f"store {atomic} {self._typed(value)}, {self.address} {ordering}, align {WORD}")

    def update(self, operation: str, value: Value | int) -> Value:
        """Apply an operation of `atomicrmw`, and give the value from before."""
        return self.code.emit(self.type, f"atomicrmw {operation} {self.address}, {self._typed(value)} seq_cst")

    def replace(self, old: Value, new: Value) -> Value:
        """Store `new` only if the field still holds `old`, and give what it held."""
        pair = self.code.emit(self.type, f"cmpxchg {self.address}, {old}, {new} acquire monotonic")
        return self.code.emit(self.type, f"extractvalue {{{self.type}, i1}} {pair.name}, 0")

    def _typed(self, value: Value | int) -> Value:
        return value if isinstance(value, Value) else self.code.constant(self.type, value)


class Member:
    """Declares the next field of a `Record`."""

    def __init__(self, type: Type) -> None:
        self.type = type

    def __set_name__(self, owner: type[Record], name: str) -> None:
        self.position = len(owner.names)
        owner.names = (*owner.names, name)

    def __get__(self, record: Record, owner: object) -> Field:
        return Field(record.code.offset(record.address, self.position * WORD), self.type)


class Record:
    """A layout, whose instances are records at an address in generated code."""

    names: tuple[str, ...] = ()

    def __init__(self, address: Value) -> None:
        self.code = address.code
        self.address = address

    @classmethod
    def at(cls, array: Value, index: Value | int) -> Self:
        """One of an array of records."""
        return cls(array.code.offset(array, index * (len(cls.names) * WORD)))

    @classmethod
    def pack(cls, **fields: int) -> list[int]:
        """A record's words, for Python to put in memory."""
        return [fields[name] for name in cls.names]
