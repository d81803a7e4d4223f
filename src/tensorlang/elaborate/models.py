"""Knowing another system's model by its path, and handing it to that system's reader."""

from __future__ import annotations

import os
from importlib import import_module
from os import PathLike
from pathlib import Path

from tensorlang.elaborate.builtins import builtin
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.places import Place
from tensorlang.elaborate.values import Namespace
from tensorlang.ir import refuse

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_SYSTEMS = dict.fromkeys((".metagraph", ".meta", ".pb", ".pbtxt"), "tensorflow") | {".onnx": "onnx"}
_READERS = {"onnx": "tensorlang.interop.onnx.models", "tensorflow": "tensorlang.interop.tensorflow.models"}
"""For each system, the module whose `load` reads its files. It is imported on first use."""


def is_model(name: str | PathLike[str]) -> bool:
    """Whether a path names a model, not a program."""
    return Path(name).suffix in _SYSTEMS or any(os.path.isfile(Path(name, file)) for file in SAVED_MODEL_FILES)


def load_model(cx: Context, path: Path, place: Place) -> Namespace:
    """A model's functions. Its variables are named under `place`."""
    system = _SYSTEMS.get(path.suffix, "tensorflow")
    module: Namespace = import_module(_READERS[system]).load(cx, path, place)
    return module


@builtin("data.model")
def _model(cx: Context, path: str) -> Namespace:
    """The module that importing a model's file gives, for a path that the program works out."""
    if not cx.at_top_level:
        refuse("`data.model` makes variables, so it cannot be called in a function, a loop or an `if`")
    if not is_model(path):
        refuse(f"{path} is not a model", f"a model is a SavedModel's folder, or ends in {', '.join(_SYSTEMS)}")
    return load_model(cx, Path(path), cx.frame.place)
