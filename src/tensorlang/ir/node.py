"""Nodes, the primitives that they apply, and the factory that checks, folds and interns them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from tensorlang.diagnostics import CompileError, Origin, limits
from tensorlang.ir.rules import Derivative
from tensorlang.ir.sizes import Shape, known, show_shape
from tensorlang.ir.types import TOKEN, Array, DType, TensorType, type_of

SMALL_CONSTANT = 256
"""The most elements that are folded, compared by value, or written into generated code."""

Bounds: TypeAlias = tuple[int, int]


@dataclass(eq=False, repr=False)
class Op:
    """A primitive. Its rules take the operands by position and the node's attributes by keyword."""

    name: str
    infer: Callable[..., TensorType | tuple[TensorType, ...]]
    """Operand nodes to the result's type, or to a plain tuple of types for several results."""
    evaluate: Callable[..., Any] | None = None
    """NumPy arrays to the result: the primitive's meaning, for the reference back end and for folding."""
    simplify: Callable[..., Node | None] | None = None
    """Operand nodes to a simpler node with exactly the same value, if there is one."""
    bounds: Callable[..., Bounds | None] | None = None
    """Operand nodes to the least and greatest element of an integer result."""
    expand: Callable[..., Node] | None = None
    """Operand nodes to the result in terms of other primitives, for back ends that lack this one."""
    fallible: Callable[..., bool] | None = None
    """Whether running the node can fail or never end, so that it may run only where the program says."""
    elementwise: bool = False
    folds: bool = True
    derivative: Derivative | Mapping[str, Derivative] | None = None
    """None where the result is piecewise constant. A mapping has an entry for each `combine` attribute."""
    batch: Callable[..., Node] | None = None
    """Whether each operand has lanes on axis 0, then the operands, to the result with lanes on axis 0."""

    def __call__(self, *args: Node, **attrs: Hashable) -> Node:
        """The one node for this application, after checking its types and normalising it."""
        fallible = self.fallible is not None and self.fallible(*args, **attrs)
        named = tuple(sorted(attrs.items())) if attrs else ()
        if self.fallible is not None:  # as all are that have a function or a graph
            named = tuple((name, _unowned(value)) for name, value in named)
        # Two checks of the same thing stay apart, so that each failure names its own line.
        key = (self, named, _origin.get() if fallible else None, *map(id, args))
        if (node := _interned.get(key)) is not None:
            return node
        try:
            inferred = self.infer(*args, **attrs)
        except CompileError as error:
            error.kind = "shape" if error.kind == CompileError.kind else error.kind
            raise
        if (self.evaluate or self.expand) and isinstance(inferred, TensorType) and inferred.shape:
            check_shape(inferred.shape)
        if self.simplify and (simpler := self.simplify(*args, **attrs)) is not None:
            return simpler
        if self.folds and self.evaluate and args and all(map(_is_small_constant, args)) and _is_small(inferred):
            assert isinstance(inferred, TensorType)
            return constant(evaluate(self, [arg.attrs["value"] for arg in args], attrs, inferred))
        node = _interned[key] = Node(self, args, attrs, inferred, fallible)
        return node

    def __repr__(self) -> str:
        return self.name


class Node:
    """One value of a program. Immutable and interned: equal computations are the same object."""

    __slots__ = (
        "__weakref__",
        "args",
        "attrs",
        "bounds",
        "dtype",
        "fallible",
        "op",
        "origin",
        "rank",
        "serial",
        "shape",
        "type",
        "types",
    )

    def __init__(
        self,
        op: Op,
        args: tuple[Node, ...],
        attrs: dict[str, Any],
        inferred: TensorType | tuple[TensorType, ...],
        fallible: bool = False,
    ) -> None:
        self.op = op
        self.args = args
        self.attrs = attrs
        self.types: tuple[TensorType, ...] = (inferred,) if isinstance(inferred, TensorType) else inferred
        self.type = self.types[0] if self.types else TOKEN
        self.dtype, self.shape = self.type
        self.rank = len(self.shape)
        self.fallible = fallible
        self.origin = _origin.get()
        self.serial = next(_serials)  # later than every operand's, so sorting by it is a topological order
        self.bounds: Bounds | None = None
        if op.bounds and self.dtype.is_integer and (bounds := op.bounds(*args, **attrs)):
            least, greatest = self.dtype.limits
            self.bounds = bounds if least <= bounds[0] and bounds[1] <= greatest else None

    def __repr__(self) -> str:
        return f"%{self.serial}:{self.op}:{','.join(map(str, self.types))}"


def _unowned(attribute: Hashable) -> Hashable:
    """An attribute for a key. A key must hold no function or graph, through which it could keep its own node alive."""
    return id(attribute) if type(attribute).__eq__ is object.__eq__ or callable(attribute) else attribute


_interned: WeakValueDictionary[Hashable, Node] = WeakValueDictionary()
_origin: ContextVar[Origin | None] = ContextVar("origin", default=None)
_serials = itertools.count()


def mark() -> int:
    """A serial number that is greater than that of every node so far."""
    return next(_serials)


class at:
    """Within `with at(origin):`, new nodes and type errors belong to that source stack."""

    __slots__ = ("_origin", "_previous")

    def __init__(self, origin: Origin | None) -> None:
        self._origin = origin

    def __enter__(self) -> None:
        self._previous = _origin.set(self._origin)

    def __exit__(self, *_: object) -> None:
        _origin.reset(self._previous)


def current_origin() -> Origin | None:
    return _origin.get()


def refuse(message: str, hint: str | None = None, kind: str | None = None) -> NoReturn:
    raise CompileError(message, _origin.get(), hint, kind)


def check_shape(shape: Shape) -> None:
    if len(shape) > limits.RANK:
        refuse(f"this tensor has more than {limits.RANK} axes", "merge some with `reshaped`", "limit")
    if math.prod([size or 1 for size in shape if type(size) is int]) >= limits.ELEMENTS:
        refuse(f"the shape {show_shape(shape)} is too large", "a tensor has fewer than 2 ** 48 elements", "limit")


def evaluate(op: Op, arrays: Sequence[Array], attrs: dict[str, Any], result: TensorType) -> Array:
    """Apply a primitive with NumPy. Half-precision operands are widened and the result is rounded once."""
    assert op.evaluate is not None
    if op.name != "bitcast":
        arrays = [array.astype(type_of(array).dtype.wide.numpy, copy=False) for array in arrays]
    with np.errstate(all="ignore"):
        value = np.asarray(op.evaluate(*arrays, **attrs)).astype(result.dtype.numpy, copy=False)
    assert value.shape == known(result.shape), f"{op} gave {value.shape} for {result}"
    return value


def _constant_bounds(value: Array) -> Bounds | None:
    return (int(value.min()), int(value.max())) if 0 < value.size <= SMALL_CONSTANT else None


PARAM = Op("param", lambda type, **_: type, bounds=lambda bounds, **_: bounds)
CONSTANT = Op("constant", lambda value: type_of(value), lambda value: value, bounds=_constant_bounds)


def param(type: TensorType, name: str = "", bounds: Bounds | None = None, holds: object = None) -> Node:
    """A new unknown, distinct from all others: an input of a program, a loop's body or a branch.

    `holds` is the variable whose present value this is, if any. A back end may keep such a
    value in the variable's own storage, since a failure then leaves a value that it once had.
    """
    return Node(PARAM, (), {"name": name, "bounds": bounds, "holds": holds}, type)


def constant(value: Any, dtype: DType | None = None) -> Node:
    """A known tensor. A large array is not copied, and must not change afterwards."""
    with np.errstate(all="ignore"):
        array = np.asarray(value, dtype.numpy if dtype else None, order="C")
    small = array.size <= SMALL_CONSTANT
    key = (array.dtype, array.shape, array.tobytes() if small else array.ctypes.data)
    if (node := _interned.get(key)) is None:
        array = array.copy() if small else array
        node = _interned[key] = Node(CONSTANT, (), {"value": array}, type_of(array))
    return node


def _is_small(type: TensorType | tuple[TensorType, ...]) -> bool:
    if not isinstance(type, TensorType) or not all(isinstance(size, int) for size in type.shape):
        return False
    return math.prod(known(type.shape)) <= SMALL_CONSTANT


def _is_small_constant(node: Node) -> bool:
    return node.op is CONSTANT and node.attrs["value"].size <= SMALL_CONSTANT
