"""The three forms of an export. Each is made whole before it replaces what was there."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tensorlang.backends.entries import Entry, variables_of
from tensorlang.backends.tensorflow.library import saved_model_pb2, silenced, tf, v1
from tensorlang.backends.tensorflow.lowering import Target
from tensorlang.backends.tensorflow.metagraph import write_metagraph
from tensorlang.backends.tensorflow.protos import describe, frames_of
from tensorlang.diagnostics import CompileError
from tensorlang.host.files import replace_atomically, replace_together
from tensorlang.ir import Variable

_LARGEST_PROTO = 2**31 - 2**24


def metagraph(entries: Mapping[str, Entry], path: Path) -> list[str]:
    meta, variables = v1.MetaGraphDef(), variables_of(entries)
    if sum(variable.storage.nbytes for variable in variables) > _LARGEST_PROTO:
        raise CompileError("the variables exceed the 2 GB that a MetaGraphDef can hold", hint="use --target savedmodel")
    write_metagraph(meta, entries, variables, Target(), embed=True)
    replace_atomically(path, str(meta).encode() if path.suffix.lower() == ".pbtxt" else _serialised(meta))
    return []


def savedmodel(entries: Mapping[str, Entry], path: Path) -> list[str]:
    if path.exists() and not (path.is_dir() and ((path / "saved_model.pb").exists() or not any(path.iterdir()))):
        raise CompileError(f"cannot write {path}: it exists, and is neither a SavedModel nor an empty folder")
    files = _saved_files(entries, variables_of(entries), Target())
    replace_together({path / name: content for name, content in files.items()})
    (path / "fingerprint.pb").unlink(missing_ok=True)  # it would vouch for the model that was here
    return []


def litert(entries: Mapping[str, Entry], path: Path) -> list[str]:
    """Gives a warning about what LiteRT cannot hold. Variables that no entry updates become constants."""
    target = Target(lite=True)
    updated = list({variable: None for entry in entries.values() for variable in entry.program.writes})
    with TemporaryDirectory() as folder:
        for name, content in _saved_files(entries, updated, target).items():
            replace_atomically(Path(folder, name), content)
        try:
            with silenced():
                keys = [*entries, "serving_default"]
                model = tf.lite.TFLiteConverter.from_saved_model(folder, signature_keys=keys).convert()
        except Exception as error:  # the converter's own class is not public
            raise CompileError(f"TensorFlow cannot convert this for LiteRT: {_summary(str(error))}") from None
    replace_atomically(path, model)
    places = dict.fromkeys(describe(frames_of(origin)[-1:]) for origin in target.dropped)
    listing = "".join(f"\n  {place}" for place in places if place)
    return [f"LiteRT has no assertions or printing, so these checks and prints are left out:{listing}"] * bool(places)


def _summary(message: str) -> str:
    """The converter's complaints, without the pages of notes around them."""
    lacking = re.findall(r"loc\(.*?\"([^\"]*line_\d+)/[^\"]*\".*?'tf\.(\w+)' op is neither", message)
    lines = [f"\n  it lacks {kind} for these types, at {place}" for place, kind in dict.fromkeys(lacking)]
    return "".join(lines) or message[:1000]


def _saved_files(entries: Mapping[str, Entry], variables: Sequence[Variable], target: Target) -> dict[str, bytes]:
    model = saved_model_pb2.SavedModel(saved_model_schema_version=1)
    write_metagraph(model.meta_graphs.add(), entries, variables, target, embed=False)
    with TemporaryDirectory() as folder:
        if variables:
            tf.raw_ops.SaveV2(
                prefix=str(Path(folder, "variables")),
                tensor_names=[variable.name for variable in variables],
                shape_and_slices=[""] * len(variables),
                tensors=[tf.constant(variable.storage) for variable in variables],
            )
        files = {f"variables/{file.name}": file.read_bytes() for file in sorted(Path(folder).iterdir())}
    return files | {"saved_model.pb": _serialised(model)}


def _serialised(proto: Any) -> bytes:
    return bytes(proto.SerializeToString(deterministic=True))
