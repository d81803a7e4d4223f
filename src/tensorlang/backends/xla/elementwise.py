"""Element-wise primitives."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tensorlang.backends.xla.library import Tensor, jnp, lax
from tensorlang.backends.xla.lowering import Lowering, rule
from tensorlang.ir import DType, Node, Op
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.views import BROADCAST


def _chain(combine: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda g, x: lax.select(g == 0, lax.full_like(g, 0), combine(g, x))


def _is_float(x: Tensor) -> bool:
    return bool(jnp.issubdtype(x.dtype, np.floating))


def _floor_div(a: Tensor, b: Tensor) -> Tensor:
    by_zero = lax.div(a, b) if _is_float(a) else lax.full_like(a, 0)
    return lax.select(b == 0, by_zero, jnp.floor_divide(a, b))


def _mod(a: Tensor, b: Tensor) -> Tensor:
    remainder = jnp.mod(a, b)
    return jnp.copysign(remainder, b) if _is_float(a) else remainder


def _log1p(x: Tensor) -> Tensor:
    """In `float64`, XLA's own loses two digits around -0.4, where adding 1 loses next to nothing."""
    return lax.select(x < -0.25, lax.log(1 + x), lax.log1p(x)) if x.dtype == np.float64 else lax.log1p(x)


def _count(x: Tensor, count: Tensor) -> Tensor:
    return count & (8 * x.dtype.itemsize - 1)


def _shift_right(x: Tensor, count: Tensor) -> Tensor:
    return (lax.shift_right_arithmetic if x.dtype.kind == "i" else lax.shift_right_logical)(x, _count(x, count))


_EXACT: dict[Op, Callable[..., Tensor]] = {
    e.neg: lax.neg,
    e.abs_: jnp.abs,
    e.not_: lax.bitwise_not,
    e.and_: lax.bitwise_and,
    e.or_: lax.bitwise_or,
    e.xor: lax.bitwise_xor,
    e.shift_left: lambda x, count: lax.shift_left(x, _count(x, count)),
    e.shift_right: _shift_right,
    e.equal: lax.eq,
    e.not_equal: lax.ne,
    e.less: lax.lt,
    e.less_equal: lax.le,
    e.select: lax.select,
}
_ROUNDED: dict[Op, Callable[..., Tensor]] = {
    **{op: getattr(lax, op.name) for op in (e.add, e.sub, e.mul, e.div, e.floor, e.ceil, e.sqrt, e.pow_, e.atan2)},
    **{op: getattr(lax, op.name) for op in (e.exp, e.expm1, e.log, e.sin, e.cos, e.tanh, e.erf)},
    e.log1p: _log1p,
    e.trunc: jnp.trunc,
    e.round_: lambda x: lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN),
    e.sigmoid: lax.logistic,
    e.floor_div: _floor_div,
    e.mod: _mod,
    e.chain_mul: _chain(lax.mul),
    e.chain_div: _chain(lax.div),
}


def widened(x: Tensor, dtype: DType) -> Tensor:
    """A tensor of `dtype`, in the type that its arithmetic is done in."""
    return x.astype(dtype.wide.numpy)


def _is_centred(node: Node) -> bool:
    return node.op is e.sub and node.args[1].op is BROADCAST and node.args[0].op is not BROADCAST


@rule(*_EXACT)
def _exact(lower: Lowering, node: Node, *operands: Tensor) -> Tensor:
    return _EXACT[node.op](*operands)


def may_drop_nan(lower: Lowering, node: Node) -> bool:
    """On a CPU, XLA gives a large reduction and its operands to YNNPACK, whose `max` and `min` pass over NaN."""
    return node.dtype.is_float and (lower.target.on_cpu or lower.target.devices is None)


@rule(e.maximum, e.minimum)
def _extreme(lower: Lowering, node: Node, a: Tensor, b: Tensor) -> Tensor:
    found = (lax.max if node.op is e.maximum else lax.min)(a, b)
    return jnp.where(jnp.isnan(a) | jnp.isnan(b), np.nan, found) if may_drop_nan(lower, node) else found


@rule(*_ROUNDED)
def _rounded(lower: Lowering, node: Node, *operands: Tensor) -> Tensor:
    if node.op is e.mul and node.args[0] is node.args[1] and _is_centred(node.args[0]) and lower.target.on_cpu:
        # XLA stores a value that two kernels read. Written another way, this one stays inside a variance's sum.
        x, centre = node.args[0].args
        operands = (lower.values[x] + jnp.broadcast_to(-lower.values[centre.args[0]], operands[0].shape),) * 2
    return _ROUNDED[node.op](*(widened(x, node.dtype) for x in operands)).astype(node.dtype.numpy)


@rule(e.CONVERT)
def _convert(lower: Lowering, node: Node, x: Tensor, dtype: DType) -> Tensor:
    """XLA too makes an integer of a float by truncating and saturating, with NaN as 0."""
    return lax.convert_element_type(widened(x, node.args[0].dtype), dtype.numpy)


@rule(e.BITCAST)
def _bitcast(lower: Lowering, node: Node, x: Tensor, dtype: DType) -> Tensor:
    return lax.bitcast_convert_type(x, dtype.numpy)
