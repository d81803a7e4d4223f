"""What may be typed next. The text is read backwards from the cursor, so it need not parse, and nothing in it runs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from tensorlang.diagnostics import Error
from tensorlang.editors.documentation import documentation, is_public
from tensorlang.editors.highlighting import NAME
from tensorlang.editors.signatures import signature
from tensorlang.elaborate.values import (
    Builtin,
    Bundle,
    Closure,
    Family,
    Forward,
    Function,
    Invalid,
    Namespace,
    Value,
    output,
    single,
    unwrapped,
)
from tensorlang.ir import DType
from tensorlang.syntax.lexer import RESERVED

Kind = Literal["keyword", "value", "function", "type", "module", "method", "property", "output", "input", "attribute"]

_PIECE = re.compile(
    rf"""(?P<quiet>//.*|/\*[\s\S]*?(?:\*/|(?P<open>\Z))) | "(?:[^"\\\n]|\\.?)*+(?P<unclosed>\Z)?"?
       | {NAME} | (?<!:)[0-9]\w*(?:\.[0-9]\w*|\.\Z)? | [0-9]+ | \.\.\.? | (?P<keyword>:\s) | \S""",
    re.VERBOSE,
)
_OPENERS = {")": "(", "]": "[", "}": "{"}
_DECLARING = ("func", "let", "var")


class Completion(NamedTuple):
    name: str
    """What replaces the word before the cursor. That of a keyword input or an attribute ends with ": "."""
    kind: Kind
    doc: str


def word_before(text_before_cursor: str) -> str:
    """The part of a name that has been typed, which a completion replaces."""
    backwards = re.match(r"[\w\u0300-\u036f]*", text_before_cursor[:-256:-1])
    return backwards.group()[::-1] if backwards else ""


def completions(text_before_cursor: str, names: Mapping[str, Value], library: Namespace) -> list[Completion]:
    """What can stand at the cursor and starts with the word before it, likeliest first. `names` are those in scope."""
    matches = list(_PIECE.finditer(text_before_cursor))
    if matches and matches[-1].end() == len(text_before_cursor) and _is_text(matches[-1]):
        return []
    word = word_before(text_before_cursor)
    before = (match for match in matches if not match["quiet"] and match.end() <= len(text_before_cursor) - len(word))
    pieces = [": " if match["keyword"] else match.group() for match in before]
    if word[:1].isdigit() or (pieces and pieces[-1] in _DECLARING):
        return []
    found: dict[str, Completion] = {}
    for completion in _Finder(word, names, library).after(pieces, text_before_cursor.removesuffix(word)[-1:]):
        found.setdefault(completion.name, completion)
    return list(found.values())


def _is_text(match: re.Match[str]) -> bool:
    """Whether the end of a piece lies within a comment or a string."""
    return match.group().startswith("//") or match["open"] is not None or match["unclosed"] is not None


def _unclosed(pieces: list[str], end: int) -> int:
    """The position of the innermost bracket that is open at `end`, or -1."""
    depth = 0
    for at in reversed(range(end)):
        depth += (pieces[at] in _OPENERS) - (pieces[at] in _OPENERS.values())
        if depth < 0:
            return at
    return -1


class _Finder:
    def __init__(self, word: str, names: Mapping[str, Value], library: Namespace) -> None:
        self.word, self.names, self.library = word, names, library

    def after(self, pieces: list[str], last: str) -> Iterator[Completion]:
        if last == "." and pieces[-1:] != [".."]:  # the dot may instead end a number or `...`
            yield from self.members(self.value(pieces[:-1])) if pieces[-1:] == ["."] else ()
        elif last == ":":
            yield from self.outputs(self.value(pieces[:-1]))
        else:
            if pieces and pieces[-1] in ("(", "[", ","):
                yield from self.keywords(pieces)
            yield from (_completion(name, self.named(name)) for name in self.matching(self.names, private=True))
            yield from (_completion(name, _get(self.library, name)) for name in self.matching(self.library.names))
            yield from (Completion(name, "keyword", "") for name in self.matching([*RESERVED, "state", "training"]))

    def matching(self, names: Mapping[str, Value] | list[str], private: bool = False) -> list[str]:
        allowed = str.isidentifier if private else is_public
        return sorted((name for name in names if name.startswith(self.word) and allowed(name)), key=str.lower)

    def named(self, name: str) -> Value:
        if name not in self.names:
            return _get(self.library, name) if is_public(name) else None
        value = self.names[name]
        return value.resolve() if isinstance(value, Forward) else value

    def value(self, pieces: list[str]) -> Value:
        """What the end of the pieces is, if it is a path such as `nn.Dense`, `r:grad` or `x.sum`; otherwise None."""
        at = len(pieces) - 1
        while at >= 2 and pieces[at - 1] in (".", ":") and pieces[at].isidentifier() | pieces[at].isdigit():
            at -= 2
        if at < 0:
            return None
        if pieces[at] == "]" and at == len(pieces) - 1:  # a function that has its attributes still takes its inputs
            target = single(self.value(pieces[: max(0, _unclosed(pieces, at))]))
            if isinstance(target, Builtin) and target.macro:
                return self.value(pieces[_unclosed(pieces, at) + 1 : at][:1])
            return target if isinstance(target, Function) and not target.is_macro else None
        value = self.named(pieces[at])
        for link, key in zip(pieces[at + 1 :: 2], pieces[at + 2 :: 2]):
            value = self.part(value, link, key)
        return value

    def part(self, value: Value, link: str, key: str) -> Value:
        if link == ".":
            return _get(single(value) if isinstance(single(value), Namespace) else self.library.get("_methods"), key)
        with suppress(Error):
            return output(value, int(key) if key.isdecimal() else key) if isinstance(value, Bundle) else None

    def members(self, owner: Value) -> Iterator[Completion]:
        if isinstance(module := single(owner), Namespace):
            yield from (_completion(name, _get(module, name)) for name in self.matching(module.names))
            return
        receivers = _receivers(owner)
        kinds: dict[str, Kind] = {"_properties": "property", "_methods": "method"}
        for folder, kind in kinds.items():
            members = self.library.get(folder)
            for name in self.matching(members.names):
                member = members.get(name)
                first = member.tree.inputs[0].name if isinstance(member, Closure) and member.tree.inputs else "x"
                if not receivers or (first if first in ("type", "bundle", "entries") else "x") in receivers:
                    yield Completion(name, kind, documentation(member))

    def outputs(self, bundle: Value) -> Iterator[Completion]:
        while isinstance(bundle, Bundle):
            for key, value in bundle.entries.items():
                if isinstance(key, str) and key.isidentifier() and key.startswith(self.word):
                    yield Completion(key, "output", documentation(value))
            bundle = next(iter(bundle.entries.values())) if len(bundle.entries) == 1 else None

    def keywords(self, pieces: list[str]) -> Iterator[Completion]:
        """The inputs or attributes of the function whose bracket is open, less those that have been given."""
        opener = _unclosed(pieces, len(pieces))
        function = single(self.value(pieces[: max(0, opener)]))
        if not isinstance(function, Function) or pieces[opener] == "{":
            return
        given = {name for name, colon in zip(pieces[opener:], pieces[opener + 1 :]) if colon == ": "}
        kind: Kind = "input" if pieces[opener] == "(" else "attribute"
        takes = signature(function)
        for name, text in (takes.inputs or {} if kind == "input" else takes.attributes).items():
            collects = text.startswith((f"{name}...", f"{name}: ..."))
            if name.startswith(self.word) and name not in given and not collects:
                yield Completion(f"{name}: ", kind, f"{text}\n\nin {takes}")


def _receivers(value: Value) -> tuple[str, ...]:
    """What the library calls the first input of the members that suit a value. None are named if any might."""
    if value is None or isinstance(value, Invalid):
        return ()
    of_bundle = ("bundle", "entries") if isinstance(unwrapped(value), Bundle) else ()
    match single(value):
        case Bundle():
            return ("bundle", "entries")
        case DType() | Family():
            return ("type",)
        case tuple():
            return ("entries",)
    return ("x", *of_bundle)


def _get(module: Namespace, name: str) -> Value:
    # Asking `tf` for a name that it does not list would import TensorFlow.
    with suppress(Error):
        return module.get(name) if name in module.names else None


def _completion(name: str, value: Value) -> Completion:
    kinds: dict[type, Kind] = {Function: "function", Namespace: "module", DType: "type", Family: "type"}
    kind: Kind = next((kind for cls, kind in kinds.items() if isinstance(single(value), cls)), "value")
    return Completion(name, kind, "" if value is None else documentation(value))
