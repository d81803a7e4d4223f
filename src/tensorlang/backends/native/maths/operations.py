"""The code for each element-wise primitive, by its name and the kind of its operands."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from tensorlang.backends.native.llvm import I1, Code, Value
from tensorlang.backends.native.maths import avx512, exponential, logarithm, trigonometry
from tensorlang.backends.native.maths.conversion import bitcast, convert
from tensorlang.backends.native.maths.division import divide_floats, divide_integers
from tensorlang.backends.native.maths.floats import (
    as_bits,
    as_float,
    at_least,
    at_most,
    is_constant,
    is_nan,
    magnitude,
    to_whole,
)
from tensorlang.backends.native.maths.lanes import out_of_line
from tensorlang.backends.native.maths.storage import round_to
from tensorlang.ir.types import DType

Rule: TypeAlias = Callable[..., Value]


def _extreme(name: str, bound: Rule) -> Rule:
    def rule(a: Value, b: Value) -> Value:
        code = a.code
        if code.target.is_arm:
            return bound(a, b)
        # x86 passes on the NaN of one operand only. LLVM drops the test of the other where that is a constant.
        x, limit = (b, a) if is_constant(a) else (a, b)
        if code.target.has_avx512 and x.type.bits * x.type.lanes >= 512 and not is_constant(limit):
            return code.select(code.compare("ord", limit, 0), avx512.extreme(name, limit, x), limit)  # as a mask
        bits = as_bits(bound(x, limit))
        return as_float(bits | code.cast("sext", is_nan(limit), bits.type))  # all ones is a NaN

    return rule


def _inline_if_single(function: Rule) -> Rule:
    return lambda x: function(x) if x.type.bits == 32 else out_of_line(function, x)


def _intrinsic(name: str) -> Rule:
    return lambda first, *others: first.code.intrinsic(name, first, *others)


def _shift(opcode: str) -> Rule:
    return lambda x, count: x.code.binary(opcode, x, count & (x.type.bits - 1))


_COMMON: dict[str, Rule] = {
    "neg": operator.neg,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "equal": lambda a, b: a.eq(b),
    "not_equal": lambda a, b: a.ne(b),
    "select": lambda condition, a, b: a.code.select(condition, a, b),
}

_FLOAT: dict[str, Rule] = _COMMON | {
    "abs": magnitude,
    "floor": partial(to_whole, how="floor"),
    "ceil": partial(to_whole, how="ceil"),
    "trunc": partial(to_whole, how="trunc"),
    "round": partial(to_whole, how="roundeven"),
    "sqrt": _intrinsic("sqrt"),
    "exp": exponential.exp,
    "expm1": exponential.expm1,
    "tanh": exponential.tanh,
    "sigmoid": exponential.sigmoid,
    "erf": partial(out_of_line, exponential.erf),
    "log": logarithm.log,
    "log1p": logarithm.log1p,
    "pow": partial(out_of_line, logarithm.power),
    "sin": _inline_if_single(trigonometry.sin),
    "cos": _inline_if_single(trigonometry.cos),
    "atan2": partial(out_of_line, trigonometry.atan2),
    "div": operator.truediv,
    "floor_div": lambda a, b: divide_floats(a, b)[0],
    "mod": lambda a, b: divide_floats(a, b)[1],
    "max": _extreme("max", at_least),
    "min": _extreme("min", at_most),
    "less": operator.lt,
    "less_equal": operator.le,
    "chain_mul": lambda g, x: g.code.select(g.ne(0), g * x, 0),
    "chain_div": lambda g, x: g.code.select(g.ne(0), g / x, 0),
    "stop_gradient": lambda x: x,
}

_BITS: dict[str, Rule] = _COMMON | {
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def _integer_rules(signed: bool) -> dict[str, Rule]:
    sign = "s" if signed else "u"
    return _BITS | {
        "abs": lambda x: x.code.intrinsic("abs", x, x.code.constant(I1, 0)) if signed else x,
        "floor_div": lambda a, b: divide_integers(a, b, signed)[0],
        "mod": lambda a, b: divide_integers(a, b, signed)[1],
        "max": _intrinsic(f"{sign}max"),
        "min": _intrinsic(f"{sign}min"),
        "less": lambda a, b: a.code.compare(f"{sign}lt", a, b),
        "less_equal": lambda a, b: a.code.compare(f"{sign}le", a, b),
        "shift_left": _shift("shl"),
        "shift_right": _shift("ashr" if signed else "lshr"),
    }


_RULES = {"float": _FLOAT, "bool": _BITS, "int": _integer_rules(signed=True), "uint": _integer_rules(signed=False)}
_EXACT = {"neg", "abs", "floor", "ceil", "trunc", "round", "max", "min", "select", "stop_gradient"}
"""These give a value that their operands' type can hold, so a half type needs no rounding after them."""


def apply(code: Code, op: str, operands: Sequence[Value], given: DType, gives: DType) -> Value:
    """The primitive `op` of operands with one lane count, the last of which is a `given`.

    No value in a lane traps or gives poison. Some operations branch, and so end in a later block than they began.
    """
    operands = [Value(code, x.type, x.name) for x in operands]  # a constant may have been made for another function
    if op == "convert":
        return convert(operands[0], given, gives)
    if op == "bitcast":
        return bitcast(operands[0], given, gives)
    result = _RULES[given.kind][op](*operands)
    return result if op in _EXACT else round_to(gives, result)
