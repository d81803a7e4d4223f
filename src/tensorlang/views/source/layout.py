"""Lays out source text: decides which values get a line of their own, names them, and adds the parentheses needed."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import TypeAlias

from tensorlang.syntax.expressions import POWERS
from tensorlang.syntax.lexer import RESERVED

UNARY = POWERS["**"] - 1
POSTFIX = POWERS["**"] + 1
_WIDEST_PART = 56
"""A part that is wider than this gets a name."""
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_GLOBAL = re.compile(r"(?<![\w.])[^\W\d]\w*+(?!:|\.shape\[)")
"""A name that is looked up: not a method, a keyword, or the input in a size such as `x.shape[0]`."""


@dataclass(eq=False)
class Phrase:
    """An expression or a statement. With no parts it is only a name, which something else binds."""

    parts: list[Part] = field(default_factory=list)
    power: int = POSTFIX
    """How tightly it binds."""
    wish: str = ""
    """The name that it should have, if that is free."""
    named: bool = False
    """Whether it must have a line and a name of its own."""
    block: Block | None = None
    """Where it is computed. Without one it is written out at each use, as a number is."""


@dataclass(eq=False)
class Block:
    lines: list[Phrase] = field(default_factory=list)
    statements: set[Phrase] = field(default_factory=set)
    """The lines that stand even if nothing uses them."""

    def value(self, phrase: Phrase) -> Phrase:
        phrase.block = self
        self.lines.append(phrase)
        return phrase

    def statement(self, *parts: Part) -> Phrase:
        phrase = self.value(Phrase(list(parts)))
        self.statements.add(phrase)
        return phrase


Part: TypeAlias = str | Phrase | Block


def tight(operand: Phrase, power: int = POSTFIX) -> Phrase:
    """`operand`, in parentheses if it turns out to bind less tightly than `power`."""
    return _Tight([operand], power)


class _Tight(Phrase):
    pass


def joined(entries: Iterable[Part], separator: str = ", ") -> list[Part]:
    return [part for entry in entries for part in (separator, entry)][1:]


def identifier(text: str) -> str:
    name = re.sub(r"\W+", "_", text).strip("_")
    return name if name.isidentifier() else f"v{name}"


def laid_out(top: Block, first: Iterable[Phrase], beside: str) -> str:
    """The text of a block. The phrases `first` choose their names first, and none hides a name used `beside` it."""
    layout = _Layout(top, beside)
    for phrase in first:
        layout.name(phrase)
    return "\n".join(layout.lines(top))


class _Layout:
    def __init__(self, top: Block, beside: str) -> None:
        self._uses: Counter[Phrase] = Counter()
        self._far: set[Phrase] = set()  # used in a block inside its own
        self._whole: set[Phrase] = set()  # all that a statement gives
        self._words: set[str] = {beside}
        self._count(top)
        words = (word for text in self._words for word in _GLOBAL.findall(_STRING.sub("", text)))
        self._taken = {*RESERVED, "state", *words}
        self._names: dict[Phrase, str] = {}
        self._texts: dict[Phrase, str] = {}
        self._numbers = count(1)

    def _count(self, block: Block) -> None:
        for line in reversed(block.lines):
            if line in block.statements or self._uses[line]:
                self._count_parts(line, block)
            if line in block.statements and isinstance(last := line.parts[-1], Phrase):
                self._whole.add(last)

    def _count_parts(self, phrase: Phrase, block: Block) -> None:
        for part in phrase.parts:
            if isinstance(part, str):
                self._words.add(part)
            elif isinstance(part, Block):
                self._count(part)
            elif part.block is None:
                self._count_parts(part, block)
            else:
                self._uses[part] += 1
                if part.block is not block:
                    self._far.add(part)

    def name(self, phrase: Phrase) -> str:
        if phrase not in self._names:
            wish = phrase.wish and identifier(phrase.wish)
            numbered = (f"{wish}{'_' * wish[-1].isdigit()}{n}" for n in count(2))
            others = numbered if wish else (f"t{n}" for n in self._numbers)
            name = wish if wish and wish not in self._taken else next(n for n in others if n not in self._taken)
            self._taken.add(name)
            self._names[phrase] = name
        return self._names[phrase]

    def lines(self, block: Block) -> Iterator[str]:
        for line in block.lines:
            uses = self._uses[line]
            if not uses and line not in block.statements:
                continue
            if line.named and uses and line in block.statements:
                self.name(line)  # before the names inside its blocks
            text = self._spelt(line)
            stands_out = line not in self._whole and (line.wish or len(text) > _WIDEST_PART)
            if not uses:
                yield text
            elif line.named or uses > 1 or line in self._far or stands_out:
                yield f"{self.name(line)} = {text}"
            else:
                self._texts[line] = text

    def _spelt(self, phrase: Phrase) -> str:
        return "".join(map(self._part, phrase.parts))

    def _part(self, part: Part) -> str:
        if isinstance(part, str):
            return part
        if isinstance(part, Block):
            inside = "\n".join(self.lines(part))
            return "{\n  " + inside.replace("\n", "\n  ") + "\n}" if inside else "{}"
        if not part.parts or part in self._names:
            return self.name(part)
        text = self._texts[part] if part.block else self._spelt(part)
        if isinstance(part, _Tight) and isinstance(inner := part.parts[0], Phrase):
            return f"({text})" if inner.power < part.power and inner not in self._names else text
        return text
