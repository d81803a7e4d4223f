"""Chooses the order in which a stored tensor's axes lie in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from tensorlang.ir import Node
from tensorlang.ir.ops.views import CONCAT, PAD, RESHAPE, TRANSPOSE
from tensorlang.ir.ops.windows import WINDOWS

Order: TypeAlias = tuple[int, ...]
"""Axes, outermost first."""

_SHORT = 4


def row_major(rank: int) -> Order:
    return tuple(range(rank))


def natural_order(shape: Sequence[int]) -> Order:
    """Row-major, except that a very short last axis goes outside a long one, which can then fill the vectors."""
    order = list(range(len(shape)))
    match [axis for axis in order if shape[axis] > 1]:
        case [*_, before, last] if shape[last] <= _SHORT and shape[before] >= 2 * _SHORT:
            order[before], order[last] = last, before
    return tuple(order)


def wished_orders(nodes: Sequence[Node], fixed: Mapping[Node, Order]) -> dict[Node, Order]:
    """The layouts that let each reader take its operand as it lies, worked back from the `fixed` ones."""
    wishes = dict(fixed)
    for node in reversed(nodes):
        wish = wishes.get(node)
        if node.op is RESHAPE:
            source = node.args[0]
            if [size for size in source.shape if size != 1] != [size for size in node.shape if size != 1]:
                wishes.setdefault(source, row_major(source.rank))
        elif node.op is WINDOWS:
            wishes.setdefault(node.args[0], row_major(node.args[0].rank))
        elif wish is not None and node.op is TRANSPOSE:
            wishes.setdefault(node.args[0], tuple(node.attrs["order"][axis] for axis in wish))
        elif wish is not None and (node.op.elementwise or node.op in (CONCAT, PAD)):
            for arg in node.args:
                if arg.rank == node.rank:
                    wishes.setdefault(arg, wish)
    return wishes
