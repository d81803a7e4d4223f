"""The program's main function and its tiles' tasks: control flow, and the calls of kernels and of Python."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from tensorlang.backends.native import maths
from tensorlang.backends.native.emit.kernels import call_kernel
from tensorlang.backends.native.emit.nests import emit_nest
from tensorlang.backends.native.emit.points import Point
from tensorlang.backends.native.llvm import I32, I64, PTR, VOID, Code, Module, Target, Value
from tensorlang.backends.native.loops.stages import Block, HostCall, Loop, Nest, Refresh, Stage, Tiles, flatten
from tensorlang.backends.native.loops.terms import ZERO, Axis, Buffer, Index
from tensorlang.backends.native.passes.memory import plan_memory
from tensorlang.backends.native.passes.registers import plan_registers
from tensorlang.backends.native.runtime.system import nanoseconds

_STEPS_BETWEEN_POLLS = 1 << 16
_WIDEST_VECTOR = 64


@dataclass
class Emitted:
    module: Module
    arena_bytes: int
    timed: list[Nest | Loop] = field(default_factory=list)
    """With a slot for timings: the stages whose nanoseconds and runs it counts, in that order."""


class Slots(NamedTuple):
    """Places in the table that no stage names."""

    arena: int
    changed: list[int]
    """The stamps of the variables that the program writes."""
    timings: int | None


def emit_program(block: Block, target: Target, threads: int, slots: Slots) -> Emitted:
    program = _Program(block, target, threads, slots)
    code = Code(program.module, [PTR, PTR], I32)
    main = _Function(program, code, code.params[0], code.params[1], code.index(0), {})
    main.block(block)
    main.leave(code.constant(I32, 0))
    program.module.define(code, "main")
    return Emitted(program.module, program.arena.bytes, program.timed)


class _Program:
    """What all the functions of one program share."""

    def __init__(self, block: Block, target: Target, threads: int, slots: Slots) -> None:
        self.module = Module(target)
        self.inline, self.stacked = plan_registers(block)
        self.arena = plan_memory(block, threads, self.stacked)
        self.slots = slots
        self.timed: list[Nest | Loop] = []


@dataclass
class _Function:
    """The main function or a task: one that has the table, and runs blocks."""

    program: _Program
    code: Code
    table: Value
    context: Value | None
    worker: Value
    counters: dict[Axis, Value]
    stack: dict[Buffer, Value] = field(default_factory=dict)
    timing: bool = False

    def counter(self, axis: Axis) -> Value:
        return self.counters[axis]

    def owns(self, buffer: Buffer) -> bool:
        return buffer in self.program.stacked

    def _given(self, slot: int) -> Value:
        return self.code.emit(PTR, f"load ptr, {self.code.offset(self.table, slot, PTR)}, !invariant.load !{{}}")

    def pointer(self, buffer: Buffer, start: Index) -> Value:
        code, arena, element = self.code, self.program.arena, maths.memory_type(buffer.dtype)
        if buffer.slot is not None:
            base = self._given(buffer.slot)
        elif self.owns(buffer):
            if buffer not in self.stack:
                self.stack[buffer] = code.allocate(f"[{buffer.size + _WIDEST_VECTOR} x {element}]")
            base = self.stack[buffer]
        else:
            base = code.offset(self._given(self.program.slots.arena), arena.offsets[buffer])
            if buffer in arena.private:
                base = code.offset(base, self.worker * arena.worker_bytes)
        return code.offset(base, Point(self).offset(start) if start.terms else start.offset, element)

    def block(self, block: Block) -> None:
        for stage in block:
            with self._timed(stage):
                if isinstance(stage, Nest):
                    (emit_nest if stage in self.program.inline else call_kernel)(self, stage)
                elif isinstance(stage, HostCall):
                    self._host_call(stage)
                elif isinstance(stage, Loop):
                    self._loop(stage)
                elif isinstance(stage, Refresh):
                    self._refresh(stage)
                elif isinstance(stage, Tiles):
                    self._tiles(stage)
                else:
                    self._either(Point(self).value(stage.test), *stage.blocks)

    def _either(self, condition: Value, then: Block, otherwise: Block) -> None:
        code = self.code
        labels, after = (code.label(), code.label()), code.label()
        code.branch(condition, *labels)
        for label, block in zip(labels, (then, otherwise)):
            code.begin(label)
            self.block(block)
            code.jump(after)
        code.begin(after)

    def _runtime(self, name: str, *args: Value) -> None:
        assert self.context is not None
        status = self.code.external(name, I32, self.context, *args)
        with self.code.when(status.ne(0), rarely=True):
            self.leave(status)

    def leave(self, status: Value) -> None:
        """Return, having marked the variables as changed. They may be, even by a call that fails."""
        module, changed = self.code.module, self.program.slots.changed

        def stamping() -> Code:
            code = Code(module, [PTR])
            for slot in changed:
                stamp = code.load(PTR, code.offset(code.params[0], slot, PTR))
                code.line(f"store atomic {code.load(I64, stamp) + 1}, {stamp} release, align 8")
            return code

        if changed:
            self.code.call(module.shared("stamping", stamping), VOID, self.table)
        self.code.ret(status)

    def _refresh(self, stage: Refresh) -> None:
        """Two calls that find the copy stale at once both write the same values."""
        code = self.code

        def acquired(address: Value) -> Value:
            return code.emit(I64, f"load atomic i64, {address} acquire, align 8")

        made_at = self.pointer(stage.kept, ZERO + stage.kept.size)
        now = acquired(self.pointer(stage.stamp, ZERO)) + 1 if stage.stamp else code.index(1)  # new memory has 0
        with code.when(acquired(made_at).ne(now), rarely=True):
            self.block(stage.blocks[0])
            code.line(f"store atomic {now}, {made_at} release, align 8")

    def _record(self, values: list[Value]) -> Value:
        """Words in memory, to pass by address."""
        record = self.code.allocate(f"[{len(values)} x i64]")
        for position, value in enumerate(values):
            self.code.store(value, self.code.offset(record, position, I64))
        return record

    def _host_call(self, call: HostCall) -> None:
        addresses = [self.pointer(*place) for place in (*call.args, *call.results)]
        self._runtime("tl_host", self.code.index(call.site), self._record(addresses))

    def _loop(self, loop: Loop) -> None:
        code = self.code
        if loop.counter is None:
            passes = code.slot(code.index(0))
            with code.repeat(lambda: Point(self).value(loop.test)):
                passes.set(passes.get() + 1)
                self._poll(loop, passes.get())
                self.block(loop.blocks[0])
            return
        count = code.cast("sext" if loop.test.dtype.kind == "int" else "zext", Point(self).value(loop.test), I64)
        with code.loop(count) as step:
            self._poll(loop, step)
            self.counters[loop.counter] = count - 1 - step if loop.backward else step
            self.block(loop.blocks[0])
        del self.counters[loop.counter]

    def _poll(self, loop: Loop, step: Value) -> None:
        """Let Ctrl-C stop a long loop, between iterations, where every variable is whole."""
        if loop.polls:
            interval = 1 << int(_STEPS_BETWEEN_POLLS / loop.pass_steps).bit_length()
            with self.code.when((step & interval - 1).eq(0), rarely=interval > 1):
                self._runtime("tl_poll")

    def _tiles(self, tiles: Tiles) -> None:
        code = self.code
        if not tiles.parallel:
            with code.loop(tiles.tile.extent) as tile:
                self._tile(tiles, tile)
            return
        task = Code(code.module, [PTR, I64, I64])
        data, tile, worker = task.params
        counters = {axis: task.load(I64, task.offset(data, 1 + i, I64)) for i, axis in enumerate(self.counters)}
        _Function(self.program, task, task.load(PTR, data), None, worker, counters)._tile(tiles, tile)
        assert self.context is not None
        data = self._record([self.table, *self.counters.values()])
        function = code.address_of(code.module.define(task))
        code.external("tl_parallel", VOID, self.context, function, data, code.index(tiles.tile.extent))

    def _tile(self, tiles: Tiles, tile: Value) -> None:
        self.counters[tiles.tile] = tile
        if len(tiles.blocks) == 1:
            self.block(tiles.blocks[0])
        else:
            self._either(tile < tiles.tile.extent - 1, *tiles.blocks)
        del self.counters[tiles.tile]

    @contextmanager
    def _timed(self, stage: Stage) -> Iterator[None]:
        """Count the time of each kernel, and of each whole loop whose steps are too small to time."""
        program, code = self.program, self.code
        slot = program.slots.timings
        if slot is None or self.timing or not isinstance(stage, Nest | Loop):
            yield
            return
        if isinstance(stage, Loop) and any(
            s not in program.inline for s in flatten(stage.inner) if isinstance(s, Nest)
        ):
            yield
            return
        self.timing, start = True, nanoseconds(code)
        yield
        self.timing = False
        for position, amount in enumerate((nanoseconds(code) - start, code.index(1))):
            counter = code.offset(self._given(slot), 2 * len(program.timed) + position, I64)
            code.emit(I64, f"atomicrmw add {counter}, {amount} monotonic")
        program.timed.append(stage)
