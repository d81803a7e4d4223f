"""The distributive law, both ways: multiplying out, and taking out common factors."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tensorlang.ir import Shape, TensorType
from tensorlang.transforms.algebra import arithmetic as a
from tensorlang.transforms.algebra.arithmetic import Weighted
from tensorlang.transforms.algebra.building import mapped
from tensorlang.transforms.algebra.coefficients import magnitude
from tensorlang.transforms.algebra.costs import saving
from tensorlang.transforms.algebra.terms import CONTRACTION, HELD, PRODUCT, SUM, Factor, Term, factors_in, subterms

MOST_ADDENDS = 256
_DEEPEST = 8
Needed = Callable[[Term], bool]


def _multiplied_out(term: Term, most: int) -> Term:
    """A product or a contraction as a sum, unless that would have more than `most` addends."""
    if term.op is not PRODUCT and term.op is not CONTRACTION:
        return term
    factors = factors_in(term)
    sums = [f for f in factors if f[0].op is SUM and f[2].denominator == 1 and f[2] > 0]
    if not sums or any(power > math.log2(most) for _, _, power in sums):
        return term
    shape = term.shape + (term.data[1] if term.op is CONTRACTION else ())
    type = TensorType(term.type.dtype, shape)
    result = a.monomial([factor for factor in factors if factor not in sums], type)
    for base, indices, power in sums:
        for _ in range(int(power)):
            left, right = _addends(result), _addends(a.view(base, indices, shape))
            if len(left) * len(right) > most:
                return term
            result = a.total([(a.product([(x, 1), (y, 1)], type), j * k) for x, j in left for y, k in right], type)
    if term.op is PRODUCT:
        return result
    return a.total([(a.summed(x, len(term.shape)), k) for x, k in _addends(result)], term.type)


def _addends(term: Term) -> list[Weighted]:
    addends, constant = a.addends_of(term)
    return addends + [(a.number(1, term.type), constant)] * bool(constant)


def expanded(roots: Sequence[Term]) -> list[Term]:
    """`roots` with every product multiplied out that stays small. More equal things are then the same term."""

    def change(term: Term, _: Term) -> Term:
        if term.op is HELD and len(term.args[0].args) <= MOST_ADDENDS and term.args[0].op is SUM:
            return term.args[0]
        for _depth in range(2):  # a product's factors, then those of the contractions that this joins
            addends, constant = a.addends_of(term)
            if not any(x.op is PRODUCT or x.op is CONTRACTION for x, _ in addends):
                break
            opened = [(_multiplied_out(x, MOST_ADDENDS), k) for x, k in addends]
            if sum(len(x.args) for x, _ in opened if x.op is SUM) <= 4 * MOST_ADDENDS:
                term = a.total(opened, term.type, constant, MOST_ADDENDS)
        return term

    return mapped(roots, change, expanded, MOST_ADDENDS)


def _improved(roots: Sequence[Term], improve: Callable[[Term, Needed], Term]) -> list[Term]:
    uses = Counter([arg for term in subterms(roots) for arg in set(term.args)] + list(roots))
    needed: set[Term] = set()

    def change(term: Term, old: Term) -> Term:
        if term.op is SUM or term.op is PRODUCT:
            term = improve(term, needed.__contains__)
        if uses[old] > 1:
            needed.add(term)
        return term

    return mapped(roots, change, lambda results: _improved(results, improve))


def cancelled(roots: Sequence[Term]) -> list[Term]:
    """`roots` with products multiplied out where so much then cancels that they cost less."""

    def improve(term: Term, is_needed: Needed) -> Term:
        addends, constant = a.addends_of(term)
        opened = [(_multiplied_out(x, a.WIDEST) if x.op is PRODUCT else x, k) for x, k in addends]
        if opened == addends:
            return term
        new = a.total(opened, term.type, constant)
        return new if saving(term, new, is_needed) > 0 else term

    return _improved(roots, improve)


class _Common(NamedTuple):
    """A factor of an addend. If it stands in a contraction, `sizes` are those of its summed indices."""

    base: Term
    indices: tuple[int, ...]
    divides: bool
    sizes: Shape


def _offers(addend: Term) -> Iterator[tuple[_Common, list[Factor], Shape]]:
    """Each factor that could be taken out, with all of the factors (that one first) and the sizes of their indices."""
    factors, rank = list(a.factors_of(addend)[1]), len(addend.shape)
    for i, (base, indices, power) in enumerate(factors):
        others = factors[:i] + factors[i + 1 :]
        yield _Common(base, indices, power < 0, ()), [factors[i], *others], addend.shape
        if base.op is CONTRACTION and power == 1:
            inner, free = factors_in(base), len(indices)
            for j, factor in enumerate(inner):
                own = list(dict.fromkeys(index for index in factor[1] if index >= free))
                order = own + [index for index in range(free, free + len(base.data[1])) if index not in own]
                names = dict(enumerate(indices)) | {index: rank + place for place, index in enumerate(order)}
                opened = a.renamed([factor, *inner[:j], *inner[j + 1 :]], names)
                sizes = tuple(base.data[1][index - free] for index in order)
                common = _Common(factor[0], opened[0][1], factor[2] < 0, sizes[: len(own)])
                yield common, opened + others, addend.shape + sizes


def _factored(term: Term, is_needed: Needed, depth: int = 0) -> Term:
    if term.op is not SUM or len(term.args) < 2 or depth > _DEEPEST:
        return term
    if not any(x.op is PRODUCT or x.op is CONTRACTION for x in term.args):
        return term
    addends, constant = a.addends_of(term)
    offers = [{offer[0]: offer[1:] for offer in _offers(x)} for x, _ in addends]
    counts = Counter(common for own in offers for common in own)
    groups: dict[_Common, list[int]] = {}
    for number, own in enumerate(offers):
        groups.setdefault(max(own, key=lambda common: (counts[common], len(common.indices))), []).append(number)
    parts: list[Weighted] = []
    for common, members in groups.items():
        old = [addends[number] for number in members]
        if len(members) > 1:
            type = TensorType(term.type.dtype, term.shape + common.sizes)
            power = min((offers[number][common][0][0][2] for number in members), key=magnitude)
            rests = []
            for number in members:
                factors, shape = offers[number][common]
                rest = a.contraction(
                    [*factors, (common.base, common.indices, -power)], shape, len(type.shape), type.dtype
                )
                rests.append((rest, addends[number][1]))
            inner = _factored(a.total(rests, type), is_needed, depth + 1)
            whole = a.product([(a.monomial([(common.base, common.indices, power)], type), 1), (inner, 1)], type)
            new = a.summed(whole, len(term.shape))
            if saving(a.total(old, term.type), new, is_needed) > 0:
                old = [(new, 1)]
        parts += old
    return a.total(parts, term.type, constant)


def factored(roots: Sequence[Term]) -> list[Term]:
    """`roots` with common factors taken out of sums, of matrix products too, where that costs less."""
    return _improved(roots, _factored)
