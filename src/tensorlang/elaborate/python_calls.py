"""An imported Python module as a Tensorlang one."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from types import ModuleType
from typing import Any

import numpy as np

from tensorlang.diagnostics import CompileError, Source
from tensorlang.elaborate import numbers
from tensorlang.elaborate.annotations import annotated, declared_type
from tensorlang.elaborate.builtins import bound
from tensorlang.elaborate.callbacks import called_by
from tensorlang.elaborate.context import Context, Frame, Scope
from tensorlang.elaborate.running import run_so_far
from tensorlang.elaborate.values import Builtin, Bundle, Namespace, Sizes, Unknowable, Value, describe, single
from tensorlang.ir import DTYPES, Array, DType, Node, constant, current_origin, refuse
from tensorlang.syntax import parse_annotation
from tensorlang.syntax import tree as t


def from_python(value: object) -> Value:
    """Python data as a compile-time value, or None if it has no counterpart."""
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return DTYPES.get(np.dtype(value).name)
    if hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        return constant(array.copy(), DTYPES[array.dtype.name]) if array.dtype.name in DTYPES else None
    if isinstance(value, list | tuple):
        entries = tuple(map(from_python, value))
        return None if any(entry is None for entry in entries) else entries
    return value if type(value) in (bool, int, float, str, DType) else None


def namespace(name: str, module: ModuleType) -> Namespace:
    def load(key: str) -> Value:
        member = getattr(module, key)
        if callable(member):
            return Builtin(name=f"{name}.{key}", run=partial(_call, f"{name}.{key}", member))
        if (value := from_python(member)) is None:
            refuse(
                f"`{name}.{key}` is a Python {type(member).__name__}, which Tensorlang has no value for", kind="python"
            )
        return value

    return Namespace(name, dict.fromkeys(vars(module)), load)


def _annotation(name: str, text: str) -> t.Annotation:
    try:
        return parse_annotation(Source(name, text, library=True))
    except CompileError as error:
        refuse(f'`{name}` has the annotation "{text}", which is not a type: {error.message}', kind="python")


def _call(
    name: str, function: Callable[..., Any], cx: Context, _: object, args: list[Value], keywords: dict[str, Value]
) -> Value:
    from tensorlang.host import python

    inputs, result = python.declared_inputs(function), python.declared_result(function)
    if inputs:
        bound(name, inspect.signature(function), args, keywords)
    keys = [*(list(inputs) + [""] * len(args))[: len(args)], *keywords]
    values = [cx.present(single(value)) for value in (*args, *keywords.values())]
    frame = Frame(Namespace(name), Scope(), cx.frame.place, name, current_origin())
    with cx.using(frame=frame):
        texts = {i: inputs.get(key) or "" for i, key in enumerate(keys)}
        typed = {i: (keys[i], _annotation(name, text), values[i]) for i, text in texts.items() if _is_type(cx, text)}
        for i, value in zip(typed, annotated(cx, list(typed.values()))):
            values[i] = value
        declared = result is not None and result != python.NOTHING and _is_type(cx, result)
        gives = [declared_type(cx, _annotation(name, result))] if result and declared else []
    passed = {i: numbers.tensor(value) for i, value in enumerate(values) if numbers.is_tensor(value)}
    fixed = [None if i in passed else _to_python(value) for i, value in enumerate(values)]

    root = cx.state.root
    caller = cache(lambda: root.program([], []))  # known only once it is whole

    def with_arrays(*arrays: Array) -> Any:
        given = dict(zip(passed, arrays))
        actual = [given.get(i, value) for i, value in enumerate(fixed)]
        with called_by(caller(), name), cx.host.lending() if cx.takes_turns(caller()) else nullcontext():
            return function(*actual[: len(args)], **dict(zip(keywords, actual[len(args) :])))

    with_arrays.__name__, with_arrays.__wrapped__ = name, function  # type: ignore[attr-defined]
    if declared or result == python.NOTHING:
        return _bundled(cx.effect(python.caller(with_arrays, gives), list(passed.values()), gives))
    if not cx.at_top_level:
        hint = 'annotate it, as in `def f(x: "float32<n>") -> "float32<n, 2>"`, or with `-> None`'
        refuse(f"`{name}` must declare its result to be called in a function, a loop or an `if`", hint, "python")
    if not cx.host.runs:
        raise Unknowable
    arrays = [node.attrs["value"] for node in run_so_far(cx, list(passed.values()))]
    return from_result(cx.host.perform(python.call_now, with_arrays, *arrays))


def from_result(result: Any) -> Value:
    """An array, a string or a dictionary of those, from the host."""
    if isinstance(result, dict):
        return Bundle({key: from_result(entry) for key, entry in result.items()})
    return result if isinstance(result, str) else constant(result)


def _is_type(cx: Context, text: str) -> bool:
    """Whether an annotation is meant for Tensorlang, unlike "np.ndarray"."""
    return "<" in text or text in cx.library.names


def _bundled(results: list[Node]) -> Value:
    return results[0] if len(results) == 1 else Bundle(dict(enumerate(results)))


def _to_python(value: Value) -> Any:
    value = numbers.compile_time(value, "an entry of a list that is passed to Python")
    if isinstance(value, tuple):
        return (tuple if isinstance(value, Sizes) else list)(map(_to_python, value))
    if not isinstance(value, DType | str | int | float):
        refuse(f"{describe(value)} cannot be passed to Python", kind="python")
    return value.numpy if isinstance(value, DType) else value
