"""Recovers the states of a loop of any length, last to first, from a fixed number of checkpoints.

The state before iteration `k` is kept in the slot numbered by how many bits of `k` are set. Then every number
that is `k` without some of its lowest bits still has its state in its slot, and the state before `k - 1` is a
short run from one of them. Reversing `n` iterations repeats about `n * log2(n) / 2`.
"""

from __future__ import annotations

from tensorlang.ir.node import Node, mark, param
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.control import LOOP, counter_for, loop
from tensorlang.ir.ops.effects import start
from tensorlang.ir.ops.indexing import gather, scatter
from tensorlang.ir.ops.reductions import reduce
from tensorlang.ir.ops.views import broadcast, iota
from tensorlang.ir.types import TOKEN
from tensorlang.transforms.flow import carries


class Replay:
    """The checkpoints of a loop or a while that runs `count` times."""

    def __init__(self, node: Node, count: Node) -> None:
        self._node, self._count, self._where = node, count, carries(node)
        self._bits = max(1, (count.bounds or count.dtype.limits)[1]).bit_length()
        # Effects are not repeated, so tokens are not carried.
        self._carried = [i for i in range(self._where.start, self._where.stop) if node.args[i].type != TOKEN]
        self._firsts = [broadcast(node.args[i], (self._bits + 1, *node.args[i].shape)) for i in self._carried]

    def before(self, counter: Node) -> tuple[dict[Node, Node], list[tuple[Node, Node, Node]]]:
        """For a loop that undoes the iterations: the body's parameters in one, and the carries to add to that loop."""
        slots = [param(first.type) for first in self._firsts]
        target = self._flipped(counter)
        following = e.add(target, 1)
        nearest = e.select(e.equal(following, self._count), 0, e.and_(target, following))
        saved = [gather(slot, [self._slot(nearest)]) for slot in slots]

        steps, since = e.sub(target, nearest), mark()
        step = counter_for(steps)
        params = [param(x.type) for x in (*saved, *slots)]
        iteration = e.add(nearest, step)
        # Under `vmap` a lane runs on past its own count, and the body may rely on its counter's bounds.
        replayed = e.minimum(e.maximum(self._flipped(iteration), 0), (counter.bounds or counter.dtype.limits)[1])
        results = self._node.attrs["body"].apply(self._arguments(replayed, params))
        state = [results[i - self._where.start] for i in self._carried]
        slot = self._slot(e.add(iteration, 1))
        filled = [scatter(old, x, [slot]) for old, x in zip(params[len(state) :], state)]
        lasts, _ = loop(steps, step, list(zip(params, (*saved, *slots), (*state, *filled))), [], since)

        values = dict(zip(self._node.attrs["body"].params, self._arguments(counter, lasts)))
        return values, list(zip(slots, self._firsts, lasts[len(state) :]))

    def _arguments(self, counter: Node, state: list[Node]) -> list[Node]:
        arguments = [start() if arg.type == TOKEN else arg for arg in self._node.args]
        if self._node.op is LOOP:
            arguments[0] = counter
        for index, x in zip(self._carried, state):
            arguments[index] = x
        return arguments

    def _flipped(self, number: Node) -> Node:
        """An iteration's counter from its number, or the other way round."""
        return e.sub(e.sub(self._count, 1), number) if self._node.attrs.get("backward") else number

    def _slot(self, iteration: Node) -> Node:
        return reduce(e.and_(e.shift_right(iteration, iota(self._bits, iteration.dtype)), 1), "add", [0])
