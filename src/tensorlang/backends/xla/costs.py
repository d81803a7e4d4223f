"""A rough measure of how long a loop runs, which decides how often it looks for a failure or for Ctrl-C."""

from __future__ import annotations

import math

from tensorlang.ir import Graph, Node, known, subgraphs
from tensorlang.ir.ops.control import LOOP, WHILE
from tensorlang.ir.ops.effects import HOST_CALL
from tensorlang.ir.ops.products import DOT
from tensorlang.ir.ops.windows import CONV

_MOST_GUESSED = 100
"""An inner loop that may run for long is taken to run this often."""


def _most_iterations(loop: Node) -> float:
    count = loop.args[0]
    return math.inf if loop.op is WHILE else max(0, (count.bounds or count.dtype.limits)[1])


def _seconds(graph: Graph, on_cpu: bool) -> float:
    a_node, an_element, a_term = (1e-8, 2e-10, 2e-11) if on_cpu else (1e-6, 2e-12, 5e-14)
    total = a_node
    for node in graph.nodes:
        if node.op in (DOT, CONV):
            # For a product of matrices, this root is the number of its terms.
            total += a_term * math.sqrt(math.prod(math.prod(known(x.shape)) for x in (*node.args, node)))
        if inner := sum(_seconds(body, on_cpu) for body in subgraphs(node)):
            repeats = _most_iterations(node) if node.op in (LOOP, WHILE) else 1
            total += inner * (repeats if inner * repeats < 1 else min(repeats, _MOST_GUESSED))
        elif node.args:
            total += a_node + an_element * math.prod(known(node.shape))
    return total


def stretch(loop: Node, on_cpu: bool) -> int | None:
    """How many iterations take about a second, if the loop may run longer than that without calling the host."""
    body = loop.attrs["body"]
    iterations = math.ceil(1 / _seconds(body, on_cpu))
    silent = not any(node.op is HOST_CALL for node in body.nodes)
    return iterations if silent and iterations < _most_iterations(loop) else None
