"""The names that a piece of code takes from outside itself, which are what a closure keeps."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from tensorlang.syntax import tree as t


class FreeNames(NamedTuple):
    read: dict[str, dict[str | None, None]]
    """Each name, with the parts of it that are used (`name.part`, `name:part`), None being the whole."""
    assigned: dict[str, None]
    """The targets of a plain `name = value`, which is an update if the name is a variable outside."""


_found: WeakKeyDictionary[t.Tree, FreeNames] = WeakKeyDictionary()


def free_names(tree: t.Tree) -> FreeNames:
    if tree not in _found:
        finder = _Finder()
        finder.visit(tree)
        _found[tree] = finder.free
    return _found[tree]


class _Finder:
    def __init__(self) -> None:
        self.free = FreeNames({}, {})
        self.scopes: list[set[str]] = [set()]

    def is_free(self, name: str) -> bool:
        return not any(name in scope for scope in self.scopes)

    def within(self, names: Iterable[str], trees: Iterable[t.Tree | None]) -> None:
        self.scopes.append(set(names))
        self.visit(*trees)
        self.scopes.pop()

    def visit(self, *trees: t.Tree | None) -> None:
        for tree in filter(None, trees):
            first, links = t.unchain(tree)
            if not isinstance(first, t.Name):
                self.form(first)
            elif self.is_free(first.name):
                link = links[0] if links else None
                part = link.name if isinstance(link, t.Member) else link.key if isinstance(link, t.Output) else None
                self.free.read.setdefault(first.name, {})[part if isinstance(part, str) else None] = None
            for link in links:
                self.form(link)

    def form(self, tree: t.Tree) -> None:
        name = None
        match tree:
            case t.Pipe():
                self.within(".", [tree.right])
            case t.Call() | t.Index():
                self.visit(*(argument.value for argument in tree.arguments))
            case t.Broken():
                pass
            case t.Naming():
                name = tree.name
            case t.Binding():
                self.visit(tree.value, tree.annotation)
                name = tree.name
                if not tree.keyword and self.is_free(name):
                    self.free.assigned[name] = None
            case t.Emit():
                self.visit(tree.value)
                name = tree.name
            case t.Parameter():
                self.visit(tree.default, tree.annotation)
                name = tree.name
            case t.Func():
                self.scopes[-1].add(tree.name or "")
                self.within("^", [*tree.attributes, *(tree.inputs or ()), *tree.body])
            case t.If():
                self.visit(tree.condition)
                self.within((), tree.then)
                self.within((), tree.otherwise or ())
            case t.For():
                self.visit(tree.source)
                carried = [t.Parameter(b.span, b.name, b.annotation, b.value, False) for b in tree.carried]
                self.within(tree.names, [*carried, tree.condition, *tree.body])
            case _:
                for field, part in vars(tree).items():
                    if isinstance(part, list):
                        self.visit(*part)
                    elif isinstance(part, t.Tree) and field != "left":
                        self.visit(part)
        if name:
            self.scopes[-1].add(name)
