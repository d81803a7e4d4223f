"""Primitives that work along axes: reductions, running totals and sorting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlang.ir.node import Node, Op
from tensorlang.ir.ops.views import full, reshape
from tensorlang.ir.types import Array, DType, TensorType, int32

_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
}


def identity(combine: str, dtype: DType) -> Any:
    """The result of combining no elements. `and` and `or` reduce booleans only."""
    if combine not in ("max", "min"):
        return int(combine in ("mul", "and"))
    least, greatest = (-np.inf, np.inf) if dtype.is_float else dtype.limits
    return least if combine == "max" else greatest


def _precise(x: Array) -> Any:
    return np.float64 if x.dtype.kind == "f" else x.dtype


def _infer_reduce(x: Node, combine: str, axes: tuple[int, ...]) -> TensorType:
    return TensorType(x.dtype, tuple(size for axis, size in enumerate(x.shape) if axis not in axes))


def _simplify_reduce(x: Node, combine: str, axes: tuple[int, ...]) -> Node | None:
    result = _infer_reduce(x, combine, axes)
    if 0 in x.shape:
        return full(result, identity(combine, x.dtype))
    return reshape(x, result.shape) if all(x.shape[axis] == 1 for axis in axes) else None


REDUCE = Op(
    "reduce",
    _infer_reduce,
    lambda x, combine, axes: _UFUNCS[combine].reduce(x, axes, _precise(x)),
    _simplify_reduce,
)
CUMULATE = Op("cumulate", lambda x, combine: x.type, lambda x, combine: _UFUNCS[combine].accumulate(x, -1, _precise(x)))
ARGSORT = Op(
    "argsort",
    lambda x: TensorType(int32, x.shape),
    lambda x: np.argsort(x, kind="stable"),
    bounds=lambda x: (0, x.shape[-1] - 1) if isinstance(x.shape[-1], int) else None,
)


def reduce(x: Node, combine: str, axes: Sequence[int]) -> Node:
    """Combine the elements along `axes` with the element-wise primitive of that name, and drop those axes."""
    return REDUCE(x, combine=combine, axes=tuple(sorted(axes)))


def cumulate(x: Node, combine: str) -> Node:
    """Running totals along the last axis, each including its own element."""
    return CUMULATE(x, combine=combine)


def argsort(x: Node) -> Node:
    """The positions that sort the last axis: ascending, stable, NaN last."""
    return ARGSORT(x)
