"""Closed graphs, and the walks over nodes that every pass uses. None recurses on a graph's depth."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tensorlang.ir.node import Node, at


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
    return sorted(seen, key=lambda node: node.serial)


def rebuild(node: Node, args: Sequence[Node]) -> Node:
    """`node` on other operands, with its source stack."""
    if tuple(args) == node.args:
        return node
    with at(node.origin):
        return node.op(*args, **node.attrs)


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


def subgraphs(node: Node) -> list[Graph]:
    """The bodies or branches of a node."""
    return [value for value in node.attrs.values() if isinstance(value, Graph)]
