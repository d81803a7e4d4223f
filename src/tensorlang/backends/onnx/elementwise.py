"""Element-wise primitives, with the language's meaning where ONNX lacks the operator or gives it another."""

from __future__ import annotations

import math

from tensorlang.backends.expansions import floor_of_quotient, rectified
from tensorlang.backends.onnx.operators import cast, op, rule, widened
from tensorlang.ir import DTYPES, DType, Node, Op, TensorType, constant, mark, param
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.control import counter_for, loop
from tensorlang.ir.ops.views import BROADCAST, broadcast_shapes
from tensorlang.ir.types import boolean, float32, float64, int32

_OPERATORS: dict[Op, str] = {
    e.floor: "Floor", e.ceil: "Ceil", e.round_: "Round", e.sqrt: "Sqrt", e.exp: "Exp", e.log: "Log", e.sin: "Sin",
    e.cos: "Cos", e.tanh: "Tanh", e.sigmoid: "Sigmoid", e.erf: "Erf", e.pow_: "Pow", e.neg: "Neg", e.abs_: "Abs",
    e.add: "Add", e.sub: "Sub", e.mul: "Mul", e.div: "Div", e.maximum: "Max", e.minimum: "Min", e.not_: "BitwiseNot",
    e.and_: "BitwiseAnd", e.or_: "BitwiseOr", e.xor: "BitwiseXor", e.equal: "Equal", e.less: "Less",
    e.less_equal: "LessOrEqual",
}  # fmt: skip
_ERF_TERMS = 110  # enough for float64 up to 6, where erf is 1


def _unrepeated(node: Node, operands: tuple[Node, ...]) -> tuple[Node, ...]:
    """ONNX's operators broadcast by themselves."""
    sources = tuple(x.args[0] if x.op is BROADCAST else x for x in operands)
    return sources if broadcast_shapes(*(x.shape for x in sources)) == node.shape else operands


@rule(*_OPERATORS)
def _apply(node: Node, *operands: Node) -> Node:
    """Half precision is widened, and rounded once."""
    kind = _OPERATORS[node.op].removeprefix("Bitwise" if node.dtype is boolean else "")
    inputs = [widened(kind, x) for x in _unrepeated(node, operands)]
    dtype = boolean if node.dtype is boolean else inputs[0].dtype
    return cast(op(kind, TensorType(dtype, node.shape), *inputs), node.dtype)


def _wide(x: Node) -> Node:
    return e.convert(x, x.dtype.wide)


@rule(e.not_equal)
def _not_equal(node: Node, a: Node, b: Node) -> Node:
    return op("IsNaN", node.type, _wide(a)) if a is b and a.dtype.is_float else e.not_(e.equal(a, b))


@rule(e.maximum)
def _maximum(node: Node, a: Node, b: Node) -> Node:
    return op("Relu", node.type, a) if rectified(node) else _apply(node, a, b)


@rule(e.select)
def _select(node: Node, *operands: Node) -> Node:
    if x := rectified(node):
        return op("Relu", node.type, x)
    condition, a, b = _unrepeated(node, operands)
    a, b = widened("Where", a), widened("Where", b)
    return cast(op("Where", TensorType(a.dtype, node.shape), condition, a, b), node.dtype)


@rule(e.trunc)
def _trunc(node: Node, x: Node) -> Node:
    return e.select(e.less(x, 0), e.ceil(x), e.floor(x))


@rule(e.expm1)
def _expm1(node: Node, x: Node) -> Node:
    """Kahan's way: the rounding error of the power cancels against that in its logarithm."""
    x = _wide(x)
    power = e.exp(x)
    less = e.sub(power, 1)
    near = e.select(e.equal(power, 1), x, e.mul(less, e.div(x, e.log(power))))
    return e.convert(e.select(e.less(e.abs_(x), 1), near, less), node.dtype)


@rule(e.log1p)
def _log1p(node: Node, x: Node) -> Node:
    x = _wide(x)
    more = e.add(x, 1)
    near = e.select(e.equal(more, 1), x, e.mul(e.log(more), e.div(x, e.sub(more, 1))))
    return e.convert(e.select(e.less(e.abs_(x), 1), near, e.log(more)), node.dtype)


@rule(e.erf)
def _erf(node: Node, x: Node) -> Node:
    """ONNX Runtime has none for float64, so that sums the series whose terms are all positive, by Horner's rule."""
    if x.dtype is not float64:
        return _apply(node, x)
    x = e.minimum(e.maximum(x, -6), 6)
    square, count, since = e.mul(x, x), constant(_ERF_TERMS, int32), mark()
    n, total = counter_for(count), param(x.type)
    following = e.add(e.mul(total, e.div(square, e.add(e.convert(n, float64), 1.5))), 1)
    (series,) = loop(count, n, [(total, square, following)], [], since, backward=True)[0]
    return e.minimum(e.maximum(e.mul(e.mul(series, e.exp(e.neg(square))), e.mul(x, 2 / math.sqrt(math.pi))), -1), 1)


def _has_sign(x: Node) -> Node:
    return e.or_(e.less(x, 0), e.less(e.div(1, x), 0))


@rule(e.atan2)
def _atan2(node: Node, y: Node, x: Node) -> Node:
    y, x = _wide(y), _wide(x)
    low, high = e.minimum(e.abs_(x), e.abs_(y)), e.maximum(e.abs_(x), e.abs_(y))
    slope = e.select(e.equal(low, high), e.convert(e.less(0, high), x.dtype), e.div(low, high))
    angle = cast(op("Atan", TensorType(float32, node.shape), cast(slope, float32)), x.dtype)
    if x.dtype is float64:  # add the angle that is left, which is too small to differ from its tangent
        sine, cosine = e.sin(angle), e.cos(angle)
        angle = e.add(angle, e.div(e.sub(e.mul(slope, cosine), sine), e.add(cosine, e.mul(slope, sine))))
    angle = e.select(e.less(e.abs_(x), e.abs_(y)), e.sub(math.pi / 2, angle), angle)
    angle = e.select(_has_sign(x), e.sub(math.pi, angle), angle)
    return e.convert(e.select(_has_sign(y), e.neg(angle), angle), node.dtype)


def _unsigned(x: Node) -> Node:
    return cast(x, DTYPES[f"uint{8 * x.dtype.bytes}"])


@rule(e.shift_left, e.shift_right)
def _shift(node: Node, x: Node, count: Node) -> Node:
    """ONNX shifts only unsigned integers. A negative number goes right as its complement does."""
    if node.op is e.shift_right and x.dtype.kind == "int":
        sign = e.neg(e.convert(e.less(x, 0), x.dtype))
        return e.xor(cast(e.shift_right(_unsigned(e.xor(x, sign)), _unsigned(count)), x.dtype), sign)
    bits, count = map(_unsigned, _unrepeated(node, (x, e.and_(count, 8 * x.dtype.bytes - 1))))
    direction = "LEFT" if node.op is e.shift_left else "RIGHT"
    return cast(op("BitShift", TensorType(bits.dtype, node.shape), bits, count, direction=direction), x.dtype)


def _overshot(rest: Node, divisor: Node) -> Node:
    """Whether the quotient that left this remainder was rounded up."""
    return e.and_(e.not_equal(rest, 0), e.xor(e.less(rest, 0), e.less(divisor, 0)))


@rule(e.floor_div)
def _floor_div(node: Node, a: Node, b: Node) -> Node:
    if node.dtype.is_float:
        return floor_of_quotient(a, b)
    if not (b.bounds and b.bounds[0] > 0):  # a processor traps on a division by zero, and on one that overflows
        odd = e.equal(b, 0) if b.dtype.kind == "uint" else e.less_equal(_unsigned(e.add(b, 1)), 1)
        return e.select(odd, e.mul(a, b), _floored(a, e.select(odd, 1, b)))
    return _floored(a, b)


def _floored(a: Node, b: Node) -> Node:
    quotient = op("Div", a.type, a, b)
    if a.dtype.kind == "uint":
        return quotient
    return e.sub(quotient, e.convert(_overshot(e.sub(a, e.mul(quotient, b)), b), a.dtype))


@rule(e.mod)
def _mod(node: Node, a: Node, b: Node) -> Node:
    if node.dtype.is_integer:
        return e.select(e.equal(b, 0), 0, e.sub(a, e.mul(e.floor_div(a, b), b)))
    a, b = _wide(a), _wide(b)
    rest = op("Mod", a.type, a, b, fmod=1)
    return e.convert(e.select(_overshot(rest, b), e.add(rest, b), rest), node.dtype)


@rule(e.chain_mul, e.chain_div)
def _chain(node: Node, g: Node, x: Node) -> Node:
    return e.select(e.equal(g, 0), 0, (e.mul if node.op is e.chain_mul else e.div)(g, x))


@rule(e.CONVERT)
def _convert(node: Node, x: Node, dtype: DType) -> Node:
    if not (x.dtype.is_float and dtype.is_integer):
        return cast(x, dtype)
    # Both limits are exact as floats, being powers of two or zero.
    x, (least, greatest) = _wide(x), dtype.limits
    too_high = e.less_equal(float(greatest + 1), x)
    inside = e.select(e.or_(too_high, e.not_equal(x, x)), 0, e.maximum(x, float(least)))
    return e.select(too_high, greatest, cast(inside, dtype))


@rule(e.BITCAST)
def _bitcast(node: Node, x: Node, dtype: DType) -> Node:
    return cast(x, dtype) if x.dtype.is_integer and dtype.is_integer else op("BitCast", node.type, x, to=dtype)
