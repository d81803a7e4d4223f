"""The table of names that are written in Python, and the decorator that adds a function to it."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from tensorlang.elaborate import numbers
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.values import Builtin, Bundle, Value, mismatch, single, unwrapped
from tensorlang.ir import DType, refuse

Signed: TypeAlias = tuple[Any, ...]
Counts: TypeAlias = tuple[int, ...]
Entries: TypeAlias = tuple[Value, ...]
Whole: TypeAlias = Value
"""A value that is passed as it is, without looking through a bundle."""

BUILTINS: dict[str, dict[str, Value]] = defaultdict(dict)
"""By module, where "" holds the global names, and then by name."""

_Function = TypeVar("_Function", bound=Callable[..., Value])


def _instance(kind: type, wanted: str, look: Callable[[Value], Value] = single) -> Callable[[Value], Value]:
    return lambda value: look(value) if isinstance(look(value), kind) else mismatch(wanted, look(value))


_CONVERTERS: dict[str, Callable[[Value], Value]] = {
    "Node": numbers.tensor,
    "int": numbers.whole,
    "Shape": numbers.shape,
    "Signed": numbers.sizes,
    "Counts": lambda value: tuple(map(numbers.whole, numbers.sizes(value, "whole numbers"))),
    "str": _instance(str, "a string"),
    "bool": _instance(bool, "true or false", lambda value: numbers.compile_time(value, "a flag")),
    "DType": _instance(DType, "an element type"),
    "Entries": _instance(tuple, "a list"),
    "Bundle": _instance(Bundle, "a bundle", unwrapped),
    "Value": single,
    "Whole": lambda value: value,
}


def bound(name: str, signature: inspect.Signature, args: list[Value], keywords: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a call by name, or an error in the user's terms."""
    try:
        return signature.bind(*args, **keywords).arguments
    except TypeError as error:
        refuse(
            f"`{name}` cannot take these inputs: {error}",
            f"it takes {', '.join(signature.parameters) or 'none'}",
            "call",
        )


def wrapped(name: str, function: Callable[..., Value], macro: bool = False, **defaults: Value) -> Builtin:
    """A Python function as a Tensorlang one. Its annotations say how each input is converted.

    It is given the context as `cx` if that is its first parameter, and the attributes `defaults` as keywords.
    """

    def run(cx: Context, attributes: dict[str, Value], args: list[Value], keywords: dict[str, Value]) -> Value:
        if not signatures:
            parameters = inspect.signature(function).parameters
            inputs = [parameter for key, parameter in parameters.items() if key != "cx" and key not in defaults]
            signatures.append((inspect.Signature(inputs), "cx" in parameters))
        signature, takes_context = signatures[0]
        positional, named = [cx] * takes_context, dict(attributes)
        for key, value in bound(name, signature, args, keywords).items():
            parameter = signature.parameters[key]
            convert = _CONVERTERS[parameter.annotation]
            if parameter.kind is parameter.VAR_POSITIONAL:
                positional += [convert(cx.present(entry)) for entry in value]
            elif parameter.kind is parameter.VAR_KEYWORD:
                named |= {keyword: convert(entry) for keyword, entry in value.items()}
            else:
                converted = convert(cx.present(single(value)) if convert is numbers.tensor else value)
                if key in keywords:
                    named[key] = converted
                else:
                    positional.append(converted)
        result = function(*positional, **named)
        return Bundle({}) if result is None else result

    signatures: list[tuple[inspect.Signature, bool]] = []
    return Builtin(name=name, run=run, defaults=defaults, macro=macro)


def builtin(path: str, macro: bool = False, **defaults: Value) -> Callable[[_Function], _Function]:
    """Define `name` or `module.name`. Attributes come as keywords with their defaults, or `REQUIRED`."""

    def register(function: _Function) -> _Function:
        module, _, name = path.rpartition(".")
        BUILTINS[module][name] = wrapped(path, function, macro, **defaults)
        return function

    return register
