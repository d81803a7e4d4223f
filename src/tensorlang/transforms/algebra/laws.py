"""Laws, and rewriting by them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice, permutations
from typing import Protocol

from tensorlang.ir import DType, TensorType, refuse
from tensorlang.ir.types import boolean, token
from tensorlang.transforms.algebra import arithmetic as a
from tensorlang.transforms.algebra.building import mapped, substituted
from tensorlang.transforms.algebra.coefficients import ratio
from tensorlang.transforms.algebra.matching import Bindings, Pattern, core, divides, operands_of, part_of
from tensorlang.transforms.algebra.terms import CONTRACTION, HOLE, INPUT, PRODUCT, SUM, UNIT, Term, make, subterms

MOST_PASSES = 16
_MOST_PARTS = 64
_MOST_PLACINGS = 120


class Side(Protocol):
    """A function of a law's variables."""

    @property
    def arity(self) -> int: ...

    def pattern(self, dtype: DType) -> Pattern | None:
        """Its form at some shapes that it takes."""

    def at(self, types: tuple[TensorType, ...], needed: bool = False) -> Term | None:
        """Its term over holes of these types. If it does not take them: None, or its error if it is `needed`."""


def hole(position: int, type: TensorType) -> Term:
    return make(HOLE, (), position, type)


def instance(side: Side, values: Sequence[Term], needed: bool = False) -> Term | None:
    term = side.at(tuple(value.type for value in values), needed)
    return term and substituted(term, {hole(i, value.type): value for i, value in enumerate(values)})


def complete(side: Side, proposals: Iterator[Bindings]) -> Iterator[tuple[Term, ...]]:
    """The distinct proposals that give every variable a value."""
    seen = set()
    for found in proposals:
        if len(found) == side.arity and (values := tuple(found[i] for i in range(side.arity))) not in seen:
            seen.add(values)
            yield values


def check_sides(source: Term, target: Term, types: Sequence[TensorType]) -> None:
    if source.type != target.type:
        given = ", ".join(map(str, types))
        hint = "annotate the inputs of `from`, or add `when`, if the law is not meant for these"
        refuse(f"the sides of a law differ: for {given}, `from` gives {source.type} and `to` {target.type}", hint)


@dataclass(frozen=True)
class Law:
    source: Side
    target: Side
    holds: Callable[[Sequence[Term]], bool]
    in_reverse: bool = False

    def reversed(self) -> Law:
        return Law(self.target, self.source, self.holds, not self.in_reverse)

    def rewrites(self, term: Term, closed: bool = False) -> Iterator[Term]:
        """What one use of the law at the top of `term` makes of it. A `closed` body takes nothing from outside."""
        dtype = term.args[0].type.dtype if term.type.dtype is boolean and term.args else term.type.dtype
        if dtype is token or (pattern := self.source.pattern(dtype)) is None:
            return
        if (op := pattern.root.op) is not HOLE and op is not term.op:
            return
        if op in (SUM, PRODUCT, CONTRACTION) and not pattern.needs <= {core(arg).op for arg in term.args}:
            return
        yield from self._whole(pattern, term, closed)
        if op is CONTRACTION:
            count, operands = len(term.args), operands_of(term)
            subsets = (
                s for size in range(count - 1, len(pattern.root.args) - 1, -1) for s in combinations(range(count), size)
            )
            for chosen in islice(subsets, _MOST_PARTS):
                part, exposed = part_of(term, chosen)
                others = [operand for number, operand in enumerate(operands) if number not in chosen]
                for new in self._whole(pattern, part, closed) if core(part).op is CONTRACTION else ():
                    yield a.contracted([(new, exposed), *others], range(len(term.shape)))

    def _whole(self, pattern: Pattern, term: Term, closed: bool) -> Iterator[Term]:
        for values in complete(self.source, pattern.within(term)):
            types = tuple(value.type for value in values)
            if (old := instance(self.source, values)) is None or (put := _placing(old, term)) is None:
                continue
            if self.in_reverse and ((other := self.target.at(types)) is None or other.type != old.type):
                continue  # it is `from` that says what the law is for
            if not self.holds(values):
                continue
            new, form = instance(self.target, values, needed=True), self.target.at(types)
            assert new and form
            check_sides(old, new, types)
            if not (closed and any(inner.op is INPUT for inner in subterms([form]))) and (new := put(new)) is not term:
                yield new


def _placing(part: Term, whole: Term) -> Callable[[Term], Term] | None:
    """If some view of `part` is `whole`, or is among its addends or its factors: how to put another in its place."""
    if part.type.dtype is not whole.type.dtype:
        return None
    axes = [axis for axis, size in enumerate(part.shape) if size != 1]
    for targets in islice(permutations(range(len(whole.shape)), len(axes)), _MOST_PLACINGS):
        if all(part.shape[axis] == whole.shape[target] for axis, target in zip(axes, targets)):
            indices = [targets[axes.index(axis)] if axis in axes else UNIT for axis in range(len(part.shape))]
            if put := _replacing(a.view(part, indices, whole.shape), whole):
                return lambda new: put(a.view(new, indices, whole.shape))
    return None


def _replacing(part: Term, whole: Term) -> Callable[[Term], Term] | None:
    if part is whole:
        return lambda new: new
    if not whole.type.dtype.is_float:
        return None
    (wanted, number), (addends, constant) = a.addends_of(part), a.addends_of(whole)
    weights = dict(addends)
    if wanted and wanted[0][0] in weights:
        multiple = ratio(weights[wanted[0][0]], wanted[0][1])
        if all(weights.get(x) == k * multiple for x, k in wanted) and number * multiple in (0, constant):
            rest = [(x, k) for x, k in addends if x not in dict(wanted)]
            return lambda new: a.total([*rest, (new, multiple)], whole.type, constant - number * multiple)
    coefficient, factors = a.factors_of(part)
    if whole.op is not SUM and factors and divides(part, whole):
        others = a.monomial([*a.factors_of(whole)[1], *((x, i, -power) for x, i, power in factors)], whole.type)
        return lambda new: a.scaled(a.product([(others, 1), (new, 1)], whole.type), ratio(1, coefficient))
    return None


def rewritten(roots: Sequence[Term], laws: Sequence[Law], passes: int = 1) -> list[Term]:
    """`roots` with the first law that fits used at each term, operands first, until none fits or the budget ends."""
    budget = 100 + 4 * len(subterms(roots))

    def once(roots: Sequence[Term], closed: bool = True) -> list[Term]:
        def change(term: Term, _: Term) -> Term:
            nonlocal budget
            for _step in range(4 + len(term.args)):
                found = (new for law in laws for new in law.rewrites(term, closed))
                if budget <= 0 or (new := next(found, None)) is None:
                    break
                term, budget = new, budget - 1
            return term

        return mapped(roots, change, once)

    for _ in range(passes if laws else 0):
        before, roots = list(roots), once(roots, closed=False)
        if roots == before:
            break
    return list(roots)


def neighbours(root: Term, laws: Sequence[Law]) -> Iterator[Term]:
    """What one use of a law, anywhere in `root`, makes of it."""
    for term in reversed(subterms([root])):
        for law in laws:
            for new in law.rewrites(term):
                yield substituted(root, {term: new})
