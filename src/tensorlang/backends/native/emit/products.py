"""The register-tile generator, which serves matrix products, batched products and convolutions."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from tensorlang.backends.native import maths
from tensorlang.backends.native.emit.points import Frame, Lanes, Point, power_of_two
from tensorlang.backends.native.llvm import Slot, Value
from tensorlang.backends.native.loops.stages import DEEPEST_BLOCK, Nest
from tensorlang.backends.native.loops.terms import Axis, Index

_TALLEST_TILE = 14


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
        with self.point.loops(self.batch), self._blocks() as block, self.point.loops([*self.panels, *self.outer_rows]):
            with code.loop(whole * height, step=height) as row, point.at(self.row, row):
                self._tile(height, block)
            if left:
                with point.at(self.row, whole * height):
                    self._tile(left, block)

    def _height(self) -> int:
        """The rows of a tile: as many as the registers hold, or a few less if that leaves none over."""
        vectors = math.ceil(self.column.extent / self.width)
        rows = self.row.extent
        most = max(1, min(_TALLEST_TILE, (self.code.target.registers - 1 - vectors) // vectors))
        even = next(height for height in range(min(most, rows), 0, -1) if rows % height == 0)
        return even if even * vectors >= 20 or even >= min(most, 8) else math.ceil(rows / math.ceil(rows / most))

    @contextmanager
    def _blocks(self) -> Iterator[tuple[int, Value | int, Value | None, Value | None]]:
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

    def _tile(self, height: int, block: tuple[int, Value | int, Value | None, Value | None]) -> None:
        code, point, total = self.code, self.point, self.total
        cut, start, stop, continued = block
        zero = code.constant(self.element.times(self.width), 0)
        sums = [[code.slot(zero) for _ in self._vectors()] for _ in range(height)]
        down = self.a.index.terms.get(self.row, 0)
        with point.loop(self.depth[cut], stop, start), self.point.loops(self.depth[cut + 1 :]):
            bs = [point.vector(self.b) for _ in self._vectors()]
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
