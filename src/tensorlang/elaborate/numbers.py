"""Weak numbers, the rules for mixing types, and the conversions between kinds of value."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorlang.diagnostics import CompileError
from tensorlang.elaborate.limits import check_bits, check_weak_shape
from tensorlang.elaborate.values import Probe, Sizes, Unknowable, Value, Weak, describe, mismatch, single
from tensorlang.ir import (
    CONSTANT,
    PARAM,
    Array,
    DType,
    Node,
    Polynomial,
    Shape,
    Size,
    TensorType,
    constant,
    known,
    refuse,
    walk,
)
from tensorlang.ir.node import check_shape
from tensorlang.ir.ops import checks
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.views import SIZE, broadcast, broadcast_shapes, concat, filled_with, reshape, size_value
from tensorlang.ir.sizes import show_shape
from tensorlang.ir.types import boolean, float32, float64, int32, int64

UNRUN = object()
"""What a parameter `holds` if it stands for a top-level result that checking did not compute."""

_WEAK = (int, float, Weak, Probe, Polynomial)
_EXACT: dict[str, Callable[..., Any]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "neg": operator.neg, "abs": abs,
    "floor_div": operator.floordiv, "mod": operator.mod, "max": max, "min": min, "pow": operator.pow,
    "equal": operator.eq, "not_equal": operator.ne, "less": operator.lt, "less_equal": operator.le,
}  # fmt: skip


def is_weak(value: Value) -> bool:
    return type(value) in _WEAK


def is_tensor(value: Value) -> bool:
    return type(value) in (Node, bool, *_WEAK)


def type_of(value: Value) -> TensorType:
    """The type that a tensor has, or would have on its own."""
    if isinstance(value, Node):
        return value.type
    if isinstance(value, Weak):
        return TensorType(int32 if value.array.dtype == object else float32, value.array.shape)
    if isinstance(value, Probe):
        return value.node.type
    if not is_tensor(value):
        mismatch("a tensor", value)
    return TensorType(boolean if isinstance(value, bool) else float32 if isinstance(value, float) else int32)


def _numbers(value: Value) -> Array:
    return value.array if isinstance(value, Weak) else np.array(value, float if isinstance(value, float) else object)


def floats(value: Value) -> Array:
    try:
        return _numbers(value).astype(np.float64)
    except OverflowError:
        refuse(f"{describe(value)} is too large for a float", kind="shape")


def weak(array: Array) -> Value:
    """Known numbers as a compile-time value."""
    if array.dtype == object:
        check_bits(max(map(int.bit_length, array.flat), default=0))
    if array.ndim == 0:
        return array.item()
    if array.dtype == bool:
        return constant(array)
    return Weak(array if array.dtype.kind == "f" else array.astype(object))


def tensor(value: Value, dtype: DType | None = None) -> Node:
    """A value as a node. If it is weak it takes `dtype`, or else its default."""
    value = single(value)
    if isinstance(value, Node):
        return value
    if isinstance(value, Sizes):
        return tensor(stacked(value), dtype or int32)
    natural = type_of(value).dtype
    if natural is boolean:
        return constant(value, boolean)
    dtype = dtype or natural
    if dtype is boolean or (natural.is_float and not dtype.is_float):
        refuse(f"{describe(value)} cannot become {dtype}", f"convert it with `{dtype}(...)`", "type")
    if isinstance(value, Probe):
        return e.convert(value.node, dtype)
    if isinstance(value, Polynomial):
        return size_value(value, dtype)
    if dtype.is_float:
        return constant(floats(value), dtype)
    for number in _numbers(value).flat:
        if not dtype.limits[0] <= number <= dtype.limits[1]:
            refuse(f"{describe(number)} does not fit in {dtype}", "use a wider type, such as `int64(...)`", "type")
    return constant(_numbers(value), dtype)


def conformed(value: Value, type: TensorType) -> Node | None:
    """`value` as a node of exactly this type, if it has the type or is weak and can take it."""
    value = single(value)
    if not is_tensor(value):
        return None
    own = type_of(value)
    if isinstance(value, Node) or own.dtype is boolean:
        fills = isinstance(value, bool) and type.dtype is boolean
        return broadcast(tensor(value), type.shape) if own == type or fills else None
    fits = len(own.shape) <= len(type.shape) and all(a in (1, b) for a, b in zip(own.shape[::-1], type.shape[::-1]))
    if fits and (type.dtype.is_float or (type.dtype.is_integer and own.dtype.is_integer)):
        return broadcast(tensor(value, type.dtype), type.shape)
    return None


def converted(value: Value, dtype: DType) -> Node:
    """What calling a type gives."""
    value = single(value)
    if is_weak(value) and not isinstance(value, Probe):
        exact = dtype.is_float or (dtype.is_integer and type_of(value).dtype.is_integer)
        value = tensor(value, dtype if exact else float64)
    node = tensor(value)
    return e.not_equal(node, 0) if dtype is boolean and node.dtype is not boolean else e.convert(node, dtype)


def unified(values: Sequence[Value], floating: bool = False) -> list[Node]:
    """Tensors in the one element type that mixing them gives. `floating` asks for a float."""
    values = [single(value) for value in values]
    dtypes = [type_of(value).dtype for value in values]
    strong = list(dict.fromkeys(dtype for dtype, value in zip(dtypes, values) if not is_weak(value)))
    if boolean in strong and (numbers := [dtype for dtype in dtypes if dtype is not boolean]):
        refuse(f"cannot mix bool with {numbers[0]}", f"convert the bool with `{numbers[0]}(...)`", "type")
    rivals = [dtype for dtype in strong if dtype.is_float] or strong or [int32]
    if len(rivals) > 1:
        wider = max(rivals, key=lambda dtype: dtype.bytes)
        refuse(f"cannot mix {rivals[0]} with {rivals[1]}", f"convert one of them, as in `{wider}(...)`", "type")
    dtype = rivals[0]
    if dtype.is_integer and (floating or float32 in dtypes):
        dtype = float32
    return [e.convert(tensor(value, dtype), dtype) for value in values]


def elementwise(op: e.Elementwise, *operands: Value) -> Value:
    """Apply a primitive by the language's rules: mixing, weak results, and checked integer division."""
    values = [single(value) for value in operands]
    all_weak = all(map(is_weak, values)) and "float" in op.kinds
    if all_weak and (folded := _fold(op, values)) is not None:
        return folded
    nodes = unified(values, floating=op.kinds == e.FLOATS)
    if (dtype := nodes[0].dtype).kind not in op.kinds:
        hint = "convert it with `int32(...)` or `float32(...)`" if dtype is boolean else None
        refuse(f"expected {'numbers' if 'float' in op.kinds else 'integers'}, found {dtype}", hint, "type")
    if op in (e.floor_div, e.mod) and dtype.is_integer:
        nodes[1] = checks.nonzero(nodes[1])
    _check_broadcast([node.shape for node in nodes])
    result = op(*nodes)
    if result.dtype is boolean and all(isinstance(value, bool) for value in values):
        return bool(filled_with(result))
    return keeping_probe(result, values)


def _check_broadcast(shapes: Sequence[Shape]) -> None:
    if len(set(filter(None, shapes))) > 1:
        try:
            broadcast_shapes(*shapes)
        except CompileError as error:
            hint = "sizes are matched from the last axis, and must be equal or 1; `x.expanded(at: ...)` adds an axis"
            refuse(error.message, hint, "shape")


def keeping_probe(result: Node, values: Sequence[Value]) -> Value:
    probing = all(map(is_weak, values)) and any(isinstance(value, Probe) for value in values)
    return Probe(result) if probing and result.dtype is not boolean else result


def _fold(op: e.Elementwise, values: Sequence[Value]) -> Value:
    kinds = set(map(type, values))
    if Probe in kinds:
        return None
    if Polynomial in kinds:
        algebra = kinds <= {int, Polynomial} and op in (e.add, e.sub, e.mul, e.neg)
        return _EXACT[op.name](*values) if algebra else None
    if Weak in kinds:
        _check_broadcast(shapes := [type_of(value).shape for value in values])
        check_weak_shape(known(broadcast_shapes(*shapes)))
    if kinds == {int} and op.name in _EXACT and op not in (e.floor_div, e.mod, e.pow_):  # the commonest case
        check_bits((result := _EXACT[op.name](*values)).bit_length())
        return result
    if op.name in _EXACT and all(type_of(value).dtype is int32 for value in values):
        right = _numbers(values[-1])
        if op in (e.floor_div, e.mod) and np.any(right == 0):
            return None
        if op is e.pow_:
            pairs = np.broadcast(_numbers(values[0]), right)
            check_bits(max((max(base.bit_length() - 1, 0) * count for base, count in pairs), default=0))
        if op is not e.pow_ or np.all(right >= 0):
            exact = np.frompyfunc(_EXACT[op.name], len(values), 1)(*map(_numbers, values))
            return weak(np.asarray(exact, bool if op.gives else object))
    assert op.evaluate
    with np.errstate(all="ignore"):
        return weak(np.asarray(op.evaluate(*map(floats, values))))


def rearranged(value: Value, change: Callable[[Node], Node]) -> Value:
    """`change`, which only moves elements, applied so that a weak value stays weak where the result is known."""
    value = single(value)
    if type(value) in (int, float, Weak) and np.all(abs(_numbers(value)) < 2**63):
        result = change(tensor(value, float64 if type_of(value).dtype.is_float else int64))
        if (array := known_array(result)) is not None:
            return weak(array)
    return keeping_probe(change(tensor(value)), [value])


def stacked(entries: Sequence[Value]) -> Value:
    """The tensor `[a, b, ...]`."""
    entries = [single(entry) for entry in entries]
    shapes = list(dict.fromkeys(type_of(entry).shape for entry in entries))
    if len(shapes) > 1:
        refuse(
            f"a tensor's entries must have one shape, not {show_shape(shapes[0])} and {show_shape(shapes[1])}",
            "make the rows equally long, or use a list: `{a, b}`",
            "shape",
        )
    if all(type(entry) in (int, float, Weak) for entry in entries):
        check_weak_shape((len(entries), *known(shapes[0] if entries else ())))
        floating = not entries or any(type_of(entry).dtype.is_float for entry in entries)
        return Weak(np.stack([(floats if floating else _numbers)(x) for x in entries]) if entries else np.zeros(0))
    return keeping_probe(concat([reshape(node, (1, *node.shape)) for node in unified(entries)], 0), entries)


def known_array(node: Node) -> Array | None:
    if node.op is CONSTANT:
        array: Array = node.attrs["value"]
        return array
    if (value := filled_with(node)) is not None and all(isinstance(size, int) for size in node.shape):
        return np.broadcast_to(np.asarray(value, node.dtype.numpy), node.shape)  # type: ignore[arg-type]
    return None


def awaits_run(node: Node) -> bool:
    """Whether a node uses a result that checking has not computed, and so might be known in a real run."""
    return any(used.attrs.get("holds") is UNRUN for used in walk([node]))


def awaits_sizes(node: Node) -> bool:
    """Whether a node would be known if the named sizes were."""
    used = {part.op for part in walk([node])}
    return SIZE in used and PARAM not in used


def compile_time(value: Value, wanted: str) -> Value:
    """A value with a known tensor replaced by its number, or by the list of its numbers."""
    value = single(value)
    if isinstance(value, Probe):
        value = value.node
    if isinstance(value, Node):
        if (array := known_array(value)) is None:
            if awaits_run(value):
                raise Unknowable
            if awaits_sizes(value):
                message = f"{wanted} must be known at compile time, but this {value.type} depends on a named size"
                refuse(message, "write that size as a number in the annotation", "open-size")
            message = f"{wanted} must be known at compile time, but this {value.type} is computed at run time"
            refuse(message, "compute it from numbers, attributes and shapes such as `x.shape[0]`", "run-time-value")
    elif isinstance(value, Weak):
        array = value.array
    else:
        return value
    return array.item() if array.ndim == 0 else tuple(array.tolist()) if array.ndim == 1 else value


def size(value: Value, wanted: str = "a size") -> Size:
    value = compile_time(value, wanted)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if type(value) not in (int, Polynomial):
        mismatch(f"a whole number as {wanted}", value)
    return value  # type: ignore[no-any-return]


def whole(value: Value, wanted: str = "a count") -> int:
    number = size(value, wanted)
    if not isinstance(number, int):
        raise Unknowable
    return number


def sizes(value: Value, wanted: str = "a shape") -> Shape:
    """A shape, a list, a constant vector or one number, as whole numbers of any sign."""
    value = compile_time(value, wanted)
    if not isinstance(value, tuple | int | float | Polynomial):
        mismatch(wanted, value)
    return tuple(size(entry) for entry in (value if isinstance(value, tuple) else (value,)))


def shape(value: Value) -> Shape:
    result = sizes(value)
    if any(isinstance(entry, int) and entry < 0 for entry in result):
        hint = "only `reshaped` takes -1, and for one size"
        refuse(f"the shape {show_shape(result)} has a negative size", hint, "shape")
    check_shape(result)
    return result


def axes(value: Value, rank: int) -> tuple[int, ...]:
    """One axis or a list of them, counted from the start."""
    given = [whole(axis) for axis in sizes(value, "an axis or a list of axes")]
    for axis in given:
        if not -rank <= axis < rank:
            hint = "axes count from 0, and -1 is the last" if rank else "a scalar has no axes"
            refuse(f"there is no axis {axis} in a tensor of rank {rank}", hint, "shape")
    result = tuple(axis % rank for axis in given)
    if len(set(result)) < len(result):
        refuse(f"an axis is repeated in {{{', '.join(map(str, given))}}}", kind="shape")
    return result


def difference(stop: Node, start: Node) -> int | None:
    """`stop - start`, if the unknowns in these integer scalars cancel."""
    terms = {stop: 1}
    terms[start] = terms.get(start, 0) - 1
    total = 0
    while terms:
        node = max(terms, key=lambda node: node.serial)
        if not (factor := terms.pop(node)):
            continue
        parts: list[tuple[Node, int]] = []
        if (value := filled_with(node)) is not None:
            total += factor * value
        elif node.op in (e.add, e.sub):
            parts = [(node.args[0], factor), (node.args[1], factor if node.op is e.add else -factor)]
        elif node.op is e.neg:
            parts = [(node.args[0], -factor)]
        elif node.op is e.CONVERT and node.args[0].dtype.is_integer:
            parts = [(node.args[0], factor)]
        elif node.op is e.mul and (scale := filled_with(node.args[1])) is not None:
            parts = [(node.args[0], factor * scale)]
        else:
            return None
        for part, weight in parts:
            terms[part] = terms.get(part, 0) + weight
    return total
