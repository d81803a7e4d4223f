"""The rules for bindings, updates, `emit`, `yield` and `after`."""

from __future__ import annotations

from tensorlang.elaborate import indexing, variables
from tensorlang.elaborate.annotations import annotated
from tensorlang.elaborate.context import RULES, Context, Loop, rule
from tensorlang.elaborate.expressions import subscripts
from tensorlang.elaborate.loops import carry, output_key
from tensorlang.elaborate.state import Carried
from tensorlang.elaborate.values import Bundle, Forward, Function, Invalid, Value, describe, leaves, nearest
from tensorlang.ir import Variable, refuse
from tensorlang.syntax import tree as t


@rule(t.After)
def _after(cx: Context, tree: t.After) -> Value:
    return cx.statements(tree.body)


@rule(t.Binding)
def _binding(cx: Context, tree: t.Binding) -> Value:
    name = tree.name
    if tree.keyword in ("var", "state"):
        variable = variables.declare(cx, tree)
        cx.bind(name, variable)
        return variable
    if not tree.keyword:
        scope = cx.scope_of(name)
        old = scope.names[name] if scope else cx.frame.captured.get(name, cx.frame.module.names.get(name))
        if isinstance(old, Variable):
            return variables.update(cx, old, cx.evaluate(tree.value), name)
        if isinstance(old, Invalid) and old.may_be_variable:
            cx.evaluate(tree.value)
            raise old.error
        if isinstance(old, Carried):
            refuse(
                f"`{name}` is carried, so plain `=` would not change it",
                f"write `emit {name} = ...`, or use `let`",
                "lost-assignment",
            )
        if scope and scope is not cx.frame.scope and not isinstance(old, Forward):
            hint = (
                f"carry it and `emit` it (`for ...; {name} = {name} {{ emit {name} = ... }}`), write "
                f"`{name} = if ...`, declare it with `var`, or make a new name with `let {name} = ...`"
            )
            refuse(f"this change to `{name}` would be lost at the end of the block", hint, "lost-assignment")
    value = cx.evaluate_at(tree, name, tree.value)
    if tree.annotation:
        (value,) = annotated(cx, [(name, tree.annotation, value)], fills=True)
    if cx.frame.inputs and not cx.frame.module.library and not cx.frame.scope.parent:
        if variables.input_behind(cx, tree):
            cx.frame.inputs[name] = value
        else:
            cx.frame.inputs.pop(name, None)
    cx.bind(name, value)
    return value


@rule(t.Update)
def _update(cx: Context, tree: t.Update) -> Value:
    target = tree.target
    assert isinstance(target, t.Chained)
    indices: list[t.Index] = []
    first, links = t.unchain(target)
    holder = cx.refer(first)
    for link in links:
        if isinstance(link, t.Index) and (indices or not _is_container(holder)):
            indices.append(link)
        else:
            with cx.at(link):
                holder = RULES[type(link)](cx, link, holder)
    if not isinstance(holder, Variable):
        holder = cx.present(holder)
        hint = "`x.updated(at: i, to: v)` gives a changed copy"
        refuse(f"only a `var` can be updated in place, and this is {describe(holder)}", hint, "variable")
    if len(indices) > 1:
        refuse("an update takes its positions in one pair of brackets", "write `w[i, j] = ...`", "variable")
    if not indices:
        return variables.update(cx, holder, cx.evaluate(tree.value), holder.name)
    items, value = subscripts(cx, indices[0]), cx.operand(tree.value)
    return variables.update(cx, holder, indexing.replaced(cx.present(holder), items, value), holder.name)


def _is_container(value: Value) -> bool:
    return isinstance(value, Bundle | tuple)


@rule(t.Emit)
def _emit(cx: Context, tree: t.Emit) -> Value:
    frame = cx.frame
    value = cx.evaluate_at(tree, tree.name, tree.value) if tree.name else cx.evaluate(tree.value)
    if frame.loop and tree.keyword != "yield":
        return _emit_carried(cx, tree, frame.loop, value)
    outputs = frame.loop.yields if frame.loop else frame.outputs
    key = output_key(tree, len(outputs))
    if key in outputs:
        refuse(f"`{key}` is {'yielded' if frame.loop else 'emitted'} twice", "give each output its own name", "loop")
    if frame.loop:
        _check_yield(cx, frame.loop, key, value)
    elif frame.is_function:
        for leaf in leaves(value):
            if isinstance(leaf, Function):
                hint = "a macro, which has attributes and no `()`, may emit anything"
                refuse(f"{describe(leaf)} cannot be an output of a function", hint, "emit")
    runs_later = frame.loop.state.repeats if frame.loop else frame.is_function and not frame.module.library
    outputs[key] = cx.snapshot(value) if runs_later else value
    if tree.name:
        cx.bind(tree.name, value)
    return value


def _check_yield(cx: Context, loop: Loop, key: str | int, value: Value) -> None:
    if cx.state is not loop.state:
        refuse("`yield` cannot stand in an `if` that is decided at run time", "write `yield name = if ...`", "emit")
    if key in loop.carried:
        refuse(f"`{key}` is carried, so it cannot also be yielded", f"use another name: `yield all = {key}`", "emit")


def _emit_carried(cx: Context, tree: t.Emit, loop: Loop, value: Value) -> Value:
    name = output_key(tree, 0)
    if not isinstance(name, str):
        refuse(
            "`emit` in a loop sets a carried name", "write `emit name = ...`, or collect values with `yield`", "loop"
        )
    if name not in loop.carried:
        hint = nearest(name, loop.carried) or f"give it a first value, as in `for ...; {name} = 0 {{`, or `yield` it"
        refuse(f"`{name}` is not carried by this loop", hint, "loop")
    carry(cx, loop.carried[name], value)
    if (scope := cx.scope_of(name)) and scope.names[name] is not loop.carried[name]:
        cx.bind(name, loop.carried[name])
    return cx.state.read(loop.carried[name])
