"""The rules for literals, names, operators, pipes, calls and the other postfix forms."""

from __future__ import annotations

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from tensorlang.elaborate import calls, conditions, habits, indexing, numbers, operators
from tensorlang.elaborate.context import Context, rule
from tensorlang.elaborate.limits import bounded, check_entries
from tensorlang.elaborate.values import (
    Builtin,
    Bundle,
    Composed,
    Function,
    Keyword,
    Namespace,
    Sizes,
    Value,
    describe,
    mismatch,
    output,
    single,
    unwrapped,
)
from tensorlang.ir import DType, refuse
from tensorlang.ir.ops import elementwise as e
from tensorlang.syntax import tree as t
from tensorlang.syntax.expressions import RANGE_HINT

_OF_BUNDLES = ("count", "names", "matching", "without")
_stages: WeakKeyDictionary[t.Pipe, t.Func] = WeakKeyDictionary()


@rule(t.Literal)
def _literal(cx: Context, tree: t.Literal) -> Value:
    return tree.value


@rule(t.Name)
def _name(cx: Context, tree: t.Name) -> Value:
    return cx.lookup(tree.name)


@rule(t.Range)
@rule(t.Spread)
def _misplaced(cx: Context, tree: t.Tree) -> Value:
    if isinstance(tree, t.Range):
        refuse("a range cannot stand here", "it belongs in an index or after `in`", "syntax")
    refuse("`...` cannot stand here", "in an index, write `..` for each whole axis, as in `x[.., 0]`", "syntax")


def _spread(cx: Context, tree: t.Tree) -> Sequence[Value]:
    if not isinstance(tree, t.Spread) or tree.value is None:
        return [cx.evaluate(tree)]
    entries = cx.operand(tree.value)
    if not isinstance(entries, tuple):
        mismatch("a list to spread", entries)
    return [cx.present(entry) for entry in entries]


@rule(t.Collection)
def _collection(cx: Context, tree: t.Collection) -> Value:
    values: list[Value] = []
    for entry in tree.entries:
        values += _spread(cx, entry)
        check_entries(len(values))
    entries = tuple(values)
    if tree.bracket == "<":
        return Sizes([numbers.size(entry) for entry in entries])
    return bounded(entries) if tree.bracket == "{" else numbers.stacked(cx.snapshot(entries))


@rule(t.Unary)
def _unary(cx: Context, tree: t.Unary) -> Value:
    value = cx.operand(tree.operand)
    if tree.operator == "-":
        return numbers.elementwise(e.neg, value)
    return numbers.elementwise(e.not_, conditions.logical(value, "!"))


@rule(t.Binary)
def _binary(cx: Context, tree: t.Binary, left: Value) -> Value:
    left = cx.present(single(left))
    if tree.operator in ("&&", "||"):
        return conditions.short_circuit(cx, tree, left)
    return operators.binary(tree.operator, left, cx.operand(tree.right))


@rule(t.Func)
def _func(cx: Context, tree: t.Func) -> Value:
    closure = calls.close(cx, tree)
    if tree.name:
        cx.bind(tree.name, closure)
    return closure


@rule(t.Naming)
def _naming(cx: Context, tree: t.Naming, left: Value) -> Value:
    value = cx.present(left)
    cx.bind(tree.name, value)
    return value


@rule(t.Pipe)
def _pipe(cx: Context, tree: t.Pipe, left: Value) -> Value:
    left = cx.present(left)
    first = single(left)
    if isinstance(first, Function | DType):
        last = calls.close(cx, _stage(tree), tree.right) if tree.placed else cx.operand(tree.right)
        if not isinstance(last, Function | DType):
            mismatch("a function after `->`", last)
        stages = first.stages if isinstance(first, Composed) else (first,)
        return Composed(name=cx.frame.place.title or "func", stages=(*stages, last))
    if not tree.placed:
        return calls.call(cx, cx.operand(tree.right), [left])
    names = cx.frame.scope.names
    outer, names["."] = names.get("."), left
    try:
        return cx.evaluate(tree.right)
    finally:
        del names["."]
        if outer is not None:
            names["."] = outer


def _stage(pipe: t.Pipe) -> t.Func:
    """The function of `.` that the right side of a pipe is."""
    if pipe not in _stages:
        dot = t.Parameter(pipe.span, ".", None, None, False)
        _stages[pipe] = t.Func(pipe.span, None, [], [dot], [t.Emit(pipe.span, "emit", None, pipe.right)])
    return _stages[pipe]


@rule(t.Call)
def _call(cx: Context, tree: t.Call, callee: Value) -> Value:
    args: list[Value] = []
    keywords: dict[str, Value] = {}
    for keyword, argument in tree.arguments:
        for value in [Keyword(keyword, cx.evaluate(argument))] if keyword else _spread(cx, argument):
            if not isinstance(value, Keyword):
                if keywords and not isinstance(argument, t.Spread):
                    refuse(
                        "inputs by position must come before those by keyword",
                        "give this one a keyword too, or move it",
                        "call",
                    )
                args.append(value)
            elif value.name in keywords:
                refuse(f"the input `{value.name}` is given twice", "remove one of them", "call")
            else:
                keywords[value.name] = value.value
    return calls.call(cx, callee, args, keywords)


def subscripts(cx: Context, tree: t.Index) -> list[Value]:
    """The positions and ranges between an index's brackets."""
    items: list[Value] = []
    for keyword, item in tree.arguments:
        if keyword:
            refuse(f"`{keyword}:` gives an attribute, and only functions have those", RANGE_HINT, "attribute")
        if isinstance(item, t.Range):
            items.append(indexing.Range(*[end and cx.operand(end) for end in (item.start, item.stop)]))
        else:
            items += map(single, _spread(cx, item))
    return items


@rule(t.Index)
def _index(cx: Context, tree: t.Index, left: Value) -> Value:
    target = single(left)
    keywords = any(keyword for keyword, _ in tree.arguments)
    if isinstance(target, Function) and (keywords or not isinstance(left, Bundle) or "f" in target.wanted):
        return _attributes(cx, tree, target)
    if isinstance(target, Function) and not tree.arguments:
        return _attributes(cx, tree, target)
    target = cx.present(target)
    items = subscripts(cx, tree)
    if isinstance(left, Bundle) and len(items) == 1 and isinstance(items[0], str):
        return output(left, items[0])
    if isinstance(target, Bundle) and len(items) == 1 and not isinstance(items[0], indexing.Range):
        return output(target, numbers.whole(items[0], "an output's position"))
    return indexing.read(target, items)


def _attributes(cx: Context, tree: t.Index, function: Function) -> Value:
    given: dict[str, Value] = {}
    open = False
    for position, (keyword, value) in enumerate(tree.arguments):
        if isinstance(value, t.Spread) and value.value is None:
            open = True
            continue
        if keyword is None and (position or "f" not in function.wanted):
            keywords = ", ".join(f"{name}: ..." for name, required in function.wanted.items() if required)
            keywords = keywords or f"{next(iter(function.wanted), '')}: ..."
            example = f"write `{function.name}[{keywords}]`" if function.wanted else None
            refuse(
                "attributes are given by keyword",
                example or f"`{function.name}` has none; inputs go in `()`",
                "attribute",
            )
        if (name := keyword or "f") in given:
            refuse(
                f"the attribute `{name}` of `{function.name}` is already defined",
                "give each attribute once",
                "attribute",
            )
        given[name] = calls.reference(cx, value)
    return calls.give(cx, function, given, open, tree)


@rule(t.Output)
def _output(cx: Context, tree: t.Output, left: Value) -> Value:
    if not isinstance(left, Bundle):
        left = cx.present(left)
        hint = f"{RANGE_HINT}, and a keyword has a space after its colon"
        if numbers.is_tensor(left) and numbers.type_of(left).dtype.is_integer and not numbers.type_of(left).shape:
            source, start, end = tree.left.span
            hint = f"a range is written with `..`, as in `x[{source.text[start:end]}..{tree.key}]`"
            refuse("`:` does not make a range", hint, "habit")
        if tree.key in ("values", "indices"):
            hint = "`x.max()` gives the values alone, `x.argmax()` the positions, and `x.topK(k)` both"
        if isinstance(left, Namespace):
            hint = f"a module's names follow a dot: `{left.name}.{tree.key}`"
        refuse(f"`:{tree.key}` reads an output of a bundle, but this is {describe(left)}", hint, "unknown-member")
    return output(left, tree.key)


@rule(t.Member)
def _member(cx: Context, tree: t.Member, left: Value) -> Value:
    name, target = tree.name, single(left)
    if isinstance(target, Namespace):
        if name.startswith("_") and not cx.frame.module.library:
            refuse(
                f"`{name}` is private to the module `{target.name}`",
                "remove the `_` from its name there",
                "unknown-member",
            )
        if (value := target.get(name)) is None:
            refuse(
                f"the module `{target.name}` has no `{name}`",
                habits.module_hint(cx.library, target, name),
                "unknown-member",
            )
        return value
    bundle = unwrapped(left)
    if name in _OF_BUNDLES and isinstance(bundle, Bundle) and not (name == "count" and isinstance(target, tuple)):
        target = bundle
    receiver = cx.present(target)
    properties, methods = cx.library.get("_properties"), cx.library.get("_methods")
    if isinstance(left, Bundle) and name in left.entries and name not in properties.names | methods.names:
        refuse(f"`{name}` is an output, which is read with a colon", f"write `:{name}`", "unknown-member")
    if not name.startswith("_") and (getter := properties.get(name)):
        return calls.call(cx, getter, [receiver])
    if name.startswith("_") or not (method := methods.get(name)):
        refuse(
            f"{describe(receiver)} has no method or property `{name}`",
            habits.member_hint(cx.library, name),
            "unknown-member",
        )
    return Builtin(
        name=name,
        attributes={"receiver": receiver},
        run=lambda cx, bound, args, keywords: calls.call(cx, method, [bound["receiver"], *args], keywords),
    )
