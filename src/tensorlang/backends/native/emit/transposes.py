"""Copies between layouts that are contiguous along different axes, a square of vectors at a time."""

from __future__ import annotations

from tensorlang.backends.native import maths
from tensorlang.backends.native.emit.points import Frame, Point, power_of_two
from tensorlang.backends.native.llvm import I1, I64, PTR, Code, Module, Type, Value
from tensorlang.backends.native.llvm.values import VOID
from tensorlang.backends.native.loops.stages import Nest

_LARGEST_SQUARE = 16


def emit_transpose(frame: Frame, nest: Nest) -> None:
    code, point = frame.code, Point(frame, nest.axes)
    (target,) = nest.stores
    source, element = target.value, maths.memory_type(target.buffer.dtype)
    written = nest.vector
    # In a tile one column wide, the source may be contiguous along the written axis too.
    read = next((axis for axis in nest.axes if axis is not written and source.index.terms.get(axis) == 1), None)
    side = min(_LARGEST_SQUARE, code.target.vector_bytes * 8 // element.bits)
    steps = [code.index(access.index.stride(axis) or 0) for access, axis in ((source, written), (target, read))]
    with point.loops(axis for axis in nest.axes if axis not in (read, written)):
        for _ in point.vectors(written, side):
            rows = point.lanes.live
            for _ in point.vectors(read, side):
                square = _square(code.module, element, rows, point.lanes.live)
                ends = point.address(source.buffer, source.index), point.address(target.buffer, target.index)
                code.call(square, VOID, *ends, *steps)


def _square(module: Module, element: Type, rows: int, columns: int) -> str:
    """A function that reads `rows` runs of `columns` elements, and writes `columns` runs of `rows`."""

    def write() -> Code:
        code = Code(module, [PTR, PTR, I64, I64])
        source, target, source_step, target_step = code.params
        side = max(2, power_of_two(max(rows, columns)))
        type = element.times(side)

        def mask(live: int) -> Value | None:
            return None if live == side else code.vector(I1, [lane < live for lane in range(side)])

        runs = [code.load(type, code.offset(source, source_step * i, element), mask(columns)) for i in range(rows)]
        runs += [code.constant(type, 0)] * (side - rows)
        # Each round exchanges one bit of an element's run with the same bit of its lane.
        for bit in (1 << shift for shift in range(side.bit_length() - 1)):
            low = [lane if not lane & bit else side + (lane ^ bit) for lane in range(side)]
            high = [lane ^ bit if not lane & bit else side + lane for lane in range(side)]
            runs = [code.shuffle(runs[i & ~bit], runs[i | bit], high if i & bit else low) for i in range(side)]
        for i in range(columns):
            code.store(runs[i], code.offset(target, target_step * i, element), mask(rows))
        return code

    return module.shared(f"transpose {element} {rows} {columns}", write)
