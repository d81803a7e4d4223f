"""An entry's value as text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from tensorlang.editors.documentation import headline
from tensorlang.elaborate import Session, numbers
from tensorlang.elaborate.effects import text_of
from tensorlang.elaborate.values import Bundle, Function, Opaque, Value, Weak, single, unwrapped
from tensorlang.ir import Array, Node, Variable
from tensorlang.ir.text import show
from tensorlang.ir.types import float32

_MOST_PARTS = 40


class Part(NamedTuple):
    """One tensor, or one compile-time value, of an entry's value."""

    label: str
    """How a program reads it from the whole, such as `:grad:w`."""
    type: str
    """Empty for what is no tensor."""
    content: Array | str

    def line(self, head: str) -> str:
        if isinstance(self.content, str):
            return f"{head} = {self.content}" if head else self.content
        if not head:
            return show(self.content)
        if self.content.ndim > 1:
            return f"{head} =\n{show(self.content)}"
        return f"{head} = {show(self.content, len(head) + 3)}"


class Shown(NamedTuple):
    name: str | None
    """What the statement bound, if anything."""
    parts: list[Part]

    def typed(self) -> str:
        """Each part with its name, type and shape."""
        if re.match(rf"(func|module) {self.name}\b", str(self.parts[0].content) if not self.parts[0].type else ""):
            return self.plain()  # which names it already
        lines = [
            part.line(f"{self.name or ''}{part.label} {part.type}".strip(": ")) for part in self.parts[:_MOST_PARTS]
        ]
        more = len(self.parts) - len(lines)
        return "\n".join(lines + [f"... and {more} more"] * bool(more))

    def plain(self) -> str:
        """One value alone, and several as `tensorlang run` prints outputs."""
        return "\n".join(part.line(part.label.removeprefix(":") if self.parts[1:] else "") for part in self.parts)


def shown(session: Session, value: Value, name: str | None) -> Shown:
    return Shown(name, list(_parts(session, "", single(value) if isinstance(single(value), Function) else value)))


def _parts(session: Session, label: str, value: Value) -> Iterator[Part]:
    value = unwrapped(value)
    if isinstance(value, Bundle) and value.entries:
        for key, entry in value.entries.items():
            step = f":{key}" if re.fullmatch(r"\w+", str(key)) else f'["{key}"]'
            yield from _parts(session, label + step, entry)
    elif isinstance(value, Variable):
        yield Part(label, str(value.type), value.storage.copy())
    elif isinstance(value, Opaque):
        yield Part(label, "", value.text(session.arrays(value)[1][0]))
    elif isinstance(value, Node):
        known = numbers.known_array(value)
        yield Part(label, str(value.type), session.arrays(value)[1][0] if known is None else known)
    elif isinstance(value, Weak):  # whose integers are exact, and may fit no type
        type = numbers.type_of(value)
        yield Part(label, str(type), numbers.tensor(value).attrs["value"] if type.dtype is float32 else value.array)
    elif numbers.is_tensor(value):
        yield Part(label, str(numbers.type_of(value)), text_of(value) or "")
    elif isinstance(value, tuple) and (text_of(value) is None or any(isinstance(single(x), Function) for x in value)):
        for position, entry in enumerate(value):
            yield from _parts(session, f"{label}[{position}]", entry)
    elif isinstance(value, Function):
        yield Part(label, "", f"func {headline(value)}")
    else:
        yield Part(label, "", (isinstance(value, tuple) and text_of(value)) or headline(value))
