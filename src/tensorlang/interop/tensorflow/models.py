"""Reads a SavedModel or a MetaGraphDef as a module, with a function for each signature. None of it runs meanwhile."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from tensorlang.backends.tensorflow.library import saved_model_pb2, tf, v1, variable_pb2
from tensorlang.diagnostics import Source
from tensorlang.elaborate import calls
from tensorlang.elaborate.context import Context, Frame, Scope
from tensorlang.elaborate.models import SAVED_MODEL_FILES
from tensorlang.elaborate.places import Place
from tensorlang.elaborate.values import Builtin, Bundle, Namespace, Value, single
from tensorlang.interop import identifiers
from tensorlang.interop.tensorflow import arguments, graphs, kernels
from tensorlang.interop.tensorflow.graphs import Body, Port, Step, port
from tensorlang.interop.tensorflow.inlining import VARIABLES, Inliner
from tensorlang.ir import DTYPES, Array, Variable, refuse
from tensorlang.ir.types import type_of
from tensorlang.syntax import parse
from tensorlang.syntax import tree as t

_text_format = import_module("google.protobuf.text_format")
_UNREADABLE = (import_module("google.protobuf.message").DecodeError, _text_format.ParseError, UnicodeDecodeError)
_DEFAULT = "serving_default"


def load(cx: Context, path: Path, place: Place) -> Namespace:
    meta, checkpoint = _read(path)
    signatures = {name: s for name, s in sorted(meta.signature_def.items()) if not name.startswith("__")}
    if not signatures:
        refuse(f"{path} has no signatures, so there is nothing to call", "save the model with at least one")
    try:
        graph, functions = graphs.graph_body(meta.graph_def), graphs.function_bodies(meta.graph_def)
        roots = [port(info.name).step for signature in signatures.values() for info in signature.outputs.values()]
        fed = {port(info.name).step for signature in signatures.values() for info in signature.inputs.values()}
        used = [step for step in graph.needed(filter(None, roots), fed) if step.kind in VARIABLES]
        values = _values(meta, graph, functions, used, checkpoint)
    except kernels.FAILURES as error:
        refuse(f"{path} is damaged: {kernels.reason(error)}")
    frozen, held = _frozen(meta), {}
    for step in used:
        array, name = values[step.name], step.attributes["shared_name"] or step.name
        label = name.strip("/").replace("/", ".")
        trainable = type_of(array).dtype.is_float and frozen.isdisjoint((name, step.name))
        variable = held[step.name] = Variable(label, type_of(array), trainable)
        variable.assign(array)
        cx.variables.add(place.child((path, step.name), label), variable)
    inliner, module = Inliner(cx, functions, held), Namespace(path.stem)
    named = dict(zip(identifiers(list(signatures)), signatures.values()))
    if "Main" not in named and (_DEFAULT in signatures or len(signatures) == 1):
        named = {"Main": signatures.get(_DEFAULT, next(iter(named.values())))} | named
    for name, signature in named.items():
        scope = Scope(None, {"_graph": _graph_function(inliner, graph, signature, held)})
        with cx.using(frame=Frame(module, scope, place)):
            module.names[name] = calls.close(cx, _declaration(path, name, signature, graph))
    return module


def _read(path: Path) -> tuple[Any, Path]:
    """The `MetaGraphDef`, and the prefix of the checkpoint that goes with it."""
    if path.is_dir():
        path = next((path / name for name in SAVED_MODEL_FILES if (path / name).is_file()), path / SAVED_MODEL_FILES[0])
    is_saved = path.name in SAVED_MODEL_FILES
    message = saved_model_pb2.SavedModel() if is_saved else v1.MetaGraphDef()
    problem = f"{path} is not a whole {'SavedModel' if is_saved else 'MetaGraphDef'}"
    try:
        if path.suffix == ".pbtxt":
            _text_format.Parse(path.read_text("utf-8-sig"), message)
        else:
            message.ParseFromString(path.read_bytes())
    except OSError as error:
        refuse(f"cannot read {path}: {error.strerror}")
    except _UNREADABLE:
        refuse(f"{problem}: it is cut short, or is another kind of file")
    metas = sorted(message.meta_graphs if is_saved else [message], key=lambda m: "serve" not in m.meta_info_def.tags)
    if not metas or not metas[0].graph_def.node:
        refuse(f"{problem}: it holds no graph")
    return metas[0], path.parent / "variables" / "variables" if is_saved else path.with_suffix("")


def _declared(meta: Any, collection: str) -> list[Any]:
    entries = meta.collection_def[collection].bytes_list.value if collection in meta.collection_def else []
    return [variable_pb2.VariableDef.FromString(entry) for entry in entries]


def _frozen(meta: Any) -> set[str]:
    """The names of the variables that the model does not train."""
    saved = [node.variable for node in meta.object_graph_def.nodes if node.HasField("variable")]
    trained = {entry.variable_name for entry in _declared(meta, "trainable_variables")}
    listed = [entry for entry in _declared(meta, "variables") if not entry.trainable]
    return {v.name for v in saved if not v.trainable} | {
        port(entry.variable_name).step for entry in listed if entry.variable_name not in trained
    }


def _values(
    meta: Any, graph: Body, functions: Mapping[str, Body], used: Sequence[Step], checkpoint: Path
) -> dict[str, Array]:
    """Each variable's value: from the checkpoint, or else the constant that it starts as."""
    keys = dict(_restored(graph, functions, {}))
    firsts = {port(v.variable_name).step: port(v.initial_value_name) for v in _declared(meta, "variables")}
    has_checkpoint = Path(f"{checkpoint}.index").is_file()
    reader = tf.train.load_checkpoint(str(checkpoint.resolve())) if has_checkpoint and used else None
    values = {}
    for step in used:
        first = graph.steps.get(graph.source(firsts.get(step.name, Port(""))).step)
        if step.attributes["dtype"] not in DTYPES:
            refuse(f"the model's variable `{step.name}` is of {step.attributes['dtype']}, which a `var` cannot hold")
        if reader and step.name in keys:
            value = reader.get_tensor(keys[step.name])
        elif first and first.kind == "Const" and checkpoint.parts[-2:] != ("variables", "variables"):
            value = first.attributes["value"]
        else:
            refuse(f"there is no value for the model's variable `{step.name}`", f"it would be in {checkpoint}.index")
        values[step.name] = np.asarray(value)
    return values


def _restored(body: Body, functions: Mapping[str, Body], outer: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each variable with its key in the checkpoint, found by reading the nodes that would restore it."""

    def variable(handle: Port) -> str:
        name = body.source(handle).step
        return outer.get(name, name)

    for step in body.steps.values():
        if step.kind in graphs.CALLS and (name := step.attributes["f"]) in functions:
            others = {key: function for key, function in functions.items() if key != name}
            yield from _restored(functions[name], others, dict(zip(functions[name].params, map(variable, step.inputs))))
        elif step.kind in ("AssignVariableOp", "Assign"):
            source = body.source(step.inputs[1])
            if (restore := body.steps.get(source.step)) and restore.kind == "RestoreV2":
                names = body.steps[body.source(restore.inputs[1]).step].attributes["value"]
                yield variable(step.inputs[0]), names[source.position].decode()


def _inputs(signature: Any, graph: Body) -> list[tuple[str, Any]]:
    """A signature's inputs, in the order in which the graph has them."""
    order = {name: i for i, name in enumerate(graph.steps)}
    return sorted(signature.inputs.items(), key=lambda entry: (order.get(port(entry[1].name).step, 0), entry[0]))


def _declaration(path: Path, name: str, signature: Any, graph: Body) -> t.Func:
    """A function in Tensorlang, so that its inputs are matched, converted and checked like any other's."""

    def annotation(info: Any) -> str:
        dtype, dims = graphs.type_name(info.dtype) if info.dtype else "", graphs.dims_in(info.tensor_shape)
        shape = "" if dims is None else f"<{', '.join('?' if size is None else str(size) for size in dims)}>"
        return f" {dtype}{shape}" if dtype in DTYPES else ""

    inputs = _inputs(signature, graph)
    names = identifiers([key for key, _ in inputs])
    parameters = ", ".join(name + annotation(info) for name, (_, info) in zip(names, inputs))
    (tree,) = parse(Source(str(path), f"func {name}({parameters}) {{ emit _graph({', '.join(names)}) }}")).body
    assert isinstance(tree, t.Func)
    return tree


def _graph_function(inliner: Inliner, graph: Body, signature: Any, held: Mapping[str, Variable]) -> Builtin:
    inputs, outputs = _inputs(signature, graph), dict(sorted(signature.outputs.items()))

    def run(cx: Context, _: object, args: list[Value], __: object) -> Value:
        if not all(info.name for info in (*signature.inputs.values(), *outputs.values())):
            refuse("a signature with sparse or ragged tensors cannot be imported")
        given = {
            port(info.name).step: arguments.tensor(f"`{key}`", single(value), graphs.type_name(info.dtype))
            for (key, info), value in zip(inputs, args)
        }
        results = inliner.evaluate(graph, given, [port(info.name) for info in outputs.values()])
        return Bundle(dict(zip(identifiers(list(outputs)), map(cx.present, results))))

    # `variables[f]` looks through a function's attributes.
    return Builtin(name="the model", run=run, attributes={"variables": tuple(held.values())})
