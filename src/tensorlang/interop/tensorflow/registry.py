"""A binding for each public op, generated from the installed TensorFlow's registry and cached on disk."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeVar

_T = TypeVar("_T")


class Argument(NamedTuple):
    """An input or an output. Its type is `dtype`, or is in the attribute `type`, or for a mixed list in `types`."""

    name: str
    dtype: str
    type: str
    types: str
    length: str
    """The attribute that holds the length of a list of one type."""
    reference: bool

    @property
    def is_list(self) -> bool:
        return bool(self.types or self.length)

    def dtypes(self, attributes: Mapping[str, Any]) -> list[str]:
        """The type of each of its tensors."""
        if self.types:
            return list(attributes[self.types])
        return [self.dtype or attributes[self.type]] * int(attributes[self.length] if self.length else 1)


class Attribute(NamedTuple):
    name: str
    kind: str
    optional: bool
    default: Any
    allowed: Sequence[str]
    minimum: int | None


@dataclass(frozen=True)
class Binding:
    name: str
    inputs: Sequence[Argument]
    outputs: Sequence[Argument]
    attributes: Sequence[Attribute]
    stateful: bool
    documentation: str
    removal: str = ""
    """Why TensorFlow no longer takes the op, which its registry still lists."""

    @cached_property
    def settable(self) -> dict[str, Attribute]:
        """The attributes that the inputs do not imply."""
        inferred = {name for argument in self.inputs for name in (argument.type, argument.types, argument.length)}
        return {attribute.name: attribute for attribute in self.attributes if attribute.name not in inferred}

    @property
    def parameters(self) -> list[str]:
        """What a call may give, in order: the inputs, the mandatory attributes, the optional ones."""
        attributes = sorted(self.settable.values(), key=lambda attribute: attribute.optional)
        return [*(argument.name for argument in self.inputs), *(attribute.name for attribute in attributes)]

    @property
    def defaults(self) -> dict[str, Any]:
        return {a.name: a.default for a in self.attributes if a.optional and a.kind != "tensor"}

    @property
    def is_effect(self) -> bool:
        return self.stateful or any(argument.reference or argument.dtype == "resource" for argument in self.inputs)

    @property
    def obstacle(self) -> str | None:
        """Why the op cannot be called, if it cannot."""
        if functions := [attribute.name for attribute in self.attributes if "func" in attribute.kind]:
            return f"its attribute `{functions[0]}` is a TensorFlow function"
        if "PyFunc" in self.name:
            return "it calls a Python function of the process that built its graph"
        return self.removal or None


def grouped(arguments: Sequence[Argument], attributes: Mapping[str, Any], flat: Sequence[_T]) -> dict[str, Any]:
    """Tensors in a row as the inputs or outputs that they make up, of which lists are tuples."""
    groups: dict[str, Any] = {}
    start = 0
    for argument in arguments:
        stop = start + len(argument.dtypes(attributes))
        groups[argument.name] = tuple(flat[start:stop]) if argument.is_list else flat[start]
        start = stop
    return groups


def spelt_like(name: str, ops: Iterable[str]) -> str | None:
    """The op that `name` is, or is the lower-case spelling of."""
    folded = name.replace("_", "")
    return next((op for op in ops if name == op or folded == op.lower()), None)


def is_installed() -> bool:
    return find_spec("tensorflow") is not None


@cache
def bindings() -> dict[str, Binding]:
    """Every public op, sorted by name. TensorFlow is imported only if they are not yet on disk."""
    from tensorlang.host import cache as disk

    spec = find_spec("tensorflow")
    key = f"bindings of {spec.origin} {os.stat(spec.origin).st_mtime_ns}" if spec and spec.origin else ""
    if (payload := disk.fetch(key)) is None:
        payload = json.dumps([asdict(binding) for binding in _generate()]).encode()
        disk.store(key, payload)
    records = {"inputs": Argument, "outputs": Argument, "attributes": Attribute}
    return {
        fields["name"]: Binding(**fields | {key: [make(*row) for row in fields[key]] for key, make in records.items()})
        for fields in json.loads(payload)
    }


def _generate() -> list[Binding]:
    from tensorlang.backends.tensorflow.library import op_registry, tf

    manual = import_module("tensorflow.python.framework.c_api_util").ApiDefMap()
    found = []
    for name in sorted(set(manual.op_names()) & set(dir(tf.raw_ops))):
        text = getattr(tf.raw_ops, name).__doc__ or ""
        lines = [line.removeprefix("  ") for line in text.splitlines() if not line.startswith("    name: A name for")]
        found.append(from_definition(op_registry.get(name), "\n".join(lines).strip()))
    return found


def from_definition(definition: Any, documentation: str = "") -> Binding:
    """The binding of an `OpDef`."""
    from tensorlang.backends.tensorflow.library import tf
    from tensorlang.interop.tensorflow.graphs import attribute_value, type_name

    def argument(a: Any) -> Argument:
        return Argument(
            a.name, type_name(a.type) if a.type else "", a.type_attr, a.type_list_attr, a.number_attr, a.is_ref
        )

    def attribute(a: Any) -> Attribute:
        optional, minimum = a.HasField("default_value"), a.minimum if a.has_minimum else None
        default = attribute_value(a.default_value) if optional and "tensor" not in a.type else None
        return Attribute(a.name, a.type, optional, default, attribute_value(a.allowed_values) or [], minimum)

    inputs, outputs = (list(map(argument, side)) for side in (definition.input_arg, definition.output_arg))
    attributes = list(map(attribute, definition.attr))
    removed = definition.HasField("deprecation") and definition.deprecation.version <= tf.version.GRAPH_DEF_VERSION
    removal = f"TensorFlow has removed it ({' '.join(definition.deprecation.explanation.split())})" if removed else ""
    return Binding(definition.name, inputs, outputs, attributes, definition.is_stateful, documentation, removal)
