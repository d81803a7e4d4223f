"""Checking values against annotations, and binding the sizes that these name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from tensorlang.elaborate import numbers
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.values import Family, Opaque, Value, describe, mismatch, single
from tensorlang.ir import DType, Node, Polynomial, Size, TensorType, refuse
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.views import broadcast, filled_with
from tensorlang.ir.sizes import exact_quotient, named_size, substitute_sizes
from tensorlang.ir.types import boolean
from tensorlang.syntax import tree as t
from tensorlang.syntax.names import free_names

FAMILIES = {
    family.name: family
    for family in (
        Family("Tensor", e.ANY),
        Family("Number", e.NUMBERS),
        Family("Floating", e.FLOATS),
        Family("Integral", e.INTEGERS),
    )
}


def belongs(inner: DType | Family, outer: Value) -> bool:
    if not isinstance(outer, DType | Family):
        mismatch("a type", outer)
    kinds = {inner.kind} if isinstance(inner, DType) else set(inner.kinds)
    return inner is outer or (isinstance(outer, Family) and kinds <= set(outer.kinds))


def of_type(value: Value, wanted: Value) -> Value:
    """A tensor as a member of a type or family, which a weak one joins if it can; otherwise None."""
    dtype = numbers.type_of(value).dtype
    fits = belongs(dtype, wanted)
    if numbers.is_weak(value):
        if isinstance(wanted, DType) and wanted is not boolean and (wanted.is_float or dtype.is_integer):
            return numbers.tensor(value, wanted)
        if not fits and wanted is FAMILIES["Floating"]:
            return numbers.elementwise(e.mul, value, 1.0)
    return value if fits else None


def annotated(cx: Context, entries: Sequence[tuple[str, t.Annotation, Value]], fills: bool = False) -> list[Value]:
    """Check named values against their annotations. With `fills`, a weak value is repeated to fill the shape."""
    results = []
    pending: list[tuple[str, t.Annotation, Value, t.Tree, Size]] = []
    for name, annotation, given in entries:
        with cx.at(annotation):
            given = cx.present(single(given))
            if isinstance(given, Opaque) and (shown := annotation.sizes) is not None:
                if any(unbound_sizes(cx, size) for size in shown):
                    _refuse(name, annotation, given, ", with every size known")
                given = given.declared(cx, numbers.shape(tuple(map(cx.operand, shown))))
            if not numbers.is_tensor(given):
                _refuse(name, annotation, given)
            value = of_type(given, cx.operand(annotation.type)) if annotation.type else given
            if value is None:
                _refuse(name, annotation, given)
            sizes = annotation.sizes
            free = [name for size in sizes or () for name in unbound_sizes(cx, size)] if fills else []
            # A number has no sizes to give, so the names in the shape that it fills must be known.
            needs_sizes = not free or ("?" not in free and numbers.type_of(given).shape == ())
            if sizes and fills and not isinstance(given, Node) and needs_sizes:
                type = TensorType(numbers.type_of(value).dtype, numbers.shape(tuple(map(cx.operand, sizes))))
                if numbers.type_of(given).shape == ():
                    value = broadcast(numbers.tensor(value), type.shape)
                elif numbers.type_of(given).shape != type.shape:
                    value = numbers.conformed(given, type) or value
            shape = numbers.type_of(value).shape
            if sizes is not None and len(sizes) != len(shape):
                _refuse(name, annotation, given)
            pending += [(name, annotation, given, size, actual) for size, actual in zip(sizes or (), shape)]
            results.append(value)
    # Plain names first, so that `<n + m>` may stand before the inputs that bind `n` and `m`.
    for name, annotation, given, size, actual in sorted(pending, key=lambda p: not isinstance(p[3], t.Name)):
        with cx.at(annotation):
            if (wanted := _match(cx, size, actual)) != actual:
                text = _text(size)
                _refuse(name, annotation, given, f": {text} is {wanted}, not {actual}" * (text != str(wanted)))
    return results


def declared_type(cx: Context, annotation: t.Annotation) -> TensorType:
    """The one type that an annotation stands for. Without a shape it is a scalar."""
    dtype = cx.operand(annotation.type) if annotation.type else None
    if not isinstance(dtype, DType):
        refuse(f"`{_text(annotation)}` does not name one element type, such as `float32`", kind="annotation")
    return TensorType(dtype, numbers.shape(tuple(map(cx.operand, annotation.sizes or ()))))


def unbound_sizes(cx: Context, size: t.Tree) -> list[str]:
    """The names in a size that stand for no integer yet."""

    def is_size(value: Value) -> bool:
        if isinstance(value, Node):
            known = filled_with(value) is not None or numbers.awaits_run(value)
            return known and value.rank == 0 and value.dtype.is_integer
        return type(value) in (int, Polynomial) or (isinstance(value, float) and value.is_integer())

    first, links = t.unchain(size)
    if isinstance(first, t.Name) and not links:
        return [] if is_size(single(cx.nearby(first.name))) else [first.name]
    known = cx.library.names
    return [name for name in free_names(size).read if cx.nearby(name) is None and name not in known]


def _match(cx: Context, size: t.Tree, actual: Size) -> Size:
    """The size that an entry of an annotation asks for, having bound a free name so that it is `actual`."""
    free = unbound_sizes(cx, size)
    if free == ["?"]:
        return actual
    if len(free) > 1:
        refuse(f"the sizes {' and '.join(free)} cannot both be found from `{_text(size)}`", kind="annotation")
    if free:
        cx.bind(free[0], named_size("?"))
        formula = numbers.size(cx.operand(size))
        offset = substitute_sizes(formula, {"?": 0})
        slope = exact_quotient(formula - offset, named_size("?"))
        solution = exact_quotient(actual - offset, slope) if isinstance(slope, int) else None
        if solution is None or (isinstance(solution, int) and solution < 0):
            kind = "annotation" if isinstance(actual, int) else "open-size"
            refuse(f"no size `{free[0]}` makes `{_text(size)}` equal to {actual}", kind=kind)
        cx.bind(free[0], solution)
    return numbers.size(cx.operand(size))


def _text(tree: t.Tree) -> str:
    return tree.span.source.text[tree.span.start : tree.span.end]


def _refuse(name: str, annotation: t.Annotation, value: Value, detail: str = "") -> NoReturn:
    hint = "calling a type converts a value, and `x.reshaped(to: ...)` or `x.expanded(at: ...)` changes its shape"
    refuse(f"`{name}` must be {_text(annotation)}, but it is {describe(value)}{detail}", hint, "annotation")
