"""Groups the stages of a block that can share their tiles, by merging neighbours while the model sees a gain."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from tensorlang.backends.native.llvm import Target
from tensorlang.backends.native.loops.stages import Buffers, Nest, Stage
from tensorlang.backends.native.loops.terms import Buffer
from tensorlang.backends.native.passes.dependencies import cluster
from tensorlang.backends.native.passes.plans import FORK_CYCLES, Plan, Schedule, plan_to_suit, unions

_MOST_MEMBERS = 400
_MOST_ADAPTED = 2


@dataclass(frozen=True)
class Group:
    members: dict[int, tuple[Stage, Stage]]
    """By position: each stage as it came, and with the blocks inside it tiled instead."""
    plans: list[Plan]
    cycles: float
    choice: tuple[Plan, Schedule] | None
    """None where the one member is best run as it is."""
    reads: Buffers
    writes: Buffers
    fallible: bool = False


def _passes_rows(first: Group, second: Group, plan: Plan) -> bool:
    return not plan.by_columns and _passes_anything(first, second, plan)


def _passes_anything(first: Group, second: Group, _: Plan | None = None) -> bool:
    return not first.writes.keys().isdisjoint(second.reads)


# A merger rules out others, so the kinds that build long pipelines go first. Neighbours that pass
# nothing to each other gain only a barrier.
_ROUNDS: tuple[Callable[[Group, Group, Plan], bool], ...] = (_passes_rows, _passes_anything, lambda *_: True)


class Grouper:
    def __init__(self, target: Target, threads: int) -> None:
        self.target = target
        self.threads = threads
        self._held: dict[Buffer, int | None] = {}
        """How each variable is shared out where it is first read, and so how it lies in the cores' caches."""

    def best(self, plans: list[Plan]) -> tuple[Plan, Schedule]:
        return min(((plan, plan.schedule(self.threads, self._held)) for plan in plans), key=lambda pair: pair[1].cycles)

    def merge(self, groups: list[Group]) -> list[Group]:
        for allowed in _ROUNDS:
            groups = list(map(self._reconsidered, cluster(groups, partial(self._unite, allowed))))
        return groups

    def _reconsidered(self, group: Group) -> Group:
        if group.choice is None or not group.choice[1].parallel:
            return group
        if not self._held.keys().isdisjoint(group.writes):
            choice = self.best(group.plans)
            return replace(group, choice=choice, cycles=choice[1].cycles)
        plan = group.choice[0]
        for buffer in plan.cut.buffers:
            if buffer.holds and buffer not in group.writes and plan.by_columns:
                self._held.setdefault(buffer, plan.periods[buffer])
        return group

    def _unite(
        self, allowed: Callable[[Group, Group, Plan], bool], first: Group, second: Group
    ) -> tuple[float, Group] | None:
        if len(first.members) + len(second.members) > _MOST_MEMBERS:
            return None
        passing = _passes_anything(first, second)
        if not passing and allowed is not _ROUNDS[-1]:
            return None
        plans = unions(first.plans, second.plans)
        if passing:
            plans += self._adapted(first, second) + self._adapted(second, first)
        if not (options := [plan for plan in plans if allowed(first, second, plan)]):
            return None
        choice = self.best(options)
        # A slight loss is worth a pipeline that goes on, since a break would cost a fork later.
        if (gain := first.cycles + second.cycles - choice[1].cycles) < -(FORK_CYCLES if allowed is _passes_rows else 1):
            return None
        reads, writes = first.reads | second.reads, first.writes | second.writes
        return gain, Group(first.members | second.members, plans, choice[1].cycles, choice, reads, writes)

    def _adapted(self, leader: Group, follower: Group) -> list[Plan]:
        """For the leader's plans that a small follower has no match for: the plan with the follower made to suit."""
        nests = [stage for stage, _ in follower.members.values() if isinstance(stage, Nest)]
        if not len(nests) == len(follower.members) <= _MOST_ADAPTED:
            return []
        adapted, updates = [], any(buffer.holds for buffer in follower.writes)
        for plan in leader.plans:
            # Narrow columns of a large tensor are slow to stream, but a variable's may be in this core's cache.
            if (updates or not plan.by_columns) and not unions([plan], follower.plans):
                grown: Plan | None = plan
                for nest in sorted(
                    nests, key=lambda nest: plan.periods.keys().isdisjoint({**nest.reads, **nest.writes})
                ):
                    grown = grown and (suited := plan_to_suit(nest, grown, self.target)) and grown.unite(suited)
                adapted += [grown] if grown else []
        return adapted
