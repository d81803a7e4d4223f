"""Making closures, giving attributes, applying macros and calling functions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tensorlang.diagnostics import limits
from tensorlang.elaborate import numbers, repeats
from tensorlang.elaborate.annotations import annotated
from tensorlang.elaborate.context import Context, Frame, Scope
from tensorlang.elaborate.habits import CALL_HINTS, keyword_hint
from tensorlang.elaborate.limits import bounded
from tensorlang.elaborate.values import (
    Builtin,
    Bundle,
    Closure,
    Composed,
    Function,
    Keyword,
    Value,
    describe,
    leaves,
    single,
)
from tensorlang.ir import DType, current_origin, mark, refuse
from tensorlang.syntax import tree as t
from tensorlang.syntax.names import free_names

RECURSION = "this recursion does not end at compile time", "repeat at run time with `for`"


def close(cx: Context, tree: t.Func, body: t.Tree | None = None) -> Closure:
    """A function, with the present values of the names that it, or else `body`, takes from outside."""
    frame, free = cx.frame, free_names(body or tree)
    place = frame.place.child(tree, tree.name) if tree.name else frame.place
    name = tree.name or place.title or "func"
    closure = Closure(name=name, tree=tree, free=free, captured={}, module=frame.module, place=place)
    for used in (*free.read, *free.assigned):
        value = cx.nearby(used)
        if value is None and used in free.read and used not in frame.module.names:
            value = cx.builtin(used)
        if value is not None:
            closure.captured[used] = value
    if tree.name:
        closure.captured[tree.name] = closure
    cx.variables.uncompiled.setdefault((place, tree), name)
    return closure


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _is_method(closure: Closure) -> bool:
    return closure.tree.span.source.path.startswith("std/methods/") and closure.module.library


def _usage(function: Function) -> str:
    """How a function is called, or a macro applied, with what has no default."""
    if function.is_macro:
        wanted = ["f" if name == "f" else f"{name}: ..." for name in _missing(function)]
        return f"`{function.name}[{', '.join(wanted)}]{'(x)' * (wanted == ['f'] and function.name != 'variables')}`"
    assert isinstance(function, Closure)
    names = [p.name + "..." * p.collects for p in function.tree.inputs or () if p.default is None]
    if _is_method(function):
        return f"`x.{function.name}({', '.join(f'{name}: ...' for name in names[1:])})`"
    return f"`{function.name}({', '.join(names)})`"


def _missing(function: Function) -> list[str]:
    return [name for name, required in function.wanted.items() if required and name not in function.attributes]


def give(cx: Context, function: Function, attributes: dict[str, Value], open: bool | None, site: object) -> Value:
    """Give attributes, and apply the function at `site` if it is a macro. If `open` is None it stays so as needed."""
    for name in attributes:
        if name not in function.wanted:
            known = f"it takes {_listed(list(function.wanted))}" if function.wanted else "inputs go in `()`"
            refuse(
                f"`{function.name}` has no attribute `{name}`",
                keyword_hint(name, function.wanted) or known,
                "attribute",
            )
        if name in function.attributes:
            refuse(
                f"the attribute `{name}` of `{function.name}` is already defined",
                "give each attribute once",
                "attribute",
            )
    function = replace(function, attributes=function.attributes | attributes, serial=mark())
    missing = _missing(function)
    function.open = bool(missing) if open is None else open
    if function.open:
        return function
    if missing:
        refuse(
            f"missing attributes for `{function.name}`: {_listed(missing)}",
            f"give them, as in `{missing[0]}: ...`, or add `...` to give them later",
            "attribute",
        )
    if not function.is_macro:
        return function
    if isinstance(function, Builtin):
        return function.run(cx, {**function.defaults, **function.attributes}, [], {})
    assert isinstance(function, Closure)
    caller, frame = cx.frame, frame_for(cx, function)
    frame.place = caller.place.child((site, function.tree), function.name, macro=True)
    frame.in_function, frame.owner = caller.in_function, caller.owner
    frame.applied_in_loop = caller.in_run_time_loop or caller.applied_in_loop
    with cx.using(frame=frame):
        bind_attributes(cx, function)
        cx.statements(function.tree.body)
    return bounded(Bundle(frame.outputs))


def call(cx: Context, callee: Value, args: Sequence[Value], keywords: dict[str, Value] | None = None) -> Value:
    if cx.checkpointed is None:
        return cx.whole(lambda: call(cx, callee, args, keywords))
    callee, keywords = cx.present(single(callee)), keywords or {}
    if isinstance(callee, DType):
        if len(args) != 1 or keywords:
            refuse(f"`{callee}(...)` converts one value", f"a tensor is written `{callee}([1, 2])`", "call")
        return numbers.converted(cx.present(single(args[0])), callee)
    if not isinstance(callee, Function):
        refuse(
            f"cannot call {describe(callee)}",
            "a property has no `()`, positions go in `[]`, and `*` multiplies",
            "call",
        )
    if callee.is_macro:
        refuse(
            f"`{callee.name}` is a macro, so it is not called",
            f"give its attributes in `[]`: {_usage(callee)}",
            "attribute",
        )
    if missing := _missing(callee):
        hint = f"give them first: `{callee.name}[{missing[0]}: ...]`"
        refuse(f"missing attributes for `{callee.name}`: {_listed(missing)}", hint, "attribute")
    if callee.open:
        refuse(f"`{callee.name}` is still open, so it cannot be called", "close it with `[]`", "attribute")
    if isinstance(callee, Builtin):
        return callee.run(cx, {**callee.defaults, **callee.attributes}, list(args), keywords)
    if isinstance(callee, Composed):
        cx.expand(len(callee.stages))
        value = call(cx, callee.stages[0], args, keywords)
        for stage in callee.stages[1:]:
            value = call(cx, stage, [value])
        return value
    assert isinstance(callee, Closure)
    given = match_inputs(callee, args, keywords)

    def evaluate() -> Value:
        return _call_closure(cx, callee, given)

    if cx.budget.expansions > repeats.AFTER and not callee.module.library and not cx.frame.module.library:
        return repeats.remembered(cx, callee, given, lambda: cx.calling(callee, given, evaluate))
    return cx.calling(callee, given, evaluate)


def frame_for(cx: Context, closure: Closure) -> Frame:
    if cx.frame.depth >= limits.CALL_DEPTH:
        refuse(*RECURSION, "recursion")
    cx.expand(0 if closure.module.library else 1)
    scope, depth = Scope(), cx.frame.depth + 1
    return Frame(closure.module, scope, closure.place, closure.name, current_origin(), closure.captured, depth=depth)


def bind_attributes(cx: Context, closure: Closure) -> None:
    for attribute in closure.tree.attributes:
        if attribute.name in closure.attributes:
            value = closure.attributes[attribute.name]
        else:
            assert attribute.default
            value = reference(cx, attribute.default)
        if attribute.annotation:
            (checked,) = annotated(cx, [(attribute.name, attribute.annotation, value)])
            value = checked if numbers.is_tensor(single(value)) else value
        cx.bind(attribute.name, value)


def reference(cx: Context, tree: t.Tree) -> Value:
    """Evaluate where a variable stays a variable, also in a list."""
    if isinstance(tree, t.Collection) and tree.bracket == "{" and t.Spread not in map(type, tree.entries):
        return bounded(tuple([reference(cx, entry) for entry in tree.entries]))
    value = cx.refer(tree)
    cx.present(value)
    return value


def match_inputs(closure: Closure, args: Sequence[Value], keywords: dict[str, Value]) -> dict[str, Value]:
    """The given inputs by name."""
    inputs, name = closure.tree.inputs or [], closure.name
    rest = next((parameter for parameter in inputs if parameter.collects), None)
    positional = inputs[: inputs.index(rest)] if rest else inputs
    if len(args) > len(positional) and not rest:
        receiver = _is_method(closure)
        names = [parameter.name for parameter in inputs[receiver:]]
        takes = f"{len(names)} input{'s' * (len(names) != 1)}" + f" ({_listed(names)})" * bool(names)
        refuse(f"`{name}` takes {takes}, but is given {len(args) - receiver}", _count_hint(closure), "call")
    given = {parameter.name: value for parameter, value in zip(positional, args)}
    extra = list(args[len(positional) :])
    named = [parameter.name for parameter in inputs if parameter is not rest]
    for keyword, value in keywords.items():
        if keyword in given:
            refuse(f"the input `{keyword}` of `{name}` is given twice", "give it by position or by keyword", "call")
        if keyword in named:
            given[keyword] = value
        elif rest:
            extra.append(Keyword(keyword, value))
        else:
            hint = f"it is an attribute: `{name}[{keyword}: ...]`" if keyword in closure.wanted else None
            hint = hint or keyword_hint(keyword, named) or f"write {_usage(closure)}"
            refuse(f"`{name}` has no input `{keyword}`", hint, "call")
    if rest:
        given[rest.name] = bounded(tuple(extra))
    if missing := [p.name for p in inputs if p.name not in given and p.default is None]:
        refuse(f"missing inputs for `{name}`: {_listed(missing)}", _count_hint(closure), "call")
    return given


def _count_hint(closure: Closure) -> str:
    names = [parameter.name for parameter in closure.tree.inputs or ()] if closure.module.library else []
    if names and closure.name in ("max", "min", "mean") and not _is_method(closure):
        return f"`{closure.name}(a, b)` works element by element; reduce one tensor with `x.{closure.name}()`"
    if names and closure.name in CALL_HINTS:
        return CALL_HINTS[closure.name]
    shaped = "shape" in names or closure.name == "reshaped"
    return f"write {_usage(closure)}" + ", where a shape is one value, as in `<2, 3>`" * (shaped and bool(names))


def _check_dtype(closure: Closure, given: dict[str, Value]) -> None:
    """`zeros(2, 3)` would otherwise fail inside the library, by calling 3."""
    if isinstance(dtype := single(given["dtype"]), str):
        hint = "a type is written without quotes, as in `float32`"
    elif not numbers.is_tensor(dtype):
        return
    elif closure.name == "range":
        hint = "write `a + range(b - a)`, or `for i in a..b` in a loop"
    else:
        hint = "a shape is one value, as in `zeros(<2, 3>)`" if "shape" in given else _count_hint(closure)
    refuse(f"`{closure.name}` takes an element type as `dtype`, not {describe(dtype)}", hint, "call")


def _call_closure(cx: Context, closure: Closure, given: dict[str, Value]) -> Value:
    library = closure.module.library
    for name, value in given.items():
        for leaf in [value] if library else leaves(value):  # the library counts and filters collections of anything
            if isinstance(leaf, Function):
                hint = f"pass it as an attribute: `func {closure.name}[{name}](...)`"
                refuse(
                    f"{describe(leaf)} cannot be an input of `{closure.name}`",
                    f"call it first: `{leaf.name}(...)`" if library else hint,
                    "call",
                )
    if library and "dtype" in given and closure.module.name in ("std", "random"):  # `tf` has rules of its own
        _check_dtype(closure, given)
    frame = frame_for(cx, closure)
    frame.is_function = frame.in_function = True
    frame.owner = "" if library else closure.name
    if not cx.skipping:
        cx.variables.uncompiled[closure.place, closure.tree] = None
    with cx.using(frame=frame):
        bind_attributes(cx, closure)
        _bind_inputs(cx, closure.tree.inputs or [], given)
        frame.inputs = {name: value for name, value in frame.scope.names.items() if name not in closure.wanted}
        cx.statements(closure.tree.body)
    # What the library calls its one output is its own business.
    return next(iter(frame.outputs.values())) if library and len(frame.outputs) == 1 else bounded(Bundle(frame.outputs))


def _bind_inputs(cx: Context, inputs: list[t.Parameter], given: dict[str, Value]) -> None:
    def check(parameters: list[t.Parameter]) -> None:
        typed = [(p.name, p.annotation, cx.lookup(p.name)) for p in parameters if p.annotation and not p.collects]
        for (name, *_), value in zip(typed, annotated(cx, typed)):
            cx.bind(name, value)
        for p in parameters:
            if p.annotation and p.collects:
                cx.bind(p.name, tuple(annotated(cx, [(p.name, p.annotation, entry) for entry in given[p.name]])))

    for name, value in given.items():
        cx.bind(name, cx.present(value) if cx.frame.module.library else cx.snapshot(value))
    check([parameter for parameter in inputs if parameter.name in given])
    for parameter in inputs:
        if parameter.default and parameter.name not in given:
            cx.bind(parameter.name, cx.evaluate(parameter.default))
            check([parameter])
