"""Reductions, running totals and sorting."""

from __future__ import annotations

import numpy as np

from tensorlang.backends.xla.elementwise import may_drop_nan, widened
from tensorlang.backends.xla.library import Tensor, jnp, lax
from tensorlang.backends.xla.lowering import Lowering, rule
from tensorlang.ir import Node
from tensorlang.ir.ops.reductions import ARGSORT, CUMULATE, REDUCE

_NAMES = {"add": "sum", "mul": "prod"}


@rule(REDUCE)
def _reduce(lower: Lowering, node: Node, x: Tensor, combine: str, axes: tuple[int, ...]) -> Tensor:
    wide = widened(x, node.dtype)
    found = getattr(lax, f"reduce_{_NAMES.get(combine, combine)}")(wide, axes)
    if combine in ("max", "min") and may_drop_nan(lower, node):
        found = jnp.where(jnp.isnan(lax.reduce_sum(lax.abs(wide), axes)), np.nan, found)
    return found.astype(x.dtype)


@rule(CUMULATE)
def _cumulate(lower: Lowering, node: Node, x: Tensor, combine: str) -> Tensor:
    return getattr(lax, f"cum{_NAMES.get(combine, combine)}")(widened(x, node.dtype), x.ndim - 1).astype(x.dtype)


@rule(ARGSORT)
def _argsort(lower: Lowering, node: Node, x: Tensor) -> Tensor:
    return lax.sort((x, lax.broadcasted_iota(np.int32, x.shape, x.ndim - 1)), is_stable=True)[1]
