"""Host functions that run an op or its gradient in TensorFlow, and that know their own nodes for an export."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from tensorlang.backends.tensorflow import operations
from tensorlang.backends.tensorflow.library import tf, v1
from tensorlang.backends.tensorflow.operations import Operation, Tensor
from tensorlang.diagnostics import RunError
from tensorlang.interop.tensorflow.graphs import Step, binding_of
from tensorlang.interop.tensorflow.opaque import PARTS, Form, decode, encode
from tensorlang.interop.tensorflow.registry import Binding, grouped
from tensorlang.ir import Array, Node, refuse

_context = import_module("tensorflow.python.eager.context")
_execute = import_module("tensorflow.python.eager.execute")
_op_library = import_module("tensorflow.python.framework.op_def_library")
_ops = import_module("tensorflow.python.framework.ops")
FAILURES = (tf.errors.OpError, ValueError, TypeError, LookupError, NotImplementedError)


def reason(error: Exception) -> str:
    """The cause in one of TensorFlow's messages, without its words about graphs and devices."""
    text = str(getattr(error, "message", error))
    text = re.sub(
        r"\{\{function_node \S+\}\} | for '\{\{node .*?\}\}.*?\)'|\s*\[Op:\w+\].*|\s*\[\[.*", "", text, flags=re.S
    )
    return text.strip().split("\n")[0]


def has_gradient(name: str) -> bool:
    return name in _ops._gradient_registry.list()


def _number(dtype: str) -> int:
    return int(tf.as_dtype(dtype).as_datatype_enum)


def _for_tensorflow(binding: Binding, attributes: Mapping[str, Any]) -> dict[str, Any]:
    def converted(kind: str, value: Any) -> Any:
        if kind.startswith("list("):
            return [converted(kind[5:-1], entry) for entry in value]
        return (
            _number(value) if kind == "type" else value.encode(errors="surrogateescape") if kind == "string" else value
        )

    return {a.name: converted(a.kind, attributes[a.name]) for a in binding.attributes if a.name in attributes}


def apply(binding: Binding, attributes: Mapping[str, Any], inputs: Sequence[Any]) -> tuple[Any, list[Any]]:
    """Run an op, or add it to the default graph. Gives the graph's operation, if any, and the outputs."""
    values, kinds = _for_tensorflow(binding, attributes), {a.name: a.kind for a in binding.attributes}
    values |= {name: tf.make_tensor_proto(value) for name, value in values.items() if kinds[name] == "tensor"}
    flat, made = tuple(part for pair in values.items() for part in pair), None
    if tf.executing_eagerly():
        count = sum(len(argument.dtypes(attributes)) for argument in binding.outputs)
        outputs = _execute.execute(binding.name.encode(), count, list(inputs), flat, _context.context())
    else:
        protos = {name: _op_library.value_to_attr_value(value, kinds[name], name) for name, value in values.items()}
        made = v1.get_default_graph().create_op(binding.name, list(inputs), attrs=protos)
        outputs = made.outputs
    _execute.record_gradient(binding.name, list(inputs), flat, outputs or [])
    return made, list(outputs or [])


def _operation(binding: Binding, attributes: Mapping[str, Any], inputs: Sequence[Tensor]) -> Operation:
    groups = grouped(binding.inputs, attributes, inputs).values()
    return operations.operation(binding.name, *groups, **_for_tensorflow(binding, attributes))


@dataclass(eq=False)
class Kernel:
    name: str
    inputs: Sequence[Form]
    outputs: Sequence[Form]
    constants: Sequence[Node] = field(default=(), kw_only=True)
    """Kept so that the tensors which they are handles of last as long as the compiled code."""

    @property
    def description(self) -> str:
        """What the transformations call it when they refuse it."""
        return f"{self.name} in TensorFlow"

    def compute(self, tensors: Sequence[Any]) -> list[Any]:
        raise NotImplementedError

    def written(self, inputs: Sequence[Tensor]) -> Operation:
        raise NotImplementedError

    def __call__(self, *arrays: Array) -> list[Array]:
        try:
            with _context.eager_mode():
                results = self.compute(list(map(decode, self.inputs, arrays)))
                return list(map(encode, self.outputs, results))
        except FAILURES as error:
            raise RunError(f"{self.name} failed: {reason(error)}") from None

    def tensorflow_node(self, *inputs: Tensor) -> Operation:
        made = self.written(list(map(_uncarried, self.inputs, inputs)))
        made.outputs = [
            operations.op("Bitcast", x, type=operations.data_type(PARTS[form.dtype]))
            if form.dtype in PARTS and not form.by_handle
            else x
            for form, x in zip(self.outputs, made.outputs)
        ]
        return made


def _uncarried(form: Form, x: Tensor) -> Tensor:
    """In an export a handle is the tensor itself, unless it is a constant."""
    if not form.by_handle:
        return operations.op("Bitcast", x, type=_number(form.dtype)) if form.dtype in PARTS else x
    if x.operation.kind != "Const":
        return x
    tensor = decode(form, x.operation.attrs["value"])
    if form.reference or not tensor.dtype.is_numpy_compatible:
        refuse(f"cannot export this call: its {form} exists only in this process", "make it inside the function")
    return operations.op(
        "Const", value=np.asarray(tensor.numpy(), object if form.dtype == "string" else None), dtype=_number(form.dtype)
    )


@cache
def _session() -> Any:
    """Where TensorFlow 1's references live, since they exist only in graphs."""
    return v1.Session(graph=tf.Graph())


@dataclass(eq=False)
class OpKernel(Kernel):
    binding: Binding
    attributes: Mapping[str, Any]
    _graphs: dict[tuple[str, ...], tuple[Any, list[Any]]] = field(default_factory=dict)

    def compute(self, tensors: Sequence[Any]) -> list[Any]:
        if any(form.reference for form in (*self.inputs, *self.outputs)):
            return self._in_session(tensors)
        return apply(self.binding, self.attributes, tensors)[1]

    def _in_session(self, tensors: Sequence[Any]) -> list[Any]:
        """A reference is the graph's tensor that first gave it."""
        references = [x for form, x in zip(self.inputs, tensors) if form.reference]
        key = tuple(x.name for x in references)
        if key not in self._graphs:
            with _session().graph.as_default():
                slots = [x if f.reference else v1.placeholder(x.dtype) for f, x in zip(self.inputs, tensors)]
                self._graphs[key] = apply(self.binding, self.attributes, slots)[0], slots
        made, slots = self._graphs[key]
        feeds = {slot: x.numpy() for slot, x in zip(slots, tensors) if slot is not x}
        fetches = {x.name: x for form, x in zip(self.outputs, made.outputs) if not form.reference}
        _, values = _session().run([made, fetches], feeds)
        return [
            tf.constant(values[x.name], x.dtype) if x.name in values else (references or [x])[0] for x in made.outputs
        ]

    def written(self, inputs: Sequence[Tensor]) -> Operation:
        return _operation(self.binding, self.attributes, inputs)


@dataclass(eq=False)
class Gradient(Kernel):
    """From the inputs of `forward` and the cotangents of its outputs `seeded`, those of its inputs `varied`."""

    forward: Kernel
    varied: Sequence[int]
    seeded: Sequence[int]

    def compute(self, tensors: Sequence[Any]) -> list[Any]:
        count = len(self.forward.inputs)
        with tf.GradientTape() as tape:
            sources = [tensors[i] for i in self.varied]
            tape.watch(sources)
            outputs = self.forward.compute(tensors[:count])
        grads = tape.gradient([outputs[i] for i in self.seeded], sources, list(tensors[count:]), "zero")
        return list(map(tf.convert_to_tensor, grads))

    def written(self, inputs: Sequence[Tensor]) -> Operation:
        """The nodes that TensorFlow makes for the gradient, copied."""
        with tf.Graph().as_default() as graph:
            slots = [v1.placeholder(form.dtype, form.fixed_dims) for form in self.inputs]
            try:
                results = self.compute(slots)
            except FAILURES as error:
                refuse(f"cannot export {self.name}: {reason(error)}")
        copies = {slot.name: x for slot, x in zip(slots, inputs)}
        for made in graph.get_operations():
            binding = binding_of(made.type)
            if binding.obstacle:
                refuse(f"cannot export {self.name}: it needs `{made.type}`, and {binding.obstacle}")
            if made.type != "Placeholder":
                copy = _operation(binding, Step(made.node_def).attributes, [copies[x.name] for x in made.inputs])
                copies |= {x.name: y for x, y in zip(made.outputs, copy.outputs)}
        return operations.operation("IdentityN", [copies[x.name] for x in results])
