"""Tensors as functions from a position to an expression, and the builder that stores them in buffers."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from tensorlang.backends.native.loops.axes import without_quotients
from tensorlang.backends.native.loops.stages import Block, Nest, Store, weight
from tensorlang.backends.native.loops.terms import Axis, Buffer, Expr, Index, compute, load, number, weighted_sum
from tensorlang.backends.native.lower.keeping import Keeper
from tensorlang.backends.native.lower.layouts import Order, natural_order
from tensorlang.diagnostics import Origin
from tensorlang.ir import DType

Position: TypeAlias = Sequence[Index]


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value that is computed where it is read."""

    dtype: DType
    shape: tuple[int, ...]
    at: Callable[[Position], Expr]
    steps: Mapping[object, int] = field(default_factory=dict)
    """The work of one element, in parts, so that what two operands share is counted once."""
    sources: frozenset[Buffer] = frozenset()
    depth: int = 0
    """How many calls deep `at` goes."""

    @property
    def cost(self) -> int:
        """A view of a buffer has none."""
        return sum(self.steps.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def view(self, shape: Sequence[int], source: Callable[[Position], Position]) -> Tensor:
        """The tensor whose element at a position is this one's at `source(position)`."""
        return derived(self.dtype, shape, lambda where: self.at(source(where)), self.cost, [self])

    def part(self, starts: Sequence[int], shape: Sequence[int], steps: Sequence[int] | None = None) -> Tensor:
        steps = steps or [1] * len(shape)
        return self.view(shape, lambda where: [i * step + start for i, step, start in zip(where, steps, starts)])

    def entry(self, index: Index) -> Tensor:
        return self.view(self.shape[1:], lambda where: [index, *where])


def strides_of(shape: Sequence[int], order: Order) -> list[int]:
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], step = step, step * shape[axis]
    return strides


def stored(buffer: Buffer, shape: Sequence[int], order: Order | None = None) -> Tensor:
    """A buffer's content, with its axes laid out in `order`, or row-major."""
    strides = strides_of(shape, order or tuple(range(len(shape))))
    sources = frozenset([buffer])
    return Tensor(
        buffer.dtype, tuple(shape), lambda where: load(buffer, weighted_sum(zip(where, strides))), {}, sources
    )


def filled(dtype: DType, shape: Sequence[int], value: Any) -> Tensor:
    return Tensor(dtype, tuple(shape), lambda _: number(dtype, value))


def derived(
    dtype: DType, shape: Sequence[int], at: Callable[[Position], Expr], cost: int, operands: Sequence[Tensor]
) -> Tensor:
    sources = frozenset().union(*(x.sources for x in operands))
    return Tensor(
        dtype, tuple(shape), at, {object(): cost} if cost else {}, sources, 1 + max(x.depth for x in operands)
    )


def elementwise(op: str, dtype: DType, *operands: Tensor) -> Tensor:
    distinct = list(dict.fromkeys(operands))

    def at(where: Position) -> Expr:
        elements = {x: x.at(where) for x in distinct}
        return compute(op, dtype, *(elements[x] for x in operands))

    steps = {part: cost for x in distinct for part, cost in x.steps.items()} | {object(): weight(op)}
    return replace(derived(dtype, operands[0].shape, at, 0, distinct), steps=steps)


def sweep(shape: Sequence[int]) -> tuple[list[Axis], list[Index]]:
    """An axis for each size, and the position that they make."""
    axes = [Axis(size) for size in shape]
    return axes, [axis.index for axis in axes]


def store(place: Expr, value: Expr, combine: str = "") -> Store:
    """A store to where `place` loads from."""
    return Store(place.buffer, place.index, value, combine)


class Builder:
    """Appends stages to the current block."""

    def __init__(self, lanes: Callable[[DType], int], registers: int, keeper: Keeper) -> None:
        self.lanes = lanes
        self.keeper = keeper
        self.registers = registers
        self.block: Block = []
        self.depth = 0
        self._settled: ChainMap[Tensor, Tensor] = ChainMap()
        self.origin: Origin | None = None
        self.loops: list[tuple[int, set[Buffer], Axis | None]] = []
        """For each enclosing loop: the depth of its body, its carried buffers and its counter."""

    def is_invariant(self, element: Expr) -> bool:
        """Whether a load gives the same in every iteration of the nearest loop, so that packing it is free."""
        if not self.loops or element.inputs:
            return False
        depth, carried, counter = self.loops[-1]
        return element.buffer.depth < depth and element.buffer not in carried and counter not in element.axes

    @contextmanager
    def nested(self) -> Iterator[Block]:
        outer = self.block, self.depth, self.origin, self._settled
        self.block, self.depth, self._settled = [], self.depth + 1, self._settled.new_child()
        yield self.block
        self.block, self.depth, self.origin, self._settled = outer

    def allocate(self, dtype: DType, shape: Sequence[int], order: Order | None = None, holds: object = None) -> Tensor:
        buffer = Buffer(dtype, math.prod(shape), depth=self.depth, holds=holds)
        return stored(buffer, shape, order or natural_order(shape))

    def nest(self, axes: Sequence[Axis], *stores: Store, **roles: Any) -> None:
        if all(axis.extent for axis in axes):
            looped = tuple(axis for axis in axes if axis.extent > 1)
            roles |= {role: frozenset(roles.get(role, ())).intersection(looped) for role in ("reduced", "ordered")}
            self.block.append(without_quotients(Nest(looped, stores, self.origin, **roles)))

    def assign(self, target: Tensor, value: Tensor) -> None:
        """Write `value` into a buffer, or into a view of one."""
        if target.size:
            axes, where = sweep(target.shape)
            self.nest(axes, store(target.at(where), value.at(where)))

    def materialise(self, value: Tensor, order: Order | None = None, holds: object = None) -> Tensor:
        """A copy in a new buffer."""
        target = self.allocate(value.dtype, value.shape, order, holds)
        self.assign(target, value)
        return target

    def settle(self, value: Tensor, most: int = 0, order: Order | None = None) -> Tensor:
        """`value`, stored (once, however often it is asked for) if an element would cost more than `most`."""
        if value.cost > most and value not in self._settled:
            self._settled[value] = self.materialise(value, order)
        return self._settled.get(value, value)
