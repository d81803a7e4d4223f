"""`grad`, `vmap` and their kin. Each evaluates a function on fresh parameters, and transforms the resulting IR."""

from __future__ import annotations

from functools import partial

from tensorlang.elaborate import numbers
from tensorlang.elaborate.builtins import BUILTINS, builtin
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.state import EFFECTS
from tensorlang.elaborate.tracing import Inputs, Trace, call_with, declared_dtype, stand_in, traced, transformation
from tensorlang.elaborate.values import (
    REQUIRED,
    Bundle,
    Function,
    Value,
    aligned,
    describe,
    leaves,
    map_leaves,
    mismatch,
    nearest,
    single,
    unwrapped,
    with_leaves,
)
from tensorlang.elaborate.variables import named_variables, reachable
from tensorlang.ir import Node, TensorType, mark, param, refuse
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.views import full, iota, move_axis, reshape
from tensorlang.ir.sizes import product


def _key_of(f: Value, inputs: Inputs, wanted: int | str) -> int | str:
    """Where the input with this name or position is among those given."""
    like = f.inputs_like if isinstance(f, Function) else None
    names = [parameter.name for parameter in like.tree.inputs or ()] if like else []
    for position, name in enumerate(names):
        if wanted in (position, name) and (position in inputs or name in inputs):
            return name if name in inputs else position
    if wanted in inputs:
        return wanted
    if wanted in names or isinstance(wanted, int):
        refuse(
            f"`{f.name}` is differentiated by its input `{wanted}`, which this call does not give",
            kind="transformation",
        )
    refuse(
        f"`{f.name}` has no input `{wanted}`",
        nearest(wanted, names) or f"it takes {', '.join(names) or 'none'}",
        "transformation",
    )


def _vary(cx: Context, f: Value, inputs: Inputs, wanted: int | str, bindings: dict[Node, Node]) -> Value:
    """Replace one input by parameters, and give those."""
    key = _key_of(f, inputs, wanted)
    dtype = declared_dtype(cx, f, key, cx.width) or cx.width

    def vary(leaf: Value) -> Node:
        (node,) = numbers.unified([numbers.tensor(leaf, dtype) if dtype else leaf], floating=numbers.is_weak(leaf))
        if not node.dtype.is_float:
            refuse(
                f"cannot differentiate by an input of {node.type}", "convert it with `float32(...)`", "transformation"
            )
        return stand_in(bindings, node)

    inputs[key] = map_leaves(unwrapped(inputs[key]), vary)
    return inputs[key]


def _first_output(f: Value, trace: Trace) -> Node:
    first = next(leaves(trace.result), None)
    if not isinstance(first, Node) or not first.dtype.is_float:
        if isinstance(first, Node) and (known := numbers.known_array(first)) is not None and known.ndim == 0:
            return e.convert(first, numbers.type_of(0.0).dtype)
        refuse(
            f"cannot differentiate `{f.name}`, whose first output is {describe(first)} and not a float",
            "`emit` a float first",
            "transformation",
        )
    return first


@transformation("valueAndGrad", wrt=0)
def _value_and_grad(cx: Context, inputs: Inputs, f: Value, wrt: Value) -> Bundle:
    """`:value`, all of the outputs of `f`, and `:grad`, as `grad` gives it."""
    from tensorlang.transforms import vjp

    wrt, bindings, held = unwrapped(wrt), dict[Node, Node](), {}
    if type(wrt) in (str, int):
        varied = _vary(cx, f, inputs, wrt, bindings)
        varied = Bundle({wrt: varied}) if isinstance(wrt, str) else varied
    elif type(wrt) is tuple and wrt and all(type(name) in (str, int) for name in wrt):
        varied = Bundle({name: _vary(cx, f, inputs, name, bindings) for name in dict.fromkeys(wrt)})
    else:
        named = named_variables(cx, wrt, "wrt")
        for name, variable in named.items():
            if not variable.type.dtype.is_float:
                refuse(f"cannot differentiate by `{name}`, which is {variable.type}", kind="transformation")
        held = {variable: stand_in(bindings, cx.state.read(variable)) for variable in dict.fromkeys(named.values())}
        varied = Bundle({name: held[variable] for name, variable in named.items()})
    with cx.using(differentiated=frozenset(held) if held else cx.differentiated):
        trace = traced(cx, f, inputs, held)
    first = _first_output(f, trace)
    if first.rank:
        hint = "reduce it with `.sum()` or `.mean()`, or use `jacobian`"
        refuse(f"a gradient needs a scalar, but the first output of `{f.name}` is {first.type}", hint, "transformation")
    roots = [first, *trace.roots]
    values, grads = vjp(roots, bindings, [full(first.type, 1), *[None] * (len(roots) - 1)])
    by_parameter = dict(zip(bindings, grads))
    return Bundle({"value": trace.commit(cx, values[1:]), "grad": map_leaves(varied, by_parameter.__getitem__)})


@transformation("grad", wrt=0)
def _grad(cx: Context, inputs: Inputs, f: Value, wrt: Value) -> Value:
    """The derivative of the first output of `f`, a scalar, by its first input or by the inputs or variables `wrt`."""
    return _value_and_grad(cx, inputs, f, wrt).entries["grad"]


def _like(template: Value, given: Value, what: str) -> list[Node]:
    """The leaves of `given`, each with the type of the same leaf of `template`."""
    pairs = zip(leaves(template), aligned(template, given, f"{what} has the wrong form"))
    return [numbers.conformed(new, old.type) or mismatch(f"{old.type} as {what}", new) for old, new in pairs]


@transformation("jvp", extra=1)
def _jvp(cx: Context, inputs: Inputs, direction: Value, f: Value) -> Value:
    """`:value`, and `:tangent`, its derivative as the first input moves in the direction given last."""
    from tensorlang.transforms import jvp

    bindings: dict[Node, Node] = {}
    directions = _like(_vary(cx, f, inputs, 0, bindings), cx.snapshot(direction), "the tangent")
    trace = traced(cx, f, inputs)
    values, tangents = jvp(trace.roots, bindings, directions)
    return Bundle({"value": trace.commit(cx, values), "tangent": trace.rebuilt(tangents)})


@transformation("vjp", extra=1)
def _vjp(cx: Context, inputs: Inputs, weights: Value, f: Value) -> Value:
    """`:value`, and `:grad`, the gradient by the first input of the output weighted by the input given last."""
    from tensorlang.transforms import vjp

    bindings: dict[Node, Node] = {}
    varied = _vary(cx, f, inputs, 0, bindings)
    trace, weights = traced(cx, f, inputs), cx.snapshot(weights)
    weighted = _first_output(f, trace) if numbers.is_tensor(single(weights)) else trace.result
    cotangents: list[Node | None] = [*_like(weighted, weights, "the output's gradient")]
    values, grads = vjp(trace.roots, bindings, cotangents + [None] * (len(trace.roots) - len(cotangents)))
    return Bundle({"value": trace.commit(cx, values), "grad": with_leaves(varied, grads)})


@transformation("jacobian")
def _jacobian(cx: Context, inputs: Inputs, f: Value) -> Value:
    """The derivative of the first output by the first input. Its shape is the output's, then the input's."""
    from tensorlang.transforms import vjp, vmap

    bindings: dict[Node, Node] = {}
    varied = _vary(cx, f, inputs, 0, bindings)
    trace = traced(cx, f, inputs)
    first = _first_output(f, trace)
    count, row = product(first.shape), param(first.type)
    values, grads = vjp([first, *trace.roots], bindings, [row, *[None] * len(trace.roots)])
    trace.commit(cx, values[1:])
    basis = e.convert(e.equal(reshape(iota(count), (count, 1)), iota(count)), first.dtype)
    rows, _ = vmap(grads, {row: reshape(basis, (count, *first.shape))}, count)
    return with_leaves(varied, [reshape(x, first.shape + x.shape[1:]) for x in rows])


@transformation("hessian")
def _hessian(cx: Context, inputs: Inputs, f: Value) -> Value:
    """The second derivative of the first output by the first input."""
    jacobian = BUILTINS[""]["jacobian"]
    return _jacobian(cx, inputs, jacobian.run(cx, {"f": f}, [], {}))


@transformation("vmap", axes=0)
def _vmap(cx: Context, inputs: Inputs, f: Value, axes: Value) -> Value:
    """`f` over one axis of each input, with the results stacked on axis 0. An axis of `false` shares that input."""
    from tensorlang.transforms import vmap

    bindings: dict[Node, Node] = {}

    def lane(axis: Value, leaf: Value) -> Node:
        node = numbers.tensor(leaf, cx.width if numbers.type_of(single(leaf)).dtype.is_float else None)
        if not node.rank:
            refuse(
                f"`vmap` cannot map over the scalar {node.type}", "share it, as in `axes: {0, false}`", "transformation"
            )
        node = move_axis(node, numbers.axes(numbers.whole(axis, "an axis"), node.rank)[0], 0)
        return stand_in(bindings, node, TensorType(node.dtype, node.shape[1:]))

    axes = axes if isinstance(axes := single(axes), tuple) else (axes,) * len(inputs)
    if len(axes) != len(inputs):
        refuse(f"`axes` has {len(axes)} entries, but `{f.name}` is given {len(inputs)} inputs", kind="transformation")
    like = f.inputs_like if isinstance(f, Function) else None
    order = {parameter.name: position for position, parameter in enumerate(like.tree.inputs or ())} if like else {}
    for key, axis in zip(
        sorted(inputs, key=lambda key: key if isinstance(key, int) else order.get(key, 1 << 30)), axes
    ):
        if axis is not False:
            inputs[key] = map_leaves(inputs[key], partial(lane, axis))
    counts = list(dict.fromkeys(node.shape[0] for node in bindings.values()))
    if len(counts) != 1:
        found = f"axes of sizes {counts[0]} and {counts[1]}" if counts else "no input"
        refuse(
            f"`vmap` needs inputs with one size to map over, but has {found}",
            "share an input with `axes: {0, false}`",
            "transformation",
        )
    stream = param(cx.stream.type)
    trace = traced(cx, f, inputs, {cx.stream: stream})
    for slot, node in trace.changes.items():
        if slot is not cx.stream and node is not cx.state.read(slot):
            effect = "has an effect, such as `print` or `assert`" if slot is EFFECTS else f"updates `{slot.name}`"
            refuse(
                f"`vmap` allows no effects but random draws, and `{f.name}` {effect}",
                "move the effect out, or use a `for` loop",
                "transformation",
            )
    if cx.stream not in trace.changes:
        return trace.rebuilt(vmap(trace.outputs, bindings, counts[0])[0])
    draws = stream, trace.changes[cx.stream]
    outputs, cx.state.changes[cx.stream] = vmap(trace.outputs, bindings, counts[0], draws, cx.state.read(cx.stream))
    return trace.rebuilt(outputs)


def _vary_floats(inputs: Inputs, bindings: dict[Node, Node]) -> Inputs:
    def vary(leaf: Value) -> Value:
        return stand_in(bindings, leaf) if isinstance(leaf, Node) and leaf.dtype.is_float else leaf

    return {key: map_leaves(value, vary) for key, value in inputs.items()}


@transformation("customGrad", backward=REQUIRED)
def _custom_grad(cx: Context, inputs: Inputs, f: Value, backward: Value) -> Value:
    """`f`, whose gradients are the outputs of `backward(inputs..., output, outputGrad)`, one for each float input."""
    from tensorlang.transforms import custom_grad

    bindings: dict[Node, Node] = {}
    inputs = _vary_floats(inputs, bindings)
    trace = traced(cx, f, inputs)
    if not bindings:
        return trace.commit(cx, trace.roots)
    outputs, cotangents = ([param(node.type) for node in trace.outputs] for _ in range(2))
    ordered = [inputs[_key_of(f, inputs, position)] for position in range(len(inputs))]
    pulled = traced(cx, backward, dict(enumerate([*ordered, trace.rebuilt(outputs), trace.rebuilt(cotangents)])))
    if any(node is not cx.state.read(slot) for slot, node in pulled.changes.items()):
        refuse("a `backward` function cannot have effects", kind="transformation")
    given, wanted = list(leaves(pulled.result)), list(leaves(tuple(ordered)))
    for kept in (numbers.is_tensor, lambda leaf: numbers.type_of(leaf).dtype.is_float, lambda leaf: leaf in bindings):
        wanted = wanted if len(wanted) == len(given) else [leaf for leaf in wanted if kept(leaf)]
    if len(given) != len(wanted):
        refuse(
            f"`backward` must give a gradient for each of the {len(wanted)} float inputs, but gives {len(given)}",
            kind="transformation",
        )
    grads = {leaf: g for leaf, g in zip(wanted, given) if isinstance(leaf, Node) and leaf in bindings}
    checked = [_like(p, _weakened(grads[p]), "a gradient from `backward`")[0] for p in bindings]
    return trace.commit(cx, custom_grad(trace.roots, bindings, outputs, cotangents, checked))


def _weakened(value: Value) -> Value:
    """A known scalar as a number, so that a gradient of 0 fits any input."""
    known = numbers.known_array(value) if isinstance(value, Node) and not value.rank else None
    return value if known is None else known.item()


@transformation("checkpoint")
def _checkpoint(cx: Context, inputs: Inputs, f: Value) -> Value:
    """`f`, whose inner values are computed again in the backward pass in place of being kept."""
    from tensorlang.transforms import checkpoint

    since, bindings = mark(), dict[Node, Node]()
    trace = traced(cx, f, _vary_floats(inputs, bindings))
    return trace.commit(cx, checkpoint(trace.roots, bindings, since) if trace.roots else [])


@transformation("inTraining")
def _in_training(cx: Context, inputs: Inputs, f: Value) -> Value:
    """`f`, with the flag `training` true inside it."""
    with cx.using(training=True):
        return call_with(cx, f, inputs)


@builtin("variables", macro=True, f=REQUIRED)
def _variables(cx: Context, *, f: Value) -> Bundle:
    """The float `var`s that `f` can reach through the names that it uses, by name."""
    if numbers.is_tensor(single(f)) or isinstance(f, str):
        mismatch("a function", single(f))
    return reachable(cx, f)


@builtin("__variables", macro=True, f=REQUIRED)
def _named_variables(cx: Context, *, f: Value) -> Bundle:
    """A variable, or a list or bundle of them, as a bundle by name."""
    return Bundle(dict(named_variables(cx, f, "wrt").items()))
