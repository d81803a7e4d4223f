"""`grad`, `vmap` and their kin. Each evaluates a function on fresh parameters, and transforms the resulting IR."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from tensorlang.diagnostics import CompileError
from tensorlang.elaborate import numbers
from tensorlang.elaborate.annotations import FAMILIES
from tensorlang.elaborate.builtins import BUILTINS, builtin
from tensorlang.elaborate.calls import call
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.state import EFFECTS, Slot, State
from tensorlang.elaborate.values import (
    REQUIRED,
    Builtin,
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
from tensorlang.ir import DType, Node, TensorType, Variable, mark, param, refuse
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.views import full, iota, move_axis, reshape
from tensorlang.ir.sizes import product
from tensorlang.ir.types import bfloat16, float16, float64

Inputs = dict[int | str, Value]
"""The inputs of a call, by position or by keyword."""
Transformation = Callable[..., Value]


def transformation(name: str, extra: int = 0, **defaults: Value) -> Callable[[Transformation], Transformation]:
    """Define the macro `name[f, ...]`, which gives a function that takes `extra` inputs more than `f` does."""

    def register(apply: Transformation) -> Transformation:
        def run(cx: Context, attributes: dict[str, Value], args: list[Value], keywords: dict[str, Value]) -> Value:
            if len(args) < 2 * extra:
                refuse(
                    f"`{name}[...]` takes the function's inputs and then a vector",
                    f"write `{name}[f](x, v)`",
                    "transformation",
                )
            inputs: Inputs = dict([*enumerate(args[: len(args) - extra]), *keywords.items()])
            last = args[len(args) - extra :]
            result = _at_some_width(cx, Bundle(inputs), lambda given: apply(cx, given, *last, **attributes))
            return cx.transformed(result)

        def make(cx: Context, attributes: dict[str, Value], *_: object) -> Value:
            f = attributes["f"] = single(attributes["f"])
            if not isinstance(f, Function | DType) or (isinstance(f, Function) and f.is_macro):
                refuse(
                    f"`{name}` transforms a function, not {describe(f)}",
                    f"the function goes in `[]` and its inputs in `()`: `{name}[f](x)`",
                    "transformation",
                )
            like = f.inputs_like if isinstance(f, Function) else None
            return Builtin(name=f"{name}[{f.name}]", run=run, attributes=attributes, like=like)

        BUILTINS[""][name] = Builtin(name=name, run=make, defaults={"f": REQUIRED, **defaults}, macro=True)
        return apply

    return register


def _at_some_width(cx: Context, inputs: Bundle, apply: Callable[[Inputs], Value]) -> Value:
    """A weak input needs a type before it meets any tensor. It takes the first float that the function accepts."""
    if cx.width or not any(map(numbers.is_weak, leaves(inputs))):
        return apply(cx.snapshot(inputs).entries)
    try:
        with cx.using(tentative=True):
            return apply(cx.snapshot(inputs).entries)
    except CompileError:
        for dtype in (float64, float16, bfloat16):
            with suppress(CompileError), cx.using(width=dtype, tentative=True):
                return apply(cx.snapshot(inputs).entries)
        raise


def _call(cx: Context, f: Value, inputs: Inputs) -> Value:
    keywords = {key: value for key, value in inputs.items() if isinstance(key, str)}
    return call(cx, f, [value for key, value in inputs.items() if isinstance(key, int)], keywords)


class _Trace(NamedTuple):
    """A call's result, and what its effects changed."""

    result: Value
    changes: dict[Slot, Node]

    @property
    def outputs(self) -> list[Node]:
        return [leaf for leaf in leaves(self.result) if isinstance(leaf, Node)]

    @property
    def roots(self) -> list[Node]:
        return [*self.outputs, *self.changes.values()]

    def rebuilt(self, outputs: Sequence[Node]) -> Value:
        remaining = iter(outputs)
        return map_leaves(self.result, lambda leaf: next(remaining) if isinstance(leaf, Node) else leaf)

    def commit(self, cx: Context, roots: Sequence[Node]) -> Value:
        """The result, and the effects, from the transformed roots."""
        cx.state.changes.update(zip(self.changes, roots[len(roots) - len(self.changes) :]))
        return self.rebuilt(roots)


def _trace(cx: Context, f: Value, inputs: Inputs, held: Mapping[Variable, Node] | None = None) -> _Trace:
    """Call `f` aside, with the variables `held` replaced by parameters."""
    state, held, since = State(cx.state), held or {}, mark()
    state.changes.update(held.items())
    with cx.using(state=state):
        result = cx.snapshot(_call(cx, f, inputs))
    cx.budget.spend(0, to_come=2 * (mark() - since))  # each derivative of a derivative about triples the operations
    result = map_leaves(result, lambda leaf: numbers.tensor(leaf) if numbers.is_tensor(leaf) else leaf)
    unchanged = {variable for variable, node in held.items() if state.changes[variable] is node}
    return _Trace(result, {slot: node for slot, node in state.changes.items() if slot not in unchanged})


def _stand_in(bindings: dict[Node, Node], node: Node, type: TensorType | None = None) -> Node:
    parameter = param(type or node.type)
    bindings[parameter] = node
    return parameter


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
        return _stand_in(bindings, node)

    inputs[key] = map_leaves(unwrapped(inputs[key]), vary)
    return inputs[key]


def declared_dtype(cx: Context, f: Value, key: int | str, floating: DType | None) -> DType | None:
    """The element type that a function's signature gives an input, by name. `Floating` gives `floating`."""
    like = f.inputs_like if isinstance(f, Function) else None
    for position, parameter in enumerate(like.tree.inputs or () if like else ()):
        name = getattr(parameter.annotation and parameter.annotation.type, "name", None)
        if like and name and key in (position, parameter.name):
            found = like.attributes.get(name) or like.captured.get(name) or cx.library.get(name)
            return found if isinstance(found, DType) else floating if found is FAMILIES["Floating"] else None
    return None


def _first_output(f: Value, trace: _Trace) -> Node:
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
        held = {variable: _stand_in(bindings, cx.state.read(variable)) for variable in dict.fromkeys(named.values())}
        varied = Bundle({name: held[variable] for name, variable in named.items()})
    with cx.using(differentiated=frozenset(held) if held else cx.differentiated):
        trace = _trace(cx, f, inputs, held)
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
    trace = _trace(cx, f, inputs)
    values, tangents = jvp(trace.roots, bindings, directions)
    return Bundle({"value": trace.commit(cx, values), "tangent": trace.rebuilt(tangents)})


@transformation("vjp", extra=1)
def _vjp(cx: Context, inputs: Inputs, weights: Value, f: Value) -> Value:
    """`:value`, and `:grad`, the gradient by the first input of the output weighted by the input given last."""
    from tensorlang.transforms import vjp

    bindings: dict[Node, Node] = {}
    varied = _vary(cx, f, inputs, 0, bindings)
    trace, weights = _trace(cx, f, inputs), cx.snapshot(weights)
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
    trace = _trace(cx, f, inputs)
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
        return _stand_in(bindings, node, TensorType(node.dtype, node.shape[1:]))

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
    trace = _trace(cx, f, inputs, {cx.stream: stream})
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
        return _stand_in(bindings, leaf) if isinstance(leaf, Node) and leaf.dtype.is_float else leaf

    return {key: map_leaves(value, vary) for key, value in inputs.items()}


@transformation("customGrad", backward=REQUIRED)
def _custom_grad(cx: Context, inputs: Inputs, f: Value, backward: Value) -> Value:
    """`f`, whose gradients are the outputs of `backward(inputs..., output, outputGrad)`, one for each float input."""
    from tensorlang.transforms import custom_grad

    bindings: dict[Node, Node] = {}
    inputs = _vary_floats(inputs, bindings)
    trace = _trace(cx, f, inputs)
    if not bindings:
        return trace.commit(cx, trace.roots)
    outputs, cotangents = ([param(node.type) for node in trace.outputs] for _ in range(2))
    ordered = [inputs[_key_of(f, inputs, position)] for position in range(len(inputs))]
    pulled = _trace(cx, backward, dict(enumerate([*ordered, trace.rebuilt(outputs), trace.rebuilt(cotangents)])))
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
    trace = _trace(cx, f, _vary_floats(inputs, bindings))
    return trace.commit(cx, checkpoint(trace.roots, bindings, since) if trace.roots else [])


@transformation("inTraining")
def _in_training(cx: Context, inputs: Inputs, f: Value) -> Value:
    """`f`, with the flag `training` true inside it."""
    with cx.using(training=True):
        return _call(cx, f, inputs)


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
