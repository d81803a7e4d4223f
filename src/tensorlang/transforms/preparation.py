"""The last step before any back end: remove the markers, drop what is unused, and make pure work lazy."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from tensorlang.ir.graph import Graph, nested, newer, rebuild, walk
from tensorlang.ir.node import Node, Op
from tensorlang.ir.ops.control import COND, LOOP, RESULT, WHILE
from tensorlang.ir.ops.elementwise import stop_gradient
from tensorlang.ir.ops.markers import CALLS, SHARD
from tensorlang.ir.program import Program
from tensorlang.transforms.pruning import prune
from tensorlang.transforms.sinking import sink


def prepare(program: Program, sharded: bool = False) -> Program:
    """The same program, in the primitives that back ends implement, and running nothing that it does not need.

    `sharded` is for a back end that spreads work over devices, and so implements `shard`.
    """
    roots = list(program.roots)
    ops = {node.op for node in nested(walk(roots))}
    if not ops.isdisjoint((stop_gradient, *CALLS)) or (SHARD in ops and not sharded):
        roots = unmark(roots, sharded=sharded)
    if not ops.isdisjoint((COND, LOOP, WHILE)):
        roots = prune(roots)
    if COND in ops:
        # Work that moved into a branch may take over operands that the branch no longer reads.
        roots = prune(sink(roots))
    return program.with_roots(roots)


def unmark(roots: Sequence[Node], since: int = 0, sharded: bool = False) -> list[Node]:
    """`roots` without the markers made since `since`."""

    @cache
    def unmark_graph(graph: Graph) -> Graph:
        return graph.with_results(unmark_nodes(graph.nodes, graph.results))

    def unmark_nodes(nodes: Sequence[Node], results: Sequence[Node]) -> list[Node]:
        new: dict[Node, Node] = {}
        inlined: dict[Node, list[Node]] = {}
        for node in nodes:
            args = [new.get(arg, arg) for arg in node.args]
            if node.op is stop_gradient or (node.op is SHARD and not sharded):
                new[node] = args[0]
            elif node.op in CALLS:
                inlined[node] = unmark_graph(node.attrs["body"]).apply(args)
            elif node.op is RESULT and node.args[0] in inlined:
                new[node] = inlined[node.args[0]][node.attrs["index"]]
            else:
                graphs = {name: unmark_graph(value) for name, value in node.attrs.items() if isinstance(value, Graph)}
                new[node] = rebuild(node, args, **graphs)
        return [new.get(result, result) for result in results]

    return unmark_nodes(newer(roots, since), roots)


def surviving(op: Op, roots: Sequence[Node], since: int) -> Node | None:
    """A node of `op`, made since `since`, that a back end would have to run to give `roots`."""
    if not any(node.op is op for node in nested(newer(roots, since))):
        return None
    needed = nested(newer(prune(unmark(roots, since), since), since))
    return next((node for node in needed if node.op is op), None)
