"""Ways to cut a group of stages into independent tiles, and a model of how long each would take.

A plan names one axis of each nest. A tile takes the same fraction of every one of them, so the plan is valid if
each buffer that passes between the stages is thereby cut in the same way by all who touch it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from tensorlang.backends.native.llvm import Target
from tensorlang.backends.native.loops.stages import Nest
from tensorlang.backends.native.loops.terms import Axis, Buffer, Computed, Index
from tensorlang.backends.native.passes.vectors import cycles, lanes_of

# Round figures for processors of the last ten years. They steer choices, and never affect a result.
CACHE_BYTES = 384 << 10
"""A core's own cache, less room for what else it holds."""
_CYCLES_PER_NEAR_BYTE = 1 / 128
_CYCLES_PER_FAR_BYTE = 1 / 20
_SHARED_CACHE_BYTES = 32 << 20
_CYCLES_PER_MEMORY_BYTE = 1 / 8
_CALL_CYCLES = 30
_RUN_CYCLES = 15
"""To start on a run of a buffer that is not in the core's cache, before the processor sees what to fetch."""
FORK_CYCLES = 4000
_ROWS_IN_A_TILE = 4
_SHORTEST_RUN_BYTES = 256
_MOST_PLANS = 4


class Schedule(NamedTuple):
    cycles: float
    units: int
    """How many of the plan's units make a tile."""
    parallel: bool


@dataclass(frozen=True)
class Traffic:
    """The bytes of each buffer that some stages touch, and their sum when counted again for each stage."""

    buffers: dict[Buffer, float]
    repeated: float

    def __or__(self, other: Traffic) -> Traffic:
        return Traffic(self.buffers | other.buffers, self.repeated + other.repeated)

    def __mul__(self, count: int) -> Traffic:
        return Traffic(self.buffers, self.repeated * count)


@dataclass(frozen=True)
class Plan:
    axes: dict[Nest, tuple[Nest, Axis]]
    """For each nest: itself, or a form with one axis split in two, and the axis to cut."""
    periods: dict[Buffer, int | None]
    """For each buffer, the length of the repeating run of elements that the tiles share out, if they do."""
    written: frozenset[Buffer]
    units: int
    """The most tiles that there can be."""
    work: dict[float, float]
    """Cycles, by the number of tiles beyond which vectors or register tiles are no longer full."""
    calls: int
    cut: Traffic
    """What the tiles share out between them."""
    whole: Traffic
    """What every tile reads."""
    peak: float
    """The bytes of `cut` for the stage that touches most."""
    by_columns: bool
    """Whether a product is cut across its panels."""

    @property
    def is_periodic(self) -> bool:
        """Whether what a tile writes is known to be its own, and so can be read again in that tile."""
        return all(self.periods[buffer] for buffer in self.written)

    def repeated(self, count: int) -> Plan:
        """For a loop around the stages."""
        work = {most: amount * count for most, amount in self.work.items()}
        return replace(self, work=work, calls=self.calls * count, cut=self.cut * count, whole=self.whole * count)

    def unite(self, other: Plan) -> Plan | None:
        if (units := math.gcd(self.units, other.units)) < 2:
            return None
        periods = self.periods | other.periods
        for buffer in self.periods.keys() & other.periods.keys():
            if self.periods[buffer] is None or self.periods[buffer] != other.periods[buffer]:
                if buffer in self.written or buffer in other.written:
                    return None
                periods[buffer] = None
        return Plan(
            self.axes | other.axes,
            periods,
            self.written | other.written,
            units,
            self.work | {most: amount + self.work.get(most, 0) for most, amount in other.work.items()},
            self.calls + other.calls,
            self.cut | other.cut,
            self.whole | other.whole,
            max(self.peak, other.peak),
            self.by_columns or other.by_columns,
        )

    def schedule(self, threads: int, held: Mapping[Buffer, int | None]) -> Schedule:
        """The quickest size of tile. Writing a `held` buffer with another period takes it from other cores."""
        taken = sum(buffer.bytes for buffer in held.keys() & self.written if held[buffer] != self.periods[buffer])
        fork = FORK_CYCLES + taken * _CYCLES_PER_FAR_BYTE
        once = sum(size * _byte_cycles(size * 4) for size in self.cut.buffers.values())
        spilled = max(once, self.cut.repeated * _CYCLES_PER_FAR_BYTE)
        fixed = self.calls * _CALL_CYCLES + self.whole.repeated * _byte_cycles(sum(self.whole.buffers.values()))
        far = ((b, size, self.periods[b]) for b, size in self.cut.buffers.items() if size > 2 * CACHE_BYTES)
        fixed += _RUN_CYCLES * sum(size / (period * b.dtype.bytes) for b, size, period in far if period)
        options = []
        for units in _tile_sizes(self.units, threads):
            share, tiles = units / self.units, math.ceil(self.units / units)
            each = fixed + sum(amount * max(share, min(1, 1 / most)) for most, amount in self.work.items())
            each += share * (once if self.peak * share <= CACHE_BYTES else spilled)
            # A smaller last tile needs its own code, which is not worth a slight gain.
            each *= 1 if self.units % units == 0 else 1.02
            options.append(Schedule(each * tiles, units, False))
            if tiles > 1 and threads > 1:
                # Spare tiles let a thread that runs ahead take over work.
                options.append(Schedule(each * (math.ceil(tiles / threads) + 0.05) + fork, units, True))
        return min(options)


def _byte_cycles(size: float) -> float:
    if size > _SHARED_CACHE_BYTES:
        return _CYCLES_PER_MEMORY_BYTE
    return _CYCLES_PER_NEAR_BYTE if size <= CACHE_BYTES else _CYCLES_PER_FAR_BYTE


@cache
def _tile_sizes(units: int, threads: int) -> list[int]:
    counts = {1, *(threads * k << shift for k in (1, 3, 5) for shift in range(units.bit_length()))}
    sizes = {math.ceil(units / count) for count in counts}
    return sorted(sizes | {size for size in (2, 4, 8, 16, 32, 48, 64, 96) if size < units})


def period_of(index: Index, axis: Axis) -> int | None:
    """`p` such that the element's position modulo `p` says which step of `axis` touches it."""
    # A position that is read from data may depend on the axis, since only its bounds matter.
    stride = index.only(lambda atom: not isinstance(atom, Computed)).stride(axis)
    if stride is None or stride <= 0:
        return None
    period = stride * axis.extent
    inner = index.only(lambda atom: atom is not axis and index.terms[atom] % period != 0) + index.offset % period
    low, high = inner.bounds
    return period if low >= 0 and high < stride else None


def plans_for(nest: Nest, target: Target) -> list[Plan]:
    free = (axis for axis in nest.axes if axis not in nest.reduced and axis not in nest.ordered)
    plans = (_plan(nest, axis, target) for axis in free)
    return sorted((plan for plan in plans if _is_valid(plan, nest)), key=lambda plan: not plan.is_periodic)


def _is_valid(plan: Plan, nest: Nest) -> bool:
    """Tiles of a nest that writes each element once never meet, even inside a padded buffer."""
    return plan.is_periodic or nest.style in ("plain", "product", "transpose")


def plan_to_suit(nest: Nest, other: Plan, target: Target) -> Plan | None:
    """A plan that cuts each of the runs within a long axis, where the other plan's buffers are cut so."""
    if nest.style not in ("plain", "product"):
        return None
    for buffer, index in nest.places:
        period = other.periods.get(buffer)
        if not period or period * buffer.dtype.bytes < _SHORTEST_RUN_BYTES:
            continue
        for axis in nest.axes:
            stride = index.stride(axis) or 0
            run = period // stride if stride > 0 and period % stride == 0 else 0
            if 1 < run <= axis.extent and axis.extent % run == 0 and axis not in nest.reduced | nest.ordered:
                outer, inner = Axis(axis.extent // run), Axis(run)
                split = nest.reindex({axis: (outer.index * run + inner.index, (outer, inner))})
                plan = _plan(split, inner, target, nest)
                return plan if _is_valid(plan, nest) else None
    return None


def unions(firsts: list[Plan], seconds: list[Plan]) -> list[Plan]:
    return [plan for a in firsts for b in seconds if (plan := a.unite(b))][:_MOST_PLANS]


def _plan(nest: Nest, axis: Axis, target: Target, original: Nest | None = None) -> Plan:
    periods: dict[Buffer, int | None] = {}
    sides: tuple[dict[Buffer, float], ...] = ({}, {})
    for buffer, index in nest.places:
        period = period_of(index, axis)
        periods[buffer] = period if periods.get(buffer, period) == period else None
        touched = math.prod(other.extent for other in nest.axes if other in index.axes) * buffer.dtype.bytes
        side = sides[axis not in index.axes]
        side[buffer] = min(buffer.bytes, side.get(buffer, 0) + touched)
    cut, whole = (Traffic(side, sum(side.values())) for side in sides)
    work = {axis.extent / _grain(nest, axis, target): cycles(nest, nest.vector, target)}
    by_columns = nest.style == "product" and axis not in nest.stores[0].value.args[0].axes
    return Plan(
        {original or nest: (nest, axis)},
        periods,
        frozenset(nest.writes),
        axis.extent,
        work,
        1,
        cut,
        whole,
        cut.repeated,
        by_columns,
    )


def _grain(nest: Nest, axis: Axis, target: Target) -> int:
    """The fewest steps of an axis that run at full speed."""
    if nest.style == "product":
        rows = [row for row in nest.axes if row not in nest.stores[0].value.args[1].axes | nest.reduced]
        return _ROWS_IN_A_TILE if rows[-1:] == [axis] else 1
    crosswise = nest.style == "transpose" and nest.loads[-1].index.stride(axis) == 1
    return lanes_of(nest, target) if axis is nest.vector or crosswise else 1
