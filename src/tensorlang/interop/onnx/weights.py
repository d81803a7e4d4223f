"""Which of a model's stored tensors become variables."""

from __future__ import annotations

from collections.abc import Iterator

from tensorlang.interop.onnx.definitions import Definitions
from tensorlang.interop.onnx.graphs import Body, Step
from tensorlang.interop.onnx.tensors import Stored
from tensorlang.ir.types import type_of

_SETTINGS = {
    "Pow": (1,), "Clip": (1, 2), "Pad": (2,), "OneHot": (2,), "QuantizeLinear": (1,), "DequantizeLinear": (1,),
    "QLinearConv": (1, 4, 6), "QLinearMatMul": (1, 4, 6), "RotaryEmbedding": (1, 2),
}  # fmt: skip
"""The positions of inputs that say how an op works, and are not learnt."""
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu")


def variables(graph: Body, definitions: Definitions) -> Iterator[tuple[Stored, bool]]:
    """The float tensors that are weights or running statistics, and whether each is trained."""
    steps = list(graph.all_steps())
    makers = {name: step for step in steps for name in step.outputs}
    deciding, settings, statistics, of_layers = set[str](), set[str](), set[str](), set[str]()
    for step in reversed(steps):
        inputs = [_source(name, makers) for name in step.inputs]
        deciding.update(step.inputs[position] for position in definitions.fixed_inputs(step))
        if step.op not in ("Shape", "Size") and not deciding.isdisjoint(filter(None, step.outputs)):
            deciding.update(step.inputs)
        settings.update(name for i, name in enumerate(inputs) if i in _SETTINGS.get(step.op, ()))
        if step.op == "BatchNormalization":
            statistics.update(inputs[3:])
        is_bias = step.op == "Add" and any(name in makers and makers[name].op in _LAYERS for name in inputs)
        if is_bias or step.op in _LAYERS or step.op.endswith("Normalization"):
            of_layers.update(inputs)
    for body in (graph, *(body for step in steps for body in step.bodies)):
        for name, stored in body.stored.items():
            array = stored.array
            # One number is an epsilon or a scale, unless a layer with one output owns it.
            is_weight = array.size > 1 or (array.size == 1 and array.ndim > 0 and name in of_layers)
            if is_weight and type_of(array).dtype.is_float and name not in deciding and name not in settings:
                yield stored, name not in statistics


def _source(name: str, makers: dict[str, Step]) -> str:
    """Exporters store equal tensors once, and give each use an Identity."""
    maker = makers.get(name)
    return maker.inputs[0] if maker and maker.op == "Identity" else name
