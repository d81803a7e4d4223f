"""The private names, all starting with `__`, through which the library reaches the primitives and the compiler.

Every element-wise primitive is `__` and its name in the IR, as in `__exp(x)` and `__shift_left(x, 3)`.
"""

from __future__ import annotations

import math
from fnmatch import fnmatchcase
from functools import partial

from tensorlang.diagnostics import CompileError
from tensorlang.elaborate import indexing, numbers, operators
from tensorlang.elaborate.annotations import FAMILIES, belongs, of_type
from tensorlang.elaborate.builtins import BUILTINS, Counts, Entries, Signed, Whole, builtin, wrapped
from tensorlang.elaborate.conditions import logical
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.effects import message_parts, text_of
from tensorlang.elaborate.limits import check_entries
from tensorlang.elaborate.values import (
    Bundle,
    Family,
    Function,
    Sizes,
    Value,
    Weak,
    describe,
    map_leaves,
    mismatch,
    single,
    unwrapped,
)
from tensorlang.ir import DTYPES, DType, Node, Shape, refuse, show_shape
from tensorlang.ir.ops import checks, effects, reductions, views
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.sizes import exact_quotient, product
from tensorlang.ir.types import float64

_ALIASES = {"half": "float16", "float": "float32", "double": "float64"}
BUILTINS[""] |= DTYPES | FAMILIES | {alias: DTYPES[name] for alias, name in _ALIASES.items()}
BUILTINS[""] |= {"true": True, "false": False, "inf": math.inf, "nan": math.nan, "pi": math.pi}


def _apply(op: e.Elementwise, *operands: Value) -> Value:
    return numbers.elementwise(op, *operands)


for _op in e.ELEMENTWISE.values():
    if _op not in (e.select, e.CONVERT, e.BITCAST):
        BUILTINS[""][f"__{_op.name}"] = wrapped(_op.name, partial(_apply, _op))

# Questions and errors at compile time.


@builtin("__error")
def _error(*message: Value, hint: str = "") -> None:
    """Stop with a compile error. The parts of the message are joined by spaces."""
    refuse(" ".join(text_of(part) or describe(part) for part in message), hint or None, "library")


@builtin("__kind")
def _kind(value: Whole) -> str:
    """One of "bundle", "function", "bool", "number", "string", "shape", "list", "type" and "tensor"."""
    if isinstance(single(value), Function):
        return "function"
    value = unwrapped(value)
    kinds = {Bundle: "bundle", bool: "bool", int: "number", float: "number", str: "string", Sizes: "shape"}
    return (kinds | {tuple: "list", DType: "type", Family: "type"}).get(type(value), "tensor")


@builtin("__isWeak")
def _is_weak(value: Value) -> bool:
    return numbers.is_weak(value)


@builtin("__text")
def _text(*parts: Value) -> str:
    """Compile-time values as one string, with nothing between them."""
    return "".join(text if (text := text_of(part)) is not None else describe(part) for part in parts)


@builtin("__shape")
def _shape(x: Value) -> Sizes:
    return Sizes(numbers.type_of(x).shape)


@builtin("__asShape")
def _as_shape(sizes: Signed) -> Sizes:
    return Sizes(sizes)


@builtin("__asSize")
def _as_size(size: Value) -> Value:
    """A size that is not negative."""
    return numbers.shape((size,))[0]


@builtin("__product")
def _product(sizes: Signed) -> Value:
    return product(sizes)


@builtin("__dtype")
def _dtype(x: Value) -> DType:
    return numbers.type_of(x).dtype


@builtin("__bytes")
def _bytes(dtype: DType) -> int:
    return dtype.bytes


@builtin("__identity")
def _identity(combine: str, dtype: DType) -> Node:
    """The result of combining no elements, such as the least value of a type for "max"."""
    if dtype.kind == "bool":
        refuse("expected a type of numbers, found bool", kind="type")
    return numbers.converted(reductions.identity(combine, dtype), dtype)


@builtin("__is")
def _is(inner: Value, outer: Value) -> bool:
    if not isinstance(inner, DType | Family):
        refuse(f"`is` asks about a type, not {describe(inner)}", "write `x.dtype.is(...)`")
    return belongs(inner, outer)


@builtin("__expect")
def _expect(x: Value, wanted: Value) -> Value:
    if (value := of_type(x, wanted)) is None:
        refuse(f"expected {wanted.name}, found {describe(x)}", kind="type")
    return value


@builtin("__unified")
def _unified(values: Entries, floating: bool = False) -> Value:
    """A list of tensors in the one type that mixing them gives."""
    return tuple(numbers.unified(values, floating))


def _all_known_weak(values: Entries) -> bool:
    return all(type(single(value)) in (int, float, Weak) for value in values)


@builtin("__widened")
def _widened(values: Entries) -> Value:
    """A list of numbers as floats of one type with at least 32 bits. Weak ones on their own are `float64`."""
    if _all_known_weak(values):
        return tuple(numbers.tensor(value, float64) for value in values)
    nodes = numbers.unified(values, floating=True)
    if not nodes[0].dtype.is_float:
        refuse("expected numbers, found bool", "convert it with `float32(...)`", "type")
    return tuple(e.convert(node, node.dtype.wide) for node in nodes)


@builtin("__narrowed")
def _narrowed(result: Node, values: Entries) -> Value:
    """What was computed from `__widened(values)`, in the type that `sqrt` and its kin would give."""
    if _all_known_weak(values) and (array := numbers.known_array(result)) is not None:
        return numbers.weak(array)
    dtype = numbers.unified(values, floating=True)[0].dtype
    return numbers.keeping_probe(e.convert(result, dtype), list(map(single, values)))


@builtin("__broadcastShapes")
def _broadcast_shapes(*shapes: Shape) -> Sizes:
    return Sizes(views.broadcast_shapes(*shapes))


# Lists and bundles.


@builtin("__count")
def _count(collection: Whole) -> int:
    collection = unwrapped(collection)
    if not isinstance(collection, Bundle | tuple):
        refuse(f"`count` is for lists, shapes and bundles, not {describe(collection)}", "a tensor has `scalarCount`")
    return len(collection.entries if isinstance(collection, Bundle) else collection)


@builtin("__indices")
def _indices(count: int) -> Value:
    check_entries(count)
    return tuple(range(max(count, 0)))


@builtin("__contains")
def _contains(entries: Entries, value: Value) -> bool:
    return value in entries


@builtin("__names")
def _names(bundle: Bundle) -> Value:
    return tuple(bundle.entries)


@builtin("__bundle")
def _bundle(names: Entries, values: Entries) -> Bundle:
    return Bundle(dict(zip(names, values, strict=True)))


@builtin("__filter")
def _filter(bundle: Bundle, keep: bool, *patterns: str) -> Bundle:
    entries = bundle.entries.items()
    return Bundle({k: v for k, v in entries if any(fnmatchcase(str(k), pattern) for pattern in patterns) == keep})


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
    kept, dropped = _reduced(len(_shape(x)), along, squeezing)
    return tuple(sorted(kept + dropped))


@builtin("__reducedShape")
def _reduced_shape(x: Value, along: Value, squeezing: Value) -> Sizes:
    kept, dropped = _reduced(len(_shape(x)), along, squeezing)
    return Sizes(1 if axis in kept else size for axis, size in enumerate(_shape(x)) if axis not in dropped)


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
        before, place = _shape(x), shape.index(-1)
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
    if (have := product(_shape(x))) != (want := product(numbers.shape(shape))):
        message = f"cannot reshape {show_shape(_shape(x))} to {show_shape(shape)}: {have} elements are not {want}"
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


@builtin("__matmul")
def _matmul(a: Value, b: Value) -> Value:
    return operators.matmul(a, b)


@builtin("__require")
def _require(value: Node, ok: Node, *message: Value) -> Node:
    """`value`, unless some element of `ok` is false. Tensors in the message are shown at that element."""
    return checks.require(value, ok, message_parts(message, ok.shape))


@builtin("__randomBits")
def _random_bits(cx: Context, shape: Shape) -> Node:
    """Fresh `uint64` bits."""
    bits, cx.state.changes[cx.stream] = effects.random_bits(cx.state.read(cx.stream), shape)
    return bits
