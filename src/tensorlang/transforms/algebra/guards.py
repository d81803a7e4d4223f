"""What `simplify` must leave as it is, though real numbers allow more, for a finite result to stay finite."""

from __future__ import annotations

from collections.abc import Iterable

from tensorlang.ir import Node, Op
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.products import DOT
from tensorlang.ir.ops.reductions import REDUCE
from tensorlang.ir.ops.views import filled_with
from tensorlang.transforms.algebra import arithmetic as a
from tensorlang.transforms.algebra.building import applied
from tensorlang.transforms.algebra.coefficients import is_moderate
from tensorlang.transforms.algebra.terms import CONTRACTION, HELD, PRODUCT, RADICAND, SUM, Factor, Term, factors_in

_SCALES = (e.select, e.stop_gradient, e.maximum, REDUCE)
_DEEPEST = 4


def exponents(nodes: Iterable[Node]) -> dict[Node, float]:
    """The highest power that each float is raised to, if it is above the first."""
    found: dict[Node, float] = {}
    for node in nodes:
        if node.op is e.pow_:
            power = abs(filled_with(node.args[1]) or 0)
        else:
            power = 2 if (node.op is e.mul or node.op is DOT) and node.args[0] is node.args[1] else 0
        if power > 1 and node.dtype.is_float:
            found[node.args[0]] = max(power, found.get(node.args[0], 0))
    return found


def base_of_power(term: Term, exponent: float) -> Term:
    """`term`, kept whole if it is scaled to keep its power in range, as in `norm` or in `(1 + x / 100) ** 16`."""
    coefficient, factors = a.factors_of(term)
    scaled = len(factors) > 1 and any(base.op in _SCALES for base, _, _ in factors)
    return a.held(term) if factors and (scaled or not is_moderate(coefficient, exponent, term.type.dtype)) else term


def chained(op: Op, gradient: Term, other: Term) -> Term:
    """The chain rule's product or quotient. It is an ordinary one, unless a zero may have to win over an infinity."""
    type = gradient.type
    whole = a.product([(gradient, 1), (other, 1 if op is e.chain_mul else -1)], type)
    coefficient, factors = a.factors_of(whole)
    bases = {base for base, _, _ in a.factors_of(other)[1]}
    poles = [factor for factor in factors if factor[0] in bases and _is_pole(factor, factors)]
    if not poles or len(poles) == len(factors):
        return whole
    rest = a.monomial([factor for factor in factors if factor not in poles], type)
    if divides := all(power < 0 for _, _, power in poles):
        poles = [(base, indices, -power) for base, indices, power in poles]
    guarded = applied(e.chain_div if divides else e.chain_mul, [rest, a.monomial(poles, type)], (), type)
    return a.scaled(guarded, coefficient)


def _is_pole(factor: Factor, factors: Iterable[Factor]) -> bool:
    """Whether a factor of a derivative may be infinite where the function is finite and another factor is zero."""
    base, _, power = factor
    others = [other for other in factors if other is not factor]
    if base.op is e.exp:
        return power > 0 and _may_hide(others, base)
    if all(x.op is e.exp or x.op is e.cos or (p < 0 and x.op is not RADICAND) for x, _, p in others):
        return False
    if base.op is e.log:
        return any(x.op is e.pow_ for x, _, _ in others)
    if power < 0:
        return (power.denominator != 1 or base.op is RADICAND) and not _is_positive(base)
    return base.op in (e.pow_, e.chain_mul, e.chain_div)


def _may_hide(factors: Iterable[Factor], large: Term, depth: int = 0) -> bool:
    """Whether a product may be zero because `large` overflowed, as `1 / (2 + exp(x))` and `exp(-exp(x))` are."""
    for base, _, power in factors:
        if base.height > large.height and base.op is not CONTRACTION:
            if power < 0 or base.op is e.exp:
                return True
            opens = base.op is SUM and not base.data[1] and depth < _DEEPEST
            if opens and all(_may_hide(a.factors_of(x)[1], large, depth + 1) for x in base.args):
                return True
    return False


def _is_positive(term: Term) -> bool:
    """Whether it is some squares and a positive number, as under the root of a normalisation."""
    addends, constant = a.addends_of(term.args[0] if term.op is RADICAND else term)
    return constant > 0 and all(weight > 0 and _is_square(x) for x, weight in addends)


def _is_square(term: Term, depth: int = 0) -> bool:
    """Whether it is plainly never negative."""
    if term.op is PRODUCT or term.op is CONTRACTION:
        inner = [base for base, _, power in factors_in(term) if power.denominator == 1 and power % 2]
    elif term.op is HELD or (term.op is SUM and min((*term.data[0], term.data[1])) >= 0):
        inner = list(term.args)
    else:
        return term.op in (e.exp, e.abs_, e.sigmoid)
    return depth < _DEEPEST and all(_is_square(x, depth + 1) for x in inner)
