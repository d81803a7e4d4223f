"""The meaning of the arithmetic and comparison operators."""

from __future__ import annotations

import numpy as np

from tensorlang.diagnostics.limits import RANK
from tensorlang.elaborate import limits, numbers
from tensorlang.elaborate.numbers import elementwise
from tensorlang.elaborate.values import Sizes, Value, Weak, describe, single
from tensorlang.ir import Node, Polynomial, Size, current_origin, param, refuse, show_shape
from tensorlang.ir.ops import checks
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.products import dot
from tensorlang.ir.ops.views import filled_with, full, reshape
from tensorlang.ir.sizes import exact_quotient
from tensorlang.ir.sizes import known as known_shape
from tensorlang.ir.types import boolean

_PRIMITIVES = {
    "+": e.add, "-": e.sub, "*": e.mul, "/": e.div, "%": e.mod,
    "==": e.equal, "!=": e.not_equal, "<": e.less, "<=": e.less_equal, ">": e.less, ">=": e.less_equal,
}  # fmt: skip
_MOST_FACTORS = 4  # beyond this, rounding in the products could exceed that of `pow`


def binary(operator: str, a: Value, b: Value) -> Value:
    if not (numbers.is_tensor(a) and numbers.is_tensor(b)):
        return _on_other_values(operator, a, b)
    if operator == "**":
        return power(a, b)
    if operator == "@":
        return matmul(a, b)
    if operator == "/" and isinstance(a, Polynomial) and isinstance(b, int | Polynomial):
        return exact_quotient(a, b) or elementwise(e.div, a, b)
    if operator[0] in "<>" and boolean in (numbers.type_of(a).dtype, numbers.type_of(b).dtype):
        refuse(f"`{operator}` compares numbers, not bool", "join comparisons with `&&`, as in `0 < x && x < 5`", "type")
    return elementwise(_PRIMITIVES[operator], *((b, a) if operator[0] == ">" else (a, b)))


def _on_other_values(operator: str, a: Value, b: Value) -> Value:
    if operator in ("==", "!="):
        return _same(a, b) == (operator == "==")
    if operator == "+" and isinstance(a, str) and isinstance(b, str):
        limits.check_characters(len(a) + len(b))
        return a + b
    if operator == "+" and isinstance(a, tuple) and isinstance(b, tuple):
        joined = limits.bounded(a + b)
        return Sizes(numbers.sizes(joined)) if Sizes in (type(a), type(b)) else joined
    for value in (a, b):
        if not isinstance(value, str | tuple):
            numbers.type_of(value)
    hint = "a tensor is written `[1, 2]`, and `+` joins two lists or two shapes"
    if isinstance(a, str) or isinstance(b, str):
        hint = 'give `print` several values: `print("loss", loss)`'
    refuse(f"cannot apply `{operator}` to {describe(a)} and {describe(b)}", hint, "type")


def _same(a: Value, b: Value) -> bool:
    a, b = (numbers.compile_time(value, "what is compared here") for value in (a, b))
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    return bool(a == b)


def power(base: Value, exponent: Value) -> Value:
    base, exponent = single(base), single(exponent)
    if isinstance(base, Polynomial) and type(exponent) is int and 0 < exponent <= RANK:
        return _product(base, exponent)
    if all(type(value) in (int, float, Weak) for value in (base, exponent)):
        return elementwise(e.pow_, base, exponent)
    x, y = numbers.unified([base, exponent])
    known = filled_with(y) if y.rank == 0 else None
    if x.dtype.is_integer:
        result = _integer_power(x, y, known)
    elif x.dtype is boolean or not known or abs(known) not in (0.5, *range(1, _MOST_FACTORS + 1)) or known < -1:
        result = elementwise(e.pow_, x, y)
    else:
        wide = e.convert(x, x.dtype.wide)
        result = e.sqrt(wide) if abs(known) == 0.5 else _product(wide, int(abs(known)))
        result = e.convert(e.div(1, result) if known < 0 else result, x.dtype)
    return numbers.keeping_probe(result, [base, exponent])


def _product(x: Value, count: int) -> Value:
    """`x` times itself, by repeated squaring."""
    result = x
    for bit in bin(count)[3:]:
        result = elementwise(e.mul, result, result)
        result = elementwise(e.mul, result, x) if bit == "1" else result
    return result


def _integer_power(x: Node, y: Node, known: int | None) -> Node:
    if known is not None and known >= 0:
        return numbers.tensor(_product(x, known)) if known else full(x.type, 1)
    if known is not None:
        refuse("an integer cannot be raised to a negative integer power", "convert it with `float32(...)`", "type")
    y = checks.require(y, e.less_equal(0, y), ["an integer cannot be raised to the negative power ", y])
    result = full(x.type, 1)
    for bit in range(max(1, (y.bounds or y.dtype.limits)[1].bit_length())):
        result = e.select(e.equal(e.and_(e.shift_right(y, bit), 1), 1), e.mul(result, x), result)
        x = e.mul(x, x)
    return result


def _product_hint(a: Node, b: Node, inner: Size) -> str:
    if (origin := current_origin()) and origin.span.source.library:
        return f"this takes {inner} values along its input's last axis; change the input, or the layer's `inputs`"
    if a.rank == b.rank == 2 and (a.shape[1] == b.shape[1] or a.shape[0] == b.shape[0]):
        return f"transpose one side: `{'a @ b.transposed()' if a.shape[1] == b.shape[1] else 'a.transposed() @ b'}`"
    return f"the left side's last axis must have size {inner}; `*` multiplies element by element"


def matmul(left: Value, right: Value) -> Value:
    """NumPy's `@`, as one contraction."""
    left, right = single(left), single(right)
    weak = isinstance(left, Weak) and isinstance(right, Weak)
    a, b = [param(numbers.type_of(x)) for x in (left, right)] if weak else numbers.unified([left, right])
    shapes = f"cannot multiply {show_shape(a.shape)} by {show_shape(b.shape)}"
    if a.dtype is boolean:
        refuse("`@` multiplies numbers, not bool", "convert with `int32(...)` or `float32(...)`", "type")
    if not a.rank or not b.rank:
        refuse(f"{shapes}: `@` takes no scalars", "scale with `*`", "shape")
    if (inner := a.shape[-1]) != (other := b.shape[-min(2, b.rank)]):
        refuse(f"{shapes}: {inner} is not {other}", _product_hint(a, b, other), "shape")
    # A batch axis is labelled by its distance from the end; rows are 0, the inner axis 1 and columns 2.
    first, second = (dict(zip(range(2 - x.rank, 0), x.shape)) for x in (a, b))
    for label in first.keys() & second.keys():
        if first[label] != second[label]:
            if 1 not in (first[label], second[label]):
                refuse(f"{shapes}: the batch size {first[label]} is not {second[label]}", kind="shape")
            del (first if first[label] == 1 else second)[label]
    if weak:
        exact = a.dtype is b.dtype and a.dtype.is_integer
        factors = [x.array if exact else numbers.floats(x) for x in (left, right)]
        batch = [*(first | second).values(), *a.shape[-2:-1], *(b.shape[-1:] if b.rank > 1 else ())]
        limits.check_weak_shape(known_shape(batch))
        with np.errstate(all="ignore"):
            return numbers.weak(np.asarray(factors[0] @ factors[1], factors[0].dtype))
    rows, columns = [0] * (a.rank > 1), [2] * (b.rank > 1)
    labels = [*first, *rows, 1], [*second, 1, *columns], [*sorted(first | second), *rows, *columns]
    result = dot(reshape(a, (*first.values(), *a.shape[-2:])), reshape(b, (*second.values(), *b.shape[-2:])), labels)
    return numbers.keeping_probe(result, [left, right])
