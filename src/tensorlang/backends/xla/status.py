"""Failure as a value. A compiled program cannot stop halfway, so it carries what first went wrong to its end.

That is safe because only `require` fails, and a checked position is also clamped.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tensorlang.backends.xla.library import Tensor, jnp, lax
from tensorlang.diagnostics import RunError
from tensorlang.ir import Array, Node, TensorType, known
from tensorlang.ir.ops.checks import REQUIRE, failure

HOST_FAILED = -1
"""The code for a call into Python that raised. A check's code is its number, from 1."""


class Status(NamedTuple):
    code: Tensor
    """An `int32` scalar that is 0 until something fails."""
    details: list[Tensor]
    """The values for the failed check's message."""


class Checks:
    """The checks of one program. Only the first failure is reported, so they share the places for their details."""

    def __init__(self, nodes: Iterable[Node], detailed: bool = True) -> None:
        self.nodes = list(dict.fromkeys(node for node in nodes if node.op is REQUIRE))
        self._codes = {node: code for code, node in enumerate(self.nodes, 1)}
        self._places: dict[Node, list[int]] = {node: [] for node in self.nodes}
        numbers: dict[tuple[TensorType, int], int] = {}
        for node in self.nodes if detailed else ():
            used = Counter[TensorType]()
            for detail in node.args[2:]:
                type = TensorType(detail.dtype, detail.shape[node.args[1].rank :])
                used[type] += 1
                self._places[node].append(numbers.setdefault((type, used[type]), len(numbers)))
        self.types = [type for type, _ in numbers]

    def start(self) -> Status:
        return Status(jnp.zeros((), np.int32), [jnp.zeros(known(t.shape), t.dtype.numpy) for t in self.types])

    def after(self, status: Status, node: Node, ok: Tensor, details: Sequence[Tensor]) -> Status:
        is_first = (status.code == 0) & ~jnp.all(ok)
        kept = list(status.details)
        for place, detail in zip(self._places[node], details):
            if ok.ndim:
                rows = detail.reshape(ok.size, *detail.shape[ok.ndim :])
                detail = lax.dynamic_index_in_dim(rows, lax.argmin(ok.ravel(), 0, np.int32), keepdims=False)
            kept[place] = jnp.where(is_first, detail, kept[place])
        return Status(jnp.where(is_first, np.int32(self._codes[node]), status.code), kept)

    def error(self, code: int, details: Sequence[Array]) -> RunError:
        node = self.nodes[code - 1]
        shown = [np.asarray(details[place]) for place in self._places[node]]
        return RunError(failure(node.attrs["message"], np.array(False), shown), node.origin)
