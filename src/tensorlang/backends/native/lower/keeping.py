"""Moves the packing of a weight that a program does not change to its start, where most calls skip it."""

from __future__ import annotations

from collections.abc import Mapping

from tensorlang.backends.native.kept import Kept
from tensorlang.backends.native.loops.stages import Block, Nest, Refresh, Store
from tensorlang.backends.native.loops.terms import Axis, Buffer, Expr, Index, load, number
from tensorlang.diagnostics import Origin
from tensorlang.ir.types import boolean, int64

_MOST_BYTES = 1 << 30
"""Past this, the memory matters more than the time."""


class Keeper:
    def __init__(self, weights: Mapping[Buffer, tuple[int, Buffer | None]], first_slot: int) -> None:
        """`weights` has the position of each buffer that may be kept, and its stamp unless it is a constant."""
        self.block: Block = []
        self.buffers: dict[Kept, Buffer] = {}
        self._weights = weights
        self._first_slot = first_slot
        self._room = _MOST_BYTES

    def accepts(self, element: Expr, axes: set[Axis]) -> bool:
        """Whether the elements of a load over `axes` can be kept."""
        fixed = element.buffer in self._weights and not element.inputs and element.axes <= axes
        return fixed and element.buffer.bytes <= self._room

    def keep(self, element: Expr, axes: list[Axis], index: Index, size: int, origin: Origin | None) -> Expr:
        """A load at `index` of a copy that has `size` elements."""
        source, stamp = self._weights[element.buffer]
        steps = (n for axis in axes for n in (axis.extent, element.index.stride(axis) or 0, index.stride(axis) or 0))
        kept = Kept(source, (size, element.index.offset, *steps), size * element.dtype.bytes + int64.bytes)
        if kept not in self.buffers:
            buffer = self.buffers[kept] = Buffer(element.dtype, size, self._first_slot + len(self.buffers))
            self._room -= kept.bytes
            nest = Nest(tuple(axis for axis in axes if axis.extent > 1), (Store(buffer, index, element),), origin)
            self.block.append(Refresh(number(boolean, True), ([nest],), origin, kept=buffer, stamp=stamp))
        return load(self.buffers[kept], index)
