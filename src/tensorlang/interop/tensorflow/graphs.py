"""TensorFlow's graphs and functions as plain records."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

from tensorlang.backends.tensorflow.library import op_registry, tf
from tensorlang.interop.tensorflow import registry
from tensorlang.ir import refuse

CALLS = ("PartitionedCall", "StatefulPartitionedCall")


def type_name(number: int) -> str:
    return str(tf.as_dtype(number).base_dtype.name)


def dims_in(shape: Any) -> tuple[int | None, ...] | None:
    """A `TensorShapeProto`, with None for what is unknown."""
    return None if shape.unknown_rank else tuple(None if dim.size < 0 else dim.size for dim in shape.dim)


_DECODERS: dict[str, Any] = {
    "s": lambda data: data.decode(errors="surrogateescape"),
    "type": type_name,
    "shape": dims_in,
    "tensor": tf.make_ndarray,
    "func": lambda function: function.name,
}


def attribute_value(proto: Any) -> Any:
    """An `AttrValue` in Python. Types and functions are their names."""

    def decoded(field: str, value: Any) -> Any:
        return _DECODERS[field](value) if field in _DECODERS else value

    field = proto.WhichOneof("value")
    if field == "list":
        return [decoded(field.name, entry) for field, entries in proto.list.ListFields() for entry in entries]
    return field and decoded(field, getattr(proto, field))


@cache
def binding_of(kind: str) -> registry.Binding:
    """The binding of any op that a graph may hold, public or not."""
    if (definition := op_registry.get(kind)) is None:
        refuse(f"the installed TensorFlow has no op `{kind}`")
    return registry.from_definition(definition)


class Port(NamedTuple):
    """A tensor: an output of a step, or a function's parameter. In functions, `position` counts within `output`."""

    step: str
    position: int = 0
    output: str = ""


def port(reference: str) -> Port:
    step, *rest = reference.split(":")
    return Port(step, int(rest[-1]), *rest[:-1][:1]) if rest else Port(step)


class Step:
    """A `NodeDef`."""

    def __init__(self, node: Any) -> None:
        self.node = node
        self.name: str = node.name
        self.kind: str = node.op
        self.inputs = [port(reference) for reference in node.input if not reference.startswith("^")]
        self.after = [reference[1:] for reference in node.input if reference.startswith("^")]

    @cached_property
    def attributes(self) -> dict[str, Any]:
        binding, given = binding_of(self.kind), self.node.attr
        return binding.defaults | {
            a.name: attribute_value(given[a.name]) for a in binding.attributes if a.name in given
        }

    def position(self, wanted: Port) -> int:
        """Where one of its tensors stands among all of its outputs."""
        start = 0
        for argument in binding_of(self.kind).outputs if wanted.output and op_registry.get(self.kind) else ():
            if argument.name == wanted.output:
                break
            start += len(argument.dtypes(self.attributes))
        return start + wanted.position


@dataclass
class Body:
    """A graph, or a function with its parameters, its results and the effects that a call must have."""

    steps: Mapping[str, Step]
    params: Sequence[str] = ()
    results: Sequence[Port] = ()
    effects: Sequence[str] = ()

    def needed(self, roots: Iterable[str], given: Collection[str]) -> list[Step]:
        """The steps that `roots` need, each after its inputs, without the `given` ones."""
        order: dict[str, Step] = {}
        entered: set[str] = set()
        pending = [(name, False) for name in reversed(list(roots))]
        while pending:
            name, ready = pending.pop()
            if name in given or name in order:
                continue
            if name not in self.steps:
                refuse(f"the model is damaged: it refers to the node `{name}`, which it does not have")
            step = self.steps[name]
            if ready:
                order[name] = step
            elif name in entered:
                hint = "export it with TensorFlow 2's control flow"
                refuse(f"the model has a cycle through `{name}`, as TensorFlow 1's loops do", hint)
            else:
                entered.add(name)
                earlier = [*step.after, *(source.step for source in step.inputs)]
                pending += [(name, True), *((other, False) for other in reversed(earlier))]
        return list(order.values())

    def source(self, wanted: Port) -> Port:
        """The tensor that `wanted` is a copy of."""
        for _ in self.steps:
            step = self.steps.get(wanted.step)
            if step is None or step.kind != "Identity":
                break
            wanted = step.inputs[0]
        return wanted


def graph_body(graph: Any) -> Body:
    return Body({node.name: Step(node) for node in graph.node})


def function_bodies(graph: Any) -> dict[str, Body]:
    return {
        function.signature.name: Body(
            {node.name: Step(node) for node in function.node_def},
            [argument.name for argument in function.signature.input_arg],
            [port(function.ret[argument.name]) for argument in function.signature.output_arg],
            sorted(function.control_ret.values()),
        )
        for function in graph.library.function
    }
