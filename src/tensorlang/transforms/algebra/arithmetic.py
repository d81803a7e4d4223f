"""Builds sums, products, contractions and element-wise functions in normal form. Nothing here looks deep."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

from tensorlang.ir import DType, Op, Shape, Size, TensorType
from tensorlang.ir.ops.views import SIZE
from tensorlang.ir.sizes import product as count_of
from tensorlang.transforms.algebra.coefficients import Rational, fits, magnitude, raised, ratio
from tensorlang.transforms.algebra.naming import ordered_indices
from tensorlang.transforms.algebra.terms import (
    CONTRACTION,
    HELD,
    PRODUCT,
    RADICAND,
    SUM,
    UNIT,
    Factor,
    Indices,
    Term,
    factors_in,
    make,
    numerals,
    own_indices,
)

Weighted: TypeAlias = tuple[Term, Rational]
"""A term with its coefficient in a sum, or with its power in a product."""

WIDEST = 16
"""A wider sum, product or contraction is not merged into another. This is what keeps the work linear."""
HIGHEST_POWER = 1 << 16


def number(value: Rational, type: TensorType) -> Term:
    return make(SUM, (), ((), value), type, numerals([value]))


def number_in(term: Term) -> Rational | None:
    value: Rational | None = term.data[1] if term.op is SUM and not term.args else None
    return value


def _wrapped(term: Term, op: Op) -> Factor:
    (inner,), indices = oriented([term])
    return make(op, (inner,), (), inner.type), indices, 1


def held(term: Term) -> Term:
    return monomial([_wrapped(term, HELD)], term.type)


def addends_of(term: Term) -> tuple[list[Weighted], Rational]:
    """Any term as a sum: its operands with their coefficients, and its constant."""
    return (list(zip(term.args, term.data[0])), term.data[1]) if term.op is SUM else ([(term, 1)], 0)


def total(addends: Sequence[Weighted], type: TensorType, constant: Rational = 0, widest: int = WIDEST) -> Term:
    """The sum of terms of one type, each times its coefficient."""
    sums: dict[Term, Rational] = {}
    rest = constant
    for term, weight in addends:
        if term.op is SUM and len(term.args) > widest and len(addends) > 1:
            term = held(term)
        if term.op is not SUM:
            sums[term] = sums[term] + weight if term in sums else weight
            continue
        for inner, coefficient in zip(term.args, term.data[0]):
            coefficient = coefficient if weight == 1 else coefficient * weight
            sums[inner] = sums[inner] + coefficient if inner in sums else coefficient
        if term.data[1]:
            rest += term.data[1] * weight
    args = tuple(sorted([term for term, weight in sums.items() if weight], key=lambda term: term.order))
    weights = tuple([sums[term] for term in args])
    if not rest and weights == (1,):
        return args[0]
    if not all([fits(x, type.dtype) for x in (*weights, rest)]) and any(term.op is SUM for term, _ in addends):  # noqa: C419
        return total([(held(term) if term.op is SUM else term, weight) for term, weight in addends], type, constant)
    return make(SUM, args, (weights, rest), type, numerals((*weights, rest)))


def scaled(term: Term, coefficient: Rational) -> Term:
    return term if coefficient == 1 else total([(term, coefficient)], term.type)


def factors_of(term: Term) -> tuple[Rational, Sequence[Factor]]:
    """Any term as a product: a coefficient and factors. A sum among them has 1 as its first coefficient."""
    if term.op is PRODUCT:
        return 1, factors_in(term)
    if term.op is not SUM:
        return 1, [(term, own_indices(term.shape), 1)]
    weights, constant = term.data
    if not weights:
        return constant, []
    if len(weights) == 1 and not constant:
        return weights[0], factors_of(term.args[0])[1]
    if term.factored is None:
        (base,), indices = oriented([term])
        if (lead := base.data[0][0]) == 1 and base is term:
            return 1, [(term, indices, 1)]
        primitive = scaled(base, ratio(1, lead))
        if primitive.op is not SUM or len(primitive.args) != len(base.args):  # the ratios are too long
            lead, primitive = 1, make(HELD, (base,), (), base.type)
        term.factored = lead, [(primitive, indices, 1)]
    return term.factored


def product(operands: Sequence[Weighted], type: TensorType) -> Term:
    """The product of terms of one type, each to its power."""
    coefficient: Rational = 1
    factors: list[Factor] = []
    for term, power in operands:
        own, inner = factors_of(term)
        if power.denominator != 1:
            if own != 1 or len(inner) != 1 or inner[0][2] != 1 or inner[0][0].op is SUM:
                own, inner = 1, [_wrapped(term, RADICAND)]
        elif (len(inner) > WIDEST and len(operands) > 1) or any(
            [magnitude(p * power) > HIGHEST_POWER for _, _, p in inner]  # noqa: C419
        ):
            own, inner = 1, [_wrapped(term, HELD)]
        if own != 1:
            tame = magnitude(power) <= 64 and (own != 0 or power > 0)
            if (tame or own == -1) and fits(merged := coefficient * raised(own, int(power)), type.dtype):
                coefficient = merged
            else:
                inner = [_wrapped(term, HELD)]
        factors += inner if power == 1 else [(base, indices, p * power) for base, indices, p in inner]
    return scaled(monomial(factors, type), coefficient) if coefficient else number(0, type)


def _collected(factors: Iterable[Factor]) -> list[Factor]:
    powers: dict[tuple[Term, Indices], Rational] = {}
    for base, indices, power in factors:
        powers[base, indices] = powers.get((base, indices), 0) + power
    kept = [(base, indices, power) for (base, indices), power in powers.items() if power]
    return sorted(kept, key=lambda factor: (factor[0].order, factor[1]))


def _made(op: Op, factors: Sequence[Factor], type: TensorType, sizes: Shape = ()) -> Term:
    entries = tuple([(indices, power) for _, indices, power in factors])
    code = *[indices for indices, _ in entries], numerals([power for _, power in entries])
    # The sizes follow from the factors, so the code needs none.
    return make(op, tuple([base for base, _, _ in factors]), entries if op is PRODUCT else (entries, sizes), type, code)


def monomial(factors: Iterable[Factor], type: TensorType) -> Term:
    """The product of factors whose indices are axes of `type`."""
    factors = _collected(factors)
    if not factors:
        return number(1, type)
    if any([base.op is RADICAND and magnitude(power) >= 1 for base, _, power in factors]):  # noqa: C419
        # The whole part of a power needs no root.
        rest = monomial([(b, i, p - int(p) if b.op is RADICAND else p) for b, i, p in factors], type)
        whole = [(view(b.args[0], i, type.shape), int(p)) for b, i, p in factors if b.op is RADICAND and int(p)]
        return product([(rest, 1), *whole], type)
    (base, indices, power), *others = factors
    if not others and power == 1 and (base.op is SUM or (base.type == type and indices == own_indices(type.shape))):
        return view(base, indices, type.shape)
    return _made(PRODUCT, factors, type)


def renamed(factors: Iterable[Factor], names: Any) -> list[Factor]:
    """`factors` with each index `i` replaced by `names[i]`."""
    return [(base, tuple([i if i == UNIT else names[i] for i in indices]), power) for base, indices, power in factors]


def view(term: Term, indices: Sequence[int], shape: Shape) -> Term:
    """The tensor of `shape` in which axis `i` of `term` runs along axis `indices[i]`."""
    if term.shape == shape and tuple(indices) == own_indices(shape):
        return term
    type = TensorType(term.type.dtype, shape)
    if term.op is SUM:
        addends, constant = addends_of(term)
        return total([(view(inner, indices, shape), weight) for inner, weight in addends], type, constant)
    factors = renamed(factors_of(term)[1], indices)
    if any(base.op is CONTRACTION and len(set(own)) < len(own) for base, own, _ in factors):
        return contraction(factors, shape, len(shape), type.dtype)
    return monomial(factors, type)


def oriented(terms: Sequence[Term]) -> tuple[Sequence[Term], Indices]:
    """Terms of one shape without the axes along which none varies, and with the others in a canonical order.

    Also gives the view that restores them. So `exp(x.transposed())` and `exp(x).transposed()` are one term.
    """
    shape = terms[0].shape
    if not shape:
        return terms, ()
    factors: list[Factor] = []
    salts: list[int] = []
    for position, term in enumerate(terms):
        for inner in term.args if term.op is SUM else (term,):
            found = factors_of(inner)[1]
            factors += found
            salts += [position] * len(found)
    whole = tuple(range(len(shape)))
    if factors and all([indices == whole for _, indices, _ in factors]):  # noqa: C419
        return terms, whole
    order = ordered_indices(factors, (), salts)
    names = [order.index(axis) if axis in order else UNIT for axis in whole]
    return [view(term, names, tuple(shape[axis] for axis in order)) for term in terms], tuple(order)


def pointwise(op: Op, args: Sequence[Term], data: Any, dtype: DType) -> Term:
    """An element-wise primitive that the algebra does not see into."""
    commutes = getattr(op, "commutes", False)
    inner, indices = oriented(sorted(args, key=_first_base) if commutes else args)
    inner = sorted(inner, key=lambda term: term.order) if commutes else inner
    return view(make(op, tuple(inner), data, TensorType(dtype, inner[0].shape)), indices, args[0].shape)


def _first_base(term: Term) -> int:
    """An order of terms that a transpose does not change."""
    inner = term.args if term.op is SUM else (term,)
    return min((base.order for addend in inner for base, _, _ in factors_of(addend)[1]), default=0)


def contracted(operands: Sequence[tuple[Term, Sequence[int]]], result: Sequence[int]) -> Term:
    """An einsum: multiply terms whose axes have these labels, and sum over the labels that `result` lacks."""
    sizes = {label: size for term, labels in operands for label, size in zip(labels, term.shape)}
    labels = [*result, *(label for label in sizes if label not in result)]
    shape, dtype = tuple(sizes[label] for label in labels), operands[0][0].type.dtype
    names = dict(zip(labels, own_indices(shape)))
    views = [(view(term, [names[label] for label in own], shape), 1) for term, own in operands]
    return summed(product(views, TensorType(dtype, shape)), len(result))


def summed(term: Term, kept: int) -> Term:
    """`term` summed over all but its first `kept` axes."""
    coefficient, factors = factors_of(term)
    return scaled(contraction(factors, term.shape, kept, term.type.dtype), coefficient)


def contraction(factors: Sequence[Factor], shape: Shape, kept: int, dtype: DType) -> Term:
    """A product over the indices of `shape`, summed over all but the first `kept`."""
    sizes, flat, count = list(shape), list[Factor](), len(factors)
    for factor in factors:
        base, indices, power = factor
        involved = base.op is CONTRACTION and (max(indices, default=UNIT) >= kept or len(set(indices)) < len(indices))
        if involved and power == 1 and count + len(base.args) - 1 <= WIDEST:
            flat += renamed(factors_in(base), [*indices, *range(len(sizes), len(sizes) + len(base.data[1]))])
            sizes += base.data[1]
            count += len(base.args) - 1
        else:
            flat.append(factor)
    # Each set of factors that summed indices connect is a contraction of its own.
    outside: list[Factor] = []
    groups: list[tuple[set[int], list[Factor]]] = []
    for factor in _collected(flat):
        if not (inner := {index for index in factor[1] if index >= kept}):
            outside.append(factor)
            continue
        touched = [group for group in groups if not inner.isdisjoint(group[0])]
        groups = [group for group in groups if inner.isdisjoint(group[0])]
        groups.append((inner.union(*(g[0] for g in touched)), [factor, *(f for g in touched for f in g[1])]))
    outside += [_connected(members, inner, sizes, dtype) for inner, members in groups]
    used = {index for inner, _ in groups for index in inner}
    repeats = count_of(size for index, size in enumerate(sizes) if index >= kept and index not in used)
    type = TensorType(dtype, shape[:kept])
    result = monomial(outside, type)
    return result if repeats == 1 else product([(result, 1), (size_term(repeats, type), 1)], type)


def _connected(factors: Sequence[Factor], inner: Collection[int], sizes: Sequence[Size], dtype: DType) -> Factor:
    order = ordered_indices(factors, inner)
    free, shape = len(order) - len(inner), tuple(sizes[index] for index in order)
    named = _collected(renamed(factors, {index: name for name, index in enumerate(order)}))
    return _made(CONTRACTION, named, TensorType(dtype, shape[:free]), shape[free:]), tuple(order[:free]), 1


def size_term(size: Size, type: TensorType) -> Term:
    """A size as a float tensor."""
    if isinstance(size, int):
        return number(size, type)
    return view(make(SIZE, (), (("dtype", type.dtype), ("size", size)), TensorType(type.dtype)), (), type.shape)
