"""A call of an op that runs in TensorFlow: its shapes, its place among the effects, and its gradient."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from tensorlang.backends.tensorflow.library import tf, v1
from tensorlang.diagnostics import RunError
from tensorlang.elaborate import numbers
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.values import Value
from tensorlang.interop.tensorflow import kernels
from tensorlang.interop.tensorflow.graphs import binding_of
from tensorlang.interop.tensorflow.kernels import Gradient, Kernel, OpKernel
from tensorlang.interop.tensorflow.opaque import Foreign, Form, carried, form_of, node_of
from tensorlang.interop.tensorflow.registry import Binding
from tensorlang.ir import CONSTANT, Node, Polynomial, Shape, Size, constant, param, refuse, show_shape
from tensorlang.ir.node import SMALL_CONSTANT
from tensorlang.ir.ops.effects import host_call, start
from tensorlang.ir.ops.markers import custom_grad
from tensorlang.ir.sizes import substitute_sizes

HIGHEST_DERIVATIVE = 3
_resources = count()


def call(cx: Context, binding: Binding, inputs: Sequence[Node | Foreign], attributes: Mapping[str, Any]) -> list[Value]:
    """The op's outputs in a row."""
    if binding.obstacle:
        refuse(f"`tf.{binding.name}` cannot be called: {binding.obstacle}")
    if attributes.get("shared_name") == "":
        # Without a name, TensorFlow would give one resource to all the calls that have equal attributes.
        attributes = {**attributes, "shared_name": f"tensorlang_{next(_resources)}"}
    forms, nodes = list(map(form_of, inputs)), list(map(node_of, inputs))
    outputs = _inferred(binding, attributes, inputs)
    kernel = OpKernel(f"`tf.{binding.name}`", forms, outputs, binding, attributes, constants=_constants(nodes))
    is_effect = binding.is_effect or any(form.reference or form.dtype == "resource" for form in forms)
    unshaped = any(form.lacks_shape for form in outputs)
    if is_effect:
        results = cx.effect(kernel, nodes, [form.carrier for form in outputs])
    else:
        results = _pure(kernel, nodes, HIGHEST_DERIVATIVE * kernels.has_gradient(binding.name))
    if unshaped and not is_effect and all(node.op is CONSTANT for node in nodes):
        with suppress(RunError):  # which is for the run to raise, if it gets here
            results = list(map(constant, kernel(*(node.attrs["value"] for node in nodes))))

    def redo(position: int, form: Form) -> Value:
        shaped = replace(kernel, outputs=[*outputs[:position], form, *outputs[position + 1 :]])
        return carried(form, _pure(shaped, nodes, HIGHEST_DERIVATIVE * kernels.has_gradient(binding.name))[position])

    return [carried(outputs[i], node, None if is_effect else partial(redo, i)) for i, node in enumerate(results)]


def with_shape(cx: Context, value: Foreign, shape: Shape) -> Value:
    """A value whose shape depends on the data, with the shape that an annotation declares, checked at run time."""
    dims = value.form.dims or (() if value.form.dims == () else (None,) * len(shape))
    if len(dims) != len(shape) or any(size not in (None, wanted) for size, wanted in zip(dims, shape)):
        refuse(f"{value.form} cannot have the shape {show_shape(shape)}")
    form = Form(value.form.dtype, shape)
    if form == value.form or form.by_handle:
        return value
    if value.redo:
        return value.redo(form)
    attributes = {"T": form.dtype, "shape": form.fixed_dims}
    kernel = OpKernel("this annotation", [value.form], [form], binding_of("EnsureShape"), attributes)
    kernel.constants = _constants([value.node])
    results = (
        cx.effect(kernel, [value.node], [form.carrier]) if value.form.reference else _pure(kernel, [value.node], 0)
    )
    return carried(form, results[0])


def _constants(nodes: Sequence[Node]) -> list[Node]:
    return [node for node in nodes if node.op is CONSTANT and not node.rank]


def _pure(kernel: Kernel, args: Sequence[Node], derivatives: int) -> list[Node]:
    """A call that waits for no effect, and that nothing waits for unless it needs a result."""

    def floats(forms: Sequence[Form]) -> list[int]:
        return [i for i, form in enumerate(forms) if form.carrier.dtype.is_float and not form.by_handle]

    gives = [form.carrier for form in kernel.outputs]
    varied, seeded = floats(kernel.inputs), floats(kernel.outputs)
    if not (derivatives and varied and seeded):
        return host_call(start(), kernel, args, gives)[1:]
    params = {i: param(args[i].type) for i in varied}
    inner = [params.get(i, arg) for i, arg in enumerate(args)]
    results = host_call(start(), kernel, inner, gives)[1:]
    outputs, cotangents = ([param(gives[i]) for i in seeded] for _ in range(2))
    takes = [*kernel.inputs, *(kernel.outputs[i] for i in seeded)]
    gradient = Gradient(
        f"the gradient of {kernel.name}", takes, [kernel.inputs[i] for i in varied], kernel, varied, seeded
    )
    grads = _pure(gradient, [*inner, *cotangents], derivatives - 1)
    order = [*seeded, *(i for i in range(len(gives)) if i not in seeded)]
    bindings = {params[i]: args[i] for i in varied}
    made = dict(zip(order, custom_grad([results[i] for i in order], bindings, outputs, cotangents, grads)))
    return [made[i] for i in range(len(gives))]


def _inferred(binding: Binding, attributes: Mapping[str, Any], inputs: Sequence[Node | Foreign]) -> list[Form]:
    """What TensorFlow infers. It has no named sizes, so it is asked twice, with different numbers in their place."""
    named = list({size: None for x in inputs for size in form_of(x).dims or () if isinstance(size, Polynomial)})
    names = sorted({name for size in named for factors, _ in size.terms for name in factors})
    trials = [{name: base + 24 * i for i, name in enumerate(names)} for base in (120, 840)][: 1 + bool(names)]
    answers = [_shapes(binding, attributes, inputs, trial) for trial in trials]

    def size(found: Sequence[int | None]) -> Size | None:
        matches = (size for size in named if [substitute_sizes(size, trial) for trial in trials] == list(found))
        return found[0] if len(set(found)) == 1 else next(matches, None)

    types = [(dtype, argument.reference) for argument in binding.outputs for dtype in argument.dtypes(attributes)]
    return [
        Form(dtype, None if None in shapes else tuple(map(size, zip(*shapes))), reference)
        for (dtype, reference), *shapes in zip(types, *answers)
    ]


def _shapes(
    binding: Binding, attributes: Mapping[str, Any], inputs: Sequence[Node | Foreign], sizes: Mapping[str, int]
) -> list[Any]:
    def stand_in(value: Node | Foreign) -> Any:
        form = form_of(value)
        array = numbers.known_array(value) if isinstance(value, Node) else None
        if array is not None and array.size <= SMALL_CONSTANT:
            return tf.constant(array)
        dims = form.dims and [None if size is None else substitute_sizes(size, sizes) for size in form.dims]
        if form.reference:
            return tf.raw_ops.VariableV2(shape=dims, dtype=form.dtype)
        return v1.placeholder(form.dtype, dims)

    with tf.Graph().as_default():
        try:
            _, outputs = kernels.apply(binding, attributes, list(map(stand_in, inputs)))
        except kernels.FAILURES as error:
            refuse(f"`tf.{binding.name}` cannot take these arguments: {kernels.reason(error)}")
    return [None if x.shape.rank is None else x.shape.as_list() for x in outputs]
