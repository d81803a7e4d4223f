"""Which variables are split over the devices: those that `shard` names, and the state that is updated with them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tensorlang.ir import PARAM, Node, Program, Variable, subgraphs
from tensorlang.ir.ops.checks import REQUIRE
from tensorlang.ir.ops.control import COND, RESULT
from tensorlang.ir.ops.markers import SHARD
from tensorlang.ir.ops.views import BROADCAST


def choose_axes(program: Program, nodes: Sequence[Node]) -> None:
    """Set each variable's `sharded_axis`.

    An optimiser's state meets its variable element by element, and is split alike, whoever wrote the optimiser.
    """
    same: dict[Node, list[Node]] = defaultdict(list)  # a value's names inside bodies and branches
    met: dict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        for graph in subgraphs(node):
            for outer, inner in zip(node.args[node.op is COND :], graph.params):
                same[outer].append(inner)
        if node.op is RESULT:
            partners = [graph.results[node.attrs["index"]] for graph in subgraphs(node.args[0])]
        else:
            partners = list(node.args) if node.op.elementwise or node.op is REQUIRE else []
        for partner in partners:
            if partner.shape == node.shape and (partner.op is PARAM or partner.args) and partner.op is not BROADCAST:
                met[node].append(partner)
                met[partner].append(node)
    asked = {node.args[0]: node.attrs["axis"] for node in nodes if node.op is SHARD}
    for variable, entry in program.reads.items():
        if variable.sharded_axis is None:
            variable.sharded_axis = next((asked[x] for x in _reached(entry, same) if x in asked), None)

    for outer, inners in same.items():
        for inner in inners:
            met[outer].append(inner)
            met[inner].append(outer)
    variables: dict[Node, Variable] = {entry: variable for variable, entry in program.reads.items()}
    for variable, entry in program.reads.items():
        for node in _reached(entry, met) if variable.sharded_axis is not None else ():
            if (other := variables.pop(node, None)) and other.sharded_axis is None:
                other.sharded_axis = variable.sharded_axis


def _reached(start: Node, edges: dict[Node, list[Node]]) -> list[Node]:
    found, seen = [start], {start}
    for node in found:  # which grows as it is read
        fresh = [other for other in edges.get(node, ()) if other not in seen]
        seen.update(fresh)
        found += fresh
    return found
