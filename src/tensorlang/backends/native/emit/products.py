"""The register-tile generator, which serves matrix products, batched products and convolutions."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeAlias

from tensorlang.backends.native import maths
from tensorlang.backends.native.emit.points import Frame, Lanes, Point, power_of_two
from tensorlang.backends.native.llvm import I32, VOID, Slot, Value
from tensorlang.backends.native.loops.stages import DEEPEST_BLOCK, Nest
from tensorlang.backends.native.loops.terms import Axis, Index

_TALLEST_TILE = 14
_FAR_BYTES = 128 << 10
_MOST_FETCHING_TILES = 64
_INTO_LEVEL_2 = (0, 2, 1)
"""The arguments of LLVM's prefetch: for reading, with middling locality, as data."""

_Block: TypeAlias = tuple[int, Value | int, Value | None, Value | None]


def emit_product(frame: Frame, nest: Nest) -> None:
    product = _Product(frame, nest)
    if not (any(nest.guards) and product.dtype.is_float):
        product.emit()
        return
    # A guard matters only where the plain product is NaN, so that is the only time that it is applied.
    code = frame.code
    product.witness = code.slot(code.constant(product.element.times(product.width), 0))
    product.emit()
    seen = product.witness.get()
    with code.when(code.any(seen.ne(seen)), rarely=True):
        product.witness, product.careful = None, True
        product.emit()


class _Product:
    def __init__(self, frame: Frame, nest: Nest) -> None:
        (self.total,) = nest.stores
        self.a, self.b = self.total.value.args
        self.nest, self.code, self.dtype = nest, frame.code, self.total.buffer.dtype
        self.element = maths.register_type(self.dtype)
        self.witness: Slot | None = None
        self.careful = False
        self.ahead: tuple[Slot, int] | None = None

        assert nest.vector is not None
        self.column = nest.vector
        self.point = Point(frame, (*nest.axes, self.column))
        self.width = min(self.code.target.vector_bytes // self.dtype.bytes, power_of_two(self.column.extent))
        self.depth = [axis for axis in nest.axes if axis in nest.reduced]
        free = [axis for axis in nest.axes if axis not in nest.reduced and axis is not self.column]
        self.batch = [axis for axis in free if axis in self.a.axes and axis in self.b.axes]
        self.panels = [axis for axis in free if axis in self.b.axes and axis not in self.a.axes]
        rows = [axis for axis in free if axis not in self.b.axes]
        # The innermost axis that fills a tile, or else the longest.
        self.row = max(reversed(rows), key=lambda axis: min(axis.extent, 4), default=Axis(1))
        self.outer_rows = [axis for axis in rows if axis is not self.row]

    def emit(self) -> None:
        code, point = self.code, self.point
        height = 1 if self.careful else self._height()
        whole, left = divmod(self.row.extent, height)
        tiles = (whole + bool(left)) * math.prod(axis.extent for axis in self.outer_rows)
        with point.loops(self.batch), self._blocks() as block, point.loops(self.panels):
            self.ahead = self._next_panel(block, tiles)
            with point.loops(self.outer_rows):
                with code.loop(whole * height, step=height) as row, point.at(self.row, row):
                    self._tile(height, block)
                if left:
                    with point.at(self.row, whole * height):
                        self._tile(left, block)

    def _next_panel(self, block: _Block, tiles: int) -> tuple[Slot, int] | None:
        """Where the weights that are needed next start, and how many of their bytes each step of the sum fetches."""
        code, index, size = self.code, self.b.index, self.dtype.bytes
        steps = [index.terms.get(axis, 0) for axis in self.depth]
        packed = steps == [steps[-1] * math.prod(a.extent for a in self.depth[i + 1 :]) for i in range(len(steps))]
        packed &= steps[-1] < self.column.extent + self.width
        far = self.b.buffer.slot is not None and self.b.buffer.bytes >= _FAR_BYTES
        if self.careful or not (packed and far and 1 < tiles <= _MOST_FETCHING_TILES):
            return None
        cut, start, stop, _ = block
        with ExitStack() as first:
            for axis in (*self.depth[cut + 1 :], self.column):
                first.enter_context(self.point.at(axis, 0))
            first.enter_context(self.point.at(self.depth[cut], start))
            here = self.point.address(self.b.buffer, index)
        gap = (code.index(stop or self.depth[cut].extent) - start) * steps[cut]
        if stop and (panel := next((axis for axis in self.panels if axis.extent > 1), None)):
            number, stride = self.point.offset(panel.index), index.terms[panel]
            gap = code.select(number < panel.extent - 1, stride, gap - number * stride)
        return code.slot(code.offset(here, gap, self.element)), math.ceil(steps[-1] * size / tiles)

    def _height(self) -> int:
        """The rows of a tile: as many as the registers hold, or a few less if that leaves none over."""
        vectors = math.ceil(self.column.extent / self.width)
        rows = self.row.extent
        most = max(1, min(_TALLEST_TILE, (self.code.target.registers - 1 - vectors) // vectors))
        even = next(height for height in range(min(most, rows), 0, -1) if rows % height == 0)
        return even if even * vectors >= 20 or even >= min(most, 8) else math.ceil(rows / math.ceil(rows / most))

    @contextmanager
    def _blocks(self) -> Iterator[_Block]:
        """Loops over the blocks of the sum.

        Gives the position of the depth axis that is cut, the block's range on it, and whether a block came before.
        """
        code, extents = self.code, [axis.extent for axis in self.depth]
        if math.prod(extents) <= 2 * DEEPEST_BLOCK:
            yield 0, 0, None, None
            return
        cut = next(i for i in range(len(extents)) if math.prod(extents[i + 1 :]) <= 2 * DEEPEST_BLOCK)
        most = max(1, DEEPEST_BLOCK // math.prod(extents[cut + 1 :]))
        size = math.ceil(extents[cut] / math.ceil(extents[cut] / most))
        with self.point.loops(self.depth[:cut]), code.loop(extents[cut], step=size) as start:
            before = self.point.offset(Index(dict.fromkeys(self.depth[:cut], 1))) + start
            yield cut, start, code.intrinsic("smin", start + size, extents[cut]), before.ne(0)

    def _vectors(self) -> Iterator[int]:
        """Yields the number of each vector of a tile's row, with the point on it."""
        for number, start in enumerate(range(0, self.column.extent, self.width)):
            lanes = Lanes(self.column, self.width, min(self.width, self.column.extent - start))
            with self.point.at(self.column, start, lanes):
                yield number

    def _tile(self, height: int, block: _Block) -> None:
        code, point, total = self.code, self.point, self.total
        cut, start, stop, continued = block
        zero = code.constant(self.element.times(self.width), 0)
        sums = [[code.slot(zero) for _ in self._vectors()] for _ in range(height)]
        down = self.a.index.terms.get(self.row, 0)
        with point.loop(self.depth[cut], stop, start), self.point.loops(self.depth[cut + 1 :]):
            bs = [point.vector(self.b) for _ in self._vectors()]
            if self.ahead:
                cursor, count = self.ahead
                for line in range(0, count, 64):
                    address = code.offset(cursor.get(), line)
                    code.external("llvm.prefetch.p0", VOID, address, *(code.constant(I32, n) for n in _INTO_LEVEL_2))
                cursor.set(code.offset(cursor.get(), count))
            first = point.address(self.a.buffer, self.a.index)
            for row, slots in enumerate(sums):
                a = code.splat(code.load(self.element, code.offset(first, row * down, self.element)), self.width)
                for b, slot in zip(bs, slots):
                    slot.set(self._multiply_add(a, b, slot.get()))

        if self.witness:
            self.witness.set(self.witness.get() + _pairwise([slot.get() for slots in sums for slot in slots]))
        cells = []
        for number in self._vectors():
            top, step = point.address(total.buffer, total.index), total.index.terms.get(self.row, 0)
            cells += [
                (sums[row][number], code.offset(top, row * step, self.element), point.mask()) for row in range(height)
            ]
        if continued:
            with code.when(continued):
                for slot, address, mask in cells:
                    slot.set(slot.get() + code.load(slot.type, address, mask))
        for slot, address, mask in cells:
            code.store(slot.get(), address, mask)

    def _multiply_add(self, a: Value, b: Value, total: Value) -> Value:
        result = self.code.multiply_add(a, b, total)
        if not self.careful:
            return result
        zeros = [factor.eq(0) for factor, guarded in zip((a, b), self.nest.guards) if guarded]
        return self.code.select(zeros[0] | zeros[-1], total, result)


def _pairwise(values: list[Value]) -> Value:
    half = len(values) // 2
    return _pairwise(values[:half]) + _pairwise(values[half:]) if half else values[0]
