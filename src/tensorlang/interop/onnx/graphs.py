"""A model's graphs and functions as plain records, checked against the schemas of their ops.

What is malformed raises `ValueError`, which the caller reports as damage.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

from tensorlang.diagnostics import Source, Span
from tensorlang.interop.onnx.library import onnx
from tensorlang.interop.onnx.tensors import CODES, Stored, array_of
from tensorlang.ir import TensorType, refuse

_KINDS = onnx.AttributeProto
_DEEPEST = 64


@dataclass(eq=False)
class Step:
    """A node. The name of an input or an output that is left out is empty."""

    name: str
    op: str
    """With its domain, unless that is the standard one."""
    inputs: list[str]
    outputs: list[str]
    span: Span
    """Its line in a listing of the graph."""
    opset: int = 0
    schema: Any = None
    attributes: dict[str, Any] = field(default_factory=dict)
    function: Body | None = None
    """What it calls, if the model defines its op."""
    encoded: bytes = b""
    """The `NodeProto`, if ONNX has a function for its op."""

    @property
    def bodies(self) -> list[Body]:
        return [body for body in (self.function, *self.attributes.values()) if isinstance(body, Body)]


@dataclass(eq=False)
class Body:
    """A graph or a function, with only the steps that its outputs need."""

    inputs: list[str]
    outputs: list[str]
    stored: dict[str, Stored]
    steps: list[Step]
    captured: set[str]
    """The names that it takes from the graphs around it."""

    def all_steps(self) -> Iterator[Step]:
        for step in self.steps:
            yield step
            for body in step.bodies:
                yield from body.all_steps()


def shown(name: str) -> str:
    """A name from a file, without characters that would act on a terminal."""
    return name if name.isprintable() else repr(name)[1:-1]


@cache
def _schema(op: str, opset: int, domain: str) -> Any:
    return onnx.defs.get_schema(op, opset, domain) if onnx.defs.has(op, opset, domain) else None


@cache
def defaults(schema: Any) -> dict[str, Any]:
    """The values of the attributes that a node need not give."""
    given = {name: attribute.default_value for name, attribute in schema.attributes.items()}
    return {name: _plain(onnx.helper.get_attribute_value(value)) for name, value in given.items() if value.type}


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_plain, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _names(names: Iterable[Any]) -> list[str]:
    found = list(names)
    if not all(isinstance(name, str) for name in found):
        raise ValueError("a name is not UTF-8")
    return found


def _bind(nodes: Iterable[Any], given: Mapping[str, Any]) -> None:
    """Replace the references in a function's nodes to the attributes of its call."""
    for node in nodes:
        for attribute in list(node.attribute):
            if not (reference := attribute.ref_attr_name):
                _bind(attribute.g.node, given)
            elif reference in given:
                name = attribute.name
                attribute.CopyFrom(given[reference])
                attribute.name = name
            else:
                node.attribute.remove(attribute)


@dataclass(frozen=True)
class Reader:
    path: Path
    opsets: Mapping[str, int] = field(default_factory=dict)
    functions: Mapping[tuple[str, str, str], Any] = field(default_factory=dict)
    """The model's own, by domain, name and overload."""
    standard: bool = False
    """Whether it reads one of ONNX's functions, whose errors should point at the node that calls it."""
    depth: int = 0

    def under(self, imports: Iterable[Any], standard: bool = False) -> Reader:
        """The reader for what imports these opsets."""
        opsets = {**self.opsets, **{_domain(entry.domain): entry.version for entry in imports}}
        if not standard and opsets.get("", 0) > (newest := onnx.defs.onnx_opset_version()):
            message = f"{self.path} uses opset {opsets['']}, and the installed `onnx` knows none after {newest}"
            refuse(message, "upgrade that package")
        if self.depth > _DEEPEST:
            raise ValueError("a function calls itself")
        return Reader(self.path, opsets, self.functions, standard, self.depth + 1)

    def graph(self, graph: Any) -> Body:
        tensors = {x.name: x for x in graph.initializer} | {x.values.name: x for x in graph.sparse_initializer}
        inputs = [value.name for value in graph.input if value.name not in tensors]
        return self._body(inputs, [value.name for value in graph.output], tensors, graph.node)

    def expansion(self, step: Step, types: Sequence[TensorType | None]) -> Body:
        """ONNX's own definition of a step's op, in terms of simpler ones."""
        schema = step.schema
        varies = not schema.has_function
        versions = schema.context_dependent_function_opset_versions if varies else schema.function_opset_versions
        version = max((v for v in versions if v <= step.opset), default=min(versions))
        if varies:
            protos = [_type_proto(type).SerializeToString() for type in types]
            encoded = schema.get_context_dependent_function_with_opset_version(version, step.encoded, protos)
        else:
            encoded = schema.get_function_with_opset_version(version)
        if not encoded:
            refuse(f"ONNX does not define {step.op} for these inputs and attributes")
        function = onnx.FunctionProto.FromString(encoded)
        function.output[:] = [name if used else "" for name, used in zip(function.output, step.outputs)]
        unless_given = [value for attribute in schema.attributes.values() if (value := attribute.default_value).type]
        attributes = [*unless_given, *onnx.NodeProto.FromString(step.encoded).attribute]
        return self.under(function.opset_import, standard=True)._function(function, attributes)

    def _function(self, function: Any, attributes: Iterable[Any]) -> Body:
        nodes = onnx.GraphProto(node=function.node).node
        _bind(nodes, {attribute.name: attribute for attribute in (*function.attribute_proto, *attributes)})
        return self._body(function.input, function.output, {}, nodes)

    def _body(self, inputs: Iterable[str], outputs: Iterable[str], tensors: Mapping[str, Any], nodes: Any) -> Body:
        inputs, outputs = _names(inputs), _names(outputs)
        lines = [f"{', '.join(_names(n.output))} = {n.op_type}({', '.join(_names(n.input))})" for n in nodes]
        lines = list(map(shown, lines))
        listing = Source(str(self.path), "\n".join(lines), self.standard)
        starts = accumulate((len(line) + 1 for line in lines), initial=0)
        spans = [Span(listing, start, start + len(line)) for start, line in zip(starts, lines)]
        needed, steps = set(outputs), []
        for node, span in reversed(list(zip(nodes, spans))):
            if not needed.isdisjoint(filter(None, node.output)):
                steps.append(step := self._step(node, span))
                needed.difference_update(step.outputs)
                needed.update(step.inputs, *(body.captured for body in step.bodies))
        stored = {name: Stored(name, array_of(x, self.path)) for name, x in tensors.items() if name in needed}
        return Body(inputs, outputs, stored, steps[::-1], needed - {"", *inputs, *stored})

    def _step(self, node: Any, span: Span) -> Step:
        name, op, domain = _names([node.name, node.op_type, _domain(node.domain)])
        step = Step(shown(name), shown(f"{domain}.{op}" if domain else op), [*node.input], [*node.output], span)
        if (function := self.functions.get((domain, op, node.overload))) is not None:
            step.function = self.under(function.opset_import)._function(function, node.attribute)
            if step.function.captured:
                raise ValueError(f"the function {step.op} uses {min(step.function.captured)!r}, which it lacks")
            return step
        if domain not in self.opsets and not domain:
            raise ValueError("it does not say which opset it uses")
        step.opset = self.opsets.get(domain, 0)
        step.schema = _schema(op, step.opset, domain)
        if step.schema is not None:
            _check(node, step.schema)
            step.attributes = {attribute.name: self._attribute(attribute) for attribute in node.attribute}
            if step.schema.has_function or step.schema.has_context_dependent_function:
                step.encoded = node.SerializeToString()
        return step

    def _attribute(self, attribute: Any) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if attribute.type in (_KINDS.TENSOR, _KINDS.SPARSE_TENSOR):
            return array_of(value, self.path)
        return self.graph(value) if attribute.type == _KINDS.GRAPH else _plain(value)


@cache
def _attribute_kinds(schema: Any) -> tuple[dict[str, int], set[str]]:
    """The kind of each attribute, and those that must be given."""
    attributes = schema.attributes.items()
    return {name: a.type.value for name, a in attributes}, {name for name, a in attributes if a.required}


@cache
def input_names(schema: Any) -> list[str]:
    return [parameter.name for parameter in schema.inputs]


def _check(node: Any, schema: Any) -> None:
    what = f"the {node.op_type} node {node.name!r}" if node.name else f"one {node.op_type} node"
    if not schema.min_input <= len(node.input) <= schema.max_input:
        raise ValueError(f"{what} has {len(node.input)} inputs")
    if not schema.min_output <= len(node.output) <= schema.max_output:
        raise ValueError(f"{what} has {len(node.output)} outputs")
    if not all(node.input):
        for name, parameter in zip(node.input, schema.inputs):
            if not name and parameter.option.name != "Optional":
                raise ValueError(f"{what} lacks its input {parameter.name}")
    kinds, required = _attribute_kinds(schema)
    for attribute in node.attribute:
        if kinds.get(attribute.name) != attribute.type:
            raise ValueError(f"{what} cannot have the attribute {attribute.name!r} that it has")
    if missing := required - {attribute.name for attribute in node.attribute}:
        raise ValueError(f"{what} lacks the attribute {min(missing)}")


def _type_proto(type: TensorType | None) -> Any:
    if type is None:
        return onnx.TypeProto()
    shape = [size if isinstance(size, int) else str(size) for size in type.shape]
    return onnx.helper.make_tensor_type_proto(CODES[type.dtype], shape)
