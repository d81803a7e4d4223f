"""The standard library: each folder of `std` is a module, and each name in it is parsed when first used.

`functions` holds the global names. `methods` and `properties` hold what `x.name` finds, as functions of `x`.
A declaration starts in column 0 as `func name` or `name =`. Names that start with `_` are private to the library.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path

from tensorlang.diagnostics import Source, Span
from tensorlang.elaborate import effects
from tensorlang.elaborate.builtins import BUILTINS
from tensorlang.elaborate.context import Context, Frame, Scope
from tensorlang.elaborate.values import Closure, Namespace, Value
from tensorlang.syntax import parse
from tensorlang.syntax import tree as t

FOLDER = Path(__file__).parent.parent / "std"
_DECLARATION = re.compile(r"^(?:func (\w+)|(\w+) =)", re.MULTILINE)
_MEMBERS = ("methods", "properties")
_BRIDGES = {"tf": "tensorlang.interop.tensorflow.namespace"}
"""Modules that hold more than their folder does, and what makes each."""
_FROM_HOST: dict[str, Callable[[], dict[str, Value]]] = {"data": effects.readers, "summary": effects.summaries}


@cache
def declarations(folder: str) -> dict[str, Span]:
    """Where each name of a module is declared."""
    found: dict[str, Span] = {}
    for file in sorted((FOLDER / folder).glob("*.tl")):
        source = Source(f"std/{folder}/{file.name}", file.read_text("utf-8"), library=True)
        matches = list(_DECLARATION.finditer(source.text))
        for match, end in zip(matches, [*(match.start() for match in matches[1:]), len(source.text)]):
            name = match.group(1) or match.group(2)
            assert name not in found, f"{source.path} declares {name} again"
            found[name] = Span(source, match.start(), end)
    return found


@cache
def _tree(span: Span) -> t.Tree:
    (tree,) = parse(*span).body
    return tree


def load(cx: Context, module: Namespace, spans: dict[str, Span], name: str) -> Value:
    tree = _tree(spans[name])
    place = cx.variables.root.child(tree, name)
    if isinstance(tree, t.Func):
        return Closure(name=name, tree=tree, free=None, captured={}, module=module, place=place, origin=None)
    assert isinstance(tree, t.Binding)
    with cx.using(frame=Frame(module, Scope(), place)):
        return cx.evaluate(tree.value)


def _module(cx: Context, name: str) -> Namespace:
    if name in _BRIDGES:
        bridge: Namespace = import_module(_BRIDGES[name]).module(cx)
        return bridge
    module = Namespace(name, library=True)
    spans = declarations(name)
    module.names = dict.fromkeys(spans) | BUILTINS.get(name, {}) | _FROM_HOST.get(name, dict)()
    # A method sees the global `max`, not the method of that name.
    module.load = partial(load, cx, cx.library if name in _MEMBERS else module, spans)
    return module


def install(cx: Context) -> None:
    """Fill a context's global names."""
    spans = dict(declarations("functions"))
    for folder in _MEMBERS:
        spans |= {name: span for name, span in declarations(folder).items() if name.startswith("_")}
    folders = {folder.name for folder in FOLDER.iterdir() if folder.is_dir()} - {"functions"} | set(_FROM_HOST)
    modules = {f"_{folder}" if folder in _MEMBERS else folder: folder for folder in sorted(folders)}
    cx.library.names = dict.fromkeys([*spans, *modules]) | BUILTINS[""]
    cx.library.load = lambda name: _module(cx, modules[name]) if name in modules else load(cx, cx.library, spans, name)
