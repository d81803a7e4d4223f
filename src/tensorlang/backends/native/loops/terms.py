"""Axes, the affine indices made of them, and the scalar expressions that a loop nest computes.

A view of a tensor is arithmetic on its index, so after lowering no views are left.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from tensorlang.ir import DType


@dataclass(eq=False)
class Buffer:
    """`size` elements. One with a `slot` is given by the caller's table, and the rest are temporaries."""

    dtype: DType
    size: int
    slot: int | None = None
    depth: int = 0
    """How many loops and branches enclose the block that made it."""
    holds: object = None
    """The variable whose value this is, and which must therefore be whole whenever the call can fail."""

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.bytes


class Axis:
    """A loop's counter, from 0 up to `extent`."""

    __slots__ = ("axes", "extent")

    def __init__(self, extent: int) -> None:
        self.extent = extent
        self.axes = frozenset([self])

    @property
    def bounds(self) -> tuple[int, int]:
        return 0, self.extent - 1

    @property
    def index(self) -> Index:
        return Index({self: 1}) if self.extent != 1 else ZERO


class Quotient(NamedTuple):
    """A dividend that is never negative, divided and rounded down."""

    dividend: Index
    divisor: int

    @property
    def axes(self) -> frozenset[Axis]:
        return self.dividend.axes

    @property
    def bounds(self) -> tuple[int, int]:
        low, high = self.dividend.bounds
        return low // self.divisor, high // self.divisor


class Computed(NamedTuple):
    """An integer that comes from data."""

    value: Expr
    bounds: tuple[int, int]

    @property
    def axes(self) -> frozenset[Axis]:
        return self.value.axes


Atom: TypeAlias = Axis | Quotient | Computed


_NO_AXES: frozenset[Axis] = frozenset()


class Index:
    """A sum of multiples of atoms, and a constant."""

    __slots__ = ("_key", "axes", "offset", "terms")

    def __init__(self, terms: Mapping[Atom, int], offset: int = 0) -> None:
        self.terms = {atom: factor for atom, factor in terms.items() if factor}
        self.offset = offset
        self.axes: frozenset[Axis] = _NO_AXES.union(*[atom.axes for atom in self.terms])
        self._key = (frozenset(self.terms.items()), offset)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.offset + other) if other else self
        return weighted_sum([(self, 1), (other, 1)])

    def __sub__(self, other: Index) -> Index:
        return weighted_sum([(self, 1), (other, -1)])

    def __mul__(self, factor: int) -> Index:
        return weighted_sum([(self, factor)])

    def __floordiv__(self, divisor: int) -> Index:
        whole = Index({atom: factor // divisor for atom, factor in self.terms.items() if factor % divisor == 0})
        rest = self.only(lambda atom: atom not in whole.terms) + self.offset
        low, high = rest.bounds
        shift = low // divisor
        if high // divisor == shift:
            return whole + shift
        rest += -shift * divisor
        for common in sorted({math.gcd(factor, divisor) for factor in rest.terms.values()} - {1}, reverse=True):
            # (a * common + b) // (c * common) is a // c, where b is too small to carry.
            if common < divisor and (coarse := rest // common).terms.keys() <= rest.terms.keys():
                return whole + shift + coarse // (divisor // common)
        return whole + shift + Index({Quotient(rest, divisor): 1})

    def only(self, keep: Callable[[Atom], bool]) -> Index:
        """The terms whose atoms `keep` accepts, without the constant."""
        return Index({atom: factor for atom, factor in self.terms.items() if keep(atom)})

    @property
    def bounds(self) -> tuple[int, int]:
        low = high = self.offset
        for atom, factor in self.terms.items():
            a, b = atom.bounds
            low, high = low + min(a * factor, b * factor), high + max(a * factor, b * factor)
        return low, high

    def stride(self, axis: Axis | None) -> int | None:
        """The step along `axis`, or None if it is not always the same."""
        if axis is None or axis not in self.axes:
            return 0
        return None if any(atom is not axis and axis in atom.axes for atom in self.terms) else self.terms[axis]


ZERO = Index({})


def weighted_sum(parts: Iterable[tuple[Index, int]], offset: int = 0) -> Index:
    terms: dict[Atom, int] = {}
    for index, weight in parts:
        offset += index.offset * weight
        for atom, factor in index.terms.items():
            terms[atom] = terms.get(atom, 0) + factor * weight
    return Index(terms, offset)


class Expr:
    """One element: a "constant", an index as a "position", a "load", or an element-wise primitive. Interned."""

    __slots__ = ("__weakref__", "args", "axes", "buffer", "dtype", "index", "inputs", "op", "value")
    op: str
    dtype: DType
    args: tuple[Expr, ...]
    buffer: Buffer
    index: Index
    value: Any
    axes: frozenset[Axis]
    inputs: tuple[Expr, ...]
    """The operands, or the data that the index uses."""


_interned: WeakValueDictionary[Hashable, Expr] = WeakValueDictionary()


def _make(op: str, dtype: DType, args: tuple[Expr, ...] = (), index: Index = ZERO, payload: Any = None) -> Expr:
    key = (op, dtype, args, index, repr(payload) if op == "constant" else payload)
    if (expr := _interned.get(key)) is None:
        expr = _interned[key] = Expr()
        expr.op, expr.dtype, expr.args, expr.index = op, dtype, args, index
        expr.buffer = expr.value = payload
        expr.axes = index.axes.union(*(arg.axes for arg in args))
        expr.inputs = args or tuple(data_in(index))
    return expr


def number(dtype: DType, value: Any) -> Expr:
    return _make("constant", dtype, payload=value)


def position(index: Index, dtype: DType) -> Expr:
    return _make("position", dtype, index=index) if index.terms else number(dtype, index.offset)


def load(buffer: Buffer, index: Index) -> Expr:
    return _make("load", buffer.dtype, index=index, payload=buffer)


def compute(op: str, dtype: DType, *args: Expr) -> Expr:
    return _make(op, dtype, args)


def nested(index: Index) -> Iterator[Index]:
    """An index and the dividends within it."""
    yield index
    for atom in index.terms:
        if isinstance(atom, Quotient):
            yield from nested(atom.dividend)


def data_in(index: Index) -> Iterator[Expr]:
    return (atom.value for part in nested(index) for atom in part.terms if isinstance(atom, Computed))


def subterms(roots: Iterable[Expr]) -> list[Expr]:
    """Every distinct expression within `roots`, operands first. Fusion bounds their depth."""
    seen: dict[Expr, None] = {}

    def visit(expr: Expr) -> None:
        if expr not in seen:
            for operand in expr.inputs:
                visit(operand)
            seen[expr] = None

    for root in roots:
        visit(root)
    return list(seen)


def as_index(expr: Expr, size: int) -> Index:
    """A position on an axis of `size`, with as much of it as possible made affine."""
    if (index := _affine(expr)) is not None:
        return index
    for known, unknown in (expr.args, expr.args[::-1]) if expr.op == "add" else ():
        if (index := _affine(known)) is not None:
            low, high = index.bounds
            return index + Index({Computed(unknown, (-high, size - 1 - low)): 1})
    return Index({Computed(expr, (0, size - 1)): 1})


def _affine(expr: Expr) -> Index | None:
    if not expr.dtype.is_integer:
        return None
    if expr.op in ("constant", "position"):
        return expr.index + (expr.value or 0)
    index = None
    parts = [_affine(arg) for arg in expr.args] if expr.op in ("add", "sub", "mul", "convert") else []
    match expr.op, parts:
        case "convert", [Index() as a]:
            index = a
        case "add", [Index() as a, Index() as b]:
            index = a + b
        case "sub", [Index() as a, Index() as b]:
            index = a - b
        case "mul", [Index() as a, Index() as b] if not b.terms:
            index = a * b.offset
    least, greatest = expr.dtype.limits
    return index if index is not None and least <= index.bounds[0] and index.bounds[1] <= greatest else None


Place: TypeAlias = tuple[Buffer, Index]
Move: TypeAlias = Callable[[Buffer, Index], Place]


class Rewriter:
    """Replaces axes by indices, moves accesses to other places, and replaces loads by known values."""

    def __init__(
        self,
        axes: Mapping[Axis, Index] | None = None,
        move: Move | None = None,
        values: Mapping[Place, Expr] | None = None,
    ) -> None:
        self._axes = axes or {}
        self._move = move
        self._values = values or {}
        self._done: dict[Expr, Expr] = {}

    def index(self, index: Index) -> Index:
        if not index.terms or (self._axes.keys().isdisjoint(index.axes) and index.axes == index.terms.keys()):
            return index
        return weighted_sum([(self._atom(atom), factor) for atom, factor in index.terms.items()], index.offset)

    def _atom(self, atom: Atom) -> Index:
        if isinstance(atom, Axis):
            return self._axes.get(atom) or atom.index
        if isinstance(atom, Quotient):
            return self.index(atom.dividend) // atom.divisor
        return Index({Computed(self.expr(atom.value), atom.bounds): 1})

    def place(self, buffer: Buffer, index: Index) -> Place:
        index = self.index(index)
        return self._move(buffer, index) if self._move else (buffer, index)

    def expr(self, expr: Expr) -> Expr:
        if (done := self._done.get(expr)) is None:
            if expr.op == "load":
                place = self.place(expr.buffer, expr.index)
                done = self._values.get(place) or load(*place)
            elif expr.op == "position":
                done = position(self.index(expr.index), expr.dtype)
            else:
                done = compute(expr.op, expr.dtype, *map(self.expr, expr.args)) if expr.args else expr
            self._done[expr] = done
        return done
