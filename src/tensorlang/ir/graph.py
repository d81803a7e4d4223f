"""Closed graphs, and the walks over nodes that every pass uses. None recurses on a graph's depth."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

from tensorlang.ir.node import Node, at, mark


@dataclass(frozen=True, eq=False)
class Graph:
    """A function of nodes. Its results depend on no parameters but its own."""

    params: tuple[Node, ...]
    results: tuple[Node, ...]

    @cached_property
    def nodes(self) -> list[Node]:
        """All that the results need, operands first."""
        return walk(self.results)

    @cached_property
    def fallible(self) -> bool:
        return any(node.fallible for node in self.nodes)

    def with_results(self, results: Sequence[Node]) -> Graph:
        return self if tuple(results) == self.results else Graph(self.params, tuple(results))

    def apply(self, args: Sequence[Node]) -> list[Node]:
        """The results for these arguments, inlined."""
        return substitute(self.results, dict(zip(self.params, args, strict=True)))


def walk(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """The nodes that `roots` need, operands first. A node that `stop` accepts is listed but not entered."""
    seen = set(roots)
    pending = list(seen)
    while pending:
        node = pending.pop()
        if stop is None or not stop(node):
            for arg in node.args:
                if arg not in seen:
                    seen.add(arg)
                    pending.append(arg)
    return sorted(seen, key=attrgetter("serial"))


def rebuild(node: Node, args: Sequence[Node], **changes: Any) -> Node:
    """`node` on other operands, and with some attributes changed, with its source stack."""
    if tuple(args) == node.args and not changes:
        return node
    with at(node.origin):
        return node.op(*args, **(node.attrs | changes))


def substitute(roots: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """`roots` with some nodes replaced by others of the same type."""
    if not replacements:
        return list(roots)
    oldest = min(node.serial for node in replacements)
    new = dict(replacements)
    for node in walk(roots, lambda node: node.serial < oldest or node in replacements):
        if node not in new:
            new[node] = node if node.serial < oldest else rebuild(node, [new[arg] for arg in node.args])
    return [new[root] for root in roots]


def dependents(roots: Iterable[Node], sources: Iterable[Node]) -> set[Node]:
    """`sources`, and the nodes that `roots` need and that need one of them."""
    found = set(sources)
    for node in since_any(roots, found):
        if not found.isdisjoint(node.args):
            found.add(node)
    return found


def since_any(roots: Iterable[Node], sources: Iterable[Node]) -> list[Node]:
    """The nodes that `roots` need, operands first, without those too old to need any of `sources`."""
    oldest = min((source.serial for source in sources), default=mark())
    return newer(roots, oldest)


def newer(roots: Iterable[Node], since: int) -> list[Node]:
    """The nodes that `roots` need whose serial is at least `since`, operands first."""
    return [node for node in walk(roots, lambda node: node.serial < since) if node.serial >= since]


def nested(nodes: Iterable[Node]) -> Iterator[Node]:
    """`nodes`, and those in their bodies and branches at any depth."""
    pending, seen = list(nodes), set()
    while pending:
        yield (node := pending.pop())
        for graph in subgraphs(node):
            if graph not in seen:
                seen.add(graph)
                pending += graph.nodes


def subgraphs(node: Node) -> list[Graph]:
    """The bodies or branches of a node."""
    return [value for value in node.attrs.values() if isinstance(value, Graph)]
