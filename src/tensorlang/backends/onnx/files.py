"""`build --target onnx`: a file for each entry point. docs/onnx-export.md describes them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tensorlang.backends.entries import Entry
from tensorlang.backends.onnx.writing import ModelWriter, element_type
from tensorlang.backends.onnx.writing import onnx as library
from tensorlang.diagnostics import CompileError, Error
from tensorlang.host.files import replace_together
from tensorlang.host.printing import Printer
from tensorlang.ir import Node, Program, walk
from tensorlang.ir.graph import nested
from tensorlang.ir.ops.checks import REQUIRE
from tensorlang.ir.ops.effects import HOST_CALL, RANDOM_BITS, start
from tensorlang.ir.types import type_of
from tensorlang.transforms import prepare

_LARGEST_PROTO = 2**31 - 2**24
_LARGEST_INLINE = 1024  # shape inference reads small tensors, and only from the model itself
_PAGE = 1 << 16  # a runtime can map what starts on a page


def onnx(entries: Mapping[str, Entry], path: Path) -> list[str]:
    """Nothing is written unless every entry can be. Gives warnings."""
    files: dict[Path, bytes] = {}
    warnings, dropped = [], []
    for name, entry in entries.items():
        dropped += _dropped(prepare(entry.program))
        if not entry.outputs:
            raise CompileError(f"`{name}` has no outputs, and an ONNX graph does nothing but give them")
        labels = {label: label + ".out" * (label in entry.inputs) for label in entry.outputs}
        warnings += [f"`{name}` has an input `{a}`, so that output is named `{b}`" for a, b in labels.items() if a != b]
        file = path if len(entries) == 1 else path.parent / f"{path.stem}.{name}{path.suffix}"
        files |= _files(name, entry._replace(outputs=list(labels.values())), file)
    replace_together(files)
    if len(entries) > 1:
        warnings.append(f"an ONNX file holds one graph, so these are written: {', '.join(map(str, files))}")
    frames = (frame for node in dropped for frame in Error("", node.origin).frames[-1:])
    if listing := "".join(dict.fromkeys(f"\n  {frame.file}:{frame.line}:{frame.column}" for frame in frames)):
        warnings.append(f"ONNX has no assertions or printing, so these checks and prints are left out:{listing}")
    return warnings


def _dropped(program: Program) -> list[Node]:
    """The checks and prints. Any other effect is refused."""
    nodes = sorted(nested(walk(program.roots)), key=lambda node: node.serial)
    for node in nodes:
        if node.op is HOST_CALL and not isinstance(node.attrs["function"], Printer):
            hint = "Python functions, `progress`, `summary`, files and TensorFlow's kernels work only in Tensorlang"
            raise CompileError("cannot export this call: an ONNX graph cannot run it", node.origin, hint)
        if node.op is RANDOM_BITS and program.writes:
            hint = "draw outside, and pass the numbers in as an input"
            raise CompileError("cannot export this draw: an ONNX graph keeps no random stream", node.origin, hint)
    for variable, value in program.writes.items():
        hint = "pass the value in as an input and emit the new one, or make this function no entry point"
        raise CompileError(f"cannot export an update of `{variable.name}`: ONNX has no variables", value.origin, hint)
    return [node for node in nodes if node.op in (REQUIRE, HOST_CALL)]


def _files(name: str, entry: Entry, path: Path) -> dict[Path, bytes]:
    """The model, after the file of its weights if it is too large to hold them."""
    program = prepare(replace(entry.program, effects=start()))
    weights = {node: (variable.name, variable.storage) for variable, node in program.reads.items()}
    writer = ModelWriter(dict(zip(entry.inputs, program.inputs)), dict(zip(entry.outputs, program.outputs)), weights)
    graph = writer.graph(name)
    opsets = [library.helper.make_opsetid("", writer.opset)]
    model = library.helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="tensorlang")
    too_large = model.ByteSize() + sum(array.nbytes for array in writer.stored.values()) > _LARGEST_PROTO
    data_file, data = path.with_name(f"{path.name}.data"), bytearray()
    for label, array in writer.stored.items():
        tensor = model.graph.initializer.add(name=label, dims=array.shape, data_type=element_type(type_of(array).dtype))
        if too_large and array.nbytes > _LARGEST_INLINE:
            data += bytes(-len(data) % _PAGE)
            tensor.data_location = library.TensorProto.EXTERNAL
            for key, value in {"location": data_file.name, "offset": len(data), "length": array.nbytes}.items():
                tensor.external_data.add(key=key, value=str(value))
            data += array.tobytes()
        else:
            tensor.raw_data = array.tobytes()
    return ({data_file: bytes(data)} if data else {}) | {path: model.SerializeToString(deterministic=True)}
