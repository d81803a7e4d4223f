"""Refusing compile-time work and values that grow without bound, before they take all the time or memory."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple, TypeVar

from tensorlang.diagnostics import limits
from tensorlang.elaborate.values import Bundle, Keyword, Value
from tensorlang.ir import mark, refuse
from tensorlang.ir.node import check_shape

_T = TypeVar("_T")
_HOLDERS = frozenset({tuple, Bundle, Keyword})
_LOOP = "repeat at run time with `for i in 0..n`"


class Answer(NamedTuple):
    """What a call on plain values gave, what it spent, and how deep it stood."""

    value: Value
    expansions: int
    depth: int


class Budget:
    """What one top-level statement, or one call from Python, has written out."""

    def __init__(self) -> None:
        self.expansions = 0
        self.exceeded = False
        self.answers: dict[Hashable, Answer] = {}
        self._last_serial = mark() + limits.OPERATIONS

    def spend(self, expansions: int, to_come: int = 0) -> None:
        """`to_come` operations are about to be built, with no chance to stop."""
        self.expansions += expansions
        if self.expansions > limits.EXPANSIONS:
            self.exceeded = True
            refuse(f"this unrolls to more than {limits.EXPANSIONS:,} calls and iterations", _LOOP, "limit")
        if self.exceeded or mark() + to_come > self._last_serial:
            self.exceeded = True
            refuse(f"this unrolls to more than {limits.OPERATIONS:,} operations", _LOOP, "limit")


def check_entries(count: int) -> None:
    if count > limits.ENTRIES:
        hint = "keep many numbers in a tensor, and count with `for i in 0..n`"
        refuse(f"this has more than {limits.ENTRIES:,} entries at compile time", hint, "limit")


def bounded(value: _T) -> _T:
    """A new list or bundle. A part that it holds twice counts twice, as it does in every walk over the leaves."""
    level: list[Value] = [value]
    count = 0
    for _ in range(limits.VALUE_DEPTH):
        holders, level = level, []
        for holder in holders:
            kind = type(holder)
            entries = holder.entries.values() if kind is Bundle else (holder.value,) if kind is Keyword else holder
            check_entries(count := count + len(entries))
            if not _HOLDERS.isdisjoint(map(type, entries)):
                level += [entry for entry in entries if type(entry) in _HOLDERS]
        if not level:
            return value
    refuse(f"this nests lists or bundles more than {limits.VALUE_DEPTH:,} deep", "join lists with `+`", "limit")


def check_weak_shape(shape: tuple[int, ...]) -> None:
    check_shape(shape)
    check_entries(math.prod(shape))


def check_bits(bits: int) -> None:
    if bits > limits.INTEGER_BITS:
        message = f"this integer has more than {limits.INTEGER_BITS:,} bits"
        refuse(message, "whole numbers are exact at compile time; write `2.0` for a float", "limit")


def check_characters(count: int) -> None:
    if count > limits.CHARACTERS:
        hint = "read long text as a tensor, with `data.text`"
        refuse(f"this string has more than {limits.CHARACTERS:,} characters", hint, "limit")
