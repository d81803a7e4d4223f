"""A stable merge sort of positions by their keys, without branches on the data."""

from __future__ import annotations

from contextlib import ExitStack

from tensorlang.backends.native import maths
from tensorlang.backends.native.emit.points import Frame, Point
from tensorlang.backends.native.llvm import I32, I64, Value
from tensorlang.backends.native.loops.stages import Nest
from tensorlang.ir.types import boolean


def emit_sort(frame: Frame, nest: Nest) -> None:
    code, point = frame.code, Point(frame, nest.axes)
    (axis,) = nest.ordered
    key, count = nest.stores[0].value, axis.extent
    rounds = (count - 1).bit_length()

    def key_at(place: Value) -> Value:
        with point.at(axis, code.cast("zext", place, I64)):
            return point.value(key)

    def before(a: Value, b: Value) -> Value:
        less = maths.apply(code, "less", [a, b], key.dtype, boolean)
        return less | (b.ne(b) & a.eq(a)) if key.dtype.is_float else less

    with ExitStack() as loops:
        for outer in nest.axes:
            if outer is not axis:
                loops.enter_context(point.loop(outer))
        with point.at(axis, 0):
            sides = [point.address(store.buffer, store.index) for store in nest.stores]
        # The sides swap each round, so start on the one that makes the last round write the result.
        source, target = code.slot(sides[rounds % 2]), code.slot(sides[1 - rounds % 2])
        with code.loop(count) as i:
            code.store(code.cast("trunc", i, I32), code.offset(source.get(), i, I32))
        with code.loop(rounds) as round_:
            run, reading, writing = code.index(1) << round_, source.get(), target.get()
            start = code.slot(code.index(0))
            with code.repeat(lambda: start.get() < count):
                middle, end = (code.intrinsic("smin", start.get() + run * k, count) for k in (1, 2))
                left, right = code.slot(start.get()), code.slot(middle)
                with code.loop(end, start.get()) as out:
                    i, j = left.get(), right.get()
                    a, b = (
                        code.load(I32, code.offset(reading, code.intrinsic("smin", k, end - 1), I32)) for k in (i, j)
                    )
                    from_right = (i >= middle) | ((j < end) & before(key_at(b), key_at(a)))
                    code.store(code.select(from_right, b, a), code.offset(writing, out, I32))
                    step = code.cast("zext", from_right, I64)
                    left.set(i + 1 - step)
                    right.set(j + step)
                start.set(end)
            source.set(writing)
            target.set(reading)
