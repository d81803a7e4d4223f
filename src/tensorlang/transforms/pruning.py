"""Removes the results, carries, stacks and operands of loops and conds that nothing needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tensorlang.ir.graph import Graph, newer, rebuild
from tensorlang.ir.node import Node
from tensorlang.ir.ops.control import COND, LOOP, RESULT, WHILE

Indices: TypeAlias = tuple[int, ...]


def prune(roots: Sequence[Node], since: int = 0) -> list[Node]:
    """`roots`, with the loops and conds made since `since` cut down to what they need, at every depth."""
    pruner, nodes = _Pruner(), newer(roots, since)
    return pruner.rebuild(nodes, roots, pruner.needs(nodes, roots))


class _Kept(NamedTuple):
    """What stays of a loop or a cond."""

    results: Indices
    operands: Indices


Needs: TypeAlias = dict[Node, _Kept | None]
"""Every node that is needed, with what stays of it if it is a loop or a cond."""


class _Pruner:
    def __init__(self) -> None:
        self._needs: dict[tuple[Graph, Indices], Needs] = {}
        self._graphs: dict[tuple[Graph, Indices, Indices], Graph] = {}

    def needs(self, nodes: Sequence[Node], roots: Iterable[Node]) -> Needs:
        needs: Needs = dict.fromkeys(roots)
        wanted: dict[Node, set[int]] = defaultdict(set)
        for node in reversed(nodes):
            if node not in needs:
                continue
            args: Iterable[Node] = node.args
            if node.op is RESULT:
                wanted[node.args[0]].add(node.attrs["index"])
            elif node.op in (COND, LOOP, WHILE):
                kept = needs[node] = self._kept(node, wanted[node])
                args = (node.args[index] for index in kept.operands)
            needs.update(dict.fromkeys(args))
        return needs

    def rebuild(self, nodes: Sequence[Node], roots: Sequence[Node], needs: Needs) -> list[Node]:
        new: dict[Node, Node] = {}
        for node in filter(needs.__contains__, nodes):
            args = [new.get(arg, arg) for arg in node.args]
            if kept := needs[node]:
                new[node] = rebuild(node, [args[index] for index in kept.operands], **self._attributes(node, kept))
            elif node.op is RESULT and (kept := needs[node.args[0]]):
                new[node] = rebuild(node, args, index=kept.results.index(node.attrs["index"]))
            else:
                new[node] = rebuild(node, args)
        return [new.get(root, root) for root in roots]

    def _graph_needs(self, graph: Graph, results: Indices) -> Needs:
        if (graph, results) not in self._needs:
            self._needs[graph, results] = self.needs(graph.nodes, (graph.results[index] for index in results))
        return self._needs[graph, results]

    def _read(self, graph: Graph, results: Indices) -> set[int]:
        needs = self._graph_needs(graph, results)
        return {index for index, parameter in enumerate(graph.params) if parameter in needs}

    def _kept(self, node: Node, wanted: set[int]) -> _Kept:
        if node.op is COND:
            results = tuple(sorted(wanted))
            read = self._read(node.attrs["then"], results) | self._read(node.attrs["otherwise"], results)
            return _Kept(results, (0, *(index + 1 for index in sorted(read))))
        # Operand 0 is a loop's count or a while's condition, which is also its first carried value.
        first, carried = (1, node.attrs["carried"]) if node.op is LOOP else (0, len(node.types))
        operands = {0} | {first + index for index in wanted if index < carried}
        while True:
            results = tuple(sorted(wanted | {index for index in range(carried) if first + index in operands}))
            read = self._read(node.attrs["body"], results)
            if read <= operands:
                return _Kept(results, tuple(sorted(operands)))
            operands |= read

    def _attributes(self, node: Node, kept: _Kept) -> dict[str, Any]:
        if node.op is COND:
            params = tuple(index - 1 for index in kept.operands[1:])
            return {name: self._graph(node.attrs[name], params, kept.results) for name in ("then", "otherwise")}
        attributes: dict[str, Any] = {"body": self._graph(node.attrs["body"], kept.operands, kept.results)}
        if node.op is LOOP:
            attributes["carried"] = sum(index < node.attrs["carried"] for index in kept.results)
        return attributes

    def _graph(self, graph: Graph, params: Indices, results: Indices) -> Graph:
        key = (graph, params, results)
        if key not in self._graphs:
            roots = self.rebuild(graph.nodes, [graph.results[i] for i in results], self._graph_needs(graph, results))
            whole = len(params) == len(graph.params)
            pruned = graph.with_results(roots) if whole else Graph(tuple(graph.params[i] for i in params), tuple(roots))
            self._graphs[key] = pruned
        return self._graphs[key]
