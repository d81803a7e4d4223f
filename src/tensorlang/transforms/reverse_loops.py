"""The backward pass of a loop: from stacks if its length is known, and otherwise from checkpoints."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import prod

from tensorlang.diagnostics import CompileError
from tensorlang.ir.graph import Graph, dependents, rebuild, substitute
from tensorlang.ir.node import PARAM, Node, constant, mark, param
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.control import LOOP, counter_for, length_of, loop, results_of
from tensorlang.ir.ops.effects import HOST_CALL
from tensorlang.ir.ops.indexing import GATHER, SCATTER, gather
from tensorlang.ir.ops.products import DOT, dot
from tensorlang.ir.ops.views import pad, slice_axis, zeros
from tensorlang.ir.sizes import Size
from tensorlang.ir.types import TensorType, int32
from tensorlang.transforms.flow import callee, carries
from tensorlang.transforms.preparation import surviving
from tensorlang.transforms.pruning import prune
from tensorlang.transforms.replay import Replay
from tensorlang.transforms.sums import scatters, total
from tensorlang.transforms.sweep import PRODUCTS, TRANSCENDENTAL, Cotangents, Reversed, Sweep

_TYPICAL_SIZE = 32
_MOST_GROWTH = 4
"""The factors of a product are stacked only if they are at most this many times what is stacked anyway."""


def reverse_loop(sweep: Sweep, node: Node, cotangents: Cotangents) -> None:
    backward = _BackwardPass(sweep, node, cotangents)
    length = length_of(node.args[0]) if node.op is LOOP else None
    if length is None:
        backward.from_checkpoints()
    else:
        backward.from_stacks(length)


class _BackwardPass:
    """One iteration backwards, over the forward body's parameters, and the two ways to make a loop of it."""

    def __init__(self, sweep: Sweep, node: Node, cotangents: Cotangents) -> None:
        self.sweep, self.node, self.where = sweep, node, carries(node)
        body: Graph = node.attrs["body"]
        self.params = body.params
        self.invariants = dict(zip(body.params[self.where.stop :], node.args[self.where.stop :]))
        first, carried = self.where.start, self.where.stop - self.where.start
        active = sweep.flow.params(node, tuple(arg in sweep.active for arg in node.args))

        # Everything is by the index of an operand. An invariant's gradient is added onto what it has so far.
        self.sums = {i: param(node.args[i].type) for i in range(self.where.stop, len(node.args)) if active[i]}
        self.last = {first + i: g for i, g in enumerate(cotangents[:carried]) if g}
        self.outer = dict(self.invariants)
        entries: list[Node | None] = []
        for g in cotangents[carried:]:
            stack = param(g.type) if g else None
            entries.append(gather(stack, [body.params[0]]) if stack else None)
            self.outer |= {stack: g} if stack and g else {}

        self.carried = {i: param(g.type) for i, g in self.last.items()}
        while True:
            seeds = [*(self.carried.get(first + i) for i in range(carried)), *entries]
            self.body = Reversed(sweep, body, active, seeds, self.sums)
            more = [i for i in range(first, self.where.stop) if self.body.terms[i] and i not in self.carried]
            if not more:
                break
            self.carried |= {i: param(node.args[i].type) for i in more}
        self.terms = {i: self.body.terms[i] for i in (*self.carried, *self.sums)}

    def from_stacks(self, length: Size) -> None:
        counter = self.params[0]
        rows = self._take_rows(length)
        products = self._take_products([row for _, row in rows], length)
        factors = [factor for _, term in products for factor in term.args]
        # A factor is stacked by whichever pass has it, unless it is an entry of a stack already.
        whole = {x: stack for x in factors if (stack := self._stack_of(x, length))}
        early = [x for x in factors if x not in whole and self.body.is_primal(x) and self._keeps(x)]
        late = [x for x in factors if x not in whole and x not in early]
        yields = list(dict.fromkeys([*(row for _, row in rows), *late]))
        nexts = self._nexts()
        read = self.body.kept([*nexts.values(), *yields], self._keeps)
        stacks = whole | self._stack([*read, *early], length)

        firsts, since = self._firsts(nexts), mark()
        back = counter_for(self.node.args[0])
        values = {counter: back} | {x: gather(stacks[x], [back]) for x in read}
        lasts, stacked = self._loop(self.node.args[0], back, values, firsts, nexts, yields, [], since)
        stacks |= dict(zip(yields, stacked))
        self._give(dict(zip(nexts, lasts)))
        for index, row in rows:
            x = self.node.args[index]
            self.sweep.add(x, pad(stacks[row], constant(0, x.dtype), (0,) * x.rank, x.shape))
        for index, term in products:
            left, right, result = term.attrs["labels"]
            a, b = (stacks[factor] for factor in term.args)
            self.sweep.add(self.node.args[index], dot(a, b, ((-1, *left), (-1, *right), result), term.attrs["guards"]))

    def from_checkpoints(self) -> None:
        node, nexts = self.node, self._nexts()
        count = node.args[0] if node.op is LOOP else self._counted()
        firsts, start = self._firsts(nexts), mark()
        replay, since = Replay(node, count), mark()
        back = counter_for(count)
        values, slots = replay.before(back)
        lasts = self._loop(count, back, values, firsts, nexts, [], slots, since)[0][: len(nexts)]
        if call := surviving(HOST_CALL, lasts, start):
            message = "cannot differentiate a loop whose length is known only at run time and that uses this result"
            hint = f"the backward pass would have to repeat {callee(call)}; count to a number known at compile time"
            raise CompileError(message, call.origin, hint)
        self._give(dict(zip(nexts, prune(lasts, start))))

    def _nexts(self) -> dict[int, Node]:
        """The next value of each cotangent that the backward loop carries."""
        moving = {i: terms for i, terms in self.terms.items() if i in self.carried or terms != [self.sums[i]]}
        return {i: total(terms) or zeros(self.params[i].type) for i, terms in moving.items()}

    def _firsts(self, nexts: dict[int, Node]) -> list[Node]:
        firsts = [self.last.get(i) if i in self.carried else self.sweep.take(self.node.args[i]) for i in nexts]
        return [first or zeros(following.type) for first, following in zip(firsts, nexts.values())]

    def _loop(
        self,
        count: Node,
        counter: Node,
        values: dict[Node, Node],
        firsts: Sequence[Node],
        nexts: dict[int, Node],
        yields: Sequence[Node],
        more: Sequence[tuple[Node, Node, Node]],
        since: int,
    ) -> tuple[list[Node], list[Node]]:
        """The backward loop, where `values` say how it comes by the forward pass's."""
        params = [param(first.type) for first in firsts]
        stand_ins = self.carried | self.sums
        values = self.outer | values | {stand_ins[i]: parameter for i, parameter in zip(nexts, params)}
        body = substitute([*nexts.values(), *yields], values)
        backward = not self.node.attrs.get("backward")
        return loop(count, counter, [*zip(params, firsts, body), *more], body[len(nexts) :], since, backward)

    def _give(self, grads: dict[int, Node]) -> None:
        for index, g in grads.items():
            self.sweep.add(self.node.args[index], g)

    def _counted(self) -> Node:
        """How often a while loop runs."""
        node, end = self.node, self.where.stop
        body, counter = node.attrs["body"], param(TensorType(int32))
        counting = Graph((*body.params[:end], counter, *body.params[end:]), (*body.results, e.add(counter, 1)))
        operands = (*node.args[:end], constant(0, int32), *node.args[end:])
        return self.sweep.amend(node, rebuild(node, operands, body=counting))[0]

    def _take_rows(self, length: Size) -> list[tuple[int, Node]]:
        """Take out the terms that each iteration adds to its own row of an invariant's gradient."""
        rows = []
        for index in self.sums:
            shape = self.params[index].shape
            if not shape or not _fits(length, shape[0]):
                continue
            own, rest = [], []
            for term in self.terms[index]:
                links = scatters(term)
                own += [link.args[1] for link in links if link.args[2:] == self.params[:1]]
                others = [link for link in links if link.args[2:] != self.params[:1]]
                rest += [SCATTER(zeros(term.type), *link.args[1:], add=True) for link in others] if links else [term]
            if row := total(own):
                rows.append((index, row))
            self.terms[index] = rest
        return rows

    def _take_products(self, rows: Sequence[Node], length: Size) -> list[tuple[int, Node]]:
        """Take out the terms whose sum over the iterations is better made as one large product."""
        roots = [*rows, *(term for terms in self.terms.values() for term in terms)]
        stacked = {*rows, *self.body.kept(roots, self._keeps)}
        room = _MOST_GROWTH * max(sum(map(_elements, stacked)), self._largest)
        products = []
        for index in self.sums:
            for term in [term for term in self.terms[index] if term.op is DOT]:
                new = {x for x in term.args if x not in stacked and not self._stack_of(x, length)}
                if (needed := sum(map(_elements, new))) <= room:
                    room -= needed
                    stacked |= new
                    self.terms[index].remove(term)
                    products.append((index, term))
        return products

    def _stack_of(self, x: Node, length: Size) -> Node | None:
        """The tensor from outside whose entry `x` is in each iteration, if there is one."""
        if x.op is not GATHER or x.args[1:] != self.params[:1] or x.args[0] not in self.outer:
            return None
        stack = self.outer[x.args[0]]
        return slice_axis(stack, 0, 0, length) if _fits(length, stack.shape[0]) else None

    def _stack(self, values: Sequence[Node], length: Size) -> dict[Node, Node]:
        """Have the forward loop stack these values."""
        carried = self.where.stop - 1
        entries = self.body.forward.results[carried:]
        added = [x for x in dict.fromkeys(values) if x not in entries]
        fuller = rebuild(self.node, self.node.args, body=self.body.giving(added), length=length)
        self.sweep.amend(self.node, fuller)
        return dict(zip((*entries, *added), results_of(fuller)[carried:]))

    def _keeps(self, x: Node) -> bool:
        """Whether a forward value is stacked, rather than recomputed."""
        if x not in self._varying or x is self.params[0]:
            return False
        if x.op is GATHER:  # a part of a carried buffer is kept, so that the whole need not be
            return x.args[0] in self._varying and _elements(x) < _elements(x.args[0])
        return x.op is PARAM or x.op in PRODUCTS or (x.op in TRANSCENDENTAL and _elements(x) <= self._largest)

    @cached_property
    def _varying(self) -> set[Node]:
        terms = (term for terms in self.body.terms for term in terms)
        return dependents([*self.body.forward.results, *terms], self.params[: self.where.stop])

    @cached_property
    def _largest(self) -> int:
        return max(map(_elements, self.params[self.where]), default=0)


def _fits(length: Size, size: Size) -> bool:
    spare = size - length
    return isinstance(spare, int) and spare >= 0


def _elements(x: Node) -> int:
    """How many elements `x` has, guessing at named sizes."""
    return prod(size if isinstance(size, int) else _TYPICAL_SIZE for size in x.shape)
