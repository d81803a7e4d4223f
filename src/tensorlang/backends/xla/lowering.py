"""Turns nodes into `jax.lax` operations, by a rule for each primitive. It runs under `jax.enable_x64`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tensorlang.backends.rules import Rules
from tensorlang.backends.xla.devices import Devices
from tensorlang.backends.xla.library import Tensor
from tensorlang.backends.xla.status import Checks, Status
from tensorlang.ir import Graph, Node, Polynomial, Shape, Size, TensorType, param, walk
from tensorlang.ir.ops.effects import HostFunction
from tensorlang.ir.sizes import product

RULES: Rules[Tensor] = Rules()
"""Each takes the `Lowering`, the node, its operands' tensors and its attributes. Several results are a list."""
rule = RULES.register

Host = Callable[[Tensor, HostFunction, Sequence[Tensor], Sequence[TensorType]], list[Tensor]]
"""Calls Python unless the status code that it is given says that something has failed. Gives the next, and results."""


@dataclass
class Target:
    """What a program is lowered for."""

    checks: Checks
    devices: Devices | None = None
    """None where the code is for someone else to run."""
    precision: str = "full"
    host: Host | None = None
    hasty: bool = False
    """Products ignore their guards, and set the status code if that may matter. The caller then starts again."""
    sizes: Mapping[str, Any] = field(default_factory=dict)
    """JAX's symbol for each named size."""
    constants: dict[Node, Tensor] = field(default_factory=dict)
    """Those that are passed in, and not written into the code."""
    split: dict[int, Tensor] = field(default_factory=dict)
    """By the `id` of a data set that is split over the devices, that data set with its rows of padding."""

    @property
    def on_cpu(self) -> bool:
        return self.devices is not None and self.devices.platform == "cpu"

    @property
    def spread(self) -> Devices | None:
        """The devices, if there are several."""
        return self.devices if self.devices and self.devices.count > 1 else None

    def size(self, size: Size) -> Any:
        if not isinstance(size, Polynomial):
            return size
        return sum(factor * product(self.sizes[name] for name in names) for names, factor in size.terms)

    def shape(self, shape: Shape) -> tuple[Any, ...]:
        return tuple(map(self.size, shape))


class Lowering:
    """One stretch of straight-line code: a program, a branch or a loop's body."""

    def __init__(self, target: Target, status: Status, values: Mapping[Node, Tensor]) -> None:
        self.target = target
        self.status = status
        self.values = dict(values)

    def all(self, roots: Sequence[Node]) -> list[Tensor]:
        """Nodes go in the order in which they were made, which decides what fails first."""
        for node in walk(roots, self.values.__contains__):
            if node not in self.values:
                self.values[node] = self._lower(node)
        return [self.values[root] for root in roots]

    def inner(self, graph: Graph, status: Status, args: Sequence[Tensor]) -> Lowering:
        return Lowering(self.target, status, dict(zip(graph.params, args, strict=True)))

    def _lower(self, node: Node) -> Tensor:
        operands = [self.values[arg] for arg in node.args]
        if node.op in RULES or node.op.expand is None:
            return RULES[node.op](self, node, *operands, **node.attrs)
        params = [param(arg.type) for arg in node.args]
        self.values.update(zip(params, operands))
        return self.all([node.op.expand(*params, **node.attrs)])[0]
