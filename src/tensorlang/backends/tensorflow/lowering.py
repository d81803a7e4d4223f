"""Turns the nodes of one graph or function into operations, by a rule for each primitive.

A rule gives a tensor, or another IR node that means the same and is lowered in turn. It may look past its operands
to match a larger pattern: what it passes over is never written, unless something else needs it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from tensorlang.backends.rules import Rules
from tensorlang.backends.tensorflow.operations import Operation, Tensor, dims_of, ints, op
from tensorlang.diagnostics import Origin
from tensorlang.ir import Node, Polynomial, Shape, Size, TensorType, at, param, walk
from tensorlang.ir.ops.effects import HostFunction

RULES: Rules[Tensor | Node | list[Tensor]] = Rules()
"""Each takes the `Lowering`, the node, and then its operands and attributes."""
rule = RULES.register


@dataclass
class Target:
    """Where a graph will run."""

    python: Callable[[HostFunction, Sequence[Tensor], Sequence[TensorType]], list[Tensor]] | None = None
    """In this process: makes a call into Python, and gives a token and then the results. None in an export."""
    lite: bool = False
    """In LiteRT, which has fewer ops, and neither checks nor printing."""
    dropped: list[Origin | None] = field(default_factory=list)
    """The places of the checks and prints that were left out for LiteRT."""


class Lowering:
    def __init__(self, target: Target, values: Mapping[Node, Tensor], named_size: Callable[[str], Tensor]) -> None:
        self.target = target
        self.named_size = named_size
        self.values = dict(values)
        self.results: dict[Node, list[Tensor]] = {}
        """The values of the primitives that give several."""
        self._latest: list[Operation] = []
        self._sizes: dict[Size, Tensor] = {}

    def __call__(self, node: Node) -> Tensor:
        return self.values[node] if node in self.values else self.all([node])[0]

    def all(self, roots: Sequence[Node]) -> list[Tensor]:
        def done(node: Node) -> bool:
            return node in self.values or node in self.results

        for node in walk(roots, done):
            if not done(node):
                with at(node.origin):
                    value = RULES[node.op](self, node, *node.args, **node.attrs)
                if isinstance(value, list):
                    self.results[node] = value
                else:
                    tensor = self(value) if isinstance(value, Node) else value
                    self.values[node] = tensor._replace(dims=dims_of(node.shape))
        return [self.values[root] for root in roots]

    def lift(self, tensor: Tensor, type: TensorType) -> Node:
        """An IR node that stands for a tensor, so that a rule can go on in the IR."""
        node = param(type)
        self.values[node] = tensor._replace(dims=dims_of(type.shape))
        return node

    def in_turn(self, operation: Operation) -> Operation:
        """Run what can fail or be seen in the program's order, so that the first failure is always the same one."""
        operation.after += self._latest
        self._latest = [operation]
        return operation

    def size(self, size: Size) -> Tensor:
        """An `int32` scalar."""
        if not isinstance(size, Polynomial):
            return ints(size)
        if size not in self._sizes:
            terms = []
            for names, coefficient in size.terms:
                factors = [*map(self.named_size, names), *[ints(coefficient)] * (coefficient != 1 or not names)]
                terms.append(reduce(lambda a, b: op("Mul", a, b), factors))
            self._sizes[size] = reduce(lambda a, b: op("AddV2", a, b), terms)
        return self._sizes[size]

    def sizes(self, shape: Shape | Sequence[Any]) -> Tensor:
        """An `int32` vector."""
        if all(isinstance(size, int) for size in shape):
            return ints(shape)
        return op("Pack", [self.size(size) for size in shape])

    def reshaped(self, x: Tensor, shape: Shape) -> Tensor:
        """TensorFlow works out one named size by itself, which saves reading shapes at every call."""
        dims = dims_of(shape)
        if x.dims == dims and dims.count(None) <= 1 and 0 not in dims:
            return x
        inferred = dims.count(None) == 1 and 0 not in dims
        sizes = self.sizes([-1 if size is None else size for size in dims] if inferred else shape)
        return op("Reshape", x, sizes)._replace(dims=dims)
