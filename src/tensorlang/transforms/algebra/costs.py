"""The cost model: how many scalar operations something takes. A named size counts as `TYPICAL_SIZE`."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from string import ascii_letters

from tensorlang.ir import Node, Size, walk
from tensorlang.ir.graph import nested
from tensorlang.ir.ops.products import DOT
from tensorlang.ir.ops.views import BROADCAST, RESHAPE, TRANSPOSE
from tensorlang.transforms.algebra.coefficients import magnitude
from tensorlang.transforms.algebra.terms import CONTRACTION, HELD, PRODUCT, RADICAND, SUM, UNIT, Term, factors_in

TYPICAL_SIZE = 64
_FURTHEST = 200


def _volume(sizes: Iterable[Size]) -> int:
    return math.prod(size if isinstance(size, int) else TYPICAL_SIZE for size in sizes)


@lru_cache(1024)
def plan(operands: tuple[frozenset[int], ...], kept: int, sizes: tuple[Size, ...]) -> tuple[list[tuple[int, ...]], int]:
    """The cheapest order of a contraction to its first `kept` indices, and its cost.

    Each step names the operands that it takes from the list, to whose end its result goes.
    """
    if len(operands) <= 2 or len(sizes) > len(ascii_letters):
        steps = [tuple(range(len(operands)))]
        return steps, _volume(sizes[i] for i in frozenset.union(*operands)) * 2 * (len(operands) - 1)
    from opt_einsum import contract_path

    formula = ",".join("".join(ascii_letters[i] for i in sorted(own)) for own in operands) + "->" + ascii_letters[:kept]
    shapes = [tuple(_volume([sizes[i]]) for i in sorted(own)) for own in operands]
    # The search is exact for a chain of any length, but exponential where many operands share an index.
    tangled = len(operands) > 8 and any(sum(i in own for own in operands) > 2 for i in range(len(sizes)))
    path, found = contract_path(formula, *shapes, shapes=True, optimize="greedy" if tangled else "dp")
    return list(path), int(found.opt_cost)


def shared_indices(operands: Sequence[frozenset[int]], kept: int) -> tuple[frozenset[int], ...]:
    """Each operand's indices, once it is summed over those that nothing else has."""
    return tuple(frozenset(i for i in own if i < kept or sum(i in x for x in operands) > 1) for own in operands)


def _takes_coefficient(term: Term) -> bool:
    """Whether a product has a sum in it that is being scaled in any case."""
    sums = [base for base, _, power in factors_in(term) if base.op is SUM and power == 1] if term.op is PRODUCT else []
    return any(magnitude(k) != 1 for base in sums for k in base.data[0])


def cost_of(term: Term) -> int:
    """The cost of one term, given its operands."""
    if term.op is SUM:
        weights, constant = term.data
        magnitudes = {magnitude(k) for x, k in zip(term.args, weights) if not _takes_coefficient(x)} - {1}
        return _volume(term.shape) * max(0, len(weights) - 1 + bool(constant) + len(magnitudes))
    if term.op is not PRODUCT and term.op is not CONTRACTION:
        return 0 if term.op in (HELD, RADICAND) or not term.args else 4 * _volume(term.shape)
    sizes = term.shape + (term.data[1] if term.op is CONTRACTION else ())
    factors = [(frozenset(indices) - {UNIT}, power) for _, indices, power in factors_in(term)]
    volumes = {own: _volume(sizes[i] for i in own) for own, _ in factors}
    powers = sum(volumes[own] * (math.ceil(magnitude(power)).bit_length() - 1) for own, power in factors)
    if term.op is PRODUCT:
        ordered = sorted((own for own, _ in factors), key=len)
        steps = (frozenset.union(*ordered[: count + 1]) for count in range(1, len(ordered)))
        return powers + sum(_volume(sizes[i] for i in own) for own in steps)
    operands = shared_indices(list(volumes), len(term.shape))
    merging = sum(volumes[own] for own, _ in factors) - sum(volumes[own] for own in volumes if own in operands)
    return powers + merging + plan(operands, len(term.shape), sizes)[1]


def saving(old: Term, new: Term, is_needed: Callable[[Term], bool]) -> int:
    """How much less `new` costs than `old`, leaving out what both use and what is needed in any case."""
    sides = {old: 1, new: 2}
    heap = [(-term.order, side, term) for term, side in sides.items()]
    heapq.heapify(heap)
    balance, unsettled, count = 0, 2, 2
    while unsettled and count < _FURTHEST and old is not new:
        term = heapq.heappop(heap)[2]
        side = sides[term]
        if side != 3:
            unsettled -= 1
            if term is not old and is_needed(term):
                side = 3
            else:
                balance += cost_of(term) if side == 1 else -cost_of(term)
        for arg in term.args:
            before = sides.get(arg, 0)
            sides[arg] = before | side
            unsettled += (sides[arg] != 3) - (before in (1, 2))
            if not before:
                count += 1
                heapq.heappush(heap, (-arg.order, count, arg))
    return balance


def work(roots: Sequence[Node]) -> int:
    """The cost of a graph of the IR, with each body counted once."""
    return sum(map(_work_of, nested(walk(roots))))


def _work_of(node: Node) -> int:
    if node.op is DOT:
        left, right, _ = node.attrs["labels"]
        return 2 * _volume(dict(zip(left + right, node.args[0].shape + node.args[1].shape)).values())
    if not node.args or node.op in (BROADCAST, RESHAPE, TRANSPOSE):
        return 0
    return max(_volume(x.shape) for x in (node, node.args[0]) if x.types)
