"""Python modules that a program imports: loading them, reading their annotations, and calling them safely."""

from __future__ import annotations
import __future__

import inspect
import itertools
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from tensorlang.diagnostics import CompileError, Error, RunError
from tensorlang.host.files import reading
from tensorlang.ir.ops.effects import HostFunction
from tensorlang.ir.types import DTYPES, Array, TensorType, type_of

NOTHING = "None"
"""The declared result of a function that is annotated `-> None`."""

_PYTHON_NUMBERS = {bool: "bool", int: "int32", float: "float32"}
_MOST_FRAMES = 12
_serial_numbers = itertools.count()


def load_module(path: str | Path) -> ModuleType:
    """Run a Python file afresh. It can import the files beside it, and hides no installed module."""
    with reading(path) as file:
        source = file.read_bytes()
    module = ModuleType(f"_tensorlang_import_{next(_serial_numbers)}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # dataclasses and pickle look a class's module up by name
    if (folder := str(file.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    with _reported(CompileError, f"importing {path}", str(file)):
        exec(compile(source, file, "exec", dont_inherit=True), module.__dict__)
    return module


def declared_result(function: Callable[..., object]) -> str | None:
    """The result's type as text, such as "float32<n, 2>". `NOTHING` for `-> None`, and None if it declares no type."""
    annotation = _evaluated(_signature(function).return_annotation, function)
    if annotation is None:
        return NOTHING
    if isinstance(annotation, type) and annotation in _PYTHON_NUMBERS:
        return f"{_PYTHON_NUMBERS[annotation]}<>"
    return _as_text(annotation)


def declared_inputs(function: Callable[..., object]) -> dict[str, str | None]:
    """The inputs that can be given by position, in order, each with its type as text or None."""
    return {
        name: _as_text(_evaluated(parameter.annotation, function))
        for name, parameter in _signature(function).parameters.items()
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    }


def _signature(function: Callable[..., object]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # many compiled functions have none
        return inspect.Signature()


def _evaluated(annotation: object, function: Callable[..., object]) -> object:
    """Undo `from __future__ import annotations`, which wraps every annotation in one more string."""
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None)
    if not (isinstance(annotation, str) and code and code.co_flags & __future__.annotations.compiler_flag):
        return annotation
    try:
        return eval(annotation, function.__globals__)
    except Exception:  # a name that only a type checker sees declares nothing
        return inspect.Signature.empty


def _as_text(annotation: object) -> str | None:
    if isinstance(annotation, str):
        return annotation
    annotation = getattr(annotation, "as_numpy_dtype", annotation)  # TensorFlow's dtypes
    if isinstance(annotation, type) and issubclass(annotation, np.generic):
        name = annotation.__name__
    else:
        name = annotation.name if isinstance(annotation, np.dtype) else ""
    return f"{name}<>" if name in DTYPES else None


def _name(function: Callable[..., object]) -> str:
    return f"the Python function {getattr(function, '__name__', type(function).__name__)}"


def _on_copies(function: Callable[..., object], arguments: Sequence[Array]) -> Any:
    file = getattr(getattr(inspect.unwrap(function), "__code__", None), "co_filename", "")
    with _reported(RunError, _name(function), file):
        return function(*(np.array(argument) for argument in arguments))


def call_now(function: Callable[..., object], *arguments: Array) -> Any:
    """A call whose result is not declared. Gives an array, a string, or a dictionary of those by name or position."""

    def converted(value: object) -> Any:
        if isinstance(value, Mapping):
            return {str(key): converted(entry) for key, entry in value.items()}
        if isinstance(value, tuple) or value is None:
            return dict(zip(getattr(value, "_fields", itertools.count()), map(converted, value or ())))
        return value if isinstance(value, str) else _tensor(value, None, _name(function))

    return converted(_on_copies(function, arguments))


def caller(function: Callable[..., object], gives: Sequence[TensorType]) -> HostFunction:
    """Calls `function` on copies of the arguments, which it may keep or change.

    Its result must have the types `gives`: none, one, or a tuple of several.
    """
    name = _name(function)

    def call(*arguments: Array) -> list[Array]:
        result = _on_copies(function, arguments)
        results = [] if result is None else list(result) if isinstance(result, tuple) and len(gives) != 1 else [result]
        if len(results) != len(gives):
            declared = ", ".join(map(str, gives)) or "no result"
            raise RunError(f"{name} declares {declared}, but returned {_brief(result)}")
        return [_tensor(value, wanted, name) for value, wanted in zip(results, gives)]

    call.runs_python = True  # type: ignore[attr-defined]
    return call


def _tensor(value: Any, wanted: TensorType | None, name: str) -> Array:
    """A copy of `value` in the wanted type. Floats may be rounded; no other value may change."""
    try:
        array = np.asarray(value)
        found = type_of(array)
    except Exception:  # other libraries' tensors refuse conversion in ways of their own
        raise RunError(f"{name} returned {_brief(value)}, which is not a tensor") from None
    if wanted is None:
        narrowed = {"int64": "int32", "float64": "float32"}.get(found.dtype.name, found.dtype.name)
        wanted = found if hasattr(value, "dtype") else TensorType(DTYPES[narrowed], found.shape)
    convertible = found.dtype.is_integer if wanted.dtype.is_integer else found.dtype.kind != "bool"
    if wanted.dtype.kind == "bool" or found.shape != wanted.shape or not (convertible or array.size == 0):
        if found != wanted:
            raise RunError(f"{name} declares {wanted}, but returned {found}")
    elif wanted.dtype.is_integer and array.size:
        least, greatest = wanted.dtype.limits
        for extreme in (int(array.min()), int(array.max())):
            if not least <= extreme <= greatest:
                raise RunError(f"{name} returned {extreme}, which does not fit {wanted.dtype}")
    with np.errstate(over="ignore"):
        return array.astype(wanted.dtype.numpy, order="C")


def _brief(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"


@contextmanager
def _reported(kind: type[Error], doer: str, file: str) -> Iterator[None]:
    """Turn the user's exception into an error that shows Python's stack, from where it entered their `file`."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = itertools.dropwhile(lambda frame: frame.filename != file, traceback.extract_tb(error.__traceback__))
        message, places = str(error), [_place(frame) for frame in frames if not frame.filename.startswith("<frozen")]
        if isinstance(error, SyntaxError):
            message = error.msg
            places.append(f"{error.filename}:{error.lineno}: {(error.text or '').strip()}")
        if len(places) > _MOST_FRAMES:
            places[_MOST_FRAMES // 2 : -_MOST_FRAMES // 2] = [f"... {len(places) - _MOST_FRAMES} more calls"]
        stack = "".join(f"\n  {'from' if depth else 'at'} {place}" for depth, place in enumerate(reversed(places)))
        raise kind(f"{doer} raised {type(error).__name__}{': ' if message else ''}{message}{stack}") from error


def _place(frame: traceback.FrameSummary) -> str:
    inside = "" if frame.name == "<module>" else f" in {frame.name}"
    return f"{frame.filename}:{frame.lineno}{inside}: {frame.line}"
