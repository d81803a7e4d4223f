"""From the IR to the normal form."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from fractions import Fraction
from itertools import count
from typing import NamedTuple

from tensorlang.ir import CONSTANT, PARAM, Graph, Node, Op, TensorType, Variable, at, walk
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.control import COND, LOOP, RESULT, WHILE
from tensorlang.ir.ops.effects import START
from tensorlang.ir.ops.markers import CUSTOM_GRAD
from tensorlang.ir.ops.products import DOT
from tensorlang.ir.ops.views import BROADCAST, REVERSE, SIZE, SLICE, TRANSPOSE, filled_with
from tensorlang.ir.types import TOKEN
from tensorlang.transforms.algebra import arithmetic as a
from tensorlang.transforms.algebra import guards, views
from tensorlang.transforms.algebra.building import applied, captured_order, known
from tensorlang.transforms.algebra.coefficients import Rational, fits, meant, ratio
from tensorlang.transforms.algebra.terms import INPUT, LOCAL, PRODUCT, SUM, Body, Label, Named, Term, make

Parts = Sequence[tuple[Node, Rational]]

_OWN_OPERANDS: dict[Op, Callable[[Node], int]] = {
    COND: lambda node: 1,
    LOOP: lambda node: 1 + node.attrs["carried"],
    WHILE: lambda node: len(node.types),
    CUSTOM_GRAD: lambda node: len(node.attrs["gradients"].results),
}
"""How many operands have fixed places. The rest were captured, in an order that means nothing."""
_LAST = 1 << 20
_WIDEST_REPEATED = 3


class Reader:
    """Reads the code that was made after `since`. What it takes from older code is unknown, and is left alone."""

    def __init__(self, inputs: Sequence[Node], since: int = 0) -> None:
        self.leaves = {node: make(INPUT, (), Label(i), node.type) for i, node in enumerate(inputs)}
        self.keeps_shared = False
        """Whether a matrix product or a long sum that is used twice stays whole, in place of joining its users."""
        self.found_shared = False
        self.keeps_guards = False
        """Whether what keeps a result finite stays, at the price of a form that depends on how it was written."""
        self._since = since
        self._fixed: dict[Node, bool] = {}

    def read(self, roots: Sequence[Node]) -> list[Term]:
        return self._read(roots, {}, self._is_unknown)

    def pattern(self, root: Node, variables: Mapping[Node, Term]) -> Term:
        """A side of a law, which reads the same whatever is being done with the graph."""
        reader = copy(self)
        reader.keeps_shared = reader.keeps_guards = False
        return reader._read([root], dict(variables), self._is_unknown)[0]

    def _is_unknown(self, node: Node) -> bool:
        if node.op is PARAM or node.serial >= self._since:
            return node.op is PARAM
        # Being interned, a constant expression may be older than the code that wrote it.
        if node not in self._fixed:
            for inner in walk([node], self._fixed.__contains__):
                if inner not in self._fixed:
                    self._fixed[inner] = inner.op not in (PARAM, START) and all(map(self._fixed.get, inner.args))
        return not self._fixed[node]

    def _leaf(self, node: Node) -> Term:
        if node not in self.leaves:
            variable = node.attrs["holds"] if node.op is PARAM else None
            if isinstance(variable, Variable):
                label = Label(_LAST, Named(variable.name, variable))
            else:
                label = Label(len(self.leaves), Named(f"outer{len(self.leaves)}", node))
            self.leaves[node] = make(INPUT, (), label, node.type)
        return self.leaves[node]

    def _read(self, roots: Sequence[Node], terms: dict[Node, Term], is_leaf: Callable[[Node], bool]) -> list[Term]:
        nodes = []
        for node in walk(roots, is_leaf):
            if not is_leaf(node):
                nodes.append(node)
            elif node not in terms:
                terms[node] = self._leaf(node)
        uses = Counter([arg for node in nodes for arg in node.args] + list(roots))
        chains, absorbed = _chains(nodes, uses)
        several = {node.args[0] for node in nodes if node.op is RESULT}  # these are no tensors, so no law may see one
        links = {arg for node in nodes if node.op is DOT for arg in node.args if uses[arg] == 1}
        einsums: dict[Node, _Einsum] = {}
        exponents = guards.exponents(nodes) if self.keeps_guards else {}
        for node in nodes:
            if node in absorbed:
                continue
            with at(node.origin):
                if node.op is DOT and (einsum := _joined(node, terms, einsums)):
                    if node in links and len(einsum.operands) < a.WIDEST:
                        einsums[node] = einsum  # a chain's indices are named once, at its end
                        continue
                    term = a.contracted(*einsum)
                elif node in chains:
                    op, parts = chains[node]
                    term = (a.total if op is SUM else a.product)([(terms[x], k) for x, k in parts], node.type)
                else:
                    term = self._term(node, [terms[arg] for arg in node.args], TOKEN if node in several else node.type)
                if node in exponents:
                    term = guards.base_of_power(term, exponents[node])
                if uses[node] > 1 and _is_worth_sharing(node, term):
                    self.found_shared = True
                    term = a.held(term) if self.keeps_shared else term
            terms[node] = term
        return [terms[root] for root in roots]

    def _term(self, node: Node, args: list[Term], type: TensorType) -> Term:
        op, attrs = node.op, node.attrs
        if op is CONSTANT:
            return known(node)
        if op is BROADCAST:
            return views.broadcast(args[0], node.shape)
        if op is TRANSPOSE:
            return views.transposed(args[0], attrs["order"])
        if op is SLICE:
            return views.strided(args[0], list(zip(attrs["starts"], attrs["steps"])), node.shape)
        if op is REVERSE:
            strides = [(size - 1, -1) if axis in attrs["axes"] else (0, 1) for axis, size in enumerate(node.shape)]
            return views.strided(args[0], strides, node.shape)
        if op is e.sqrt:
            return a.product([(args[0], Fraction(1, 2))], type)
        if op is SIZE and node.dtype.is_float:
            return a.size_term(attrs["size"], type)
        # A gradient's zero must still win over the NaN of an element that `where` did not choose.
        if (op is e.chain_mul or op is e.chain_div) and not args[0].masked:
            if self.keeps_guards:
                return guards.chained(op, *args)
            return a.product([(args[0], 1), (args[1], 1 if op is e.chain_mul else -1)], type)
        if graphs := {name: graph for name, graph in attrs.items() if isinstance(graph, Graph)}:
            fixed = _OWN_OPERANDS[op](node) if op in _OWN_OPERANDS else len(args)
            captured = captured_order(args, len(args) - fixed)
            args = args[:fixed] + [args[i] for i in captured]
            attrs = attrs | {name: self._body(graph, captured) for name, graph in graphs.items()}
        return applied(op, args, tuple(sorted(attrs.items())), type)

    def _body(self, graph: Graph, captured: Sequence[int]) -> Body:
        params = [*graph.params[: len(graph.params) - len(captured)], *(graph.params[i] for i in captured)]
        terms = {node: make(LOCAL, (), position, node.type) for position, node in enumerate(params)}
        results = self._read(graph.results, terms, lambda node: node.op is PARAM)
        described = tuple((node.type, node.attrs["bounds"], node.attrs["holds"]) for node in params)
        return Body(described, tuple(results), len(captured))


class _Einsum(NamedTuple):
    operands: list[tuple[Term, Sequence[int]]]
    result: Sequence[int]


def _joined(node: Node, terms: dict[Node, Term], einsums: dict[Node, _Einsum]) -> _Einsum | None:
    """A `dot` with the `einsums` among its operands opened. If it must stay as it is, those become terms."""
    *labels, result = node.attrs["labels"]
    sides = [einsums.pop(x) if x in einsums else _Einsum([(terms[x], range(x.rank))], range(x.rank)) for x in node.args]
    masked = (any(term.masked for term, _ in side.operands) for side in sides)
    if not node.dtype.is_float or any(guard and mask for guard, mask in zip(node.attrs["guards"], masked)):
        terms.update({x: a.contracted(*side) for x, side in zip(node.args, sides) if x not in terms})
        return None
    operands: list[tuple[Term, Sequence[int]]] = []
    fresh = count(node.args[0].rank + node.args[1].rank)
    for side, own in zip(sides, labels):
        names: dict[int, int] = defaultdict(fresh.__next__, zip(side.result, own))
        operands += [(term, [names[label] for label in inner]) for term, inner in side.operands]
    return _Einsum(operands, result)


def _is_worth_sharing(node: Node, term: Term) -> bool:
    if term.op is SUM or term.op is PRODUCT:
        wide = len(term.args) > _WIDEST_REPEATED or len(a.factors_of(term)[1]) > _WIDEST_REPEATED
        return wide or node.op is DOT
    return node.op is DOT and node.dtype.is_float


def _as_sum(node: Node) -> Parts | None:
    op, args = node.op, node.args
    if op is e.add or op is e.sub:
        return (args[0], 1), (args[1], 1 if op is e.add else -1)
    if op is e.neg:
        return ((args[0], -1),)
    scales = (op is e.mul or op is e.div) and (value := filled_with(args[1])) and (factor := meant(value, node.dtype))
    return ((args[0], factor if op is e.mul else ratio(1, factor or 1)),) if scales and factor else None


def _as_product(node: Node) -> Parts | None:
    if node.op is e.mul or node.op is e.div:
        return (node.args[0], 1), (node.args[1], 1 if node.op is e.mul else -1)
    return None


def _chains(nodes: Sequence[Node], uses: Mapping[Node, int]) -> tuple[dict[Node, tuple[Op, Parts]], set[Node]]:
    """The operands of each whole sum or product of floats, and the nodes inside those, which need no term.

    Taking a chain from its end is what makes a sum of n terms cost n steps.
    """
    chains: dict[Node, tuple[Op, Parts]] = {}
    absorbed: set[Node] = set()
    own = set(nodes)
    for node in reversed(nodes):
        if node in absorbed or not node.op.elementwise or not node.dtype.is_float:
            continue
        op, split = (SUM, _as_sum) if _as_sum(node) else (PRODUCT, _as_product)
        pending, parts = list(split(node) or ()), []
        while pending:
            inner, weight = pending.pop()
            opened = split(inner) if uses[inner] == 1 and inner in own else None
            opened = opened and [(x, k * weight) for x, k in opened]
            if opened and fits(opened[0][1], node.dtype):
                absorbed.add(inner)
                pending += opened
            else:
                parts.append((inner, weight))
        if parts:
            chains[node] = op, parts
    return chains, absorbed
