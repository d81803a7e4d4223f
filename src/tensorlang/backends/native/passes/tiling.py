"""Runs each group of stages that work on the same rows tile by tile, on all cores.

This one mechanism gives products their epilogues, keeps row pipelines (a norm, a softmax, attention, a whole
network's forward and backward pass) in cache, spreads a recurrent loop's batch over the cores, and leaves one
barrier for each group. What lives only inside a group shrinks to one tile for each worker.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import reduce

from tensorlang.backends.native.llvm import Target
from tensorlang.backends.native.loops.stages import Block, Buffers, Control, HostCall, Loop, Nest, Stage, Tiles, flatten
from tensorlang.backends.native.loops.terms import Axis, Buffer, Index, Place, number
from tensorlang.backends.native.passes.groups import Group, Grouper
from tensorlang.backends.native.passes.plans import CACHE_BYTES, Plan, plans_for, unions
from tensorlang.backends.native.passes.vectors import cycles
from tensorlang.ir.types import int64


def tile(block: Block, target: Target, threads: int) -> Block:
    return _Tiler(block, target, threads).block(block)[0]


def _touches(stages: Block) -> Counter[Buffer]:
    counts: Counter[Buffer] = Counter()
    for stage in flatten(stages):
        counts.update((stage.tested if isinstance(stage, Control) else {**stage.reads, **stage.writes}).keys())
    return counts


class _Tiler:
    def __init__(self, block: Block, target: Target, threads: int, outer: Buffers | None = None) -> None:
        """`outer` has the private buffers of the tile that the block is, if it is one."""
        self.target = target
        self.outer = outer
        self.grouper = Grouper(target, threads)
        self.touches = Counter({b: n for b, n in _touches(block).items() if outer is None or b in outer})

    def block(self, block: Block) -> tuple[Block, float]:
        """The tiled block, and its estimated cycles."""
        groups = self.grouper.merge([self._alone(position, stage) for position, stage in enumerate(block)])
        return [stage for group in groups for stage in self._stages(group)], sum(group.cycles for group in groups)

    def _plans(self, stage: Stage) -> list[Plan]:
        if isinstance(stage, Nest):
            return plans_for(stage, self.target)
        if not isinstance(stage, Loop) or stage.count is None or stage.fallible or not stage.blocks[0]:
            return []
        plans = reduce(unions, map(self._plans, stage.inner))
        return [plan.repeated(stage.count) for plan in plans if plan.is_periodic]

    def _alone(self, position: int, stage: Stage) -> Group:
        plans, inside = self._plans(stage), stage
        if isinstance(stage, Control):
            blocks, times = zip(*map(self.block, stage.blocks))
            inside = replace(stage, blocks=blocks)
            time = max(times) * ((stage.count or 1) if isinstance(stage, Loop) else 1)
        else:
            time = stage.steps if isinstance(stage, HostCall) else cycles(stage, stage.vector, self.target)
        choice = self.grouper.best(plans) if plans else None
        if choice and not isinstance(stage, Nest) and time <= choice[1].cycles:
            choice = None
        time = choice[1].cycles if choice else time
        return Group({position: (stage, inside)}, plans, time, choice, stage.reads, stage.writes, stage.fallible)

    def _stages(self, group: Group) -> Block:
        members = [group.members[position] for position in sorted(group.members)]
        if group.choice is None or group.choice[1].units == group.choice[0].units:
            return [inside for _, inside in members]
        plan, schedule = group.choice
        stages = [stage for stage, _ in members]
        tile, here = Axis(math.ceil(plan.units / schedule.units)), _touches(stages)
        private = {
            buffer: replace(buffer, size=buffer.size // plan.units * schedule.units)
            for buffer, period in plan.periods.items()
            if buffer.slot is None and period and buffer.size % period == 0 and here[buffer] == self.touches[buffer]
        }
        cutter = _Cutter(plan, tile, schedule.units, private)
        sizes = [size for size in (schedule.units, plan.units % schedule.units) if size]
        blocks = tuple([cutter.cut(stage, size) for stage in stages] for size in sizes)
        own = dict.fromkeys(private.values())
        spills = plan.peak * schedule.units / plan.units > CACHE_BYTES
        if spills and self.outer is None and len(blocks) == 1:
            blocks = (_Tiler(blocks[0], self.target, 1, own).block(blocks[0])[0],)
        return [Tiles(number(int64, tile.extent), blocks, None, tile=tile, private=own, parallel=schedule.parallel)]


@dataclass(frozen=True)
class _Cutter:
    """Restricts stages to one tile of a plan."""

    plan: Plan
    tile: Axis
    units: int
    private: dict[Buffer, Buffer]

    def cut(self, stage: Stage, units: int) -> Stage:
        if isinstance(stage, Control):
            return stage.map_blocks(lambda block: [self.cut(inner, units) for inner in block])
        assert isinstance(stage, Nest)
        nest, axis = self.plan.axes[stage]
        step = axis.extent // self.plan.units
        part = Axis(step * units)
        return nest.reindex({axis: (self.tile.index * (step * self.units) + part.index, (part,))}, self._move)

    def _move(self, buffer: Buffer, index: Index) -> Place:
        """In a private buffer, each period holds only the present tile's run."""
        if buffer not in self.private:
            return buffer, index
        period = self.plan.periods[buffer]
        assert period is not None
        run = period // self.plan.units * self.units

        def shrunk(factor: int) -> int:
            return factor // period * run if factor % period == 0 else factor

        terms = {atom: shrunk(factor) for atom, factor in index.terms.items() if atom is not self.tile}
        return self.private[buffer], Index(terms, index.offset // period * run + index.offset % period)
