"""Splitting and merging a nest's axes, so that its indices are affine and its loops are long."""

from __future__ import annotations

from itertools import permutations

from tensorlang.backends.native.loops.stages import Nest
from tensorlang.backends.native.loops.terms import ZERO, Axis, Index, Quotient, nested


def _indices(nest: Nest) -> list[Index]:
    outermost = [store.index for store in nest.stores] + [term.index for term in nest.terms if term.index.terms]
    return [part for index in outermost for part in nested(index)]


def _useful_split(nest: Nest) -> tuple[Axis, int] | None:
    for quotient in (atom for index in _indices(nest) for atom in index.terms if isinstance(atom, Quotient)):
        for axis, factor in quotient.dividend.terms.items():
            inner, left = divmod(quotient.divisor, abs(factor))
            own = isinstance(axis, Axis) and axis in nest.axes and axis not in nest.ordered
            if isinstance(axis, Axis) and own and not left and 1 < inner < axis.extent and axis.extent % inner == 0:
                return axis, inner
    return None


def without_quotients(nest: Nest) -> Nest:
    """Split axes where a reshape divides them, which turns the divisions into strides."""
    while nest.style in ("plain", "update") and (split := _useful_split(nest)):
        axis, extent = split
        outer, inner = Axis(axis.extent // extent), Axis(extent)
        nest = nest.reindex({axis: (outer.index * extent + inner.index, (outer, inner))})
    return nest


def _mergeable(nest: Nest) -> tuple[Axis, Axis] | None:
    indices = _indices(nest)
    for outer, inner in permutations(nest.axes, 2):
        alike = (outer in nest.reduced) == (inner in nest.reduced) and nest.ordered.isdisjoint((outer, inner))
        if alike and all(i.terms.get(outer, 0) == i.terms.get(inner, 0) * inner.extent for i in indices):
            return outer, inner
    return None


def coalesced(nest: Nest) -> Nest:
    """Merge the pairs of axes that every access steps through as one."""
    while pair := _mergeable(nest):
        outer, inner = pair
        both = Axis(outer.extent * inner.extent)
        nest = nest.reindex({outer: (ZERO, ()), inner: (both.index, (both,))})
    return nest
