"""The ops of `std/_onnx`, where `_Conv` defines Conv, and how a node's inputs and attributes reach them.

A definition's attributes are what it needs at compile time. Each is the node's attribute or input of that name, so
one definition serves the opsets before and after an attribute became an input. It may also ask for the `opset`, the
number of `outputs`, and the element `type` of such an input. The node's other inputs are its inputs, in order.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from tensorlang.elaborate import calls, library
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.values import Bundle, Closure, Namespace, Value
from tensorlang.interop.onnx import folding
from tensorlang.interop.onnx.graphs import Step, defaults, input_names
from tensorlang.interop.onnx.intrinsics import INTRINSICS
from tensorlang.ir import Node, constant, refuse
from tensorlang.ir.ops import views


class Definitions:
    def __init__(self, cx: Context) -> None:
        self._cx = cx
        spans = library.declarations("_onnx")
        self._module = Namespace("onnx", dict.fromkeys(spans) | INTRINSICS, library=True)
        self._module.load = partial(library.load, cx, self._module, spans)

    def find(self, step: Step) -> Closure | None:
        definition: Closure | None = self._module.get(f"_{step.op}") if step.schema else None
        return definition

    def fixed_inputs(self, step: Step) -> dict[int, str]:
        """The inputs that must be known at compile time: their positions and names."""
        wanted = definition.wanted if (definition := self.find(step)) else {}
        names = input_names(step.schema)[: len(step.inputs)] if wanted else []
        return {position: name for position, name in enumerate(names) if name in wanted}

    def call(self, definition: Closure, step: Step, args: Sequence[Value]) -> list[Value]:
        """A step's outputs. An input that is left out is None."""
        cx, wanted, usual = self._cx, definition.wanted, defaults(step.schema)
        given = {"opset": step.opset, "outputs": len(step.outputs), **usual}
        for name, value in step.attributes.items():
            if name not in wanted and (name not in usual or usual[name] != value):
                refuse(f"the attribute `{name}` of {step.op} is not supported")
            given[name] = constant(value) if isinstance(value, np.ndarray) else value
        fixed = self.fixed_inputs(step)
        for position, name in fixed.items():
            if args[position] is not None:
                given[name] = folding.numbers_of(cx, args[position], f"the input `{name}` of {step.op}")
                given["type"] = args[position].dtype
        function = calls.give(cx, definition, {name: given[name] for name in wanted if name in given}, False, None)
        args = [arg for position, arg in enumerate(args) if position not in fixed]
        if definition.tree.span.source.path.endswith("elementwise.tl") and (order := _channels_first(args)):
            # Between two convolutions the transpositions then cancel.
            (result,) = self._run(function, [_transposed_back(arg, order) for arg in args])
            return [views.transpose(result, order)]
        return self._run(function, args)

    def _run(self, function: Closure, args: Sequence[Value]) -> list[Value]:
        parameters = function.tree.inputs or []
        if any(parameter.collects for parameter in parameters):
            result = calls.call(self._cx, function, args)
        else:
            named = {parameters[position].name: arg for position, arg in enumerate(args) if arg is not None}
            result = calls.call(self._cx, function, [], named)
        return list(result.entries.values()) if isinstance(result, Bundle) else [result]


def _channels_first(args: Sequence[Value]) -> tuple[int, ...] | None:
    """The transposition that moved the channels from the end of an operand of the greatest rank, if one did."""
    nodes = [arg for arg in args if isinstance(arg, Node)]
    rank = max((node.rank for node in nodes), default=0)
    order = (0, rank - 1, *range(1, rank - 1))
    return order if any(node.op is views.TRANSPOSE and node.attrs["order"] == order for node in nodes) else None


def _transposed_back(x: Value, order: tuple[int, ...]) -> Value:
    if not isinstance(x, Node) or x.rank == 0:
        return x
    return views.move_axis(views.reshape(x, (1,) * (len(order) - x.rank) + x.shape), 1, len(order) - 1)
