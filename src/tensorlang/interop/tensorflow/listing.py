"""Bindings as text for people: one line each, or a signature with its documentation."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from tensorlang.elaborate.library import declarations
from tensorlang.interop.tensorflow.registry import Argument, Attribute, Binding
from tensorlang.syntax.lexer import RESERVED


def status(binding: Binding) -> str:
    if binding.obstacle:
        return f"not bound: {binding.obstacle}"
    where = "native" if binding.name in declarations("tf") else "in TensorFlow"
    return f"{where}, {'effect' if binding.is_effect else 'pure'}"


def spelt(name: str) -> str:
    """An argument's name in Tensorlang, where a reserved word takes a `_` after it."""
    return f"{name}_" if name in RESERVED else name


def _literal(kind: str, value: Any) -> str:
    if kind.startswith("list("):
        return "{" + ", ".join(_literal(kind[5:-1], entry) for entry in value) + "}"
    if value is None:
        return "false"
    if kind == "shape":
        return _literal("list(int)", [-1 if size is None else size for size in value])
    if kind == "float":
        return f"{value:.7g}"
    return f"tf.{value}" if kind == "type" else json.dumps(value, ensure_ascii=False)


def _type(argument: Argument) -> str:
    one = argument.dtype or argument.type
    text = f"a list of the types {argument.types}" if argument.types else one
    return "a reference to " * argument.reference + (f"a list of {argument.length} {one}" if argument.length else text)


def _attribute(attribute: Attribute, settable: bool) -> str:
    need = "inferred" if not settable else "optional" if attribute.optional else "mandatory"
    allowed = f", one of {' '.join(attribute.allowed)}" * bool(attribute.allowed)
    least = "" if attribute.minimum is None else f", at least {attribute.minimum}"
    return f"attribute {spelt(attribute.name)}: {attribute.kind}, {need}{allowed}{least}"


def declaration(binding: Binding, prefix: str = "") -> str:
    """A documented function that calls the op, or a comment that says why there is none."""
    if binding.obstacle:
        return f"// {binding.name} is {status(binding)}.\n"
    facts = [
        *(f"input {spelt(argument.name)}: {_type(argument)}" for argument in binding.inputs),
        *(_attribute(attribute, attribute.name in binding.settable) for attribute in binding.attributes),
        *(f"output {argument.name}: {_type(argument)}" for argument in binding.outputs),
    ]
    comment = [*binding.documentation.splitlines(), "", f"Runs: {status(binding)}.", *facts]
    attributes = [
        spelt(name) + (f" = {_literal(attribute.kind, attribute.default)}" if attribute.optional else "")
        for name, attribute in binding.settable.items()
    ]
    inputs = ", ".join(spelt(argument.name) for argument in binding.inputs)
    passed = ", ".join(f"{name}: {name}" for name in map(spelt, binding.settable))
    head = f"func {prefix}{binding.name}" + f"[{', '.join(attributes)}]" * bool(attributes)
    call = f"tf.{binding.name}" + f"[{passed}]" * bool(passed)
    return (
        "".join(f"/// {line}".rstrip() + "\n" for line in comment)
        + f"{head}({inputs}) {{\n  emit {call}({inputs})\n}}\n"
    )


def module(bindings: Iterable[Binding], prefix: str) -> str:
    head = "// Written by `tensorlang ops gen`. The documentation is TensorFlow's (Apache License 2.0).\n"
    return "\n".join([head, *(declaration(binding, prefix) for binding in bindings)])
