"""The host functions behind `data.save`, `data.restore` and `data.exists`. docs/data.md gives the file format."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np

from tensorlang.diagnostics import Error, RunError
from tensorlang.host.files import as_path, reading, replace_atomically
from tensorlang.host.membership import membership
from tensorlang.ir.ops.effects import HostFunction
from tensorlang.ir.types import Array, TensorType, type_of

FORMAT = 1
"""Raise this when older releases would misread a new file. Every earlier format must still open."""
_FORMAT_KEY = "tensorlang.format"
_OWNERS_KEY = "tensorlang.owners"

RANDOM_STREAM = "$random"
"""The name under which the random stream is saved. No variable can have it."""

_T = TypeVar("_T")
Rename: TypeAlias = Mapping[str, str] | Callable[[str], str] | None


def saver(path: str, names: Sequence[str], owners: Mapping[str, str] | None = None) -> HostFunction:
    """Takes one array for each name, and replaces the file with them. Name the stream `RANDOM_STREAM`.

    `owners` gives the function that declares a variable, for those that exist only once it has been compiled.
    """
    as_path(path)

    def save(*arrays: Array) -> tuple[()]:
        replace_atomically(path, encoded(dict(zip(names, arrays, strict=True)), owners))
        return ()

    return save


def encoded(arrays: Mapping[str, Array], owners: Mapping[str, str] | None = None) -> bytes:
    """The content of a checkpoint."""
    from safetensors.numpy import save

    metadata = {_FORMAT_KEY: str(FORMAT)} | ({_OWNERS_KEY: json.dumps(owners)} if owners else {})
    return save({name: np.asarray(array, order="C") for name, array in arrays.items()}, metadata=metadata)


def restorer(
    path: str,
    names: Sequence[str],
    types: Sequence[TensorType],
    rename: Rename = None,
    to_come: Collection[str] = (),
    waiting: dict[str, tuple[Array, str]] | None = None,
    firsts: Mapping[str, Array] | None = None,
) -> HostFunction:
    """Gives one array for each name, or raises an error that lists every name that does not match.

    If `RANDOM_STREAM` is among the names, the function takes the stream's present state as its one argument,
    and gives that back when the file has none. `rename` turns the file's names into the program's: a function,
    or a mapping whose keys are whole names or their first dotted parts.

    A variable whose owner is among the functions `to_come` is not extra: it is put in `waiting`, with its owner.
    One among `firsts` is not missing: the file is from before it was made, so it goes back to that value.
    """
    as_path(path)
    wanted = dict(zip(names, types, strict=True))

    def restore(stream: Array | None = None) -> list[Array]:
        tensors, metadata = read_safetensors(path, RunError)
        _check_format(path, metadata.get(_FORMAT_KEY, str(FORMAT)))
        saved_stream = tensors.pop(RANDOM_STREAM, stream)
        tensors = _renamed(path, tensors, rename)
        for name, owner in _renamed(path, _owners(path, metadata), rename).items():
            if waiting is not None and name in tensors and name not in wanted and owner in to_come:
                if membership.processes > 1:  # only process 0 would have it
                    hint = f"restore inside `{owner}`, below where it makes its variables, or make them above"
                    raise RunError(f"several processes cannot restore {name} before it exists", hint=hint)
                waiting[name] = tensors.pop(name), owner
        if RANDOM_STREAM in wanted and saved_stream is not None:
            tensors[RANDOM_STREAM] = np.array(saved_stream)
        tensors |= {name: first.copy() for name, first in (firsts or {}).items() if name not in tensors}
        _check_match(path, {name: type_of(array) for name, array in tensors.items()}, wanted)
        return [tensors[name] for name in names]

    return restore


def prober(path: str) -> HostFunction:
    """For `data.exists`: takes nothing, and gives a scalar `bool` that says whether the path exists just then."""
    file = as_path(path)
    return lambda: (np.array(os.path.exists(file)),)


def read_safetensors(path: str | Path, kind: type[Error]) -> tuple[dict[str, Array], dict[str, str]]:
    """A file's tensors by name, and its metadata."""
    from safetensors import SafetensorError, safe_open

    from tensorlang.ir.types import bfloat16

    tensors = {}
    with reading(path, kind) as file:
        file.open("rb").close()  # the library calls every refusal a missing file
        try:
            with safe_open(file, framework="numpy") as content:
                for name in sorted(content.keys()):
                    element = content.get_slice(name).get_dtype()
                    if element not in _ELEMENT_TYPES:
                        raise kind(f"{path} holds {name} as {element}, an element type that Tensorlang lacks")
                    if element == "BF16":
                        _ = bfloat16.numpy  # teaches NumPy the type
                    tensors[name] = content.get_tensor(name)
                return tensors, content.metadata() or {}
        except SafetensorError as error:
            raise kind(f"{path} is not a whole safetensors file: {error}") from error


_ELEMENT_TYPES = {"BOOL", "BF16", "F16", "F32", "F64", *(f"{sign}{bits}" for sign in "IU" for bits in (8, 16, 32, 64))}


def _check_format(path: str, version: str) -> None:
    if version not in map(str, range(1, FORMAT + 1)):
        message = f"{path} is a checkpoint of format {version}, and this release reads formats up to {FORMAT}"
        raise RunError(message, hint="a newer release of Tensorlang wrote it: upgrade to restore it")


def _owners(path: str, metadata: Mapping[str, str]) -> dict[str, str]:
    try:
        return {name: str(owner) for name, owner in json.loads(metadata.get(_OWNERS_KEY, "{}")).items()}
    except (ValueError, AttributeError):
        raise RunError(f"{path} is damaged: its metadata {_OWNERS_KEY} is not a JSON object") from None


def _renamed(path: str, tensors: dict[str, _T], rename: Rename) -> dict[str, _T]:
    sources: dict[str, str] = {}
    for old in tensors:
        new = rename(old) if callable(rename) else _with_prefix_replaced(old, rename or {})
        if sources.setdefault(new, old) != old:
            raise RunError(f"rename gives both {sources[new]} and {old} of {path} the name {new}")
    return {new: tensors[old] for new, old in sources.items()}


def _with_prefix_replaced(name: str, prefixes: Mapping[str, str]) -> str:
    """The longest prefix that ends at a dot wins. An empty one matches every name."""
    parts = name.split(".")
    for count in range(len(parts), -1, -1):
        if (prefix := ".".join(parts[:count])) in prefixes:
            return ".".join(filter(None, [prefixes[prefix], *parts[count:]]))
    return name


def _check_match(path: str, found: Mapping[str, TensorType], wanted: Mapping[str, TensorType]) -> None:
    missing = [name for name in wanted if name not in found]
    extra = [name for name in found if name not in wanted]
    faults = [f"missing from the file: {', '.join(missing)}"] if missing else []
    faults += [f"extra in the file: {', '.join(extra)}"] if extra else []
    faults += [
        f"{name} is {found[name]} in the file, but {expected} in the program"
        for name, expected in wanted.items()
        if found.get(name, expected) != expected
    ]
    if faults:
        hint = "`rename` matches names that differ" if missing and extra else None
        raise RunError("\n  ".join([f"{path} does not match the variables to restore", *faults]), hint=hint)
