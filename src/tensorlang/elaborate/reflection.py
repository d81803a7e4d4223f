"""The private names through which the library asks the compiler about values, and works on lists and bundles."""

from __future__ import annotations

from fnmatch import fnmatchcase

from tensorlang.elaborate import numbers
from tensorlang.elaborate.annotations import belongs, of_type
from tensorlang.elaborate.builtins import Entries, Signed, Whole, builtin
from tensorlang.elaborate.effects import text_of
from tensorlang.elaborate.limits import check_entries
from tensorlang.elaborate.values import (
    Bundle,
    Family,
    Function,
    Sizes,
    Value,
    Weak,
    describe,
    single,
    unwrapped,
)
from tensorlang.ir import DType, Node, Shape, refuse
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops import reductions, views
from tensorlang.ir.sizes import product
from tensorlang.ir.types import float64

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
def shape_of(x: Value) -> Sizes:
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
