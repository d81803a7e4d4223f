"""How the element-wise primitives are written."""

from __future__ import annotations

from collections.abc import Iterable

from tensorlang.ir import CONSTANT, Node, Op
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops import views
from tensorlang.ir.ops.checks import REQUIRE
from tensorlang.ir.ops.products import DOT
from tensorlang.ir.ops.reductions import REDUCE
from tensorlang.ir.ops.views import filled_with, is_finite
from tensorlang.ir.types import boolean, uint64
from tensorlang.syntax.expressions import POWERS
from tensorlang.views.source.helpers import STREAM_STEP
from tensorlang.views.source.layout import UNARY, Phrase, tight
from tensorlang.views.source.values import Values, binary, call, keyword, unbroadcast

OPERATORS: dict[Op, str] = {
    e.add: "+", e.sub: "-", e.mul: "*", e.div: "/", e.mod: "%", e.pow_: "**",
    e.equal: "==", e.not_equal: "!=", e.less: "<", e.less_equal: "<=",
}  # fmt: skip
_LOGIC: dict[Op, str] = {e.and_: "&&", e.or_: "||", e.xor: "!="}
_FUNCTIONS: dict[Op, str] = {
    e.sigmoid: "nn.sigmoid", e.floor_div: "floorDiv", e.chain_mul: "chainMul", e.chain_div: "chainDiv",
    e.not_: "bitwiseNot", e.and_: "bitwiseAnd", e.or_: "bitwiseOr", e.xor: "bitwiseXor",
    e.shift_left: "shiftLeft", e.shift_right: "shiftRight",
}  # fmt: skip
"""The others have their own names."""
_WITHOUT_POLES = (
    *(e.add, e.sub, e.mul, e.neg, e.chain_mul, e.sin, e.cos, e.tanh, e.sigmoid, e.erf, e.abs_, DOT, REDUCE),
    *(views.BROADCAST, views.RESHAPE, views.TRANSPOSE),
)


def ordinary_nodes(nodes: Iterable[Node], inputs: Iterable[Node]) -> set[Node]:
    """What is finite while the inputs are, and has no zeros that stand for "not selected".

    The chain rule's product of two such values is the ordinary one.
    """
    found = set(inputs)
    for node in nodes:
        scales = node.op is e.div and filled_with(node.args[1]) and node.args[0] in found
        if scales or is_finite(node) or (node.op in _WITHOUT_POLES and found.issuperset(node.args)):
            found.add(node)
    return found


def elementwise(node: Node, values: Values, ordinary: bool) -> Phrase:
    op, args = node.op, unbroadcast(node.args)
    if op is e.select:
        return _select(args, values)
    if op in (e.CONVERT, e.BITCAST):
        if op is e.BITCAST and (node.dtype.is_float or args[0].dtype.is_float):
            return call("tf.Bitcast", values[args[0]], keyword("type", node.dtype.name))
        return call(node.dtype.name, values[args[0]])
    if op is e.neg or (op is e.not_ and node.dtype is boolean):
        return Phrase(["-" if op is e.neg else "!", tight(values[args[0]], UNARY + 1)], UNARY)
    if op is e.add and node.dtype is uint64 and filled_with(args[1]) == STREAM_STEP:
        return call("advanced", values[args[0]])
    if op is e.add and (doubled := _doubled(node, values)):
        return doubled
    op = e.mul if op is e.chain_mul and ordinary else op
    phrases = _operands(op, args, values)
    if not (operator := OPERATORS.get(op) or (node.dtype is boolean and _LOGIC.get(op))):
        return call(_FUNCTIONS.get(op, op.name), *phrases)
    a, b = phrases
    if op is e.mul and args[1].op is CONSTANT:
        a, b = b, a
    elif operator[0] == "<" and args[0].op is CONSTANT:
        a, operator, b = b, operator.replace("<", ">"), a
    elif op in (e.add, e.mul) and a.power > b.power == POWERS[operator] and args[0].op is not CONSTANT:
        a, b = b, a  # `a * (b * c)` is `b * c * a`, to the last bit
    return binary(a, operator, b)


def _doubled(node: Node, values: Values) -> Phrase | None:
    """`x + x` as `2 * x`. The terms of a gradient have no order of their own, so there `x + 1 + x` is `2 * x + 1`."""
    x, other = node.args
    twice = binary(Phrase(["2"]), "*", values[x])
    if x is other:
        return twice
    if other.op is e.add and x in other.args and other.origin is node.origin:  # which two of the user's `+` are not
        return binary(twice, "+", values.weak(other.args[other.args[0] is x]))
    return None


def _operands(op: Op, args: list[Node], values: Values) -> list[Phrase]:
    phrases, last = values.mixed(args), args[-1]
    if op in (e.shift_left, e.shift_right):
        width = 8 * last.dtype.bytes
        if not (last.bounds and last.bounds[0] >= 0 and last.bounds[1] < width):
            phrases[1] = call("bitwiseAnd", values[last], str(width - 1))
    elif op in (e.floor_div, e.mod) and last.op is REQUIRE and last.attrs["message"] == ("integer division by zero",):
        # The operator makes this check itself, but would also make it in a lane of `vmap` that is masked.
        divisor = values[last.args[0]]
        masked = last.args[1].op is e.or_
        phrases[1] = call("where", binary(values[last], "==", Phrase(["0"])), "1", divisor) if masked else divisor
    return phrases


def _select(args: list[Node], values: Values) -> Phrase:
    test, a, b = args
    if test.op is e.less_equal and test.args[0] is b and filled_with(test.args[1]) == filled_with(a) == 0:
        return call("nn.relu", values[b])
    return call("where", values[test], *values.mixed([a, b]))
