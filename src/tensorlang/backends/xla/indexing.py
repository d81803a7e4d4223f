"""Reading and writing at run-time positions: as one slice where they form a block, and otherwise one by one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlang.backends.xla.elementwise import widened
from tensorlang.backends.xla.library import Tensor, jnp, lax
from tensorlang.backends.xla.lowering import Lowering, rule
from tensorlang.ir import Node, Size
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.indexing import GATHER, SCATTER
from tensorlang.ir.ops.views import BROADCAST, IOTA, RESHAPE, filler

_IN_BOUNDS = lax.GatherScatterMode.PROMISE_IN_BOUNDS


class _Run(NamedTuple):
    """Positions that count up from `start` (None is 0) along one of their axes, or that are all `start`."""

    start: Node | None
    axis: int | None = None
    length: Size = 1


def _run(positions: Node) -> _Run | None:
    x = positions.args[0] if positions.op is BROADCAST else positions
    axes = [axis for axis, size in enumerate(x.shape, positions.rank - x.rank) if size != 1]
    if not axes:
        return _Run(x)
    x = x.args[0] if x.op is RESHAPE else x
    if len(axes) == 1 and x.op is IOTA:
        return _Run(None, axes[0], x.shape[0])
    for counter, start in (x.args, x.args[::-1]) if len(axes) == 1 and x.op is e.add else ():
        if counter.op is IOTA and (scalar := filler(start)):
            return _Run(scalar, axes[0], x.shape[0])
    return None


class _Positions:
    def __init__(self, lower: Lowering, x: Node, positions: Sequence[Node]) -> None:
        self._lower, self._x, self._positions = lower, x, positions
        self._runs = [_run(p) for p in positions]
        self._rank = positions[0].rank
        self._dtype = np.int64 if any(isinstance(n, int) and n >= 2**31 - 1 for n in x.shape) else np.int32
        counted = [run.axis for run in self._runs if run and run.axis is not None]
        varying = [axis for axis, size in enumerate(positions[0].shape) if size != 1]
        self.is_block = all(self._runs) and counted == varying
        self.are_distinct = set(counted) == set(varying)
        # XLA splits work along an axis without communication only if told that each entry keeps to its own part.
        whole = {run.axis: i for i, run in enumerate(self._runs) if run and not run.start and run.length == x.shape[i]}
        self._lanes = dict(list(whole.items())[: len(positions) - 1])
        self._picked = tuple(i for i in range(len(positions)) if i not in self._lanes.values())
        self.has_lanes = bool(self._lanes)

    def block(self) -> tuple[list[Tensor], tuple[Any, ...]]:
        """Where the block starts, and its shape."""
        runs = [*filter(None, self._runs), *(_Run(None, None, size) for size in self._x.shape[len(self._runs) :])]
        starts = [self._lower.values[run.start].reshape(()) if run.start else np.int32(0) for run in runs]
        return [start.astype(self._dtype) for start in starts], self._lower.target.shape(tuple(r.length for r in runs))

    def table(self) -> Tensor:
        return jnp.stack([self._lower.values[self._positions[i]].astype(self._dtype) for i in self._picked], -1)

    def _numbers(self, x: Tensor) -> tuple[tuple[Any, ...], ...]:
        rest = tuple(range(self._rank, self._rank + x.ndim - len(self._runs)))
        return rest, self._picked, self._picked, tuple(self._lanes.values()), tuple(self._lanes)

    def gather(self, x: Tensor, table: Tensor) -> Tensor:
        sizes = (1,) * len(self._runs) + x.shape[len(self._runs) :]
        return lax.gather(x, table, lax.GatherDimensionNumbers(*self._numbers(x)), sizes, mode=_IN_BOUNDS)

    def scatter(self, scatter: Any, x: Tensor, table: Tensor, updates: Tensor, mode: Any = _IN_BOUNDS) -> Tensor:
        numbers = lax.ScatterDimensionNumbers(*self._numbers(x))
        return scatter(x, table, updates, numbers, unique_indices=self.are_distinct, mode=mode)


@rule(GATHER)
def _gather(lower: Lowering, node: Node, x: Tensor, *_: Tensor) -> Tensor:
    target, shape = lower.target, lower.target.shape(node.shape)
    if 0 in node.args[0].shape + node.shape:
        return jnp.zeros(shape, x.dtype)
    positions = _Positions(lower, node.args[0], node.args[1:])
    if target.spread and id(x) in target.split and not positions.has_lanes:
        # Each device looks up the rows that it has. Any other way, XLA would first bring all rows to every device.
        whole = target.spread.sharding()
        table = lax.with_sharding_constraint(positions.table(), whole)
        return lax.with_sharding_constraint(positions.gather(target.split[id(x)], table), whole)
    if positions.is_block:
        return lax.dynamic_slice(x, *positions.block(), allow_negative_indices=False).reshape(shape)
    return positions.gather(x, positions.table())


@rule(SCATTER)
def _scatter(lower: Lowering, node: Node, x: Tensor, updates: Tensor, *indices: Tensor, add: bool) -> Tensor:
    positions = _Positions(lower, node.args[0], node.args[2:])
    if positions.is_block:
        starts, shape = positions.block()
        updates = updates.reshape(shape)
        if add:
            updates += lax.dynamic_slice(x, starts, shape, allow_negative_indices=False)
        return lax.dynamic_update_slice(x, updates, starts, allow_negative_indices=False)
    table = positions.table()
    if add:
        total = positions.scatter(lax.scatter_add, widened(x, node.dtype), table, widened(updates, node.dtype))
        return total.astype(x.dtype)
    if positions.are_distinct:
        return positions.scatter(lax.scatter, x, table, updates)
    # XLA lets any of the updates at one position win, so all but the last are sent out of bounds.
    numbers = lax.iota(np.int32, indices[0].size).reshape(indices[0].shape)
    last = positions.scatter(lax.scatter_max, jnp.zeros(x.shape[: len(indices)], np.int32), table, numbers)
    table = jnp.where((positions.gather(last, table) == numbers)[..., None], table, np.iinfo(table.dtype).max)
    return positions.scatter(lax.scatter, x, table, updates, lax.GatherScatterMode.FILL_OR_DROP)
