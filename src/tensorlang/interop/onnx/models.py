"""Reads an ONNX file as a module with the function `Main`. None of it runs meanwhile."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tensorlang.diagnostics import Source
from tensorlang.elaborate import calls, numbers
from tensorlang.elaborate.context import Context, Frame, Scope
from tensorlang.elaborate.places import Place
from tensorlang.elaborate.values import Builtin, Bundle, Namespace, Value
from tensorlang.interop import identifiers
from tensorlang.interop.onnx import weights
from tensorlang.interop.onnx.definitions import Definitions
from tensorlang.interop.onnx.graphs import Body, Reader, shown
from tensorlang.interop.onnx.inlining import Inliner, is_supported
from tensorlang.interop.onnx.library import MALFORMED, DecodeError, onnx
from tensorlang.interop.onnx.tensors import Stored, element_type
from tensorlang.ir import DType, Variable, refuse
from tensorlang.ir.types import type_of
from tensorlang.syntax import parse
from tensorlang.syntax import tree as t

_UNSHAPED = ("Compress", "NonMaxSuppression", "NonZero", "Unique")


def load(cx: Context, path: Path, place: Place) -> Namespace:
    model, definitions = _read(path), Definitions(cx)
    try:
        functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        reader = Reader(path, functions=functions).under(model.opset_import)
        graph = reader.graph(model.graph)
        if graph.captured or not all(graph.outputs):
            raise ValueError(f"{min(graph.captured, default='')!r} is used before anything gives it")
        _check_ops(path, graph, definitions)
        declaration = _declaration(path, [value for value in model.graph.input if value.name in graph.inputs])
        for value in model.graph.output:
            if value.type.WhichOneof("value"):
                _element_type(value, "output")
    except (*MALFORMED, MemoryError) as error:
        refuse(f"{path} is damaged: {shown(str(error))}", kind="import")
    held = {stored: _variable(cx, place, stored, trained) for stored, trained in weights.variables(graph, definitions)}
    module = Namespace(path.stem)
    scope = Scope(None, {"_graph": _graph_function(Inliner(cx, reader, definitions, held), graph, held)})
    with cx.using(frame=Frame(module, scope, place)):
        module.names["Main"] = calls.close(cx, declaration)
    return module


def _read(path: Path) -> Any:
    try:
        model = onnx.ModelProto.FromString(path.read_bytes())
    except OSError as error:
        refuse(f"cannot read {path}: {error.strerror}")
    except DecodeError:
        refuse(f"{path} is not a whole ONNX model: it is cut short, or is another kind of file")
    if not model.graph.output:
        refuse(f"{path} is not a whole ONNX model: it holds no graph with outputs")
    return model


def _check_ops(path: Path, graph: Body, definitions: Definitions) -> None:
    steps = list(graph.all_steps())
    filled = {step.outputs[0] for step in steps if step.op == "ConstantOfShape"}
    ops = {step.op for step in steps if not is_supported(step, definitions)}
    if missing := sorted(ops | {step.op for step in steps if step.op == "NonZero" and step.inputs[0] not in filled}):
        unshaped = [op for op in missing if op in _UNSHAPED]
        hint = f"a shape cannot depend on the data, as it does in {' and '.join(unshaped)}" if unshaped else None
        what = "an op that is" if len(missing) == 1 else "ops that are"
        refuse(f"{path} uses {what} not supported: {', '.join(missing)}", hint, "import")


def _variable(cx: Context, place: Place, stored: Stored, trained: bool) -> Variable:
    label = shown(stored.name).strip("/").replace("/", ".")
    variable = Variable(label, type_of(stored.array), trained)
    variable.assign(stored.array)
    stored.array = variable.storage  # so that the weights are in memory once
    cx.variables.add(place.child(stored, label), variable)
    return variable


def _element_type(value: Any, role: str) -> DType:
    what = f"the model's {role} {value.name!r}"
    if (kind := value.type.WhichOneof("value") or "untyped") != "tensor_type":
        refuse(f"{what} is of the kind `{kind.removesuffix('_type')}`, and only tensors are supported there")
    return element_type(value.type.tensor_type.elem_type, what)


def _declaration(path: Path, inputs: list[Any]) -> t.Func:
    """A function in Tensorlang, so that its inputs are matched, converted and checked like any other's."""
    dims = [dim for value in inputs for dim in value.type.tensor_type.shape.dim]
    symbols = list(dict.fromkeys(dim.dim_param for dim in dims if dim.dim_param not in ("", "?", "None")))
    names = identifiers([*(value.name for value in inputs), *symbols])
    sizes = dict(zip(symbols, names[len(inputs) :]))

    def size(dim: Any) -> str:
        return str(dim.dim_value) if dim.HasField("dim_value") and dim.dim_value >= 0 else sizes.get(dim.dim_param, "?")

    def annotation(value: Any) -> str:
        type = value.type.tensor_type
        shape = f"<{', '.join(map(size, type.shape.dim))}>" if type.HasField("shape") else ""
        return f"{_element_type(value, 'input')}{shape}"

    parameters = ", ".join(f"{name} {annotation(value)}" for name, value in zip(names, inputs))
    text = f"func Main({parameters}) {{ emit _graph({', '.join(names[: len(inputs)])}) }}"
    (tree,) = parse(Source(str(path), text)).body
    assert isinstance(tree, t.Func)
    return tree


def _graph_function(inliner: Inliner, graph: Body, held: dict[Stored, Variable]) -> Builtin:
    def run(cx: Context, _: object, args: list[Value], __: object) -> Value:
        results = inliner.evaluate(graph, list(map(numbers.tensor, args)), {})
        return Bundle(dict(zip(identifiers(graph.outputs), map(numbers.tensor, results))))

    # `variables[f]` looks through a function's attributes.
    return Builtin(name="the model", run=run, attributes={"variables": tuple(held.values())})
