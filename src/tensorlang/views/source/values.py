"""The phrases for the nodes of one block, and the forms in which a node can stand as an operand."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorlang.ir import CONSTANT, Node
from tensorlang.ir.ops.views import BROADCAST, SIZE, broadcast_shapes
from tensorlang.syntax.expressions import POWERS
from tensorlang.views.source import literals
from tensorlang.views.source.layout import Part, Phrase, joined, tight

_MOST_INLINE = 4


class Values(dict[Node, Phrase]):
    """Each phrase here has its node's own type and shape."""

    def weak(self, node: Node) -> Phrase:
        """A node where something else gives the element type."""
        if node.op is CONSTANT and 0 < node.attrs["value"].size <= _MOST_INLINE:
            return literals.number(np.asarray(node.attrs["value"]))
        return Phrase([literals.factor(node.attrs["size"])]) if node.op is SIZE else self[node]

    def mixed(self, nodes: Sequence[Node]) -> list[Phrase]:
        """Operands of one element type, which one of them is enough to give."""
        phrases = [self.weak(node) for node in nodes]
        if not any(phrase is self[node] for phrase, node in zip(phrases, nodes)):
            phrases[0] = self[nodes[0]]
        return phrases


def unbroadcast(nodes: Sequence[Node]) -> list[Node]:
    """Operands of one shape, without the broadcasts that they would get from each other anyway."""
    bare = [node.args[0] if node.op is BROADCAST else node for node in nodes]
    return bare if broadcast_shapes(*(node.shape for node in bare)) == nodes[0].shape else [nodes[0], *bare[1:]]


def call(name: str, *arguments: Part | None) -> Phrase:
    return Phrase([name, "(", *joined(argument for argument in arguments if argument), ")"])


def method(receiver: Phrase, name: str, *arguments: Part | None) -> Phrase:
    return Phrase([tight(receiver), *call(f".{name}", *arguments).parts])


def keyword(name: str, value: Part) -> Phrase:
    return Phrase([f"{name}: ", value])


def braced(entries: Sequence[Part]) -> Phrase:
    return Phrase(["{", *joined(entries), "}"])


def binary(a: Phrase, operator: str, b: Phrase) -> Phrase:
    power = POWERS[operator]
    # Two comparisons in a row would be hard to read, however they group.
    left = power + (power in (POWERS["**"], POWERS["=="]))
    right = power - 1 if operator == "**" else power + 1
    return Phrase([tight(a, left), f" {operator} ", tight(b, right)], power)
