"""A stable radix sort of positions by unsigned keys, a byte at a time from the lowest."""

from __future__ import annotations

from tensorlang.backends.native import maths
from tensorlang.backends.native.emit.points import Frame, Point
from tensorlang.backends.native.llvm import I32, I64, Value
from tensorlang.backends.native.loops.stages import Nest

_DIGITS = 256


def emit_sort(frame: Frame, nest: Nest) -> None:
    code, point = frame.code, Point(frame, nest.axes)
    (axis,) = nest.ordered
    given = nest.stores[0].value
    rounds, key_type = given.dtype.bytes, maths.register_type(given.dtype)
    counts = code.allocate(f"[{rounds * _DIGITS} x i32]")

    def take_next(key: Value, round_: Value) -> Value:
        """The count for this round's digit of the key, which then goes up by one."""
        digit = code.binary("lshr", code.cast("zext", key, I64), round_ * 8) & _DIGITS - 1
        address = code.offset(counts, round_ * _DIGITS + digit, I32)
        count = code.load(I32, address)
        code.store(count + 1, address)
        return code.cast("zext", count, I64)

    with point.loops(outer for outer in nest.axes if outer is not axis):
        with point.at(axis, 0):
            result, spare, *keys = (point.address(store.buffer, store.index) for store in nest.stores)
        # The sides swap each round, so start on the one that makes the last round write the result.
        places = [result, spare] if rounds % 2 == 0 else [spare, result]
        with code.loop(rounds * _DIGITS) as i:
            code.store(code.constant(I32, 0), code.offset(counts, i, I32))
        with point.loop(axis):
            i, key = point.offset(axis.index), point.value(given)
            code.store(code.cast("trunc", i, I32), code.offset(places[0], i, I32))
            code.store(key, code.offset(keys[0], i, key_type))
            for round_ in range(rounds):
                take_next(key, code.index(round_))

        with code.loop(rounds) as turn:
            total, fullest = (code.slot(code.constant(I32, 0)) for _ in range(2))
            with code.loop(_DIGITS) as digit:  # each count becomes the first position for its digit
                address = code.offset(counts, turn * _DIGITS + digit, I32)
                start, count = total.get(), code.load(I32, address)
                total.set(start + count)
                fullest.set(code.intrinsic("umax", fullest.get(), count))
                code.store(start, address)
            even = (turn & 1).eq(0)
            old_keys, new_keys, old_places, new_places = (
                code.select(even, *pair[::way]) for pair in (keys, places) for way in (1, -1)
            )
            # Where all have one digit, each step would wait for the count that the last one stored.
            alike = fullest.get().eq(axis.extent)
            for condition, in_order in (alike, True), (alike.eq(0), False):
                with code.when(condition), code.loop(axis.extent) as i:
                    key = code.load(key_type, code.offset(old_keys, i, key_type))
                    target = i if in_order else take_next(key, turn)
                    code.store(key, code.offset(new_keys, target, key_type))
                    code.store(code.load(I32, code.offset(old_places, i, I32)), code.offset(new_places, target, I32))
