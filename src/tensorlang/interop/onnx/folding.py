"""The values of the tensors that a model computes from constants and shapes alone.

Where a shape has named sizes, the result is an array of objects: integers and polynomials.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlang.diagnostics import RunError
from tensorlang.elaborate import numbers
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.values import Unknowable, Value
from tensorlang.interop import NeedsValues
from tensorlang.ir import CONSTANT, PARAM, Array, Node, Polynomial, Program, Size, refuse, walk
from tensorlang.ir.node import evaluate
from tensorlang.ir.ops import checks, effects, views
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.sizes import exact_quotient


class _Undecided(Exception):
    """The result depends on what the named sizes stand for."""


def value_of(cx: Context, node: Node) -> Array | None:
    """A node's value, if that is known at compile time."""
    if (array := numbers.known_array(node)) is not None:
        return array
    nodes = walk([node])
    if any(used.op is PARAM for used in nodes):
        return None
    if any(used.op is views.SIZE or Polynomial in map(type, used.shape) for used in nodes):
        try:
            return _with_named_sizes(nodes)
        except _Undecided:
            return None
    try:
        return cx.host.run(Program((), (node,), {}, {}, effects.start()))[0]
    except RunError:
        return None  # it fails if and when it runs


def unknowns(node: Node) -> list[Node]:
    """The inputs, variables and counters that a node depends on."""
    return [used for used in walk([node]) if used.op is PARAM]


def numbers_of(cx: Context, node: Node, what: str) -> Value:
    """A scalar as a number, and another tensor as a flat list. It must be known at compile time."""
    if 0 in node.shape:
        return ()
    if (array := value_of(cx, node)) is not None:
        return array.item() if array.ndim == 0 else tuple(array.ravel().tolist())
    if numbers.awaits_run(node):
        raise Unknowable
    if params := unknowns(node):
        message = f"{what} must be known at compile time, but it depends on values that are computed at run time"
        raise NeedsValues(message, params, "give the model a constant for each input that decides a shape")
    refuse(f"{what} must be known at compile time, but it cannot be worked out", "give the named sizes as numbers")


def at_least(a: Size, b: Size) -> bool:
    """Whether `a >= b` whatever the names stand for."""
    gap = a - b
    return gap >= 0 if isinstance(gap, int) else all(factor > 0 for _, factor in gap.terms)


def _decided(true: bool, false: bool) -> bool:
    if not true and not false:
        raise _Undecided
    return true


def _less(a: Size, b: Size) -> bool:
    return _decided(at_least(b, a + 1), at_least(a, b))


def _equal(a: Size, b: Size) -> bool:
    return _decided(a == b, at_least(a, b + 1) or at_least(b, a + 1))


def _divided(a: Size, b: Size) -> tuple[Size, Size]:
    if isinstance(a, int) and isinstance(b, int) and b:
        return divmod(a, b)
    if (quotient := exact_quotient(a, b)) is None:
        raise _Undecided
    return quotient, 0


_ON_SIZES: dict[str, Callable[..., Any]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "neg": operator.neg,
    "floor_div": lambda a, b: _divided(a, b)[0], "mod": lambda a, b: _divided(a, b)[1],
    "max": lambda a, b: a if _decided(at_least(a, b), at_least(b, a)) else b,
    "min": lambda a, b: b if _decided(at_least(a, b), at_least(b, a)) else a,
    "abs": lambda a: -a if _less(a, 0) else a,
    "less": _less, "less_equal": lambda a, b: not _less(b, a),
    "equal": _equal, "not_equal": lambda a, b: not _equal(a, b),
}  # fmt: skip
_MOVES = ("reshape", "broadcast", "transpose", "reverse", "slice", "concat", "gather", "select")


def _with_named_sizes(nodes: Sequence[Node]) -> Array:
    """The value of the last of some nodes, which are in order."""
    values: dict[Node, Array] = {}
    for node in nodes:
        if Polynomial in map(type, node.shape):
            raise _Undecided
        value = np.asarray(_apply(node, [values[arg] for arg in node.args]))
        named = value.dtype == object and Polynomial in map(type, value.flat)
        values[node] = value if named else value.astype(node.dtype.numpy)
    return values[nodes[-1]]


def _apply(node: Node, args: list[Array]) -> Any:
    op, attrs = node.op, node.attrs
    if op in (views.SIZE, CONSTANT):
        return attrs["size" if op is views.SIZE else "value"]
    if op is checks.REQUIRE or (op is e.CONVERT and node.dtype.is_integer and args[0].dtype == object):
        return args[0]  # a size that is checked is a divisor, and an exact quotient holds for any
    if op.evaluate and all(arg.dtype != object for arg in args):
        return evaluate(op, args, attrs, node.type)
    if op.name in _ON_SIZES:
        return np.frompyfunc(_ON_SIZES[op.name], len(args), 1)(*(arg.astype(object) for arg in args))
    if op.name == "reduce" and attrs["combine"] in ("add", "mul"):
        return (np.sum if attrs["combine"] == "add" else np.prod)(args[0], attrs["axes"])
    if op.evaluate and op.name in _MOVES and (op.name != "gather" or all(arg.dtype != object for arg in args[1:])):
        return op.evaluate(*args, **attrs)
    raise _Undecided
