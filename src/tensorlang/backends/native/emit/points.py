"""Evaluates expressions at a point of a loop nest, or at a vector of points."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple, Protocol

from tensorlang.backends.native import maths
from tensorlang.backends.native.llvm import I1, I64, Code, Value
from tensorlang.backends.native.loops.terms import Atom, Axis, Buffer, Expr, Index, Quotient
from tensorlang.backends.native.passes.vectors import SHUFFLED_STRIDE


class Frame(Protocol):
    """The function that a nest is written into, which knows what lies outside the nest."""

    code: Code

    def counter(self, axis: Axis) -> Value:
        """The present value of an enclosing loop's axis."""

    def pointer(self, buffer: Buffer, start: Index) -> Value:
        """The address of an element that does not depend on the nest's own axes."""

    def owns(self, buffer: Buffer) -> bool:
        """Whether the buffer is on this function's stack, with room for a whole vector past its end."""


class Lanes(NamedTuple):
    """`width` consecutive steps of an axis, of which the first `live` exist."""

    axis: Axis | None
    width: int
    live: int


SCALAR = Lanes(None, 1, 1)


def power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


class Point:
    """Tracks the open loops of a nest, and the values already computed in them."""

    def __init__(self, frame: Frame, own: Iterable[Axis] = ()) -> None:
        self.frame = frame
        self.code = frame.code
        self.own = frozenset(own)
        self.lanes = SCALAR
        self._steps: dict[Axis, Value] = {}
        self._known: ChainMap[Expr, Value] = ChainMap()

    @contextmanager
    def at(self, axis: Axis | None, step: Value | int, lanes: Lanes | None = None) -> Iterator[None]:
        saved = self._steps, self._known, self.lanes
        self._steps = self._steps | ({axis: self.code.index(step)} if axis else {})
        self._known, self.lanes = self._known.new_child(), lanes or self.lanes
        yield
        self._steps, self._known, self.lanes = saved

    @contextmanager
    def loop(self, axis: Axis, stop: Value | None = None, start: Value | int = 0) -> Iterator[None]:
        with self.code.loop(stop or axis.extent, start) as step, self.at(axis, step):
            yield

    @contextmanager
    def loops(self, axes: Iterable[Axis]) -> Iterator[None]:
        with ExitStack() as opened:
            for axis in axes:
                opened.enter_context(self.loop(axis))
            yield

    def vectors(self, axis: Axis | None, width: int) -> Iterator[None]:
        """Yields once inside a loop over the whole vectors of an axis, and once more for what is left."""
        whole, left = divmod(axis.extent if axis else 1, width)
        if whole:
            with self.code.loop(whole * width, step=width) as step, self.at(axis, step, Lanes(axis, width, width)):
                yield
        if left:
            with self.at(axis, whole * width, Lanes(axis, power_of_two(left), left)):
                yield

    def is_ready(self, expr: Expr) -> bool:
        """Whether all the loops that an expression depends on are open."""
        return all(axis in self._steps for axis in expr.axes & self.own)

    def mask(self) -> Value | None:
        _, count, live = self.lanes
        return None if live == count else self.code.vector(I1, [lane < live for lane in range(count)])

    def value(self, expr: Expr) -> Value:
        """A vector if the expression varies along the lanes, and else a scalar."""
        if (value := self._known.get(expr)) is None:
            value = self._known[expr] = self._compute(expr)
        return value

    def vector(self, expr: Expr) -> Value:
        return self.code.splat(self.value(expr), self.lanes.width)

    def _compute(self, expr: Expr) -> Value:
        code, type = self.code, maths.register_type(expr.dtype)
        if expr.op == "constant":
            return code.constant(type, expr.value)
        if expr.op == "load":
            return maths.from_memory(code, expr.dtype, self._load(expr.buffer, expr.index))
        if expr.op == "position":
            if (stride := expr.index.stride(self.lanes.axis)) and self.lanes.width > 1:
                first = code.splat(code.cast("trunc", self.offset(expr.index), type), self.lanes.width)
                return first + code.vector(type, [lane * stride for lane in range(self.lanes.width)])
            return code.cast("trunc", self.offset(expr.index, spread=stride is None), type)
        operands = [self.vector(arg) if self.lanes.axis in expr.axes else self.value(arg) for arg in expr.args]
        return maths.apply(code, expr.op, operands, expr.args[-1].dtype, expr.dtype)

    def offset(self, index: Index, spread: bool = False) -> Value:
        """An index in the first lane, or if `spread`, in each."""
        count = self.lanes.width if spread else 1
        total = None
        for atom, factor in index.terms.items():
            term = self.code.splat(self._atom(atom, spread), count)
            term = term if factor == 1 else self.code.binary("mul nsw", term, factor)
            total = term if total is None else self.code.binary("add nsw", total, term)
        constant = self.code.constant(I64.times(count), index.offset)
        return constant if total is None else self.code.binary("add nsw", total, constant) if index.offset else total

    def _atom(self, atom: Atom, spread: bool) -> Value:
        code = self.code
        spread = spread and self.lanes.axis in atom.axes
        if isinstance(atom, Axis):
            step = self._steps[atom] if atom in self.own else self.frame.counter(atom)
            return code.splat(step, self.lanes.width) + code.vector(I64, range(self.lanes.width)) if spread else step
        if isinstance(atom, Quotient):
            return code.binary("udiv", self.offset(atom.dividend, spread), atom.divisor)
        return code.cast("sext" if atom.value.dtype.kind == "int" else "zext", self.value(atom.value), I64)

    def address(self, buffer: Buffer, index: Index, spread: bool = False) -> Value:
        outer = index.only(lambda atom: self.own.isdisjoint(atom.axes))
        start, inner = self.frame.pointer(buffer, outer), index - outer
        element = maths.memory_type(buffer.dtype)
        if inner.terms:
            start = self.code.offset(start, self.offset(inner + -inner.offset, spread), element)
        if spread:
            return self.code.emit(start.type, f"getelementptr {element}, {start}, i64 {inner.offset}")
        return self.code.offset(start, inner.offset, element)

    def _load(self, buffer: Buffer, index: Index) -> Value:
        code, element = self.code, maths.memory_type(buffer.dtype)
        axis, count, live = self.lanes
        stride = index.stride(axis)
        if stride == 0 or count == 1:
            return code.load(element, self.address(buffer, index))
        if stride is None or not -1 <= stride <= SHUFFLED_STRIDE:
            return code.load(element.times(count), self.address(buffer, index, spread=True), self.mask())
        if stride == 1:
            mask = self.mask()
            if mask and self.frame.owns(buffer):  # a plain load can be promoted to a register
                return code.select(mask, code.load(element.times(count), self.address(buffer, index)), 0)
            return code.load(element.times(count), self.address(buffer, index), mask)
        # Load the run that holds the elements, and pick them out of it.
        first = min(0, stride * (count - 1))
        picks = [lane * stride - first for lane in range(count)]
        span = power_of_two(max(picks) + 1)
        inside = [min(picks[:live]) <= lane <= max(picks[:live]) for lane in range(span)]
        mask = None if all(inside) else code.vector(I1, inside)
        run = code.load(element.times(span), self.address(buffer, index + first), mask)
        return code.shuffle(run, run, picks)

    def store(self, buffer: Buffer, index: Index, value: Value) -> None:
        """Write a scalar, or a value for each lane."""
        code = self.code
        value = maths.to_memory(code, buffer.dtype, value)
        if value.type.lanes == 1:
            code.store(value, self.address(buffer, index))
            return
        contiguous, mask = index.stride(self.lanes.axis) == 1, self.mask()
        address = self.address(buffer, index, spread=not contiguous)
        if mask and contiguous and self.frame.owns(buffer):
            value, mask = code.select(mask, value, code.load(value.type, address)), None
        code.store(value, address, mask)
