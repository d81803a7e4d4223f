"""Stages: the statements of a lowered program. A block is a list of them, run in order."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self, TypeAlias

from tensorlang.backends.native.loops.terms import Axis, Buffer, Expr, Index, Move, Place, Rewriter, data_in, subterms
from tensorlang.diagnostics import Origin

Buffers: TypeAlias = dict[Buffer, None]
"""A set that keeps its order, so that the same program always gives the same code."""

# Roughly the cycles that an operation takes on a vector, doubled. The rest take 1.
_WEIGHTS = {"constant": 0, "div": 8, "chain_div": 8, "sqrt": 10, "floor_div": 16, "mod": 16, "pow": 60, "atan2": 40}
_WEIGHTS |= dict.fromkeys(("exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "sigmoid", "erf"), 16)

DEEPEST_BLOCK = 512
"""About how many terms a product sums in registers. It keeps a panel's block in cache, and bounds rounding error."""

_UNINTERRUPTED_STEPS = 2e9
"""A loop that does fewer scalar operations than this ends soon enough to need no check for Ctrl-C."""


def weight(op: str) -> int:
    return _WEIGHTS.get(op, 1)


@dataclass(frozen=True)
class Store:
    """Writes `value`; or with `combine`, the values along the nest's reduced axes, combined by that primitive."""

    buffer: Buffer
    index: Index
    value: Expr
    combine: str = ""


@dataclass(frozen=True, eq=False)
class Nest:
    """Loops over `axes`. At each point, all loads come before all stores.

    A "plain" nest writes each element once, and may be fused with others. The rest have one main store:
    an "update" changes some elements of a buffer, perhaps several times;
    a "product" sums `a * b` in register tiles, `b` and the result being contiguous along `vector`;
    a "transpose" is a copy whose two sides are contiguous along different axes;
    a "running" total stores at every step of its reduced axis;
    a "sort" stores the order of its unsigned values along its ordered axis; its other stores are working space.
    """

    axes: tuple[Axis, ...]
    stores: tuple[Store, ...]
    origin: Origin | None
    reduced: frozenset[Axis] = frozenset()
    ordered: frozenset[Axis] = frozenset()
    """Axes whose steps depend on each other, so that they are neither split nor vectorised."""
    style: Literal["plain", "update", "product", "transpose", "running", "sort"] = "plain"
    vector: Axis | None = None
    guards: tuple[bool, bool] = (False, False)
    fallible = False

    @cached_property
    def points(self) -> int:
        return math.prod(axis.extent for axis in self.axes)

    @cached_property
    def terms(self) -> list[Expr]:
        return subterms(term for store in self.stores for term in (store.value, *data_in(store.index)))

    @cached_property
    def loads(self) -> list[Expr]:
        return [term for term in self.terms if term.op == "load"]

    @cached_property
    def places(self) -> list[Place]:
        """Every access, stores first."""
        return [(access.buffer, access.index) for access in self.stores] + [(x.buffer, x.index) for x in self.loads]

    @cached_property
    def reads(self) -> Buffers:
        return dict.fromkeys(term.buffer for term in self.loads)

    @cached_property
    def writes(self) -> Buffers:
        return dict.fromkeys(store.buffer for store in self.stores)

    @cached_property
    def weight(self) -> int:
        """The cost of one point."""
        if self.style == "product":
            return 1
        sorting = 400 if self.style == "sort" else 0
        return sum(weight(term.op) for term in self.terms) + 2 * len(self.stores) + sorting

    @property
    def steps(self) -> float:
        return self.points * self.weight

    def rewrite(self, rewriter: Rewriter) -> Nest:
        stores = (Store(*rewriter.place(s.buffer, s.index), rewriter.expr(s.value), s.combine) for s in self.stores)
        return replace(self, stores=tuple(stores))

    def reindex(self, changes: Mapping[Axis, tuple[Index, Sequence[Axis]]], move: Move | None = None) -> Nest:
        """Replace each given axis by an index over new axes, which take its place and its role."""

        def follow(axes: Iterable[Axis]) -> tuple[Axis, ...]:
            return tuple(new for axis in axes for new in (changes[axis][1] if axis in changes else [axis]))

        return replace(
            self.rewrite(Rewriter({axis: index for axis, (index, _) in changes.items()}, move)),
            axes=follow(self.axes),
            reduced=frozenset(follow(self.reduced)),
            ordered=frozenset(follow(self.ordered)),
            vector=follow([self.vector])[-1] if self.vector else None,
        )


@dataclass(frozen=True, eq=False)
class HostCall:
    """Runs a site's Python function on whole buffers."""

    site: int
    args: tuple[Place, ...]
    results: tuple[Place, ...]
    fallible = True
    steps = 1e4

    @property
    def reads(self) -> Buffers:
        return dict.fromkeys(buffer for buffer, _ in self.args)

    @property
    def writes(self) -> Buffers:
        return dict.fromkeys(buffer for buffer, _ in self.results)

    def rewrite(self, rewriter: Rewriter) -> HostCall:
        args, results = (tuple(rewriter.place(*place) for place in side) for side in (self.args, self.results))
        return HostCall(self.site, args, results)


@dataclass(frozen=True, eq=False)
class Control:
    """A stage with blocks inside it, steered by the scalar `test`."""

    test: Expr
    blocks: tuple[Block, ...]
    origin: Origin | None
    polls: bool = field(default=False, kw_only=True)

    @property
    def inner(self) -> Iterator[Stage]:
        return (stage for block in self.blocks for stage in block)

    @cached_property
    def tested(self) -> Buffers:
        return dict.fromkeys(term.buffer for term in subterms([self.test]) if term.op == "load")

    @cached_property
    def reads(self) -> Buffers:
        return self.tested | {buffer: None for stage in self.inner for buffer in stage.reads}

    @cached_property
    def writes(self) -> Buffers:
        return {buffer: None for stage in self.inner for buffer in stage.writes}

    @cached_property
    def fallible(self) -> bool:
        """Whether the call may end here, or a variable changes here and so must do so in program order."""
        return self.polls or any(stage.fallible for stage in self.inner) or any(b.holds for b in self.writes)

    @cached_property
    def pass_steps(self) -> float:
        return 1 + max(sum(stage.steps for stage in block) for block in self.blocks)

    @property
    def steps(self) -> float:
        return self.pass_steps

    def map_blocks(self, change: Callable[[Block], Block]) -> Self:
        return replace(self, blocks=tuple(map(change, self.blocks)))

    def rewrite(self, rewriter: Rewriter) -> Self:
        blocks = tuple([stage.rewrite(rewriter) for stage in block] for block in self.blocks)
        return replace(self, test=rewriter.expr(self.test), blocks=blocks)


class Branch(Control):
    """Runs its first block if `test` is true, and else its second."""


@dataclass(frozen=True, eq=False)
class Refresh(Control):
    """Runs its block, which fills `kept`, unless that was last done at the present `stamp`."""

    kept: Buffer = field(kw_only=True)
    stamp: Buffer | None = field(kw_only=True)
    steps = 1


@dataclass(frozen=True, eq=False)
class Loop(Control):
    """Runs its block `test` times; or, without a counter, while `test` is true."""

    counter: Axis | None = None
    backward: bool = False

    @property
    def count(self) -> int | None:
        return self.test.value if self.counter and self.test.op == "constant" else None

    @property
    def steps(self) -> float:
        return math.inf if self.count is None else self.count * self.pass_steps

    def interruptible(self) -> Loop:
        """This loop, checking for Ctrl-C if it is long. It is decided once, since later passes rely on it."""
        return replace(self, polls=self.steps > _UNINTERRUPTED_STEPS)


@dataclass(frozen=True, eq=False)
class Tiles(Control):
    """Runs a block for each `tile`, in any order. Where there is a second block, the last tile runs that.

    Each worker has its own copy of the `private` buffers.
    """

    tile: Axis = field(kw_only=True)
    private: Buffers = field(kw_only=True)
    parallel: bool = field(kw_only=True)

    @property
    def steps(self) -> float:
        return self.tile.extent * self.pass_steps


Stage: TypeAlias = Nest | HostCall | Control
Block: TypeAlias = list[Stage]


def everywhere(block: Block, change: Callable[[Block, int], Block], depth: int = 0) -> Block:
    """Apply a pass to a block, after applying it to those inside. It is given each block's depth."""

    def inside(stage: Control) -> Stage:
        return stage.map_blocks(lambda inner: everywhere(inner, change, depth + 1))

    return change([inside(stage) if isinstance(stage, Control) else stage for stage in block], depth)


def flatten(block: Iterable[Stage]) -> Iterator[Stage]:
    """Every stage, at any depth."""
    for stage in block:
        yield stage
        if isinstance(stage, Control):
            yield from flatten(stage.inner)
