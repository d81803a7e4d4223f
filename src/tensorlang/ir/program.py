"""What a back end is given: a graph, with the variables that it reads and updates."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from threading import RLock
from typing import Protocol, TypeAlias

import numpy as np

from tensorlang.ir.node import Node
from tensorlang.ir.sizes import known
from tensorlang.ir.types import Array, TensorType

ALIGNMENT = 64


def aligned_bytes(count: int) -> Array:
    """Zeroed memory that starts on a cache line."""
    raw = np.zeros(count + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + count]


class Resident(Protocol):
    """A value in a device's memory."""

    def fetch(self) -> Array: ...


RESIDENCE = RLock()
"""Held while a variable's value moves between the host and a device, or is replaced there."""


@dataclass(eq=False)
class Variable:
    """State that lasts across calls."""

    name: str
    type: TensorType
    trainable: bool = False
    sharded_axis: int | None = None
    """The axis along which it is split, where there are several devices."""
    resident: Resident | None = None
    """The present value, while a device has it."""

    @property
    def storage(self) -> Array:
        """The present value, which only `assign` and compiled code change. It never moves, so they keep its address.

        Asking for it takes the value back from a device.
        """
        if self.resident is not None:
            with RESIDENCE:
                if self.resident is not None:
                    self.assign(self.resident.fetch())
        view = self.host_copy.view()
        view.flags.writeable = False
        return view

    def assign(self, value: Array | float) -> None:
        with RESIDENCE:
            self.host_copy[...] = value
            self.resident = None
            self.stamp[0] += 1

    @cached_property
    def stamp(self) -> Array:
        """One number, which goes up whenever the value changes, so that a back end can keep what it derives from it."""
        return np.zeros(1, np.int64)

    @cached_property
    def host_copy(self) -> Array:
        """`storage`, but out of date while the value is on a device."""
        shape, dtype = known(self.type.shape), self.type.dtype
        return aligned_bytes(int(np.prod(shape)) * dtype.bytes).view(dtype.numpy).reshape(shape)


@dataclass(frozen=True, eq=False)
class Program:
    """One call, compiled whole. Inside it variables are plain values: read at entry, written at exit."""

    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]
    reads: Mapping[Variable, Node]
    """The parameter that stands for each variable's value at entry."""
    writes: Mapping[Variable, Node]
    effects: Node
    """The token after the last effect."""

    @property
    def roots(self) -> tuple[Node, ...]:
        return (*self.outputs, *self.writes.values(), self.effects)

    def with_roots(self, roots: list[Node]) -> Program:
        count = len(self.outputs)
        writes = dict(zip(self.writes, roots[count:-1], strict=True))
        return Program(self.inputs, tuple(roots[:count]), self.reads, writes, roots[-1])


Executable: TypeAlias = Callable[..., tuple[Array, ...] | None]
"""Runs a program on its inputs and gives its outputs, as arrays that nothing else refers to.

It gives None, having done nothing, unless its arguments are C-contiguous, aligned NumPy arrays of exactly
the inputs' types and shapes. So a caller may try the last one that it used before looking at its arguments.
"""
