"""Makes pure work lazy, by moving into a cond's branch what only that branch needs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TypeAlias

from tensorlang.ir.graph import Graph, dependents, nested, rebuild, walk
from tensorlang.ir.node import Node
from tensorlang.ir.ops.control import COND, RESULT, close
from tensorlang.ir.types import TOKEN

_BRANCHES = ("then", "otherwise")
_DEEPEST = 64
"""A chain of conds, each used in one branch of the next, nests as it sinks. Passes recurse on nesting."""
_MOST_COPIES = 20_000
"""Copies of conds are copied into in turn, so without a limit their number could double at every level."""

Places: TypeAlias = dict[Node, frozenset[tuple[Node, str]]]
"""For each node that is not always needed, the branches of conds that need it."""


def sink(roots: Sequence[Node], sources: Collection[Node] | None = None) -> list[Node]:
    """`roots`, with work moved into branches. With `sources`, only work that depends on them moves.

    What several branches need is copied into each if it can fail, and otherwise stays where it is.
    """
    nodes = walk(roots) if sources is None else sorted(dependents(roots, sources), key=lambda node: node.serial)
    if not any(node.op is COND for node in nested(nodes)):
        return list(roots)
    return _Sinker().sink(nodes, roots, 0)


class _Sinker:
    def __init__(self) -> None:
        self._graphs: dict[Graph, Graph] = {}
        self._uses: dict[Graph, list[bool | None]] = {}
        self._copies = 0

    def sink(self, nodes: Sequence[Node], roots: Sequence[Node], depth: int) -> list[Node]:
        places = self._places(nodes, roots, set()) if depth < _DEEPEST else {}
        risky: set[Node] = set()
        for node in nodes:
            if node in places and (node.fallible or not risky.isdisjoint(node.args)):
                risky.add(node)
        if self._copies > _MOST_COPIES:
            risky.clear()
        self._copies += sum(max(0, len(places[node]) - 1) for node in risky)
        if shared := {node for node, where in places.items() if len(where) > 1} - risky:
            places = self._places(nodes, roots, shared)
        # Parameters and constants cost nothing, and neither does a result of a node that stays.
        for node in nodes:
            if not node.args or (node.op is RESULT and node.args[0] not in places):
                places.pop(node, None)

        new: dict[Node, Node] = {}
        for node in nodes:
            if node in places:
                continue
            args = node.args
            graphs = {name: value for name, value in node.attrs.items() if isinstance(value, Graph)}
            if node.op is COND and any(arg in places for arg in args):
                args, graphs = _absorb(node, places)
            graphs = {name: self._graph(graph, depth + 1) for name, graph in graphs.items()}
            new[node] = rebuild(node, [new.get(arg, arg) for arg in args], **graphs)
        return [new.get(root, root) for root in roots]

    def _graph(self, graph: Graph, depth: int) -> Graph:
        if graph not in self._graphs:
            self._graphs[graph] = graph.with_results(self.sink(graph.nodes, graph.results, depth))
        return self._graphs[graph]

    def _places(self, nodes: Sequence[Node], roots: Sequence[Node], pinned: set[Node]) -> Places:
        """Where each of `nodes` is needed, if the `pinned` ones run in any case."""
        always = {*roots, *pinned}
        wanted: Places = {}
        places: Places = {}

        def want(node: Node, where: frozenset[tuple[Node, str]]) -> None:
            wanted[node] = wanted[node] | where if node in wanted else where

        for node in reversed(nodes):
            if node not in always and TOKEN not in node.types:
                places[node] = wanted.get(node, frozenset())
                for arg in node.args:
                    want(arg, places[node])
            elif node.op is COND:
                always.add(node.args[0])
                for arg, *uses in zip(node.args[1:], *(self._used(node.attrs[name]) for name in _BRANCHES)):
                    if all(uses):
                        always.add(arg)
                    want(arg, frozenset((node, name) for name, use in zip(_BRANCHES, uses) if use is not None))
            else:
                always.update(node.args)
        return places

    def _used(self, graph: Graph) -> list[bool | None]:
        """For each parameter, whether it is needed on every path, or None if on none."""
        if graph not in self._uses:
            places, read = self._places(graph.nodes, graph.results, set()), set(graph.nodes)
            self._uses[graph] = [node not in places if node in read else None for node in graph.params]
        return self._uses[graph]


def _absorb(node: Node, places: Places) -> tuple[tuple[Node, ...], dict[str, Graph]]:
    """The operands and branches of a cond once it has taken in the work that is placed in it."""
    choice, *operands = node.args
    inside = {arg for arg in walk(operands, lambda arg: arg not in places) if arg in places}
    (prelude,), captured = close((), [operands], inside)
    branches = {name: prelude.with_results(node.attrs[name].apply(prelude.results)) for name in _BRANCHES}
    return (choice, *captured), branches
