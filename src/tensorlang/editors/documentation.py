"""What the REPL, a notebook or an editor says about a value."""

from __future__ import annotations

from tensorlang.editors.signatures import signature
from tensorlang.elaborate.values import (
    Bundle,
    Family,
    Function,
    Invalid,
    Namespace,
    Probe,
    Sizes,
    Value,
    Weak,
    describe,
    single,
    unwrapped,
)
from tensorlang.ir import DType, Node, Polynomial, Variable, show_shape

_MOST_ENTRIES = 8


def documentation(value: Value) -> str:
    """A line that says what a value is. For a function, a blank line and its `///` comment follow."""
    return "\n\n".join(filter(None, (headline(value), explanation(value))))


def headline(value: Value) -> str:
    """A function's signature, a tensor's type and shape, or what a compile-time value is."""
    value = single(value) if isinstance(single(value), Function) else unwrapped(value)
    match value:
        case Function():
            return str(signature(value))
        case Variable():
            return f"var {value.type}"
        case Node() | Probe():
            return describe(value)
        case Weak():
            return f"{'float32' if value.array.dtype.kind == 'f' else 'int32'}{show_shape(value.array.shape)} (weak)"
        case bool():
            return str(value).lower()
        case int() | float() | Polynomial() | str():
            return describe(value).removeprefix("the number ").removeprefix("the string ")
        case Sizes():
            return show_shape(value)
        case tuple():
            return "{" + _some([_brief(entry) for entry in value[: _MOST_ENTRIES + 1]]) + "}"
        case Bundle() if value.entries:
            entries = list(value.entries.items())[: _MOST_ENTRIES + 1]
            return "(" + _some([f"{key}: {_brief(entry)}" for key, entry in entries]) + ")"
        case DType() | Family():
            return f"type {value.name}"
        case Namespace():
            return f"module {value.name}"
        case Invalid():
            return "not known"
    return describe(value)


def explanation(value: Value) -> str:
    """A function's comment, or the names in a module."""
    value = single(value)
    if isinstance(value, Namespace):
        return ", ".join(sorted(filter(is_public, value.names), key=str.lower))
    return signature(value).about if isinstance(value, Function) else ""


def is_public(name: str) -> bool:
    return name.isidentifier() and not name.startswith("_")


def _brief(value: Value) -> str:
    return "func" if isinstance(single(value), Function) else headline(value)


def _some(texts: list[str]) -> str:
    return ", ".join(texts[:_MOST_ENTRIES] + ["..."] * (len(texts) > _MOST_ENTRIES))
