"""Other systems' operations and models as Tensorlang functions. Each system is imported on first use."""

from __future__ import annotations

import os
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tensorlang.elaborate.context import Context
    from tensorlang.elaborate.places import Place
    from tensorlang.elaborate.values import Namespace

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_READERS = dict.fromkeys((".metagraph", ".meta", ".pb", ".pbtxt"), "tensorflow") | {".onnx": "onnx"}
"""For each suffix, the package whose `models.load` reads such files."""


def is_model(name: str | PathLike[str]) -> bool:
    """Whether a path names a model, not a program."""
    return Path(name).suffix in _READERS or any(os.path.isfile(Path(name, file)) for file in SAVED_MODEL_FILES)


def load_model(cx: Context, path: Path, place: Place) -> Namespace:
    """A model's functions. Its variables are named under `place`."""
    system = _READERS.get(path.suffix, "tensorflow")
    module: Namespace = import_module(f"{__name__}.{system}.models").load(cx, path, place)
    return module
