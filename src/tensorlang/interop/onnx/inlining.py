"""Evaluates a model's graph node by node, with its functions inlined."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tensorlang.diagnostics import Origin
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.values import Value
from tensorlang.interop.onnx.control import CONTROL
from tensorlang.interop.onnx.definitions import Definitions
from tensorlang.interop.onnx.graphs import Body, Reader, Step
from tensorlang.interop.onnx.library import MALFORMED
from tensorlang.interop.onnx.tensors import Stored
from tensorlang.ir import Node, Variable, at, constant, current_origin, refuse

_RANDOM = ("Bernoulli",)
"""Their functions are made of ops that are not supported."""


def is_supported(step: Step, definitions: Definitions) -> bool:
    if step.function or step.schema is None:
        return bool(step.function)
    return step.op in CONTROL or bool(definitions.find(step)) or (bool(step.encoded) and step.op not in _RANDOM)


class Inliner:
    def __init__(self, cx: Context, reader: Reader, definitions: Definitions, held: Mapping[Stored, Variable]) -> None:
        self._cx = cx
        self._reader = reader
        self._definitions = definitions
        self._held = held

    def evaluate(self, body: Body, args: Sequence[Value], outer: Mapping[str, Value]) -> list[Value]:
        """A body's outputs. An input that is left out is None."""
        values = {name: outer[name] for name in body.captured} | dict.fromkeys(body.inputs)
        values.update(zip(body.inputs, args))
        for name, stored in body.stored.items():
            values[name] = self._cx.present(self._held[stored]) if stored in self._held else constant(stored.array)
        caller = current_origin()
        for step in body.steps:
            with at(Origin(step.span, f"the node `{step.name}`" if step.name else f"the {step.op} node", caller)):
                try:
                    results = self._step(step, [values[name] if name else None for name in step.inputs], values)
                except MALFORMED as error:
                    refuse(f"this node's inputs and attributes do not suit {step.op} ({error!r})")
                if any(step.outputs[len(results) :]):
                    refuse(f"only {len(results)} of this node's outputs can be computed")
                values.update(zip(step.outputs, results))
        return [values[name] if name else None for name in body.outputs]

    def _step(self, step: Step, args: list[Value], around: Mapping[str, Value]) -> list[Value]:
        if step.function:
            return self.evaluate(step.function, args, {})
        if not is_supported(step, self._definitions):
            refuse(f"this needs the ONNX op {step.op}, which is not supported")
        if step.op in CONTROL:

            def run(body: Body, given: Sequence[Value]) -> list[Value]:
                if len(given) != len(body.inputs):
                    refuse(f"this node gives {len(given)} inputs to a graph that takes {len(body.inputs)}")
                return self.evaluate(body, given, around)

            return CONTROL[step.op](self._cx, run, step, args)
        if step.op == "Constant" and "value" in step.attributes:  # a third of some models' nodes
            return [constant(step.attributes["value"])]
        if definition := self._definitions.find(step):
            return self._definitions.call(definition, step, args)
        types = [arg.type if isinstance(arg, Node) else None for arg in args]
        return self.evaluate(self._reader.expansion(step, types), args, {})
