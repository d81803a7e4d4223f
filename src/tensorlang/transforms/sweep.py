"""The backward sweep over straight-line code, and the split of a body into what is kept and what is recomputed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from tensorlang.ir.graph import Graph, rebuild, since_any, walk
from tensorlang.ir.node import Node, Op, at, param
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.control import RESULT, results_of
from tensorlang.ir.ops.products import DOT
from tensorlang.ir.ops.windows import CONV
from tensorlang.ir.rules import Forward, Partials
from tensorlang.transforms.flow import Flow, derivative_of, derived, has_slope
from tensorlang.transforms.sums import is_zero, total

Cotangents: TypeAlias = Sequence[Node | None]
ControlRule: TypeAlias = Callable[["Sweep", Node, Cotangents], None]
"""Takes the cotangents of a node's results, and adds its operands' terms to the sweep."""

PRODUCTS = (DOT, CONV, RESULT)
"""Worth keeping for the backward pass at any size. Every result of a loop, a cond or a host call is a `result`."""
TRANSCENDENTAL = (e.exp, e.expm1, e.log, e.log1p, e.tanh, e.sigmoid, e.erf, e.atan2, e.pow_)
"""Worth keeping unless large. A sine or a cosine is not: its derivative needs the operand anyway."""


class Sweep:
    """Takes cotangents from some nodes back to the parameters that they depend on."""

    def __init__(self, flow: Flow, rules: Mapping[Op, ControlRule]) -> None:
        self.flow = flow
        self._rules = rules
        self.active: set[Node] = set()
        self.terms: dict[Node, list[Node]] = defaultdict(list)
        self._amended: dict[Node, Node] = {}

    def inner(self) -> Sweep:
        """A sweep for a body or a branch."""
        return Sweep(self.flow, self._rules)

    def run(self, seeds: Iterable[tuple[Node, Node | None]], sources: Sequence[Node]) -> Sweep:
        """Afterwards `terms` has, for each source, the terms of its cotangent."""
        given = [(node, seed) for node, seed in seeds if seed is not None]
        nodes = since_any((node for node, _ in given), sources)
        self.active = self.flow.reached(nodes, sources)
        for node, seed in given:
            self.add(node, seed)
        results: dict[Node, list[Node | None]] = {}
        for node in reversed(nodes):
            if not node.args or (node not in self.terms and node not in results):
                continue
            with at(derived(node.origin)):
                if node in results:
                    self._rules[node.op](self, node, results.pop(node))
                elif (g := self.take(node)) is None:
                    continue
                elif node.op is RESULT:
                    results.setdefault(node.args[0], [None] * len(node.args[0].types))[node.attrs["index"]] = g
                else:
                    self._primitive(node, g)
        return self

    def add(self, node: Node, term: Node | None) -> None:
        if term is not None and node in self.active and not is_zero(term):
            assert term.type == node.type, f"{term} is no cotangent of {node}"
            self.terms[node].append(term)

    def take(self, node: Node) -> Node | None:
        """The sum of a node's terms so far, which are forgotten."""
        return total(self.terms.pop(node, ()))

    def amend(self, node: Node, fuller: Node) -> list[Node]:
        """Have `fuller`, which gives the results of `node` and then more, run in its place. Gives the added ones."""
        if fuller is not node:
            self._amended[node] = fuller
        return results_of(fuller)[len(node.types) :]

    def settled(self, roots: Sequence[Node]) -> list[Node]:
        """`roots` with the amendments made, so that no loop and no effect runs twice."""
        new: dict[Node, Node] = {}
        for node in since_any(roots, self._amended):
            fuller = self._amended.get(node, node)
            new[node] = rebuild(fuller, [new.get(arg, arg) for arg in fuller.args])
        return [new.get(root, root) for root in roots]

    def _primitive(self, node: Node, g: Node) -> None:
        rule = derivative_of(node)
        assert rule is not None
        for index, arg in enumerate(node.args):
            if arg not in self.active or not has_slope(node, index):
                continue
            if isinstance(rule, Partials):
                self.add(arg, rule.rules[index](g, node, *node.args))
            elif isinstance(rule, Forward):
                # The gradient of a linear function is its transpose, and does not depend on the tangent.
                tangent = param(arg.type)
                linear = self.inner().run([(rule.rule(tangent, node, arg, **node.attrs), g)], [tangent])
                self.add(arg, linear.take(tangent))
            else:
                self.add(arg, rule.transpose(g, index, *node.args, **node.attrs))


class Reversed:
    """A body or a branch with its backward pass, both over the body's parameters."""

    def __init__(
        self,
        outer: Sweep,
        graph: Graph,
        active: Sequence[bool],
        cotangents: Cotangents,
        sums: Mapping[int, Node] | None = None,
    ) -> None:
        """`cotangents` stand for those of the results, and `sums` for what some parameters' have come to so far."""
        sources = [parameter for parameter, flag in zip(graph.params, active, strict=True) if flag]
        seeds = [*((graph.params[index], g) for index, g in (sums or {}).items()), *zip(graph.results, cotangents)]
        sweep = outer.inner().run(seeds, sources)
        terms = [sweep.terms.get(parameter, []) for parameter in graph.params]
        settled = iter(sweep.settled([*graph.results, *(term for some in terms for term in some)]))
        self.forward = graph.with_results([next(settled) for _ in graph.results])
        self.terms = [[next(settled) for _ in some] for some in terms]
        """For each parameter, the terms of its cotangent."""
        self._primal = set(self.forward.nodes)

    def is_primal(self, node: Node) -> bool:
        """Whether the forward pass has this value in any case."""
        return node in self._primal or (node.op is RESULT and node.args[0] in self._primal)

    def kept(self, roots: Iterable[Node], keeps: Callable[[Node], bool]) -> list[Node]:
        """The forward values that `roots` read, if all that `keeps` declines is recomputed."""

        def stops(node: Node) -> bool:
            return self.is_primal(node) and keeps(node)

        return list(filter(stops, walk(roots, stops)))

    def giving(self, more: Sequence[Node]) -> Graph:
        """The forward pass with more results."""
        return self.forward.with_results([*self.forward.results, *more])


def stand_ins(cotangents: Cotangents) -> tuple[list[Node | None], dict[Node, Node]]:
    """A new parameter for each cotangent that is not zero, and what each stands for."""
    params = [None if g is None else param(g.type) for g in cotangents]
    return params, {parameter: g for parameter, g in zip(params, cotangents) if parameter and g}
