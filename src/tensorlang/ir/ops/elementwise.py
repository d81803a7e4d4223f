"""Element-wise primitives. A node's operands have one shape and, but for a condition, one element type."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tensorlang.ir.node import CONSTANT, SMALL_CONSTANT, Bounds, Node, Op, constant
from tensorlang.ir.ops.views import BROADCAST, broadcast, broadcast_shapes, filled_with, is_finite, same_bounds, zeros
from tensorlang.ir.rules import Linear, Partials
from tensorlang.ir.types import Array, DType, TensorType, boolean

Operand: TypeAlias = Node | int | float

FLOATS = ("float",)
INTEGERS = ("int", "uint")
NUMBERS = FLOATS + INTEGERS
BITS = ("bool", *INTEGERS)
ANY = ("bool", *NUMBERS)

ELEMENTWISE: dict[str, Elementwise] = {}


class Elementwise(Op):
    """Calling one broadcasts its operands, and gives Python numbers the type of the last node among them."""

    def __init__(
        self,
        name: str,
        kinds: tuple[str, ...],
        evaluate: Callable[..., Any],
        *,
        gives: DType | None = None,
        commutes: bool = False,
        simplify: Callable[..., Node | None] | None = None,
        bounds: Callable[..., Bounds | None] | None = None,
    ) -> None:
        super().__init__(name, self._infer, evaluate, simplify, bounds, elementwise=True)
        self.batch = lambda _, *args, **attrs: self(*args, **attrs)  # broadcasting repeats what has no lanes
        self.kinds = kinds
        self.gives = gives
        self.commutes = commutes
        ELEMENTWISE[name] = self

    def _infer(self, *args: Node, dtype: DType | None = None) -> TensorType:
        values = args[1:] if self is select else args
        given = values[0].dtype
        assert given.kind in self.kinds and all(v.dtype is given for v in values), f"{self} of {args}"
        return TensorType(dtype or self.gives or given, args[0].shape)

    def __call__(self, *operands: Operand, **attrs: Any) -> Node:
        dtype = [x for x in operands if isinstance(x, Node)][-1].dtype
        args = [x if isinstance(x, Node) else constant(x, dtype) for x in operands]
        shape = args[0].shape
        if any(x.shape != shape or x.op is BROADCAST for x in args):
            # Work on the least shape that tells the elements apart, and repeat the result.
            shape = broadcast_shapes(*(x.shape for x in args))
            args = [x.args[0] if x.op is BROADCAST else x for x in args]
            least = broadcast_shapes(*(x.shape for x in args))
            args = [_spread(x, least) if all(a.op is CONSTANT for a in args) else broadcast(x, least) for x in args]
        if self.commutes:
            args.sort(key=lambda x: (x.op is CONSTANT or filled_with(x) is not None, x.serial))
        return broadcast(super().__call__(*args, **attrs), shape)


def _spread(x: Node, shape: tuple[Any, ...]) -> Node:
    """A constant in `shape`, written out if the factory would then fold it."""
    if x.shape == shape or math.prod(shape) > SMALL_CONSTANT:
        return broadcast(x, shape)
    return constant(np.broadcast_to(x.attrs["value"], shape))


def _unless(unit: int, kinds: tuple[str, ...]) -> Callable[[Node, Node], Node | None]:
    """The rule that a right operand of `unit` changes nothing, for the kinds where that is exact."""
    return lambda a, b: a if a.dtype.kind in kinds and filled_with(b) == unit else None


def _corners(combine: Callable[[int, int], int]) -> Callable[[Node, Node], Bounds | None]:
    def bounds(a: Node, b: Node) -> Bounds | None:
        corners = [combine(x, y) for x in a.bounds or a.dtype.limits for y in b.bounds or b.dtype.limits]
        return min(corners), max(corners)

    return bounds


def _positive(x: Node) -> bool:
    return x.bounds is not None and x.bounds[0] > 0


def _in_float64(function: Callable[..., Any]) -> Callable[..., Any]:
    """Round once, from a more precise result."""
    return lambda *arrays: function(*(array.astype(np.float64) for array in arrays))


def _sigmoid(x: Array) -> Array:
    small = np.exp(-abs(x))
    return np.asarray(np.where(x < 0, small, 1) / (1 + small))


def _convert(x: Array, dtype: DType) -> Array:
    if x.dtype.kind in "biu" or not dtype.is_integer:  # NumPy does not count bfloat16 among its floats
        return x
    least, greatest = dtype.limits
    x = np.trunc(np.nan_to_num(x.astype(np.float64)))
    high = x >= float(greatest + 1)
    inside = np.where(high, 0, np.maximum(x, least)).astype(dtype.numpy)
    return np.where(high, dtype.numpy.type(greatest), inside)


def _simplify_select(condition: Node, a: Node, b: Node) -> Node | None:
    choice = filled_with(condition)
    return a if a is b or choice else None if choice is None else b


def _simplify_logic(absorbing: bool) -> Callable[[Node, Node], Node | None]:
    def simplify(a: Node, b: Node) -> Node | None:
        if a.dtype is not boolean or (value := filled_with(b)) is None:
            return a if a is b else None
        return b if value == absorbing else a

    return simplify


def _shift(function: np.ufunc) -> Callable[[Array, Array], Any]:
    return lambda x, count: function(x, count & (8 * x.itemsize - 1))


neg = Elementwise("neg", NUMBERS, np.negative, simplify=lambda x: x.args[0] if x.op.name == "neg" else None)
abs_ = Elementwise("abs", NUMBERS, np.abs)
floor = Elementwise("floor", FLOATS, np.floor)
ceil = Elementwise("ceil", FLOATS, np.ceil)
trunc = Elementwise("trunc", FLOATS, np.trunc)
round_ = Elementwise("round", FLOATS, np.rint)
sqrt = Elementwise("sqrt", FLOATS, np.sqrt)
exp = Elementwise("exp", FLOATS, _in_float64(np.exp))
expm1 = Elementwise("expm1", FLOATS, _in_float64(np.expm1))
log = Elementwise("log", FLOATS, _in_float64(np.log))
log1p = Elementwise("log1p", FLOATS, _in_float64(np.log1p))
sin = Elementwise("sin", FLOATS, _in_float64(np.sin))
cos = Elementwise("cos", FLOATS, _in_float64(np.cos))
tanh = Elementwise("tanh", FLOATS, _in_float64(np.tanh))
sigmoid = Elementwise("sigmoid", FLOATS, _in_float64(_sigmoid))
erf = Elementwise("erf", FLOATS, np.vectorize(math.erf, [np.float64]))
atan2 = Elementwise("atan2", FLOATS, _in_float64(np.arctan2))
pow_ = Elementwise("pow", FLOATS, _in_float64(np.power))

add = Elementwise("add", NUMBERS, np.add, commutes=True, simplify=_unless(0, INTEGERS), bounds=_corners(int.__add__))
sub = Elementwise("sub", NUMBERS, np.subtract, simplify=_unless(0, INTEGERS), bounds=_corners(int.__sub__))
mul = Elementwise(
    "mul", NUMBERS, np.multiply, commutes=True, simplify=_unless(1, NUMBERS), bounds=_corners(int.__mul__)
)
div = Elementwise("div", FLOATS, np.divide, simplify=_unless(1, FLOATS))
# An integer divisor of zero gives zero here. `checks.nonzero` is what makes it an error.
floor_div = Elementwise(
    "floor_div",
    NUMBERS,
    np.floor_divide,
    bounds=lambda a, b: _corners(int.__floordiv__)(a, b) if _positive(b) else None,
)
mod = Elementwise("mod", NUMBERS, np.mod, bounds=lambda a, b: (0, b.bounds[1] - 1) if _positive(b) else None)
maximum = Elementwise("max", NUMBERS, np.maximum, commutes=True, bounds=_corners(max))
minimum = Elementwise("min", NUMBERS, np.minimum, commutes=True, bounds=_corners(min))

not_ = Elementwise("not", BITS, np.invert)
and_ = Elementwise("and", BITS, np.bitwise_and, commutes=True, simplify=_simplify_logic(False))
or_ = Elementwise("or", BITS, np.bitwise_or, commutes=True, simplify=_simplify_logic(True))
xor = Elementwise("xor", BITS, np.bitwise_xor, commutes=True)
# The count is taken modulo the width. A signed right shift keeps the sign.
shift_left = Elementwise("shift_left", INTEGERS, _shift(np.left_shift))
shift_right = Elementwise("shift_right", INTEGERS, _shift(np.right_shift))

equal = Elementwise("equal", ANY, np.equal, gives=boolean, commutes=True)
not_equal = Elementwise("not_equal", ANY, np.not_equal, gives=boolean, commutes=True)
less = Elementwise("less", NUMBERS, np.less, gives=boolean)
less_equal = Elementwise("less_equal", NUMBERS, np.less_equal, gives=boolean)
select = Elementwise("select", ANY, np.where, simplify=_simplify_select)

# The chain rule's product and quotient: a zero first operand gives zero, even against NaN or infinity.
chain_mul = Elementwise("chain_mul", FLOATS, lambda g, x: np.where(g == 0, 0, g * x))
chain_div = Elementwise("chain_div", FLOATS, lambda g, x: np.where(g == 0, 0, g / x))
stop_gradient = Elementwise("stop_gradient", FLOATS, lambda x: x)

CONVERT = Elementwise(
    "convert", ANY, _convert, simplify=lambda x, dtype: x if x.dtype is dtype else None, bounds=same_bounds
)
BITCAST = Elementwise("bitcast", NUMBERS, lambda x, dtype: x.view(dtype.numpy))


def convert(x: Node, dtype: DType) -> Node:
    """Integers wrap; a float becomes an integer by truncating and saturating, with NaN as 0."""
    return CONVERT(x, dtype=dtype)


def bitcast(x: Node, dtype: DType) -> Node:
    """The same bits, as another type of the same width."""
    assert dtype.bytes == x.dtype.bytes
    return BITCAST(x, dtype=dtype)


def times(g: Node, factor: Node) -> Node:
    """The chain rule's product, as a plain one where the two cannot differ."""
    gradient = filled_with(g)
    if gradient == 0:
        return zeros(TensorType(g.dtype, broadcast_shapes(g.shape, factor.shape)))
    return mul(g, factor) if gradient is not None or is_finite(factor) else chain_mul(g, factor)


def over(g: Node, divisor: Node) -> Node:
    """The chain rule's quotient, with as few divisions as the operands' repetitions allow."""
    known = filled_with(divisor)
    if filled_with(g) or (known and not math.isnan(known)):
        return div(g, divisor)
    # Half precision has too little range for a reciprocal.
    if divisor.op is BROADCAST and g.dtype is g.dtype.wide:
        least = divisor.args[0].shape
        if broadcast_shapes((g.args[0] if g.op is BROADCAST else g).shape, least) != least:
            return times(g, div(1, divisor))
    return chain_div(g, divisor)


def _times_gradient(g: Node, gradient: Node) -> Node:
    """The product of two gradients, where a zero in either wins. It differentiates as an ordinary product."""
    if is_finite(g):
        return times(g, gradient)
    return times(select(or_(not_equal(gradient, 0), less(abs_(g), math.inf)), g, 0), gradient)


def _by_divisor(g: Node, out: Node, a: Node, b: Node) -> Node:
    # A repeated divisor's gradient is summed first and divided afterwards, and so needs no large division.
    return neg(chain_div(times(over(g, b), a), b) if b.op is BROADCAST else over(times(g, out), b))


def _by_base(g: Node, out: Node, a: Node, b: Node) -> Node:
    lower = sub(b, 1)
    return times(g, times(b, a if filled_with(lower) == 1 else pow_(a, lower)))


def _share(g: Node, wins: Node, a: Node, b: Node) -> Node:
    return select(wins, g, select(equal(a, b), mul(g, 0.5), 0))


def _squared_norm(a: Node, b: Node) -> Node:
    return add(mul(a, a), mul(b, b))


neg.derivative = Partials(lambda g, *_: neg(g))
abs_.derivative = Partials(lambda g, out, x: select(less(0, x), g, select(less(x, 0), neg(g), 0)))
sqrt.derivative = Partials(lambda g, out, x: over(mul(g, 0.5), out))
exp.derivative = Partials(lambda g, out, x: times(g, out))
expm1.derivative = Partials(lambda g, out, x: times(g, exp(x)))
log.derivative = Partials(lambda g, out, x: over(g, x))
log1p.derivative = Partials(lambda g, out, x: over(g, add(x, 1)))
sin.derivative = Partials(lambda g, out, x: times(g, cos(x)))
cos.derivative = Partials(lambda g, out, x: neg(times(g, sin(x))))
tanh.derivative = Partials(lambda g, out, x: times(g, sub(1, mul(out, out))))
sigmoid.derivative = Partials(lambda g, out, x: times(g, mul(out, sub(1, out))))
erf.derivative = Partials(lambda g, out, x: times(g, mul(exp(neg(mul(x, x))), 2 / math.sqrt(math.pi))))
atan2.derivative = Partials(
    lambda g, out, y, x: over(times(g, x), _squared_norm(x, y)),
    lambda g, out, y, x: neg(over(times(g, y), _squared_norm(x, y))),
)
pow_.derivative = Partials(_by_base, lambda g, out, a, b: times(g, times(out, log(a))))
add.derivative = Partials(lambda g, *_: g, lambda g, *_: g)
sub.derivative = Partials(lambda g, *_: g, lambda g, *_: neg(g))
mul.derivative = Partials(lambda g, out, a, b: times(g, b), lambda g, out, a, b: times(g, a))
div.derivative = Partials(lambda g, out, a, b: over(g, b), _by_divisor)
mod.derivative = Partials(lambda g, *_: g, lambda g, out, a, b: neg(times(g, floor_div(a, b))))
maximum.derivative = Partials(
    lambda g, out, a, b: _share(g, less(b, a), a, b), lambda g, out, a, b: _share(g, less(a, b), a, b)
)
minimum.derivative = Partials(
    lambda g, out, a, b: _share(g, less(a, b), a, b), lambda g, out, a, b: _share(g, less(b, a), a, b)
)
select.derivative = Partials(None, lambda g, out, c, *_: select(c, g, 0), lambda g, out, c, *_: select(c, 0, g))
chain_mul.derivative = Partials(lambda g, out, a, b: times(g, b), lambda g, out, a, b: _times_gradient(g, a))
chain_div.derivative = Partials(
    lambda g, out, a, b: over(g, b), lambda g, out, a, b: neg(over(_times_gradient(g, out), b))
)
CONVERT.derivative = Linear(lambda g, _, x, dtype: convert(g, x.dtype))
