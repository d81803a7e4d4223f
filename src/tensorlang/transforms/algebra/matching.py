"""Proposes values for a pattern's variables, up to the order and grouping of sums and products.

A pattern was traced at sample shapes, so shapes and attributes are ignored here and a proposal may be wrong.
`laws` accepts one only if the pattern, traced at the proposal's own types, is the very term at hand.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, permutations
from itertools import product as choices
from typing import TypeAlias

from tensorlang.ir import Op
from tensorlang.ir.ops.reductions import REDUCE
from tensorlang.transforms.algebra import arithmetic as a
from tensorlang.transforms.algebra.arithmetic import Weighted
from tensorlang.transforms.algebra.coefficients import Rational, ratio
from tensorlang.transforms.algebra.terms import (
    CONTRACTION,
    HOLE,
    PRODUCT,
    SUM,
    UNIT,
    Factor,
    Term,
    factors_in,
    subterms,
)
from tensorlang.transforms.algebra.views import transposed

Bindings: TypeAlias = dict[int, Term]
Found: TypeAlias = Iterator[Bindings]

_MOST_STEPS = 2000
_MOST_ORDERS = 24


def core(term: Term) -> Term:
    """What `term` transposes or broadcasts, or else itself."""
    return term.args[0] if term.op is PRODUCT and len(term.args) == 1 and term.data[0][1] == 1 else term


def divides(part: Term, whole: Term) -> bool:
    """Whether `whole` has each factor of `part`, to at least that power."""
    powers = {(base, indices): power for base, indices, power in a.factors_of(whole)[1]}
    return all(powers.get((base, indices), 0) / power >= 1 for base, indices, power in a.factors_of(part)[1])


def _arrangements(term: Term) -> Iterator[Term]:
    return (transposed(term, order) for order in islice(permutations(range(len(term.shape))), _MOST_ORDERS))


def _shares(count: int, holes: int) -> Iterator[list[list[int]]]:
    """The ways to deal out `count` things so that each hole gets some."""
    for owners in islice(choices(range(holes), repeat=count), _MOST_STEPS):
        if len(set(owners)) == holes:
            yield [[i for i, owner in enumerate(owners) if owner == hole] for hole in range(holes)]


class Pattern:
    def __init__(self, term: Term) -> None:
        self._holes: dict[Term, frozenset[int]] = {}
        for inner in subterms([term]):
            own = frozenset([inner.data] if inner.op is HOLE else ())
            self._holes[inner] = own.union(*(self._holes[arg] for arg in inner.args))
        self.term = term
        # A law about `2 * x` is one about `x`.
        self.root = core(term.args[0] if term.op is SUM and len(term.args) == 1 and not term.data[1] else term)
        self.needs: set[Op] = {core(arg).op for arg in self.root.args} - {HOLE, SUM, PRODUCT}
        """The operations that some operands of a term must apply, if the root is a sum, product or contraction."""
        self._steps = 0

    def within(self, term: Term) -> Found:
        """Proposals for `term`, or for some of its addends or factors."""
        self._steps = 0
        if self.root.op is SUM:
            return self._sum(self.root, term, {}, partly=True, scaled=True)
        if self.root.op is PRODUCT:
            return self._product(self.root, term, {}, partly=True)
        return self._match(self.root, term, {})

    def exactly(self, term: Term, given: Bindings) -> Found:
        self._steps = 0
        return self._match(self.term, term, given)

    def _match(self, pattern: Term, term: Term, found: Bindings) -> Found:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            return
        if pattern.op is HOLE:
            yield found if pattern.data in found else found | {pattern.data: term}
        elif not self._holes[pattern] and pattern.op is SUM and not pattern.args:
            yield from [found] * (a.number_in(term) == a.number_in(pattern))
        elif pattern.op is SUM:
            yield from self._sum(pattern, term, found)
        elif (inner := core(pattern)) is not pattern:
            for candidate in dict.fromkeys([*_arrangements(term), core(term)]) if inner.op is HOLE else [term]:
                yield from self._match(inner, candidate, found)
        elif pattern.op is PRODUCT:
            yield from self._product(pattern, term, found)
        elif (base := core(term)).op is pattern.op:
            if self._holes[pattern] <= found.keys():
                yield found
            elif pattern.op is CONTRACTION:
                yield from self._contraction(pattern, base, found)
            elif pattern.op is REDUCE:
                for candidate in _arrangements(base.args[0]):
                    yield from self._match(pattern.args[0], candidate, found)
            elif pattern.op.elementwise:
                args = [arg if base is term else a.view(arg, term.data[0][0], term.shape) for arg in base.args]
                for ordered in (args, args[::-1]) if getattr(pattern.op, "commutes", False) else (args,):
                    yield from self._each(list(zip(pattern.args, ordered)), found)
            else:
                yield from self._each(list(zip(pattern.args, base.args)), found)

    def _each(self, pairs: Sequence[tuple[Term, Term]], found: Bindings) -> Found:
        pairs = [pair for pair in pairs if not self._holes[pair[0]] <= found.keys() or pair[0].op is SUM]
        if not pairs:
            yield found
            return
        for more in self._match(*pairs[0], found):
            yield from self._each(pairs[1:], more)

    def _sum(self, pattern: Term, term: Term, found: Bindings, partly: bool = False, scaled: bool = False) -> Found:
        """With `scaled`, `term` may be any multiple of the pattern."""
        (wanted, number), (addends, constant) = a.addends_of(pattern), a.addends_of(term)
        if len(wanted) == 1 and not number:
            yield from self._match(wanted[0][0], a.scaled(term, ratio(1, wanted[0][1])), found)
            return
        if number and (not constant if scaled else constant != number):
            return
        fixed = [addend for addend in wanted if core(addend[0]).op is not HOLE]
        holes = [addend for addend in wanted if core(addend[0]).op is HOLE]
        scale = ratio(constant, number) if number else None if scaled else 1
        for more, left, multiple in self._addends(fixed, addends, found, scale):
            rest = 0 if number else constant
            free = [(hole, k * (multiple or 1)) for hole, k in holes if core(hole).data not in more]
            if free:
                taken = [(more[h.data], -k * (multiple or 1)) for h, k in holes if h.op is HOLE and h.data in more]
                parts = [*left, *(part for part in taken if part[0].type == term.type)]
                yield from self._shared_sum(free, a.total(parts, term.type, rest), more)
            elif partly or holes or not (left or rest):
                yield more

    def _addends(
        self, wanted: Sequence[Weighted], addends: Sequence[Weighted], found: Bindings, scale: Rational | None
    ) -> Iterator[tuple[Bindings, Sequence[Weighted], Rational | None]]:
        if not wanted:
            yield found, addends, scale
            return
        pattern, weight = wanted[0]
        for i, (term, coefficient) in enumerate(addends):
            if self._steps > _MOST_STEPS:
                return
            multiple = scale or ratio(coefficient, weight)
            for more in self._match(pattern, a.scaled(term, ratio(coefficient, weight * multiple)), found):
                yield from self._addends(wanted[1:], [*addends[:i], *addends[i + 1 :]], more, multiple)

    def _shared_sum(self, holes: Sequence[Weighted], rest: Term, found: Bindings) -> Found:
        parts, constant = a.addends_of(rest)
        parts += [(a.number(1, rest.type), constant)] * bool(constant)
        for shares in _shares(len(parts), len(holes)):
            sums = [a.total([parts[i] for i in share], rest.type) for share in shares]
            yield from self._each([(hole, a.scaled(x, ratio(1, k))) for (hole, k), x in zip(holes, sums)], found)

    def _product(self, pattern: Term, term: Term, found: Bindings, partly: bool = False) -> Found:
        coefficient, factors = a.factors_of(term)
        # A contraction goes first, since it is what tells along which axes a variable lies.
        wanted = sorted(factors_in(pattern), key=lambda factor: factor[0].op is not CONTRACTION)
        holes = [(base, power) for base, _, power in wanted if base.op is HOLE]
        for more, left in self._factors([f for f in wanted if f[0].op is not HOLE], factors, term, found):
            free = [(hole, power) for hole, power in holes if hole.data not in more]
            if free and term.type.dtype.is_float:
                parts = [(a.view(base, indices, term.shape), power) for base, indices, power in left]
                taken = [(more[h.data], p) for h, p in holes if h.data in more and more[h.data].type == term.type]
                rest, divisor = a.product(parts, term.type), a.product(taken, term.type)
                if divides(divisor, rest):
                    rest = a.scaled(a.product([(rest, 1), (divisor, -1)], term.type), coefficient)
                    yield from self._shared_product(free, rest, more)
            elif not free and (partly or holes or (not left and coefficient == 1)):
                yield more

    def _factors(
        self, wanted: Sequence[Factor], factors: Sequence[Factor], frame: Term, found: Bindings
    ) -> Iterator[tuple[Bindings, Sequence[Factor]]]:
        if not wanted:
            yield found, factors
            return
        pattern, _, power = wanted[0]
        for i, (base, indices, available) in enumerate(factors):
            if base.op is pattern.op and available / power >= 1 and self._steps <= _MOST_STEPS:
                left = [*factors[:i], *[(base, indices, available - power)] * (available != power), *factors[i + 1 :]]
                term = a.view(base, indices, frame.shape)
                matches = self._sum(pattern, term, found, scaled=True) if base.op is SUM else None
                for more in matches or self._match(pattern, term, found):
                    yield from self._factors(wanted[1:], left, frame, more)

    def _shared_product(self, holes: Sequence[Weighted], rest: Term, found: Bindings) -> Found:
        coefficient, factors = a.factors_of(rest)
        parts = [(a.view(base, indices, rest.shape), power) for base, indices, power in factors]
        parts += [(a.number(coefficient, rest.type), 1)] * (coefficient != 1)
        for shares in _shares(len(parts), len(holes)):
            roots = [[(parts[i][0], ratio(parts[i][1], p)) for i in share] for (_, p), share in zip(holes, shares)]
            # Taking a root that the term does not show would assume a sign.
            if all(
                p.denominator in (1, parts[i][1].denominator) for r, s in zip(roots, shares) for (_, p), i in zip(r, s)
            ):
                yield from self._each([(hole, a.product(r, rest.type)) for (hole, _), r in zip(holes, roots)], found)

    def _contraction(self, pattern: Term, term: Term, found: Bindings) -> Found:
        """A variable may take several factors, and then stands for their contraction."""
        wanted, factors = factors_in(pattern), factors_in(term)
        for shares in _shares(len(factors), len(wanted)):
            if self._steps > _MOST_STEPS:
                return
            parts = []
            for (base, _, power), share in zip(wanted, shares):
                own, _, own_power = factors[share[0]]
                if len(share) == 1 and own_power == power and base.op in (HOLE, own.op):
                    parts.append(own)
                elif base.op is HOLE and power == 1:
                    parts.append(part_of(term, share)[0])
            if len(parts) == len(wanted):
                ways = [
                    _arrangements(x) if f[0].op in (HOLE, SUM) or x.op.elementwise else [x]
                    for f, x in zip(wanted, parts)
                ]
                for arranged in islice(choices(*ways), _MOST_STEPS):
                    yield from self._each([(factor[0], x) for factor, x in zip(wanted, arranged)], found)


def operands_of(term: Term) -> list[tuple[Term, Sequence[int]]]:
    """A contraction's factors, as those of an einsum."""
    return [(a.product([(base, power)], base.type), indices) for base, indices, power in factors_in(term)]


def part_of(term: Term, chosen: Sequence[int]) -> tuple[Term, list[int]]:
    """The contraction of some of a contraction's factors, and the indices that it shares with the rest."""
    operands = operands_of(term)
    outside = {i for number, (_, indices) in enumerate(operands) if number not in chosen for i in indices}
    inside = dict.fromkeys(i for number in chosen for i in operands[number][1] if i != UNIT)
    exposed = [i for i in inside if i in outside or i < len(term.shape)]
    return a.contracted([operands[number] for number in chosen], exposed), exposed
