"""Ways to cut a group of stages into independent tiles, and a model of how long each would take.

A plan names one axis of each nest. A tile takes the same fraction of every one of them, so the plan is valid if
each buffer that passes between the stages is thereby cut in the same way by all who touch it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from tensorlang.backends.native.llvm import Target
from tensorlang.backends.native.loops.stages import Nest
from tensorlang.backends.native.loops.terms import Axis, Buffer, Index
from tensorlang.backends.native.passes.vectors import cycles, lanes_of

# A core's own cache, less room for what else it holds; and cycles, on processors of the last ten years.
CACHE_BYTES = 384 << 10
_CYCLES_PER_NEAR_BYTE = 1 / 64
_CYCLES_PER_FAR_BYTE = 1 / 16
_CALL_CYCLES = 40
_FORK_CYCLES = 4000
_ROWS_IN_A_TILE = 4


class Schedule(NamedTuple):
    cycles: float
    units: int
    """How many of the plan's units make a tile."""
    parallel: bool


@dataclass(frozen=True)
class Plan:
    axes: dict[Nest, Axis]
    periods: dict[Buffer, int | None]
    """For each buffer, the length of the repeating run of elements that the tiles share out, if they do."""
    written: frozenset[Buffer]
    units: int
    """The most tiles that there can be."""
    most_tiles: float
    """Beyond this many tiles, vectors or register tiles are no longer full."""
    work: float
    calls: int
    cut: dict[Buffer, float]
    """The bytes that the tiles share out between them."""
    passes: float
    """Those bytes, counted again for each stage that touches them."""
    peak: float
    """Those bytes, for the stage that touches most."""
    whole: dict[Buffer, float]
    """The bytes that every tile reads."""
    rereads: float

    def repeated(self, count: int) -> Plan:
        """For a loop around the stages."""
        return replace(
            self,
            work=self.work * count,
            calls=self.calls * count,
            passes=self.passes * count,
            rereads=self.rereads * count,
        )

    def unite(self, other: Plan) -> Plan | None:
        periods = dict(self.periods)
        for buffer, period in other.periods.items():
            if buffer in periods and (period is None or periods[buffer] != period):
                if buffer in self.written or buffer in other.written:
                    return None
                period = None
            periods[buffer] = period
        if (units := math.gcd(self.units, other.units)) < 2:
            return None
        return Plan(
            self.axes | other.axes,
            periods,
            self.written | other.written,
            units,
            min(self.most_tiles, other.most_tiles),
            self.work + other.work,
            self.calls + other.calls,
            self.cut | other.cut,
            self.passes + other.passes,
            max(self.peak, other.peak),
            self.whole | other.whole,
            self.rereads + other.rereads,
        )

    def schedule(self, threads: int) -> Schedule:
        """The quickest size of tile."""
        once = sum(size * _byte_cycles(size * 4) for size in self.cut.values())
        again = self.passes * _CYCLES_PER_FAR_BYTE
        fixed = self.calls * _CALL_CYCLES + self.rereads * _byte_cycles(sum(self.whole.values()))
        options = []
        for units in _tile_sizes(self.units, threads):
            share, tiles = units / self.units, math.ceil(self.units / units)
            traffic = once if self.peak * share <= CACHE_BYTES else max(once, again)
            each = (self.work + traffic) * share + fixed
            if share * self.most_tiles < 1:  # only the stages that set the limit suffer, but it is not known which
                each *= 1 + 0.1 * (1 / (share * self.most_tiles) - 1)
            # A smaller last tile needs its own code, which is not worth a slight gain.
            each *= 1 if self.units % units == 0 else 1.03
            options.append(Schedule(each * tiles, units, False))
            if tiles > 1 and threads > 1:
                # Spare tiles let a thread that runs ahead take over work.
                options.append(Schedule(each * (math.ceil(tiles / threads) + 0.05) + _FORK_CYCLES, units, True))
        return min(options)


def _byte_cycles(size: float) -> float:
    return _CYCLES_PER_NEAR_BYTE if size <= CACHE_BYTES else _CYCLES_PER_FAR_BYTE


@cache
def _tile_sizes(units: int, threads: int) -> list[int]:
    counts = {1, *(threads * k << shift for k in (1, 3, 5) for shift in range(units.bit_length()))}
    sizes = {math.ceil(units / count) for count in counts}
    return sorted(sizes | {size for size in (2, 4, 8, 16, 32, 48, 64, 96) if size < units})


def period_of(index: Index, axis: Axis) -> int | None:
    """`p` such that the element's position modulo `p` says which step of `axis` touches it."""
    stride = index.stride(axis)
    if stride is None or stride <= 0:
        return None
    period = stride * axis.extent
    inner = index.only(lambda atom: atom is not axis and index.terms[atom] % period != 0) + index.offset % period
    low, high = inner.bounds
    return period if low >= 0 and high < stride else None


def footprint(nest: Nest, buffer: Buffer, index: Index) -> float:
    return min(buffer.size, math.prod(axis.extent for axis in nest.axes if axis in index.axes)) * buffer.dtype.bytes


def plans_for(nest: Nest, target: Target) -> list[Plan]:
    work = cycles(nest, nest.vector, target)
    plans = []
    for axis in nest.axes:
        if axis in nest.reduced or axis in nest.ordered:
            continue
        periods: dict[Buffer, int | None] = {}
        cut: dict[Buffer, float] = {}
        whole: dict[Buffer, float] = {}
        for buffer, index in nest.places:
            period = period_of(index, axis)
            periods[buffer] = period if periods.get(buffer, period) == period else None
            side = cut if axis in index.axes else whole
            side[buffer] = min(buffer.bytes, side.get(buffer, 0) + footprint(nest, buffer, index))
        if all(periods[buffer] for buffer in nest.writes):
            most = axis.extent / _grain(nest, axis, target)
            size = sum(cut.values())
            written = frozenset(nest.writes)
            plans.append(
                Plan(
                    {nest: axis},
                    periods,
                    written,
                    axis.extent,
                    most,
                    work,
                    1,
                    cut,
                    size,
                    size,
                    whole,
                    sum(whole.values()),
                )
            )
    return plans


def _grain(nest: Nest, axis: Axis, target: Target) -> int:
    """The fewest steps of an axis that run at full speed."""
    if nest.style == "product":
        return _ROWS_IN_A_TILE if axis not in nest.stores[0].value.args[1].axes and len(nest.axes) <= 4 else 1
    return (
        lanes_of(nest, target)
        if any(index.stride(axis) == 1 for _, index in nest.places[:2])
        and (axis is nest.vector or nest.style == "transpose")
        else 1
    )
