"""Groups stages that work on the same rows, and runs each group tile by tile, on all cores.

This one mechanism gives products their epilogues, keeps row pipelines (a norm, a softmax, attention, a whole
network's forward and backward pass) in cache, spreads a recurrent loop's batch over the cores, and leaves one
barrier for each group. What lives only inside a group shrinks to one tile for each worker.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce

from tensorlang.backends.native.llvm import Target
from tensorlang.backends.native.loops.stages import Block, Buffers, Control, HostCall, Loop, Nest, Stage, Tiles, flatten
from tensorlang.backends.native.loops.terms import Axis, Buffer, Index, Place, number
from tensorlang.backends.native.passes.dependencies import cluster
from tensorlang.backends.native.passes.plans import FORK_CYCLES, Plan, Schedule, plans_for
from tensorlang.backends.native.passes.vectors import cycles
from tensorlang.ir.types import int64

_MOST_PLANS = 4
_MOST_MEMBERS = 400


def tile(block: Block, target: Target, threads: int) -> Block:
    return _Tiler(block, target, threads).block(block)[0]


@dataclass(frozen=True)
class _Group:
    members: dict[int, tuple[Stage, Stage]]
    """By position: each stage as it came, and with the blocks inside it tiled instead."""
    plans: list[Plan]
    cycles: float
    choice: tuple[Plan, Schedule] | None
    """None where the one member is best run as it is."""
    reads: Buffers
    writes: Buffers
    fallible: bool = False


def _passes_rows(first: _Group, second: _Group, plan: Plan) -> bool:
    return not plan.by_columns and _passes_anything(first, second, plan)


def _passes_anything(first: _Group, second: _Group, _: Plan) -> bool:
    return not first.writes.keys().isdisjoint(second.reads)


# A merger rules out others, so the kinds that build long pipelines go first. Neighbours that pass
# nothing to each other gain only a barrier.
_ROUNDS: tuple[Callable[[_Group, _Group, Plan], bool], ...] = (_passes_rows, _passes_anything, lambda *_: True)


def _touches(stages: Block) -> Counter[Buffer]:
    counts: Counter[Buffer] = Counter()
    for stage in flatten(stages):
        counts.update((stage.tested if isinstance(stage, Control) else {**stage.reads, **stage.writes}).keys())
    return counts


class _Tiler:
    def __init__(self, block: Block, target: Target, threads: int) -> None:
        self.target = target
        self.threads = threads
        self.touches = _touches(block)

    def block(self, block: Block) -> tuple[Block, float]:
        """The tiled block, and its estimated cycles."""
        groups = [self._alone(position, stage) for position, stage in enumerate(block)]
        for allowed in _ROUNDS:
            groups = cluster(groups, partial(self._unite, allowed))
        return [stage for group in groups for stage in self._stages(group)], sum(group.cycles for group in groups)

    def _plans(self, stage: Stage) -> list[Plan]:
        if isinstance(stage, Nest):
            return plans_for(stage, self.target)
        if not isinstance(stage, Loop) or stage.count is None or stage.fallible or not stage.blocks[0]:
            return []
        return [plan.repeated(stage.count) for plan in reduce(_unions, map(self._plans, stage.inner))]

    def _best(self, plans: list[Plan]) -> tuple[Plan, Schedule]:
        return min(((plan, plan.schedule(self.threads)) for plan in plans), key=lambda choice: choice[1].cycles)

    def _alone(self, position: int, stage: Stage) -> _Group:
        plans, inside = self._plans(stage), stage
        if isinstance(stage, Control):
            blocks, times = zip(*map(self.block, stage.blocks))
            inside = replace(stage, blocks=blocks)
            time = max(times) * ((stage.count or 1) if isinstance(stage, Loop) else 1)
        else:
            time = stage.steps if isinstance(stage, HostCall) else cycles(stage, stage.vector, self.target)
        choice = self._best(plans) if plans else None
        if choice and not isinstance(stage, Nest) and time <= choice[1].cycles:
            choice = None
        time = choice[1].cycles if choice else time
        return _Group({position: (stage, inside)}, plans, time, choice, stage.reads, stage.writes, stage.fallible)

    def _unite(
        self, allowed: Callable[[_Group, _Group, Plan], bool], first: _Group, second: _Group
    ) -> tuple[float, _Group] | None:
        if len(first.members) + len(second.members) > _MOST_MEMBERS:
            return None
        plans = _unions(first.plans, second.plans)
        if not any(allowed(first, second, plan) for plan in plans):
            return None
        choice = self._best([plan for plan in plans if allowed(first, second, plan)])
        # A slight loss is worth a pipeline that goes on, since a break would cost a fork later.
        if (gain := first.cycles + second.cycles - choice[1].cycles) < -(FORK_CYCLES if allowed is _passes_rows else 1):
            return None
        reads, writes = first.reads | second.reads, first.writes | second.writes
        return gain, _Group(first.members | second.members, plans, choice[1].cycles, choice, reads, writes)

    def _stages(self, group: _Group) -> Block:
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
        return [Tiles(number(int64, tile.extent), blocks, None, tile=tile, private=own, parallel=schedule.parallel)]


def _unions(firsts: list[Plan], seconds: list[Plan]) -> list[Plan]:
    return [plan for a in firsts for b in seconds if (plan := a.unite(b))][:_MOST_PLANS]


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
        axis = self.plan.axes[stage]
        step = axis.extent // self.plan.units
        part = Axis(step * units)
        return stage.reindex({axis: (self.tile.index * (step * self.units) + part.index, (part,))}, self._move)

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
