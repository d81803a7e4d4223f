"""The private names, all starting with `__`, through which the library reaches the primitives.

Every element-wise primitive is `__` and its name in the IR, as in `__exp(x)` and `__shift_left(x, 3)`.
"""

from __future__ import annotations

import math
from functools import partial

from tensorlang.diagnostics import CompileError
from tensorlang.elaborate import indexing, numbers
from tensorlang.elaborate.annotations import FAMILIES
from tensorlang.elaborate.builtins import BUILTINS, Counts, Entries, Signed, Whole, builtin, wrapped
from tensorlang.elaborate.conditions import logical
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.effects import message_parts
from tensorlang.elaborate.reflection import shape_of
from tensorlang.elaborate.values import (
    Sizes,
    Value,
    map_leaves,
    mismatch,
)
from tensorlang.ir import DTYPES, DType, Node, Shape, refuse, show_shape
from tensorlang.ir.ops import checks, effects, reductions, views
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.sizes import exact_quotient, product

_ALIASES = {"half": "float16", "float": "float32", "double": "float64"}
BUILTINS[""] |= DTYPES | FAMILIES | {alias: DTYPES[name] for alias, name in _ALIASES.items()}
BUILTINS[""] |= {"true": True, "false": False, "inf": math.inf, "nan": math.nan, "pi": math.pi}


def _apply(op: e.Elementwise, *operands: Value) -> Value:
    return numbers.elementwise(op, *operands)


for _op in e.ELEMENTWISE.values():
    if _op not in (e.select, e.CONVERT, e.BITCAST):
        BUILTINS[""][f"__{_op.name}"] = wrapped(_op.name, partial(_apply, _op))

# Axes.


@builtin("__axes")
def _axes(axes: Value, rank: int) -> Value:
    """One axis or several, as a checked list that counts from the start."""
    return numbers.axes(axes, rank)


def _reduced(rank: int, along: Value, squeezing: Value) -> tuple[Counts, Counts]:
    """The axes that a reduction keeps with size 1, and those that it drops. `false` means not given."""
    if along is False and squeezing is False:
        return (), tuple(range(rank))
    kept, dropped = (() if given is False else numbers.axes(given, rank) for given in (along, squeezing))
    numbers.axes(kept + dropped, rank)
    return kept, dropped


@builtin("__reducedAxes")
def _reduced_axes(x: Value, along: Value, squeezing: Value) -> Value:
    kept, dropped = _reduced(len(shape_of(x)), along, squeezing)
    return tuple(sorted(kept + dropped))


@builtin("__reducedShape")
def _reduced_shape(x: Value, along: Value, squeezing: Value) -> Sizes:
    kept, dropped = _reduced(len(shape_of(x)), along, squeezing)
    return Sizes(1 if axis in kept else size for axis, size in enumerate(shape_of(x)) if axis not in dropped)


@builtin("__reduce")
def _reduce(x: Node, combine: str, axes: Value) -> Node:
    """Combine along axes, and drop them, with "add", "mul", "max", "min", "and" or "or"."""
    if (x.dtype.kind == "bool") != (combine in ("and", "or")):
        mismatch("numbers" if x.dtype.kind == "bool" else "bool", x)
    return reductions.reduce(x, combine, numbers.axes(axes, x.rank))


@builtin("__cumulate")
def _cumulate(x: Node, combine: str) -> Node:
    """Running totals along the last axis."""
    return reductions.cumulate(x, combine)


@builtin("__argsort")
def _argsort(x: Node) -> Node:
    """The positions that sort the last axis."""
    return reductions.argsort(x)


# Making and rearranging elements.


@builtin("__iota")
def _iota(count: Value, dtype: DType) -> Node:
    return views.iota(numbers.shape((count,))[0], dtype)


@builtin("__broadcast")
def _broadcast(x: Node, shape: Shape) -> Node:
    return views.broadcast(x, shape)


@builtin("__reshape")
def _reshape(x: Value, shape: Signed) -> Value:
    """One size may be -1, which stands for whatever is left."""
    if shape.count(-1) == 1:
        before, place = shape_of(x), shape.index(-1)
        others = product(numbers.shape(shape[:place] + shape[place + 1 :]))
        if (left := exact_quotient(product(before), others)) is None:
            why = f"{product(before)} elements do not divide by {others}"
            kind = "shape" if isinstance(product(before) * others, int) else "open-size"
            refuse(
                f"cannot reshape {show_shape(before)} to {show_shape(shape)}: {why}",
                "the other sizes must divide the number of elements",
                kind,
            )
        shape = (*shape[:place], left, *shape[place + 1 :])
    if (have := product(shape_of(x))) != (want := product(numbers.shape(shape))):
        message = f"cannot reshape {show_shape(shape_of(x))} to {show_shape(shape)}: {have} elements are not {want}"
        refuse(message, "keep the number of elements; one size may be -1, for whatever is left", "shape")
    return numbers.rearranged(x, lambda node: views.reshape(node, numbers.shape(shape)))


@builtin("__transpose")
def _transpose(x: Value, order: Value) -> Value:
    return numbers.rearranged(x, lambda node: views.transpose(node, numbers.axes(order, node.rank)))


@builtin("__moveAxis")
def _move_axis(x: Node, source: int, target: int) -> Node:
    return views.move_axis(x, *(numbers.axes(axis, x.rank)[0] for axis in (source, target)))


@builtin("__reverse")
def _reverse(x: Value, axes: Value) -> Value:
    return numbers.rearranged(x, lambda node: views.reverse(node, numbers.axes(axes, node.rank)))


def _check_part(whole: Shape, starts: Shape, part: Shape, steps: Counts) -> None:
    fits = len(whole) == len(starts) == len(part) == len(steps) and all(step > 0 for step in steps)
    for size, start, count, step in zip(whole, starts, part, steps):
        spare = size - start - ((count - 1) * step + 1 if count != 0 else 0)
        fits = fits and not (isinstance(spare, int) and spare < 0)
    if not fits:
        refuse(f"a part of {show_shape(part)} from {show_shape(starts)} does not fit in {show_shape(whole)}")


@builtin("__slice")
def _slice(x: Node, starts: Shape, shape: Shape, steps: Counts = ()) -> Node:
    _check_part(x.shape, starts, shape, steps or (1,) * x.rank)
    return views.slice_(x, starts, shape, steps)


@builtin("__pad")
def _pad(x: Node, fill: Value, starts: Shape, shape: Shape, steps: Counts = ()) -> Node:
    """The tensor of `shape` whose slice at `starts` and `steps` is `x`, and whose rest is `fill`."""
    _check_part(shape, starts, x.shape, steps or (1,) * x.rank)
    scalar = numbers.conformed(fill, x.type._replace(shape=())) or mismatch(f"a scalar {x.dtype} to pad with", fill)
    return views.pad(x, scalar, starts, shape, steps)


@builtin("__concat")
def _concat(cx: Context, parts: Entries, axis: int) -> Value:
    if not parts:
        refuse("there is nothing to join")
    nodes = numbers.unified(cx.snapshot(parts))
    try:
        return numbers.keeping_probe(views.concat(nodes, numbers.axes(axis, nodes[0].rank)[0]), parts)
    except CompileError as error:
        refuse(error.message, error.hint or "the other axes must be equal; choose the axis with `axis:`", "shape")


@builtin("__gather")
def _gather(x: Node, at: Entries) -> Value:
    """`x[at]`, with a position for each leading axis."""
    return indexing.read(x, at)


@builtin("__scatter")
def _scatter(x: Value, at: Value, value: Value, add: bool = False) -> Node:
    """`x` with `value` put in, or added to, `x[at]`. A list holds a position for each leading axis."""
    # A weak receiver takes the type of what is put in it, as it would in arithmetic.
    node = numbers.unified([x, value])[0] if numbers.is_weak(x) else numbers.tensor(x)
    return indexing.replaced(node, at if isinstance(at, tuple) else [at], value, add)


@builtin("__select")
def _select(condition: Value, a: Value, b: Value) -> Value:
    logical(condition, "where")
    if isinstance(condition, bool) and {type(a), type(b)} <= {int, float}:
        return (float if float in (type(a), type(b)) else int)(a if condition else b)
    return numbers.keeping_probe(e.select(numbers.tensor(condition), *numbers.unified([a, b])), [a, b])


@builtin("__bitcast")
def _bitcast(x: Node, dtype: DType) -> Node:
    if x.dtype.bytes != dtype.bytes or "bool" in (x.dtype.kind, dtype.kind):
        refuse(f"the bits of {x.dtype} cannot be read as {dtype}")
    return e.bitcast(x, dtype)


@builtin("__stopGradient")
def _stop_gradient(cx: Context, value: Whole) -> Value:
    def stop(leaf: Value) -> Value:
        return e.stop_gradient(leaf) if isinstance(leaf, Node) and leaf.dtype.is_float else leaf

    return map_leaves(cx.snapshot(value), stop)


@builtin("__require")
def _require(value: Node, ok: Node, *message: Value) -> Node:
    """`value`, unless some element of `ok` is false. Tensors in the message are shown at that element."""
    return checks.require(value, ok, message_parts(message, ok.shape))


@builtin("__randomBits")
def _random_bits(cx: Context, shape: Shape) -> Node:
    """Fresh `uint64` bits."""
    bits, cx.state.changes[cx.stream] = effects.random_bits(cx.state.read(cx.stream), shape)
    return bits
