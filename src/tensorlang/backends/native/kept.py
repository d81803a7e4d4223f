"""Packed copies of weights, which last across calls and are shared by all programs that pack them alike.

A large variable has a stamp that goes up whenever it changes. A copy is followed by the stamp that it was made at,
and is made again by the first call that finds another.
"""

from __future__ import annotations

import math
from typing import NamedTuple
from weakref import WeakValueDictionary

from tensorlang.ir import Array, Node, TensorType, Variable, known
from tensorlang.ir.program import aligned_bytes

_SMALLEST = 4096


class Kept(NamedTuple):
    source: int
    """The position of the weight among a program's variables and constants."""
    form: tuple[int, ...]
    """What tells this way of packing it from any other."""
    bytes: int
    """With the stamp."""


def is_worth_keeping(type: TensorType) -> bool:
    return math.prod(known(type.shape)) >= _SMALLEST


_copies: WeakValueDictionary[tuple[Variable | Node, tuple[int, ...]], Array] = WeakValueDictionary()


def memory_for(kept: Kept, source: Variable | Node) -> Array:
    if (memory := _copies.get((source, kept.form))) is None:
        memory = _copies[source, kept.form] = aligned_bytes(kept.bytes)
    return memory
