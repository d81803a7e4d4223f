"""Writes one entry point as an ONNX model, applying the rules to just the nodes that its outputs need."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tensorlang.backends.onnx.operators import OPERATOR, RULES, SEVERAL, op
from tensorlang.diagnostics import CompileError
from tensorlang.host.extras import require
from tensorlang.ir import CONSTANT, Array, DType, Graph, Node, Polynomial, Size, TensorType, at, constant
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.control import RESULT
from tensorlang.ir.ops.views import SIZE, size_value, zeros
from tensorlang.ir.sizes import named_size
from tensorlang.ir.types import int64

onnx = require("onnx", "onnx", "writing an ONNX model")

_OPSET = 18
_OPSET_WITH_BITCAST = 26


def element_type(dtype: DType) -> int:
    return int(getattr(onnx.TensorProto, {"float32": "FLOAT", "float64": "DOUBLE"}.get(dtype.name, dtype.name.upper())))


def _described(name: str, type: TensorType) -> Any:
    shape = [size if isinstance(size, int) else str(size) for size in type.shape]
    return onnx.helper.make_tensor_value_info(name, element_type(type.dtype), shape)


class ModelWriter:
    """What all the graphs of a model share: one space of names, the stored tensors and the named sizes."""

    def __init__(
        self, inputs: dict[str, Node], outputs: dict[str, Node], weights: dict[Node, tuple[str, Array]]
    ) -> None:
        self.opset = _OPSET
        self.stored: dict[str, Array] = {}
        self._inputs, self._outputs, self._weights = inputs, outputs, weights
        self._taken, self._numbers = {*inputs, *outputs}, itertools.count()
        self._sizes = _measured(inputs.values())
        self._stored_as: dict[Node, str] = {}
        self._main = _GraphWriter(self, {node: name for name, node in inputs.items()})

    def graph(self, name: str) -> Any:
        """The main graph, without its initialisers, which are then in `stored`."""
        for label, node in self._outputs.items():
            self._main.nodes.append(onnx.helper.make_node("Identity", [self._main.name(node)], [label]))
        ends = ([_described(label, x.type) for label, x in side.items()] for side in (self._inputs, self._outputs))
        return onnx.helper.make_graph(self._main.nodes, name, *ends)

    def fresh(self, stem: str, numbered: bool = True) -> str:
        name = stem
        while name in self._taken or (numbered and name == stem):
            name = f"{stem}_{next(self._numbers)}"
        self._taken.add(name)
        return name

    def shared(self, node: Node) -> str | None:
        """The name of a constant, a weight or a named size. These lie in the main graph, where all can read them."""
        if node.op is SIZE and node.dtype is int64 and (size := node.attrs["size"]) == named_size(str(size)):
            if size not in self._sizes:
                message = f"the size `{size}` cannot be found from the inputs' shapes"
                raise CompileError(message, node.origin, f"fix it, as with `--size {size}=1`")
            return self._main.name(self._sizes[size])
        if node not in self._stored_as and (node.op is CONSTANT or node in self._weights):
            stem, array = self._weights.get(node) or ("constant", node.attrs["value"])
            self._stored_as[node] = self.fresh(stem, numbered=node.op is CONSTANT)
            self.stored[self._stored_as[node]] = array
        return self._stored_as.get(node)


def _measured(inputs: Collection[Node]) -> dict[Size, Node]:
    """Each named size, from an input's axis that is a multiple of it plus sizes that are found already."""
    axes = [(x, axis, size) for x in inputs for axis, size in enumerate(x.shape) if isinstance(size, Polynomial)]
    found: dict[Size, Node] = {}
    for x, axis, size in axes * len(axes):
        unknown = [(names, factor) for names, factor in size.terms if not all(named_size(n) in found for n in names)]
        if len(unknown) == 1 and len(unknown[0][0]) == 1:
            name, factor = named_size(unknown[0][0][0]), unknown[0][1]
            length = op(
                "Gather", TensorType(int64), op("Shape", TensorType(int64, (x.rank,)), x), constant(axis, int64)
            )
            multiple = e.sub(length, size_value(size - name * factor, int64))
            found[name] = multiple if factor == 1 else op("Div", multiple.type, multiple, constant(factor, int64))
    return found


class _GraphWriter:
    def __init__(self, model: ModelWriter, names: dict[Node, str]) -> None:
        self.nodes: list[Any] = []
        self._model = model
        self._names: dict[Node, Sequence[str]] = {node: [name] for node, name in names.items()}
        self._restated: dict[Node, Node] = {}

    def name(self, root: Node) -> str:
        pending = [root]
        while pending:
            if (node := pending[-1]) in self._names:
                pending.pop()
            elif shared := self._model.shared(node):
                self._names[node] = [shared]
            elif missing := [x for x in self._needs(node) if x not in self._names]:
                pending += reversed(missing)
            elif node in self._restated:
                self._names[node] = self._names[self._restated[node]]
            elif node.op is RESULT:
                self._names[node] = [self._names[node.args[0]][node.attrs["index"]]]
            else:
                inputs = [self._names[x][0] for x in node.args]
                self._names[node] = inputs if node.op is SEVERAL else self._operator(node, inputs, **node.attrs)
        return self._names[root][0]

    def _needs(self, node: Node) -> Sequence[Node]:
        if node not in self._restated:
            if (empty := _empty(node)) is None and node.op in (OPERATOR, RESULT, SEVERAL):
                return node.args
            with at(node.origin):
                self._restated[node] = empty or RULES[node.op](node, *node.args, **node.attrs)
            assert self._restated[node] is not node and self._restated[node].types == node.types
        return [self._restated[node]]

    def _operator(
        self, node: Node, inputs: list[str], kind: str, gives: object, captured: int, **attrs: Any
    ) -> list[str]:
        inputs, outer = inputs[: len(inputs) - captured], inputs[len(inputs) - captured :]
        for key, value in attrs.items():
            if isinstance(value, Graph):
                attrs[key] = self._subgraph(key, value, outer)
            elif isinstance(value, DType):
                attrs[key] = element_type(value)
        if kind == "BitCast":
            self._model.opset = _OPSET_WITH_BITCAST
        outputs = [self._model.fresh(kind) for _ in node.types]
        self.nodes.append(onnx.helper.make_node(kind, inputs, outputs, outputs[0], **attrs))
        return outputs

    def _subgraph(self, name: str, graph: Graph, outer: list[str]) -> Any:
        own = {x: self._model.fresh("carried") for x in graph.params[: len(graph.params) - len(outer)]}
        inner = _GraphWriter(self._model, own | dict(zip(graph.params[len(own) :], outer)))
        outputs = {self._model.fresh("result"): x for x in graph.results}
        for label, x in outputs.items():  # an output must be made in its own graph, and be no other output
            inner.nodes.append(onnx.helper.make_node("Identity", [inner.name(x)], [label]))
        inputs = [_described(label, x.type) for x, label in own.items()]
        return onnx.helper.make_graph(inner.nodes, name, inputs, [_described(n, x.type) for n, x in outputs.items()])


def _empty(node: Node) -> Node | None:
    """A value with no elements, made without computing it: many kernels mishandle those."""
    if 0 not in node.shape or node.op in (OPERATOR, SEVERAL) or (node.op is not RESULT and len(node.types) > 1):
        return None
    if all(isinstance(size, int) for size in node.shape):
        return constant(np.zeros(node.shape, node.dtype.numpy))
    return None if (made := zeros(node.type)) is node else made
