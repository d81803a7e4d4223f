"""Element-wise primitives, with the language's meaning where TensorFlow's op has another."""

from __future__ import annotations

from itertools import groupby

import numpy as np

from tensorlang.backends.expansions import floor_of_quotient, rectified
from tensorlang.backends.tensorflow.lowering import Lowering, rule
from tensorlang.backends.tensorflow.operations import Tensor, cast, const, data_type, op
from tensorlang.ir import DType, Node, Op, Shape
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.views import BROADCAST, broadcast_shapes
from tensorlang.ir.types import boolean, float32, float64

_OPS: dict[Op, str] = {
    e.floor: "Floor", e.ceil: "Ceil", e.round_: "Round", e.sqrt: "Sqrt", e.exp: "Exp", e.expm1: "Expm1",
    e.log: "Log", e.log1p: "Log1p", e.sin: "Sin", e.cos: "Cos", e.tanh: "Tanh", e.sigmoid: "Sigmoid", e.erf: "Erf",
    e.atan2: "Atan2", e.pow_: "Pow", e.neg: "Neg", e.abs_: "Abs", e.add: "AddV2", e.sub: "Sub", e.mul: "Mul",
    e.div: "RealDiv", e.floor_div: "FloorDiv", e.mod: "FloorMod", e.maximum: "Maximum", e.minimum: "Minimum",
    e.not_: "Invert", e.and_: "BitwiseAnd", e.or_: "BitwiseOr", e.xor: "BitwiseXor", e.shift_left: "LeftShift",
    e.shift_right: "RightShift", e.equal: "Equal", e.not_equal: "NotEqual", e.less: "Less",
    e.less_equal: "LessEqual", e.select: "SelectV2", e.chain_mul: "MulNoNan", e.chain_div: "Xdivy",
}  # fmt: skip
_LOGIC: dict[Op, str] = {e.not_: "LogicalNot", e.and_: "LogicalAnd", e.or_: "LogicalOr", e.xor: "NotEqual"}
_MOST_BROADCAST_AXES = 5


def can_broadcast(shape: Shape, *sources: Shape) -> bool:
    """Whether TensorFlow's kernels can repeat these shapes. They count neighbouring axes that act alike as one."""
    aligned = [(1,) * (len(shape) - len(source)) + source for source in sources]
    patterns = [[size == 1 for size in sizes] for size, *sizes in zip(shape, *aligned) if size != 1]
    return len(list(groupby(patterns))) <= _MOST_BROADCAST_AXES


def _source(x: Node) -> Node:
    return x.args[0] if x.op is BROADCAST else x


def _apply(lower: Lowering, node: Node, *operands: Node) -> Tensor:
    """The op of the same name, which does its own broadcasting. Half precision is widened, and rounded once."""
    shapes = [_source(x).shape for x in operands]
    if broadcast_shapes(*shapes) == node.shape and can_broadcast(node.shape, *shapes):
        operands = tuple(map(_source, operands))
    if node.op is e.select:
        return op("SelectV2", *map(lower, operands))
    kind = _LOGIC.get(node.op) if operands[0].dtype is boolean else None
    return cast(op(kind or _OPS[node.op], *(cast(lower(x), x.dtype.wide) for x in operands)), node.dtype)


rule(*_OPS)(_apply)


@rule(e.neg, e.abs_)
def _sign(lower: Lowering, node: Node, x: Node) -> Tensor | Node:
    if x.dtype.kind == "uint":
        return e.sub(0, x) if node.op is e.neg else x
    return _apply(lower, node, x)


@rule(e.trunc)
def _trunc(lower: Lowering, node: Node, x: Node) -> Node:
    return e.select(e.less(x, 0), e.ceil(x), e.floor(x))


@rule(e.erf)
def _erf(lower: Lowering, node: Node, x: Node) -> Tensor:
    """In `float64`, `Erf` gives NaN for huge numbers. The function has reached 1 long before."""
    return _apply(lower, node, e.minimum(e.maximum(x, -10), 10) if x.dtype is float64 else x)


@rule(e.add)
def _add(lower: Lowering, node: Node, a: Node, b: Node) -> Tensor:
    """`BiasAdd` is the form that TensorFlow fuses into the product before it."""
    for x, bias in ((a, _source(b)), (b, _source(a))):
        if x.dtype is float32 and 2 <= x.rank <= 5 and x.op is not BROADCAST and bias.shape == x.shape[-1:]:
            return op("BiasAdd", lower(x), lower(bias))
    return _apply(lower, node, a, b)


@rule(e.maximum, e.select)
def _choose(lower: Lowering, node: Node, *operands: Node) -> Tensor:
    if (x := rectified(node)) is None:
        return _apply(lower, node, *operands)
    # Where an export is loaded, a `Relu` is fused into the product before it, and that kernel turns NaN into 0.
    optimised = not (lower.target.python or lower.target.lite)
    if optimised and lower(x).operation.kind not in ("Placeholder", "StatelessIf", "MaxPool"):
        return op("Maximum", lower(x), const(0, x.dtype.numpy))
    return op("Relu", lower(x))


@rule(e.shift_left, e.shift_right)
def _shift(lower: Lowering, node: Node, x: Node, count: Node) -> Tensor:
    return _apply(lower, node, x, e.and_(count, 8 * x.dtype.bytes - 1))


@rule(e.floor_div, e.mod)
def _divide(lower: Lowering, node: Node, a: Node, b: Node) -> Tensor | Node:
    if node.dtype.is_float:
        return _apply(lower, node, a, b) if node.op is e.mod else floor_of_quotient(a, b)
    if b.bounds and not b.bounds[0] <= 0 <= b.bounds[1]:
        return _apply(lower, node, a, b)
    # TensorFlow fails on a zero divisor, which a lane of `vmap` that skips the division may hold.
    zero = e.equal(b, 0)
    return e.select(zero, 0, lower.lift(_apply(lower, node, a, e.select(zero, 1, b)), node.type))


@rule(e.chain_mul, e.chain_div)
def _chain(lower: Lowering, node: Node, g: Node, x: Node) -> Tensor | Node:
    if lower.target.lite:
        return e.select(e.equal(g, 0), 0, (e.mul if node.op is e.chain_mul else e.div)(g, x))
    return _apply(lower, node, x, g) if node.op is e.chain_mul else _apply(lower, node, g, x)


@rule(e.CONVERT)
def _convert(lower: Lowering, node: Node, x: Node, dtype: DType) -> Tensor | Node:
    if not (x.dtype.is_float and dtype.is_integer):
        return cast(lower(x), dtype)
    # `Cast` is undefined out of range. Both limits are exact as floats, being powers of two or zero.
    x, (least, greatest) = e.convert(x, x.dtype.wide), dtype.limits
    below_top = float(np.nextafter(x.dtype.numpy.type(greatest + 1), x.dtype.numpy.type(0)))
    inside = e.select(e.equal(x, x), e.minimum(e.maximum(x, float(least)), below_top), 0)
    return e.select(e.less_equal(float(greatest + 1), x), greatest, lower.lift(cast(lower(inside), dtype), node.type))


@rule(e.BITCAST)
def _bitcast(lower: Lowering, node: Node, x: Node, dtype: DType) -> Tensor:
    return op("Bitcast", lower(x), type=data_type(dtype))
