"""What all transformations share: their form as macros, and calling a function aside on fresh parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from tensorlang.diagnostics import CompileError
from tensorlang.elaborate import numbers
from tensorlang.elaborate.annotations import FAMILIES
from tensorlang.elaborate.builtins import BUILTINS
from tensorlang.elaborate.calls import call
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.state import Slot, State
from tensorlang.elaborate.values import (
    REQUIRED,
    Builtin,
    Bundle,
    Function,
    Value,
    describe,
    leaves,
    map_leaves,
    single,
)
from tensorlang.ir import DType, Node, TensorType, Variable, mark, param, refuse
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


def call_with(cx: Context, f: Value, inputs: Inputs) -> Value:
    keywords = {key: value for key, value in inputs.items() if isinstance(key, str)}
    return call(cx, f, [value for key, value in inputs.items() if isinstance(key, int)], keywords)


class Trace(NamedTuple):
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


def traced(cx: Context, f: Value, inputs: Inputs, held: Mapping[Variable, Node] | None = None) -> Trace:
    """Call `f` aside, with the variables `held` replaced by parameters."""
    state, held, since = State(cx.state), held or {}, mark()
    state.changes.update(held.items())
    with cx.using(state=state):
        result = cx.snapshot(call_with(cx, f, inputs))
    cx.budget.spend(0, to_come=2 * (mark() - since))  # each derivative of a derivative about triples the operations
    result = map_leaves(result, lambda leaf: numbers.tensor(leaf) if numbers.is_tensor(leaf) else leaf)
    unchanged = {variable for variable, node in held.items() if state.changes[variable] is node}
    return Trace(result, {slot: node for slot, node in state.changes.items() if slot not in unchanged})


def stand_in(bindings: dict[Node, Node], node: Node, type: TensorType | None = None) -> Node:
    parameter = param(type or node.type)
    bindings[parameter] = node
    return parameter


def declared_dtype(cx: Context, f: Value, key: int | str, floating: DType | None) -> DType | None:
    """The element type that a function's signature gives an input, by name. `Floating` gives `floating`."""
    like = f.inputs_like if isinstance(f, Function) else None
    for position, parameter in enumerate(like.tree.inputs or () if like else ()):
        name = getattr(parameter.annotation and parameter.annotation.type, "name", None)
        if like and name and key in (position, parameter.name):
            found = like.attributes.get(name) or like.captured.get(name) or cx.library.get(name)
            return found if isinstance(found, DType) else floating if found is FAMILIES["Floating"] else None
    return None
