"""Other systems' operations and models as Tensorlang functions. Each system is imported on first use."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from tensorlang.diagnostics import CompileError
from tensorlang.elaborate.builtins import builtin
from tensorlang.ir import DTYPES, Node, current_origin, refuse
from tensorlang.syntax.lexer import RESERVED

if TYPE_CHECKING:
    from tensorlang.elaborate.context import Context
    from tensorlang.elaborate.places import Place
    from tensorlang.elaborate.values import Namespace

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_READERS = dict.fromkeys((".metagraph", ".meta", ".pb", ".pbtxt"), "tensorflow") | {".onnx": "onnx"}
"""For each suffix, the package whose `models.load` reads such files."""


class NeedsValues(CompileError):
    """A shape depends on the values of `params`. A caller that has those may try again with them as constants."""

    def __init__(self, message: str, params: Iterable[Node], hint: str | None = None) -> None:
        super().__init__(message, current_origin(), hint, "run-time-value")
        self.params = frozenset(params)


def is_model(name: str | PathLike[str]) -> bool:
    """Whether a path names a model, not a program."""
    return Path(name).suffix in _READERS or any(os.path.isfile(Path(name, file)) for file in SAVED_MODEL_FILES)


def load_model(cx: Context, path: Path, place: Place) -> Namespace:
    """A model's functions. Its variables are named under `place`."""
    system = _READERS.get(path.suffix, "tensorflow")
    module: Namespace = import_module(f"{__name__}.{system}.models").load(cx, path, place)
    return module


@builtin("data.model")
def _model(cx: Context, path: str) -> Namespace:
    """The module that importing a model's file gives, for a path that the program works out."""
    if not cx.at_top_level:
        refuse("`data.model` makes variables, so it cannot be called in a function, a loop or an `if`")
    if not is_model(path):
        refuse(f"{path} is not a model", f"a model is a SavedModel's folder, or ends in {', '.join(_READERS)}")
    return load_model(cx, Path(path), cx.frame.place)


def identifiers(names: Iterable[str]) -> list[str]:
    """Distinct names that a program can write, as near to these as possible."""
    found: dict[str, None] = {}
    for name in names:
        name = re.sub(r"\W", "_", name, flags=re.ASCII)
        name = name if name[:1].isalpha() and name not in DTYPES else f"x{name}"
        while name in found or name in RESERVED:
            name += "_"
        found[name] = None
    return list(found)
