"""How checks and calls into the host are written."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from pathlib import Path

from tensorlang.elaborate.effects import text_of
from tensorlang.elaborate.values import Bundle, Keyword, Sizes, Value, Weak, single
from tensorlang.ir import TOKEN, Node
from tensorlang.ir.ops.effects import HostFunction
from tensorlang.ir.ops.reductions import REDUCE
from tensorlang.ir.ops.views import filler
from tensorlang.views.recording import Effect
from tensorlang.views.source import literals
from tensorlang.views.source.layout import Part, Phrase, joined
from tensorlang.views.source.values import Values, braced, call, keyword


def check(node: Node, values: Values) -> Phrase:
    """An assertion, or a value that is checked."""
    value, ok, *details = node.args
    message: list[Part] = []
    for part in node.attrs["message"]:
        if isinstance(part, int):
            message.append(values.weak(filler(details[part]) or details[part]))
        elif part.strip() and part.rstrip(":") != "assertion failed":
            message.append(literals.string(part.strip(" ")))
    if ok.op is REDUCE and ok.attrs["combine"] == "and" and not ok.rank:
        ok = ok.args[0]
    if value.type == TOKEN:
        return call("assert", values[ok], *message)
    return call("checked", values[value], values[ok], *message)


def host_call(node: Node, effect: Effect, values: Values) -> Phrase:
    """The call as the user wrote it, on the operands that it has now."""
    operands = dict(zip(effect.operands, node.args[1:]))

    def spelt(value: Value) -> Part:
        value = single(value)
        if isinstance(value, Keyword):
            return keyword(value.name, spelt(value.value))
        if isinstance(value, Node):
            return values[operands[value]] if value in operands else "..."
        if isinstance(value, Bundle):
            return braced([spelt(entry) for entry in value.entries.values()])
        if isinstance(value, tuple) and not isinstance(value, Sizes):
            return braced([spelt(entry) for entry in value])
        if isinstance(value, Weak):
            return str(value.array.tolist())
        if isinstance(value, str):
            return literals.string(value)
        return repr(value) if isinstance(value, float) else text_of(value) or "..."

    given = [spelt(Keyword(*entry)) for entry in effect.attributes.items()]
    args = effect.args
    if effect.name in ("print", "progress"):
        args = tuple(part for arg in args for part in _without_bundles(arg, effect.name == "print"))
    return Phrase([effect.name, *(["[", *joined(given), "]"] if given else []), *call("", *map(spelt, args)).parts])


def _without_bundles(value: Value, as_words: bool) -> Iterator[Value]:
    """There is no literal for a bundle, so its outputs are given one by one."""
    value = single(value)
    if isinstance(value, Bundle):
        for key, entry in value.entries.items():
            yield from _without_bundles(Keyword(str(key), entry), as_words)
    elif isinstance(value, Keyword) and as_words:
        yield from (f"{value.name} =", *_without_bundles(value.value, as_words))
    elif isinstance(value, Keyword) and isinstance(bundle := single(value.value), Bundle):
        yield from (Keyword(f"{value.name}_{key}", entry) for key, entry in bundle.entries.items())
    else:
        yield value


def import_for(effect: Effect, function: HostFunction) -> str | None:
    """The statement that imports the module of a Python function."""
    called = inspect.getclosurevars(function).nonlocals.get("function") if inspect.isfunction(function) else None
    if not (wrapped := getattr(called, "__wrapped__", None)) or not inspect.isfunction(inspect.unwrap(wrapped)):
        return None
    path = Path(inspect.getfile(inspect.unwrap(wrapped))).resolve()
    return f"import {effect.name.partition('.')[0]} {literals.string(path.as_posix())}"
