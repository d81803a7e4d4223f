"""The terms of the normal form. Like nodes they are immutable and interned, so equal terms are one object.

A term applies a primitive of the IR, with its attributes as `data`, or one of the operations defined here.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from tensorlang.ir import Op, Shape, TensorType, current_origin
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.control import RESULT
from tensorlang.ir.ops.indexing import SCATTER
from tensorlang.ir.ops.views import CONCAT, PAD
from tensorlang.transforms.algebra.coefficients import Rational

Indices: TypeAlias = tuple[int, ...]
"""For each axis of a tensor, the index that runs along it, or `UNIT` if its size is 1."""
Factor: TypeAlias = tuple["Term", Indices, Rational]
"""A base, its indices and its power."""
UNIT = -1


def _operation(name: str) -> Op:
    return Op(name, lambda *_: ())


INPUT = _operation("input")
"""An unknown. Its data is a `Label`."""
LOCAL = _operation("local")
"""A parameter of the innermost body. Its data is its position."""
HOLE = _operation("hole")
"""A variable of a pattern. Its data is its position."""
SUM = _operation("sum")
"""Data: a coefficient for each operand, and a constant. No operand is a sum. A number is a sum of nothing."""
PRODUCT = _operation("product")
"""Data: the indices and the power of each operand. Index `i` is axis `i` of the result, so this is also every
transpose, broadcast and diagonal."""
CONTRACTION = _operation("contraction")
"""Data: as for a product, and the sizes of more indices, which are summed over and connect all the operands."""
STRIDED = _operation("strided")
"""Slices and reversals. Data: a start and a step, which may be negative, for each axis."""
HELD = _operation("held")
"""Its operand, which is too large to merge with what uses it."""
RADICAND = _operation("radicand")
"""Its operand, kept whole under a fractional power: the root of a product is not the product of the roots."""

_MASKS = (e.select, e.CONVERT, PAD, CONCAT, SCATTER, RESULT, LOCAL)
_NONLINEAR = (e.exp, e.expm1, e.log, e.log1p, e.sin, e.cos, e.tanh, e.sigmoid, e.erf)
"""No gradient passes through these, so a mask under one belongs to the forward pass."""


class Named:
    """Data that is told apart by `key` and ordered by `name`, and that carries a `value` along."""

    def __init__(self, name: str, key: Hashable, value: Any = None) -> None:
        self.name, self.key, self.value = name, key, value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Named) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return self.name


class Label(NamedTuple):
    position: int
    """Orders the inputs."""
    identity: Named | None = None
    """What sets apart an unknown that is not just the function's input at that position."""


class Term:
    """A tensor in normal form."""

    __slots__ = ("__weakref__", "args", "data", "factored", "height", "masked", "op", "order", "origin", "type")

    def __init__(self, op: Op, args: tuple[Term, ...], data: Any, type: TensorType, digest: int) -> None:
        self.op, self.args, self.data, self.type = op, args, data, type
        self.origin = current_origin()
        self.height: int = 1 + max([arg.height for arg in args]) if args else 0
        self.order: int = self.height << 64 | digest & (1 << 64) - 1
        """Depends on the term's structure alone, so it is the same in every process. Operands come first."""
        self.masked: bool = op in _MASKS or (any([x.masked for x in args]) and op not in _NONLINEAR)  # noqa: C419
        """Whether, as a gradient, it may hold zeros that stand for elements which were not chosen."""
        self.factored: tuple[Rational, Sequence[Factor]] | None = None

    @property
    def shape(self) -> Shape:
        return self.type.shape

    def __repr__(self) -> str:
        from tensorlang.transforms.algebra.printing import text  # which is built on this module

        return text(self)


def checked(term: object) -> Term:
    if not isinstance(term, Term):
        raise TypeError(f"expected a term, as `normalize` gives for each output, not {type(term).__name__}")
    return term


@dataclass(frozen=True)
class Body:
    """A closed graph as terms. Each parameter is its type, its bounds and the variable that it holds."""

    params: tuple[tuple[TensorType, Any, Any], ...]
    results: tuple[Term, ...]
    captured: int
    """How many of the last parameters are for operands whose order means nothing. Those operands are sorted."""

    def __repr__(self) -> str:
        return str([result.order for result in self.results])


_interned: WeakValueDictionary[Hashable, Term] = WeakValueDictionary()


def digest_of(value: object) -> int:
    """A hash that, unlike Python's of strings and objects, is the same in every process."""
    return zlib.crc32(re.sub(r" at 0x\w+", "", repr(value)).encode())


_digest_of_plain = lru_cache(4096)(digest_of)


def numerals(numbers: Iterable[Rational]) -> tuple[int, ...]:
    """Integers that stand for some numbers. They are even because Python hashes -1 as it does -2."""
    return tuple([part for number in numbers for part in (2 * number.numerator, number.denominator)])


def make(op: Op, args: tuple[Term, ...], data: Any, type: TensorType, code: Hashable = None) -> Term:
    """The one term with these parts, which must be in normal form. `code` is `data` as tuples of integers."""
    key = op, args, data if code is None else code, type
    if (term := _interned.get(key)) is None:
        if op in (INPUT, LOCAL, HOLE):
            digest = (data.position if op is INPUT else data) << 32 | digest_of((op, data, type))
        else:
            own = code if code is not None else digest_of(data) if data else 0
            digest = hash((_digest_of_plain((op, type)), own, *[arg.order for arg in args]))
        term = _interned[key] = Term(op, args, data, type, digest)
    return term


@lru_cache(4096)
def own_indices(shape: Shape) -> Indices:
    return tuple(UNIT if size == 1 else axis for axis, size in enumerate(shape))


def factors_in(term: Term) -> list[Factor]:
    """The factors of a product or a contraction, as they stand."""
    entries = term.data if term.op is PRODUCT else term.data[0]
    return [(base, indices, power) for base, (indices, power) in zip(term.args, entries)]


def bodies_of(term: Term) -> dict[str, Body]:
    return {name: body for name, body in attributes_of(term).items() if isinstance(body, Body)}


def attributes_of(term: Term) -> dict[str, Any]:
    """The attributes of a primitive of the IR."""
    return {} if term.op in _OWN else dict(term.data)


_OWN = {INPUT, LOCAL, HOLE, SUM, PRODUCT, CONTRACTION, STRIDED, HELD, RADICAND}


def subterms(roots: Iterable[Term], stop: Callable[[Term], bool] | None = None) -> list[Term]:
    """The terms that `roots` need, operands first, without those that `stop` accepts and what only they need."""
    seen: dict[Term, None] = {}
    pending = list(roots)
    while pending:
        term = pending.pop()
        if term not in seen and not (stop and stop(term)):
            seen[term] = None
            pending += term.args
    return sorted(seen, key=lambda term: term.order)
