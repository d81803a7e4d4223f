"""Writes operations as a `GraphDef`, with the `FunctionDef`s that they use."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from tensorlang.backends.tensorflow.library import tf
from tensorlang.backends.tensorflow.operations import Function, Operation, Tensor, definition, needed
from tensorlang.diagnostics import Error, Frame, Origin

SOURCE = "_tensorlang_source"
"""The attribute that holds a node's source stack."""

_SCALAR_FIELDS = {"int": "i", "float": "f", "bool": "b", "type": "type", "string": "s"}
_DEEPEST_SCOPE = 3


def frames_of(origin: Origin | None) -> list[Frame]:
    return Error("", origin).frames


def describe(frames: Sequence[Frame]) -> str:
    """A stack on one line, innermost first."""
    places = (f"{f.file}:{f.line}:{f.column}" + f" in {f.function}" * bool(f.function) for f in reversed(frames))
    return ", called from ".join(places)


def _legal(name: str) -> str:
    """The nearest name that TensorFlow accepts for a node."""
    name = re.sub(r"[^A-Za-z0-9_./]", "_", name)
    return name if re.match("[A-Za-z0-9]", name) else f"x{name}"


class GraphWriter:
    """Fills `graph` with what `roots` need, and then knows the name of each."""

    def __init__(self, graph: Any, roots: Iterable[Operation]) -> None:
        self._graph = graph
        self._functions: dict[Function, str] = {}
        self._frames: dict[Origin | None, list[Frame]] = {}
        graph.versions.producer = tf.version.GRAPH_DEF_VERSION
        operations = needed(roots)
        self.names = self._name(operations)
        for operation in operations:
            inputs = [self.name_of(x).removesuffix(":0") for x in operation.inputs]
            self._node(graph.node.add(), operation, inputs, self.names)

    def name_of(self, tensor: Tensor) -> str:
        return f"{self.names[tensor.operation]}:{tensor.port}"

    def _stack(self, operation: Operation) -> list[Frame]:
        if operation.origin not in self._frames:
            self._frames[operation.origin] = frames_of(operation.origin)
        return self._frames[operation.origin]

    def _name(self, operations: Sequence[Operation]) -> dict[Operation, str]:
        """Unique names, such as `Predict/hidden/line_4/MatMul`. Operations that ask for one choose first."""
        names: dict[Operation, str] = {}
        uses: Counter[str] = Counter()
        for operation in sorted(operations, key=lambda o: not o.name):
            stack = self._stack(operation)
            scopes = [frame.function for frame in stack if frame.function][-_DEEPEST_SCOPE:]
            place = [*scopes, *(f"line_{frame.line}" for frame in stack[-1:]), operation.kind]
            name = base = _legal(operation.name or "/".join(place))
            while uses[name.lower()]:
                name = f"{base}_{uses[base.lower()]}"
                uses[base.lower()] += 1
            uses[name.lower()] += 1
            names[operation] = name
        return names

    def _node(self, node: Any, operation: Operation, inputs: list[str], names: dict[Operation, str]) -> None:
        node.name, node.op = names[operation], operation.kind
        node.input.extend([*inputs, *(f"^{names[earlier]}" for earlier in dict.fromkeys(operation.after))])
        kinds = {}
        for attr in definition(operation.kind).attr:
            kinds[attr.name] = attr.type
            if attr.name not in operation.attrs:
                node.attr[attr.name].CopyFrom(attr.default_value)
        for name, value in operation.attrs.items():
            self._attribute(node.attr[name], kinds.get(name, "bool"), value)  # those outside the definition are flags
        if stack := self._stack(operation):
            node.attr[SOURCE].s = describe(stack).encode(errors="backslashreplace")

    def _attribute(self, target: Any, kind: str, value: Any) -> None:
        element = kind.removeprefix("list(").removesuffix(")")
        values = [self._encoded(element, entry) for entry in (value if element != kind else [value])]
        field = _SCALAR_FIELDS.get(element, element)
        if element != kind:
            target.list.SetInParent()
            getattr(target.list, field).extend(values)
        elif element in _SCALAR_FIELDS:
            setattr(target, field, values[0])
        else:
            getattr(target, field).CopyFrom(values[0])

    def _encoded(self, kind: str, value: Any) -> Any:
        if kind == "shape":
            return tf.TensorShape(value).as_proto()
        if kind == "tensor":
            return tf.make_tensor_proto(value)
        if kind == "func":
            return tf.compat.v1.NameAttrList(name=self._function(value))
        return value.encode() if isinstance(value, str) else value

    def _function(self, function: Function) -> str:
        if function in self._functions:
            return self._functions[function]
        proto = self._graph.library.function.add()
        signature = proto.signature
        signature.name = self._functions[function] = f"tensorlang_block_{len(self._functions)}"
        signature.is_stateful = function.stateful
        params = {x.operation: f"in{index}" for index, x in enumerate(function.params)}
        names = self._name(function.body) | params

        def reference(x: Tensor) -> str:
            return params.get(x.operation) or f"{names[x.operation]}:{x.operation.ports[x.port]}"

        for x in function.params:
            signature.input_arg.add(name=params[x.operation], type=x.dtype)
        for index, x in enumerate(function.results):
            signature.output_arg.add(name=f"out{index}", type=x.dtype)
            proto.ret[f"out{index}"] = reference(x)
        for operation in function.body:
            self._node(proto.node_def.add(), operation, list(map(reference, operation.inputs)), names)
            if operation.stateful:
                signature.control_output.append(names[operation])
                proto.control_ret[names[operation]] = names[operation]
        return str(signature.name)
