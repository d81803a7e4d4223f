"""What a file's text shows, read beside what the checker saw: unknown names, unused values and declarations."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tensorlang.diagnostics import CompileError, CompileWarning, Error, Origin, Span
from tensorlang.elaborate.checker import Checker, CheckingSession
from tensorlang.elaborate.habits import name_hint
from tensorlang.elaborate.library import declarations
from tensorlang.syntax import tree as t
from tensorlang.syntax.scopes import Resolution, name_span

_DIVISOR = re.compile(r"// ?(\w+)\s*")


def unknown_names(cx: Checker) -> Iterator[Error]:
    """Also those in code that could not be evaluated, but not in a branch that was known to be skipped."""
    for use in cx.resolution.uses:
        name = use.tree.name
        if use.declaration or name == "training" or (name in cx.library.names and name[0] != "_"):
            continue
        met = next((tree for tree in reversed(use.statements) if tree in cx.passed or tree in cx.untaken), None)
        if met is None or not cx.passed.get(met, True):
            own = [known for scope in use.scopes for known in scope]
            hint = name_hint(cx.library, name, own, [use.member.name] if use.member else [])
            yield CompileError(f"unknown name `{name}`", Origin(use.tree.span, use.function), hint, "unknown-name")


def unused_values(cx: Checker) -> Iterator[Error]:
    for statement, ended in cx.resolution.unread.items():
        arithmetic = isinstance(statement, t.Binary) and statement.operator not in ("&&", "||")
        if not cx.pure.get(statement, arithmetic):
            continue
        if isinstance(statement, t.Binding):
            span, message = name_span(statement, statement.name), f"`{statement.name}` is never used"
            hint = f"use it, `emit` it, or name it `_{statement.name}`"
        else:
            span, message = statement.span, "this value is never used"
            hint = "a function gives its result with `emit`" if ended else "give it a name with `=`, or `print` it"
        yield CompileWarning(message, Origin(span, ""), hint, "unused-value")


def floor_divisions(cx: Checker, file: t.File) -> Iterator[Error]:
    """`half = n // 2` is valid, and silently means `half = n`."""
    ends = {use.tree.span.end: use for use in cx.resolution.uses}
    for comment in file.comments:
        source, start, end = comment
        divisor = _DIVISOR.fullmatch(source.text, start, end)
        before = source.text[source.text.rfind("\n", 0, start) + 1 : start]
        use = ends.get(start - before.endswith(" "))
        copies = re.search(r"(?:=|emit|return) *(?:\d+|[\w.]+(?:\[-?\d\])?) ?$", before)
        if divisor and copies and (use or not before.rstrip()[-1].isalpha() or "." in copies.group()):
            scopes = use.scopes if use else (cx.resolution.top_level,)
            if divisor[1].isdigit() or any(divisor[1] in scope for scope in scopes):
                hint = f"to divide and round down, write `floorDiv(a, {divisor[1]})`"
                yield CompileWarning("`//` starts a comment", Origin(comment, ""), hint, "floor-division")


def definitions(session: CheckingSession) -> dict[Span, Span]:
    """For each use of a name, where it is declared: in this file, in an imported one or in the library."""
    resolution, found = session.cx.resolution, dict[Span, Span]()
    modules = {tree: Resolution(session.files[source]).top_level for tree, source in session.imported.items()}

    def in_library(use: Span, name: str, *folders: str) -> None:
        for folder in folders:
            if whole := declarations(folder).get(name):
                found[use] = name_span(t.Tree(whole), name)

    qualified = set()
    for use in resolution.uses:
        name, member = use.tree.name, use.member
        if use.declaration:
            found[use.tree.span] = use.declaration.span
            if member and isinstance(origin := use.declaration.tree, t.Import):
                qualified.add(member)
                if declaration := modules.get(origin, {}).get(member.name):
                    found[name_span(member, member.name)] = declaration.span
        elif name in session.cx.library.names:
            in_library(use.tree.span, name, "functions")
            if member and declarations(name):
                qualified.add(member)
                in_library(name_span(member, member.name), member.name, name)
    for member in resolution.members:
        if member not in qualified:
            in_library(name_span(member, member.name), member.name, "methods", "properties")
    return found
