"""From the normal form to the IR, as a person would write it: few multiplications, and no work done twice."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

from tensorlang.ir import CONSTANT, DType, Graph, Node, Op, Shape, TensorType, at, constant, param
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops import reductions, views
from tensorlang.ir.ops.indexing import gather
from tensorlang.ir.ops.products import dot
from tensorlang.transforms.algebra.arithmetic import Weighted, addends_of
from tensorlang.transforms.algebra.coefficients import Rational, fits, is_writable, magnitude, raised, ratio
from tensorlang.transforms.algebra.costs import plan, shared_indices
from tensorlang.transforms.algebra.terms import (
    CONTRACTION,
    HELD,
    HOLE,
    INPUT,
    LOCAL,
    PRODUCT,
    RADICAND,
    STRIDED,
    SUM,
    UNIT,
    Factor,
    Indices,
    Term,
    attributes_of,
    bodies_of,
    factors_in,
    make,
    subterms,
)

_MOST_CANDIDATES = 4
_FINEST = 512


class _Labelled(NamedTuple):
    """A node with a distinct index for each axis."""

    node: Node
    indices: Indices


class _Written(NamedTuple):
    """A sum that has a node."""

    addends: dict[Term, Rational]
    constant: Rational
    node: Node


class Writer:
    """An unknown that `leaves` lacks becomes a new parameter."""

    def __init__(self, leaves: Mapping[Term, Node]) -> None:
        self._nodes = dict(leaves)
        self._seen = set(leaves)
        self._products: dict[Term, tuple[Node, Rational]] = {}
        """Each product, as a node times a coefficient that is left to its user."""
        self._weights: dict[Term, Rational] = {}
        self._sums: dict[Term, list[_Written]] = {}
        """By their last operand."""

    def write(self, roots: Sequence[Term]) -> list[Node]:
        terms = subterms(roots, self._seen.__contains__)
        self._seen.update(terms)
        wanted = set(roots)
        for term in terms:
            if term.op is SUM:
                self._weights.update(zip(term.args, term.data[0]))
            elif term.op is not PRODUCT and term.op is not CONTRACTION:
                wanted.update(term.args)
        for term in terms:
            with at(term.origin):
                if term.op is PRODUCT:
                    self._products[term] = self._product(term)
                elif term.op is not SUM:
                    self._nodes[term] = self._other(term)
                elif term in wanted:  # a factor is written later, at the scale that suits its product
                    self._node(term)
        return [self._node(root) for root in roots]

    def _node(self, term: Term) -> Node:
        if term not in self._nodes:
            with at(term.origin):
                self._nodes[term] = self._sum(*addends_of(term), term.type)
        return self._nodes[term]

    def _other(self, term: Term) -> Node:
        if term.op in (INPUT, LOCAL, HOLE):
            return param(term.type)
        if term.op is CONTRACTION:
            return self._contraction(term)
        args, attrs = [self._node(arg) for arg in term.args], attributes_of(term)
        if term.op is HELD or term.op is RADICAND:
            return args[0]
        if term.op is CONSTANT:
            node: Node = attrs["value"].value
            return node
        if term.op is STRIDED:
            starts = [start + min(step, 0) * (size - 1) for (start, step), size in zip(term.data, term.shape)]
            part = views.slice_(args[0], starts, term.shape, [abs(step) for _, step in term.data])
            return views.reverse(part, [axis for axis, (_, step) in enumerate(term.data) if step < 0])
        if bodies := bodies_of(term):
            # The graphs of one node end in the same parameters.
            longest = max((body.params for body in bodies.values()), key=len)
            params = [param(type, "", bounds, holds) for type, bounds, holds in longest]
            for name, body in bodies.items():
                own = params[len(params) - len(body.params) :]
                inner = Writer({make(LOCAL, (), position, x.type): x for position, x in enumerate(own)})
                attrs[name] = Graph(tuple(own), tuple(inner.write(body.results)))
        return term.op(*args, **attrs)

    def _sum(self, addends: Sequence[Weighted], number: Rational, type: TensorType) -> Node:
        left, rest = dict(addends), number
        parts: list[tuple[Node, Rational]] = []
        # Flattening undid the sharing of inner sums, such as a residual stream's. This finds it again.
        for term, _ in reversed(addends):
            if term in left and (found := self._part_of(term, left, rest)):
                written, multiple = found
                parts.append((written.node, multiple))
                rest = 0 if written.constant else rest
                for inner in written.addends:
                    del left[inner]
        for term in sorted(left, key=lambda term: -term.height):
            node, scale = self._products.get(term) or (self._nodes[term], 1)
            parts.append((node, left[term] if scale == 1 else left[term] * scale))
        node = views.broadcast(_combined(parts, rest, type.dtype), type.shape)
        if len(addends) + bool(number) > 1:
            self._sums.setdefault(addends[-1][0], []).append(_Written(dict(addends), number, node))
        return node

    def _part_of(
        self, last: Term, addends: Mapping[Term, Rational], rest: Rational
    ) -> tuple[_Written, Rational] | None:
        """The widest of some written sums that end in `last`, a multiple of which is among `addends`."""
        for written in sorted(self._sums.get(last, [])[-_MOST_CANDIDATES:], key=lambda x: -len(x.addends)):
            if written.addends.keys() <= addends.keys():
                multiple = ratio(addends[last], written.addends[last])
                same = all(
                    addends[term] == (k if multiple == 1 else k * multiple) for term, k in written.addends.items()
                )
                if same and (not written.constant or written.constant * multiple == rest):
                    return written, multiple
        return None

    def _factors(
        self, factors: Sequence[Factor], weight: Rational
    ) -> tuple[list[tuple[_Labelled, Rational]], Rational]:
        """Nodes for the factors, and the coefficient that their product still needs. It will be times `weight`."""
        scale: Rational = 1
        nodes = []
        for base, indices, power in factors:
            if base.op is SUM and (unit := _unit(base, int(power), weight * scale)) != 1:
                addends, number = addends_of(base)
                node = self._sum([(term, ratio(k, unit)) for term, k in addends], ratio(number, unit), base.type)
                scale *= raised(unit, int(power))
            else:
                node = self._node(base)
            nodes.append((_labelled(node, indices), power))
        return nodes, scale

    def _product(self, term: Term) -> tuple[Node, Rational]:
        factors, scale = self._factors(factors_in(term), self._weights.get(term, 1))
        whole = _aligned(_multiplied(factors, term.shape), tuple(range(len(term.shape))), term.shape)
        return views.broadcast(whole, term.shape), scale

    def _contraction(self, term: Term) -> Node:
        kept, sizes = len(term.shape), term.shape + term.data[1]
        factors, scale = self._factors(factors_in(term), 1)
        alike: dict[frozenset[int], list[tuple[_Labelled, Rational]]] = {}
        for factor in factors:
            alike.setdefault(frozenset(factor[0].indices), []).append(factor)
        needed = shared_indices(list(alike), kept)
        operands = [_keeping(_multiplied(group, sizes), own) for group, own in zip(alike.values(), needed)]
        for step in plan(needed, kept, sizes)[0]:
            taken = [operands.pop(position) for position in sorted(step, reverse=True)]
            while len(taken) > 1:
                later = set(range(kept)).union(*(x.indices for x in operands + taken[2:]))
                taken[:2] = [_paired(taken[0], taken[1], later, sizes)]
            operands += taken
        result = _aligned(_keeping(operands[0], set(range(kept))), tuple(range(kept)), sizes)
        return _combined([(result, scale)], 0, term.type.dtype)


def _unit(base: Term, power: int, weight: Rational) -> Rational:
    """What to take out of a sum, to some power and times `weight`, to leave the fewest multiplications."""
    weights, number = base.data
    dtype, magnitudes = base.type.dtype, [magnitude(k) for k in weights]
    if magnitude(power) > 8:
        return 1
    units = [raised(magnitude(weight), -power)] if magnitude(power) == 1 else []
    units = list(dict.fromkeys([*units, 1, *magnitudes[:3], magnitude(number) or 1]))

    def blemishes(unit: Rational) -> tuple[bool, int, bool, bool]:
        outer = magnitude(weight) * raised(unit, power)
        wild = not all(fits(x, dtype) for x in (outer, ratio(number, unit), ratio(max(magnitudes), unit)))
        whole = all(ratio(x, unit).denominator == 1 for x in (*magnitudes, number))
        return wild, len(set(magnitudes) - {unit}) + (outer != 1), not (whole and outer == 1), unit != 1

    unit = min(units, key=blemishes) if len(units) > 1 else 1
    mixed = min(*weights, number) < 0
    return -unit if weight < 0 and power % 2 and mixed else unit


def _scaled(x: Node | None, number: Rational, dtype: DType) -> Node:
    """`x` times a number. A third is a division by 3, which keeps it exact."""
    if number == 1 and x is not None:
        return x
    above, below = number.numerator, number.denominator
    if x is not None and not is_writable(number, dtype) and is_writable(above, dtype) and is_writable(below, dtype):
        return e.div(e.mul(x, float(above)), float(below))
    return constant(float(number), dtype) if x is None else e.mul(x, float(number))


def _combined(parts: Sequence[tuple[Node, Rational]], number: Rational, dtype: DType) -> Node:
    """A weighted sum, with one multiplication for each magnitude, and a negation only if nothing is positive."""
    groups: dict[Rational, list[tuple[Node, bool]]] = {}
    for node, weight in parts:
        groups.setdefault(magnitude(weight), []).append((node, weight > 0))
    signed = groups.pop(1, [])
    for size, members in groups.items():
        node, positive = _added(members)
        alone = len(groups) == 1 and not signed and number <= 0 and not positive
        signed.append((_scaled(node, -size if alone else size, dtype), positive or alone))
    if not signed:
        return _scaled(None, number, dtype)
    # The small part of `1 - p + 1e-12` must come last and on its own, or it would be rounded away.
    whole = round(number)
    pieces = (whole, number - whole) if magnitude(number - whole) * _FINEST < magnitude(whole) else (number,)
    signed += [(_scaled(None, magnitude(piece), dtype), piece > 0) for piece in pieces if piece]
    node, positive = _added(signed)
    return node if positive else e.neg(node)


def _added(signed: Sequence[tuple[Node, bool]]) -> tuple[Node, bool]:
    node, positive = signed[0]
    for other, sign in signed[1:]:
        if sign == positive:
            node = e.add(node, other)
        else:
            node, positive = e.sub(node, other) if positive else e.sub(other, node), True
    return node, positive


def _labelled(node: Node, indices: Indices) -> _Labelled:
    """A node without its axes of size 1, and with a diagonal taken for each index that it repeats."""
    if UNIT in indices:
        node = views.reshape(node, [size for size, index in zip(node.shape, indices) if index != UNIT])
        indices = tuple(index for index in indices if index != UNIT)
    while len(set(indices)) < len(indices):
        repeated = next(index for index in indices if indices.count(index) > 1)
        node = views.transpose(node, sorted(range(node.rank), key=[i != repeated for i in indices].__getitem__))
        node = gather(node, [views.iota(node.shape[0])] * indices.count(repeated))
        indices = (repeated, *(index for index in indices if index != repeated))
    return _Labelled(node, indices)


def _aligned(x: _Labelled, indices: Indices, sizes: Shape) -> Node:
    """`x` in a shape that broadcasts to that of `indices`."""
    if x.indices == indices[len(indices) - len(x.indices) :]:
        return x.node
    node = views.transpose(x.node, [x.indices.index(index) for index in indices if index in x.indices])
    return views.reshape(node, [sizes[index] if index in x.indices else 1 for index in indices])


def _keeping(x: _Labelled, needed: Any) -> _Labelled:
    axes = [axis for axis, index in enumerate(x.indices) if index not in needed]
    return _Labelled(reductions.reduce(x.node, "add", axes), tuple(i for i in x.indices if i in needed)) if axes else x


def _elementwise(op: Op, x: _Labelled, y: _Labelled, sizes: Shape) -> _Labelled:
    wider = max(x.indices, y.indices, key=len)
    indices = wider if set(wider) >= {*x.indices, *y.indices} else tuple(sorted({*x.indices, *y.indices}))
    return _Labelled(op(_aligned(x, indices, sizes), _aligned(y, indices, sizes)), indices)


def _paired(x: _Labelled, y: _Labelled, needed: set[int], sizes: Shape) -> _Labelled:
    x, y = _keeping(x, needed | set(y.indices)), _keeping(y, needed | set(x.indices))
    if needed >= {*x.indices, *y.indices}:
        return _elementwise(e.mul, x, y, sizes)
    indices = tuple(sorted(needed & {*x.indices, *y.indices}))
    # As in `a @ b`, the left operand is the one that ends in the summed index.
    x, y = sorted((x, y), key=lambda z: (z.indices[-1] in needed, z.indices[0] not in needed, z.indices))
    return _Labelled(dot(x.node, y.node, [x.indices, y.indices, indices]), indices)


def _under_one_power(
    factors: Sequence[tuple[_Labelled, Rational]], sizes: Shape
) -> Sequence[tuple[_Labelled, Rational]]:
    """`x ** 3 / y ** 2` as `(x / y) ** 2 * x`, which takes no more work and overflows less."""
    high = [factor for factor in factors if factor[1].denominator == 1 and magnitude(factor[1]) > 1]
    widest = max((set(x.indices) for x, _ in high), key=len, default=set())
    high = [factor for factor in high if widest.issuperset(factor[0].indices)]
    if len(high) < 2:
        return factors
    common = min(magnitude(power) for _, power in high)
    signs = [1 if power > 0 else -1 for _, power in high]
    side = max(signs)
    base = _multiplied([(x, sign * side) for (x, _), sign in zip(high, signs)], sizes)
    left = [(x, power - sign * common) for (x, power), sign in zip(high, signs) if magnitude(power) > common]
    return [(base, side * common), *left, *(factor for factor in factors if factor not in high)]


def _multiplied(factors: Sequence[tuple[_Labelled, Rational]], sizes: Shape) -> _Labelled:
    """A product, smallest factors first. Quotients alternate with products, which keeps the values in range."""
    if len(factors) == 1 and factors[0][1] == 1:
        return factors[0][0]
    ordered = sorted(_under_one_power(factors, sizes), key=lambda factor: len(factor[0].indices))
    above = [_Labelled(_power(x.node, power), x.indices) for x, power in ordered if power > 0]
    below = [_Labelled(_power(x.node, -power), x.indices) for x, power in ordered if power < 0]
    result = above.pop(0) if above else _Labelled(constant(1, below[0].node.dtype), ())
    divides = True
    while above or below:
        if above and below and len(above[0].indices) != len(below[0].indices):
            divides = len(below[0].indices) < len(above[0].indices)
        divides = bool(below) and (divides or not above)
        result = _elementwise(e.div if divides else e.mul, result, (below if divides else above).pop(0), sizes)
        divides = not divides
    return result


def _power(x: Node, power: Rational) -> Node:
    if power.denominator > 2:
        return e.pow_(x, float(power))
    whole = int(power)
    parts = [e.sqrt(x)] if power.denominator == 2 else []
    if whole:
        result = x
        for bit in bin(whole)[3:]:
            result = e.mul(result, result)
            result = e.mul(result, x) if bit == "1" else result
        parts.append(result)
    return reduce(e.mul, parts)
