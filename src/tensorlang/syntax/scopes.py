"""Which declaration each name in a file means, and which statements' values go unread, from the text alone."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tensorlang.diagnostics import Span
from tensorlang.syntax import tree as t
from tensorlang.syntax.names import free_names

_WORD = re.compile(r"[^\s\x00-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x7f←]+")


class Declaration(NamedTuple):
    span: Span
    tree: t.Tree


_Scopes = tuple[dict[str, Declaration], ...]


@dataclass(eq=False)
class Use:
    tree: t.Name
    member: t.Member | None
    """The `.name` that follows it."""
    declaration: Declaration | None
    function: str
    statements: tuple[t.Tree, ...]
    """Those of its function that hold it, outermost first."""
    scopes: _Scopes


def name_span(tree: t.Tree, name: str) -> Span:
    """Where a tree spells the name that it declares or reads."""
    source, start, end = tree.span
    if isinstance(tree, t.Member | t.Naming):
        return Span(source, end - len(name), end)
    words = _WORD.finditer(source.text, start, end)
    word = next((word for word in words if unicodedata.normalize("NFC", word.group()) == name), None)
    return Span(source, *word.span()) if word else tree.span


class Resolution:
    def __init__(self, file: t.File) -> None:
        self.top_level: dict[str, Declaration] = {}
        self.uses: list[Use] = []
        self.members: list[t.Member] = []
        self.entering: dict[int, dict[str, Declaration]] = {}
        """By the `id` of a function's or a loop's body, the names that it starts with."""
        self.unread: dict[t.Tree, t.Func | None] = {}
        """The statements whose values nothing reads, each with the function that it ends, if it does."""
        self._scopes: _Scopes = (self.top_level,)
        self._function = ""
        self._statements: tuple[t.Tree, ...] = ()
        self._block(file.body, gives_value=False)
        for use in self.uses:  # a function also sees the top-level names below it
            use.declaration = use.declaration or self.top_level.get(use.tree.name)

    def _find(self, name: str) -> Declaration | None:
        return next((scope[name] for scope in reversed(self._scopes) if name in scope), None)

    def _declare(self, tree: t.Tree, name: str) -> None:
        self._scopes[-1][name] = Declaration(name_span(tree, name), tree)

    def _block(self, body: t.Block, gives_value: bool, function: t.Func | None = None) -> None:
        outer = self._statements
        for statement, following in zip(body, [*body[1:], None]):
            self._statements = (*outer, statement)
            read = _reads_above(following) if following else gives_value
            self._visit(statement, read)
            if not read and _is_only_a_value(statement, local=len(self._scopes) > 1):
                self.unread[statement] = None if following else function
            if isinstance(statement, t.Broken):
                for scope in self._scopes:
                    for declaration in scope.values():
                        self.unread.pop(declaration.tree, None)
        self._statements = outer

    def _inner_block(self, body: t.Block, gives_value: bool) -> None:
        outer, self._scopes = self._scopes, (*self._scopes, {})
        self._block(body, gives_value)
        self._scopes = outer

    def _visit(self, tree: t.Tree | None, read: bool = True) -> None:
        if tree is None:
            return
        first, links = t.unchain(tree)
        if not isinstance(first, t.Name):
            self._form(first, read or bool(links))
        elif first.name not in "^.?":
            member = links[0] if links and isinstance(links[0], t.Member) else None
            found = self._find(first.name)
            self.uses.append(Use(first, member, found, self._function, self._statements, self._scopes))
            if found:
                self.unread.pop(found.tree, None)
        for link in links:
            self._form(link, True)

    def _form(self, tree: t.Tree, read: bool) -> None:
        match tree:
            case t.Member():
                self.members.append(tree)
            case t.Naming() | t.Import():
                self._declare(tree, tree.name)
            case t.Broken():
                for name in tree.names:
                    self._declare(tree, name)
            case t.Binding():
                self._visit(tree.value)
                self._annotations([tree.annotation])
                old = self._find(tree.name)
                if not tree.keyword and old and getattr(old.tree, "keyword", "") in ("var", "state"):
                    target = t.Name(name_span(tree, tree.name), tree.name)
                    self.uses.append(Use(target, None, old, self._function, self._statements, self._scopes))
                else:
                    self._declare(tree, tree.name)
            case t.Emit():
                self._visit(tree.value)
                if tree.name:
                    self._declare(tree, tree.name)
            case t.Func():
                self._func(tree)
            case t.If():
                self._visit(tree.condition)
                self._inner_block(tree.then, read)
                self._inner_block(tree.otherwise or [], read)
            case t.After():
                self._block(tree.body, read)
            case t.For():
                self._for(tree)
            case _:
                for part in _parts(tree):
                    self._visit(part)

    def _annotations(self, annotations: Iterable[t.Annotation | None]) -> None:
        """A name in a shape that stands for nothing yet is declared there."""
        for annotation in filter(None, annotations):
            self._visit(annotation.type)
            for size in annotation.sizes or ():
                for name, parts in free_names(size).read.items():
                    if None in parts and not self._find(name) and name != "?":
                        self._declare(size, name)
                self._visit(size)

    def _func(self, tree: t.Func) -> None:
        if tree.name:
            self._declare(tree, tree.name)
        outer = self._scopes, self._function, self._statements
        holder = self._statements[-1]
        self._function = tree.name or (isinstance(holder, t.Binding | t.Emit) and holder.name) or "func"
        self._scopes, self._statements = (*self._scopes, {}), ()
        for parameters in (tree.attributes, tree.inputs or []):
            for parameter in parameters:
                self._declare(parameter, parameter.name)
            self._annotations(parameter.annotation for parameter in parameters)
            for parameter in parameters:
                self._visit(parameter.default)
        self.entering[id(tree.body)] = dict(self._scopes[-1])
        self._block(tree.body, gives_value=False, function=tree)
        self._scopes, self._function, self._statements = outer

    def _for(self, tree: t.For) -> None:
        self._visit(tree.source)
        outer, self._scopes = self._scopes, (*self._scopes, {})
        for binding in tree.carried:
            self._visit(binding.value)
            self._annotations([binding.annotation])
            self._declare(binding, binding.name)
        for name in tree.names:
            self._declare(tree, name)
        self._visit(tree.condition)
        self.entering[id(tree.body)] = self._scopes[-1]
        self._inner_block(tree.body, gives_value=False)
        self._scopes = outer


def _parts(tree: t.Tree) -> Iterator[t.Tree]:
    for field, part in vars(tree).items():
        if isinstance(part, list):
            yield from (entry.value if isinstance(entry, t.Argument) else entry for entry in part)
        elif isinstance(part, t.Tree) and field != "left":
            yield part


def _reads_above(statement: t.Tree) -> bool:
    source, start, end = statement.span
    if isinstance(statement, t.Pipe | t.Naming):  # a pipe's span is only its last stage
        start = t.unchain(statement)[0].span.start
    if isinstance(statement, t.Broken):
        return True
    return source.text.find("^", start, end) >= 0 and "^" in free_names(statement).read


def _is_only_a_value(statement: t.Tree, local: bool) -> bool:
    """Whether a statement gives nothing but its value, or a name for it that only its own block can read."""
    if isinstance(statement, t.Binding):
        return local and statement.keyword in ("", "let") and not statement.annotation and statement.name[0] != "_"
    if isinstance(statement, t.Call) and isinstance(statement.left, t.Member) and statement.left.name == "expect":
        return False
    forms = (t.Naming, t.Func, t.If, t.After, t.Update, t.Emit, t.Import, t.Broken)
    return not isinstance(statement, forms)
