"""The steps from a legalised program to a module of LLVM IR."""

from __future__ import annotations

from typing import NamedTuple

from tensorlang.backends import profile
from tensorlang.backends.native.emit import Slots, emit_program
from tensorlang.backends.native.interface import Interface
from tensorlang.backends.native.kept import Kept
from tensorlang.backends.native.llvm import Module, Target
from tensorlang.backends.native.loops.stages import Block, Loop, Nest, Stage
from tensorlang.backends.native.lower import lower
from tensorlang.backends.native.passes import optimise
from tensorlang.ir import Array

_BRIEF_STEPS = 1e6


class Built(NamedTuple):
    module: Module
    block: Block
    arena_bytes: int
    brief: bool
    kept: list[Kept]
    timings: Array | None
    """For a profiled program, the counters that it takes as its last fixed buffer."""


def build(interface: Interface, target: Target, threads: int, profiled: bool = False) -> Built:
    block, kept = lower(interface, target)
    block = optimise(block, target, threads)
    changed = [slot for variable, slot in interface.stamp_slots.items() if variable in interface.program.writes]
    slots = Slots(interface.arena_slot, changed, interface.kept_slot + len(kept) if profiled else None)
    emitted = emit_program(block, target, threads, slots)
    timings = profile.counters([(stage.origin, _flops(stage)) for stage in emitted.timed]) if profiled else None
    brief = sum(stage.steps for stage in block) < _BRIEF_STEPS
    return Built(emitted.module, block, emitted.arena_bytes, brief, kept, timings)


def _flops(stage: Stage) -> float:
    """The floating-point operations of one run, with a function such as `exp` counted as one."""
    if isinstance(stage, Loop):
        return (stage.count or 0) * sum(map(_flops, stage.inner))
    if not isinstance(stage, Nest):
        return 0
    results = [term for term in stage.terms if term.args] + [store.value for store in stage.stores if store.combine]
    return stage.points * sum(term.dtype.is_float for term in results)
