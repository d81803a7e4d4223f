"""Declaring and updating variables, and finding those that a function can reach."""

from __future__ import annotations

from tensorlang.elaborate import numbers
from tensorlang.elaborate.annotations import annotated
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.running import run_now
from tensorlang.elaborate.state import State
from tensorlang.elaborate.values import (
    Bundle,
    Closure,
    Composed,
    Forward,
    Function,
    Invalid,
    Namespace,
    Unknowable,
    Value,
    describe,
    leaves,
    single,
    unwrapped,
)
from tensorlang.ir import PARAM, Node, Variable, refuse, walk
from tensorlang.ir.types import type_of
from tensorlang.syntax import tree as t
from tensorlang.syntax.names import free_names


def declare(cx: Context, tree: t.Binding) -> Variable:
    frame, name = cx.frame, tree.name
    if frame.applied_in_loop:
        hint = "apply it before the loop, or loop at compile time with `for i in indices(n)`"
        refuse("this macro makes variables, which every iteration of the loop would share", hint, "variable")
    if used := input_behind(cx, tree):
        refuse(
            f"the variable `{name}` is made once, so it cannot depend on the input `{used}`",
            f"give it a constant first value and update it with `{name} = ...`, or use `let`",
            "variable",
        )
    place = frame.place.child(tree, name)
    at_once = cx.at_top_level and (not place.variable or cx.variables.is_new(place.variable))
    state = cx.state if at_once else State()
    if not at_once:
        state.params = cx.state.root.params
    with cx.using(state=state):
        value = cx.evaluate_at(tree, name, tree.value)
        if tree.annotation:
            (value,) = annotated(cx, [(name, tree.annotation, value)], fills=True)
        first = numbers.tensor(value)
    if not all(isinstance(size, int) for size in first.shape) or not (at_once or _is_closed(first, state)):
        refuse(f"the variable `{name}` is made once, so its first value cannot depend on inputs", kind="variable")
    trainable = tree.keyword == "var" and first.dtype.is_float
    if trainable and frame.in_function and cx.training and cx.differentiated is not None:
        hint = "declare it outside the function or in a macro, or use `state`"
        refuse(f"`{name}` is declared inside a function, where the trainer cannot see it", hint, "variable")
    if variable := place.variable:
        if variable.type != first.type:
            message = f"the variable `{name}` was made as {variable.type}, and now would be {first.type}"
            refuse(message, "its shape cannot depend on inputs; each application of a macro has its own", "variable")
        if at_once:
            state.changes[variable] = first
        return variable
    variable = Variable(name, first.type, trainable)
    state.changes[variable] = first
    if cx.skipping:
        return variable
    if at_once and cx.checkpointed:
        refuse(
            f"the variable `{name}` is declared below a checkpoint in the same statement",
            "declare it above",
            "variable",
        )
    cx.variables.add(place, variable)
    if not at_once:
        try:
            _initialise(cx, variable, state)
        except BaseException:
            cx.variables.remove(variable)
            raise
        cx.variables.owners[variable] = frame.owner
    return variable


def _initialise(cx: Context, variable: Variable, initialiser: State) -> None:
    """Give a variable its first value, or the restored one that waits for it."""
    if name := cx.variables.waiting_name(variable):
        saved, _ = cx.variables.waiting[name]
        if type_of(saved) != variable.type:
            message = f"{name} is {type_of(saved)} in the restored file, but {variable.type} in the program"
            refuse(message, kind="variable")
        # An older checkpoint may yet need the first value. The run that saved this one has had its draws and effects.
        initialiser.changes = {variable: initialiser.changes[variable]}
    run_now(cx, initialiser, [])
    if cx.host.runs:
        cx.variables.firsts[variable] = variable.storage.copy()
    if name:
        variable.assign(cx.variables.waiting.pop(name)[0])


def input_behind(cx: Context, tree: t.Binding) -> str | None:
    """An input of the function at hand, or a name computed from one, that a binding uses."""
    inputs = cx.frame.inputs
    return next((used for used in free_names(tree).read if used in inputs and cx.nearby(used) is inputs[used]), None)


def _is_closed(node: Node, state: State) -> bool:
    entries = set(state.params.values())
    return all(n.op is not PARAM or n in entries or n.attrs["holds"] is numbers.UNRUN for n in walk([node]))


def update(cx: Context, variable: Variable, value: Value, name: str) -> Node:
    if cx.training and variable in (cx.differentiated or ()):
        refuse(
            f"the loss updates `{name}`, which is being trained",
            "declare it with `state` in place of `var`",
            "variable",
        )
    value = cx.present(single(value))
    node = numbers.conformed(value, variable.type)
    if node is None:
        hint = f"a variable keeps its type and shape; `let {name} = ...` makes a new name"
        refuse(f"the variable `{name}` is {variable.type}, so it cannot be given {describe(value)}", hint, "variable")
    cx.state.changes[variable] = node
    return node


def reachable(cx: Context, root: Value) -> Bundle:
    """The float `var`s that a value can reach through the names that it uses."""
    seen: dict[int, Value] = {}
    pending = [root]
    while pending:
        for value in leaves(pending.pop()):
            if isinstance(value, Invalid) and isinstance(value.error, Unknowable):
                raise Unknowable
            if id(value) not in seen:
                seen[id(value)] = value
                pending += uses(value)
    found = cx.variables.by_name().items()
    return Bundle({name: variable for name, variable in found if variable.trainable and id(variable) in seen})


def uses(value: Value) -> list[Value]:
    """What a function or a module refers to."""
    if type(value) is Closure:
        return [*value.attributes.values(), *_taken(value)] if value.free else [*value.attributes.values()]
    if isinstance(value, Forward):
        return [value.resolve()]
    if isinstance(value, Namespace) and not value.load:
        return [*value.names.values()]
    if isinstance(value, Function):
        return [*value.attributes.values(), *(value.stages if isinstance(value, Composed) else ())]
    return []


def _taken(closure: Closure) -> list[Value]:
    """What a closure takes from outside. Of a module or a bundle, that may be only `module.part` or `bundle:part`."""
    assert closure.free
    (read, assigned), captured, names = closure.free, closure.captured, closure.module.names
    taken: list[Value] = []
    for name in read | assigned:
        used = captured[name] if name in captured else names.get(name)
        if name not in read:
            taken += [used] if type(used) is Variable else []
        elif type(used) is Bundle or type(used) is Namespace:
            inner = unwrapped(used)
            parts = inner.names if type(inner) is Namespace else inner.entries if type(inner) is Bundle else {}
            taken += [parts.get(part, used) if part else used for part in read[name]]
        else:
            taken += [used]
    return taken


def named_variables(cx: Context, given: Value, attribute: str) -> dict[str, Variable]:
    """A variable, or a list or bundle of them, by name."""
    given = unwrapped(given)
    cx.variables.by_name()  # brings names up to date
    if isinstance(given, Bundle) and all(isinstance(entry, Variable) for entry in given.entries.values()):
        return {str(key): entry for key, entry in given.entries.items()}
    for leaf in leaves(given):
        if not isinstance(leaf, Variable):
            hint = "take them from `variables[f]`; `let` and `emit` give only a variable's present value"
            refuse(f"`{attribute}` takes variables, not {describe(leaf)}", hint, "variable")
    return {leaf.name: leaf for leaf in leaves(given)}
