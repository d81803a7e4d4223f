"""Checks the arguments of a call against an op's binding, and infers its types and list lengths."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorlang.backends.tensorflow.library import tf
from tensorlang.elaborate import numbers
from tensorlang.elaborate.values import Sizes, Value, Weak, describe, leaves, nearest, single
from tensorlang.interop.tensorflow.listing import spelt
from tensorlang.interop.tensorflow.opaque import PARTS, Foreign, form_of, known_value
from tensorlang.interop.tensorflow.registry import Attribute, Binding
from tensorlang.ir import DTYPES, DType, Node, refuse

_PREFERRED = ("int32", "int64", "float32", "float64", "complex64", "complex128")
"""What a weak number becomes, if the op leaves a choice."""


def prepare(binding: Binding, given: Mapping[str, Value]) -> tuple[list[Node | Foreign], dict[str, Any]]:
    """The op's input tensors in a row, and all of its attributes."""
    title = f"`tf.{binding.name}`"
    needed = [*(a.name for a in binding.inputs), *(name for name, a in binding.settable.items() if not a.optional)]
    if missing := [f"`{spelt(name)}`" for name in needed if name not in given]:
        refuse(f"missing arguments for {title}: {', '.join(missing)}", f"see `tensorlang ops show {binding.name}`")
    attributes = {
        name: _attribute(f"`{name}` of {title}", attribute.kind, given[name])
        for name, attribute in binding.settable.items()
        if name in given and not (given[name] is False and attribute.optional and attribute.default is None)
    }
    setters: dict[str, str] = {}

    def infer(attribute: str, value: Any, name: str, what: str) -> None:
        if attributes.setdefault(attribute, value) != value:
            both = f"`{setters[attribute]}` and `{name}`" if setters[attribute] != name else f"the entries of `{name}`"
            refuse(f"{both} of {title} must have the same {what}, not {attributes[attribute]} and {value}")
        setters.setdefault(attribute, name)

    entries: dict[str, list[Value]] = {}
    for argument in binding.inputs:
        value = single(given[argument.name])
        if argument.is_list and not isinstance(value, tuple):
            refuse(f"`{argument.name}` of {title} is a list, not {describe(value)}", "write it as `{a, b}`")
        values = entries[argument.name] = [_joined(single(x)) for x in (value if argument.is_list else [value])]
        if argument.length:
            infer(argument.length, len(values), argument.name, "length")
        if argument.types:
            infer(argument.types, list(map(_own_type, values)), argument.name, "types")
        for value in values if argument.type else ():
            if not numbers.is_weak(value):
                infer(argument.type, _own_type(value), argument.name, "type")
    for attribute in binding.attributes:
        if attribute.kind == "type" and attribute.name not in attributes | binding.settable:
            weak = [value for a in binding.inputs if a.type == attribute.name for value in entries[a.name]]
            attributes[attribute.name] = _chosen_type(attribute, weak)
        if attribute.name in attributes:
            _check(title, attribute, attributes[attribute.name], setters.get(attribute.name, attribute.name))
    attributes = binding.defaults | attributes
    tensors = [
        tensor(f"`{argument.name}` of {title}", value, dtype, argument.reference)
        for argument in binding.inputs
        for value, dtype in zip(entries[argument.name], argument.dtypes(attributes))
    ]
    return tensors, attributes


def _joined(value: Value) -> Value:
    """Text, or a list where one tensor is wanted, as that tensor."""

    def encoded(text: Value) -> Any:
        return text.encode(errors="surrogateescape") if isinstance(text, str) else list(map(encoded, text))

    if not isinstance(value, str | tuple):
        return value
    if value != () and not isinstance(value, Sizes) and all(isinstance(leaf, str) for leaf in leaves(value)):
        try:
            return known_value(tf.constant(encoded(value), tf.string))
        except ValueError:
            refuse("the rows of a tensor of strings must have one length")
    return numbers.stacked([_joined(entry) for entry in value]) if value else Weak(np.zeros(0, object))


def _own_type(value: Value) -> str:
    return value.form.dtype if isinstance(value, Foreign) else numbers.type_of(value).dtype.name


def _chosen_type(attribute: Attribute, weak: list[Value]) -> str:
    floating = any(_own_type(value) == "float32" for value in weak)
    choices = [attribute.default, *_PREFERRED, *attribute.allowed]
    allowed: list[str] = [name for name in choices if name and name in (attribute.allowed or choices)]
    return next((name for name in allowed if not floating or "float" in name or name in PARTS), allowed[0])


def _check(title: str, attribute: Attribute, value: Any, name: str) -> None:
    entries = value if isinstance(value, list) else [value]
    if wrong := [entry for entry in entries if attribute.allowed and entry not in attribute.allowed]:
        hint = nearest(wrong[0], attribute.allowed) if "string" in attribute.kind else None
        refuse(f"`{name}` of {title} cannot be {wrong[0]}", hint or f"it may be {', '.join(attribute.allowed)}")
    amount = len(value) if isinstance(value, list) else value
    if attribute.minimum is not None and amount < attribute.minimum:
        what = "" if name == attribute.name and attribute.kind == "int" else "the length of "
        refuse(f"{what}`{name}` of {title} must be at least {attribute.minimum}, not {amount}")


def tensor(what: str, value: Value, dtype: str, reference: bool = False) -> Node | Foreign:
    """A value as a tensor of the type that TensorFlow wants."""
    value = _joined(value)
    if isinstance(value, int | float | Weak) and not isinstance(value, bool) and dtype not in DTYPES:
        array = numbers.tensor(value, DTYPES["float64"]).attrs["value"]
        if dtype in PARTS or not array.size:
            value = known_value(tf.constant(array.astype(object if dtype == "string" else dtype), dtype))
    made = value if isinstance(value, Foreign) else numbers.tensor(value, DTYPES.get(dtype))
    form = form_of(made)
    if form.dtype != dtype or (reference and not form.reference):
        hint = (
            "a reference comes from an op such as `tf.VariableV2`; a `var` is updated with `=`" if reference else None
        )
        refuse(f"{what} must be {'a reference to ' * reference}{dtype}, not {form}", hint)
    return made


def _attribute(what: str, kind: str, value: Value) -> Any:
    if kind == "tensor":
        value = _joined(single(value))
        node = value.node if isinstance(value, Foreign) else numbers.tensor(value)
        if (array := numbers.known_array(node)) is None:
            refuse(f"{what} must be known at compile time")
        return value.to_python(array) if isinstance(value, Foreign) else array
    value = numbers.compile_time(value, what)
    if kind.startswith("list("):
        if not isinstance(value, tuple):
            refuse(f"{what} is a list, not {describe(value)}", "write it as `{a, b}`")
        return [_attribute(what, kind[5:-1], entry) for entry in value]
    if kind == "shape":
        return tuple(size if isinstance(size, int) and size >= 0 else None for size in numbers.sizes(value, what))
    if kind == "int" and not -(2**63) <= (value := numbers.whole(value, what)) < 2**63:
        refuse(f"{what} does not fit in int64")
    if kind == "type":
        if isinstance(value, DType) or (isinstance(value, str) and isinstance(getattr(tf.dtypes, value, 0), tf.DType)):
            return tf.as_dtype(str(value)).name
    elif type(value) in {"int": (int,), "float": (int, float), "bool": (bool,), "string": (str,)}[kind]:
        return float(value) if kind == "float" else value
    refuse(f"{what} must be of the kind {kind}, not {describe(value)}")
