"""The built-in effects: printing, progress, assertions, readers and summaries."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tensorlang.elaborate import numbers
from tensorlang.elaborate.builtins import Whole, bound, builtin
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.python_calls import from_result
from tensorlang.elaborate.state import EFFECTS
from tensorlang.elaborate.values import (
    Builtin,
    Bundle,
    Family,
    Keyword,
    Opaque,
    Sizes,
    Value,
    describe,
    mismatch,
    single,
)
from tensorlang.ir import DType, Node, Polynomial, Shape, Variable, show_shape
from tensorlang.ir.ops import checks
from tensorlang.ir.ops.reductions import reduce
from tensorlang.ir.ops.views import broadcast
from tensorlang.ir.types import boolean


def text_of(value: Value) -> str | None:
    """How a value is printed, if that is known at compile time."""
    value = single(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | Polynomial) or (isinstance(value, int) and value.bit_length() < 10_000):
        return str(value)
    if isinstance(value, float):
        from tensorlang.ir.text import show

        return show(numbers.tensor(value).attrs["value"])
    if isinstance(value, Sizes):
        return show_shape(value)
    if isinstance(value, tuple):
        texts = [text_of(entry) for entry in value]
        return None if None in texts else "{" + ", ".join(map(str, texts)) + "}"
    if isinstance(value, DType | Family):
        return value.name
    return None if numbers.is_tensor(value) or isinstance(value, Bundle | Variable | Keyword) else describe(value)


def _words(values: Sequence[Value]) -> list[str | Node | Opaque]:
    words: list[str | Node | Opaque] = []
    for value in map(single, values):
        if isinstance(value, Opaque):
            words.append(value)
        elif (text := text_of(value)) is not None:
            words.append(text)
        elif isinstance(value, Keyword):
            words += [value.name, "=", *_words([value.value])]
        elif isinstance(value, Bundle):
            words += _words([Keyword(str(key), entry) for key, entry in value.entries.items()])
        else:
            words += ["{", *_words(value), "}"] if isinstance(value, tuple) else [numbers.tensor(value)]
    return words


def message_parts(values: Sequence[Value], shape: Shape = ()) -> list[str | Node]:
    """A run-time error's message, with its tensors spread over the `shape` of what is checked."""
    words = [broadcast(w, shape) if isinstance(w, Node) and not w.rank else w for w in _words(values)]
    return [part for word in words for part in (" ", str(word) if isinstance(word, Opaque) else word)][1:]


@builtin("print")
def _print(cx: Context, /, *values: Whole, **named: Whole) -> None:
    """Write values on one line, with spaces between them."""
    from tensorlang.elaborate.opaque_printing import opaque_printer
    from tensorlang.host.printing import Printer

    words = _words(cx.snapshot((*values, *(Keyword(*entry) for entry in named.items()))))
    parts = [word if isinstance(word, str) else None for word in words]
    nodes = [word.node if isinstance(word, Opaque) else word for word in words if not isinstance(word, str)]
    cx.effect(opaque_printer(words) if any(isinstance(word, Opaque) for word in words) else Printer(parts), nodes)


@builtin("progress")
def _progress(cx: Context, step: Node, steps: Node, /, **named: Value) -> None:
    """Show how far a loop has come, with the latest of each named value."""
    from tensorlang.host.progress import Reporter

    for count in (step, steps):
        if count.rank or not count.dtype.is_integer:
            mismatch("an integer scalar as the step and the total", count)
    shown: dict[str, Value] = {}
    for name, value in cx.snapshot(Bundle(dict(named.items()))).entries.items():
        several = isinstance(value, Bundle)
        shown |= {f"{name}:{key}": entry for key, entry in value.entries.items()} if several else {name: value}
    cx.effect(Reporter(list(shown)), [step, steps, *map(numbers.tensor, shown.values())])


@builtin("assert")
def _assert(cx: Context, condition: Node, *message: Whole) -> None:
    """Stop with the message unless every element of the condition is true."""
    if condition.dtype is not boolean:
        mismatch("a bool as the condition", condition)
    parts = message_parts(["assertion failed:", *cx.snapshot(message)]) if message else ["assertion failed"]
    ok = reduce(condition, "and", range(condition.rank))
    cx.state.changes[EFFECTS] = checks.require(cx.state.read(EFFECTS), ok, parts)


def _plain(value: Value) -> Any:
    """A compile-time value as an argument of a Python function."""
    value = numbers.compile_time(value, "this input")
    if not isinstance(value, tuple | str | int | float | DType):
        mismatch("a string, a number, a type or a list", value)
    return tuple(map(_plain, value)) if isinstance(value, tuple) else value


def _read(name: str, reader: Callable[..., Any], cx: Context, _: object, args: list[Value], keywords: Any) -> Value:
    args, keywords = list(map(_plain, args)), {key: _plain(value) for key, value in keywords.items()}
    bound(name, inspect.signature(reader), args, keywords)
    return from_result(cx.host.perform(reader, *args, **keywords))


def readers() -> dict[str, Value]:
    from tensorlang.host.data import READERS

    return {key: Builtin(name=f"data.{key}", run=partial(_read, f"data.{key}", f)) for key, f in READERS.items()}


def _summarise(
    name: str, writer: Callable[..., Any], cx: Context, attributes: Any, args: list[Value], keywords: Any
) -> Value:
    given = bound(name, inspect.signature(lambda tag, value, step, folder=None: None), args, keywords)
    folder = given.get("folder", attributes["folder"])
    function = writer(_plain(given["tag"]), *([] if folder is None else [_plain(folder)]))
    cx.effect(function, [numbers.tensor(given["value"]), numbers.tensor(given["step"])])
    return Bundle({})


def summaries() -> dict[str, Value]:
    from tensorlang.host.summary import WRITERS

    return {
        key: Builtin(name=f"summary.{key}", run=partial(_summarise, f"summary.{key}", f), defaults={"folder": None})
        for key, f in WRITERS.items()
    }
