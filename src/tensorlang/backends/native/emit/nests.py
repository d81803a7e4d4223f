"""Vector loops for element-wise work, reductions, updates and running totals."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tensorlang.backends.native import maths
from tensorlang.backends.native.emit.points import Frame, Point, power_of_two
from tensorlang.backends.native.llvm import Slot, Value
from tensorlang.backends.native.loops.stages import Nest, Store
from tensorlang.backends.native.loops.terms import Axis
from tensorlang.backends.native.passes.vectors import lanes_of
from tensorlang.ir.ops.reductions import identity

_MOST_LANES = 64


def emit_nest(frame: Frame, nest: Nest) -> None:
    _Loops(frame, nest).emit()


class _Loops:
    def __init__(self, frame: Frame, nest: Nest) -> None:
        self.nest = nest
        self.code = frame.code
        self.point = Point(frame, nest.axes)
        self.totals = [store for store in nest.stores if store.combine]
        self.width = self._width()

    def _width(self) -> int:
        """A vector wider than a register is an unrolled loop, with independent totals."""
        nest = self.nest
        if nest.vector is None:
            return 1
        lanes = lanes_of(nest, self.code.target)
        if nest.vector in nest.reduced:
            # Each extra register of totals costs a step at the end, so a short axis gets fewer.
            most = min(4 if nest.weight < 16 else 2, power_of_two(nest.vector.extent // (4 * lanes) + 1))
        elif nest.reduced:
            most = 4 if nest.weight < 16 else 2
        else:
            most = 4 if nest.points <= 4 * lanes else 2 if nest.weight < 12 else 1
        return min(lanes * most, _MOST_LANES)

    def emit(self) -> None:
        nest, point = self.nest, self.point
        kept = [axis for axis in nest.axes if axis not in nest.reduced and axis is not nest.vector]
        reduced = [axis for axis in nest.axes if axis in nest.reduced and axis is not nest.vector]
        with self._loops(kept):
            if nest.vector in nest.reduced:
                assert nest.vector is not None
                slots = self._start(min(self.width, power_of_two(nest.vector.extent)))
                with self._loops(reduced):
                    for _ in point.vectors(nest.vector, self.width):
                        self._step(slots)
                for store, slot in zip(self.totals, slots):
                    point.store(store.buffer, store.index, self._across(store, slot.get()))
            else:
                for _ in point.vectors(nest.vector, self.width):
                    slots = self._start(point.lanes.width)
                    with self._loops(reduced):
                        self._step(slots)
                        if nest.style == "running":
                            self._finish(slots)
                    if nest.style != "running":
                        self._finish(slots)

    @contextmanager
    def _loops(self, axes: Sequence[Axis]) -> Iterator[None]:
        with ExitStack() as loops:
            self._hoist()
            for axis in axes:
                loops.enter_context(self.point.loop(axis))
                self._hoist()
            yield

    def _hoist(self) -> None:
        """Compute all that the open loops determine, so that the inner ones do not repeat it."""
        if self.nest.style != "update":
            for term in self.nest.terms:
                if self.point.is_ready(term):
                    self.point.value(term)

    def _start(self, lanes: int) -> list[Slot]:
        types = [maths.register_type(store.value.dtype).times(lanes) for store in self.totals]
        starts = [identity(store.combine, store.value.dtype) for store in self.totals]
        return [self.code.slot(self.code.constant(type, start)) for type, start in zip(types, starts)]

    def _step(self, slots: Sequence[Slot]) -> None:
        point = self.point
        plain = [store for store in self.nest.stores if not store.combine]
        values = [point.vector(store.value) for store in plain]
        for store, slot in zip(self.totals, slots):
            slot.set(self._accumulate(store, slot.get()))
        for store, value in zip(plain, values):
            point.store(store.buffer, store.index, value)

    def _accumulate(self, store: Store, totals: Value) -> Value:
        code, point, term = self.code, self.point, store.value
        _, count, live = point.lanes
        width = totals.type.lanes
        part = totals if count == width else code.shuffle(totals, totals, range(count))
        if store.combine == "add" and term.op == "mul" and term.dtype.wide is term.dtype:
            a, b = map(point.vector, term.args)
            part = code.multiply_add(a, b, part)
        else:
            part = self._combine(store, part, point.vector(term))
        if live == width or self.nest.vector not in self.nest.reduced:
            return part
        if count < width:
            part = (
                code.splat(part, width) if count == 1 else code.shuffle(part, part, [i % count for i in range(width)])
            )
        return code.shuffle(part, totals, [lane if lane < live else width + lane for lane in range(width)])

    def _combine(self, store: Store, a: Value, b: Value) -> Value:
        dtype = store.value.dtype
        return maths.apply(self.code, store.combine, [a, b], dtype, dtype)

    def _across(self, store: Store, totals: Value) -> Value:
        """Combine a vector's lanes pairwise."""
        while (half := totals.type.lanes // 2) > 0:
            low, high = (self.code.shuffle(totals, totals, range(start, start + half)) for start in (0, half))
            totals = self._combine(store, low, high)
        return totals

    def _finish(self, slots: Sequence[Slot]) -> None:
        for store, slot in zip(self.totals, slots):
            total = slot.get()
            if store.value.dtype is not store.buffer.dtype:
                total = maths.apply(self.code, "convert", [total], store.value.dtype, store.buffer.dtype)
            self.point.store(store.buffer, store.index, total)
