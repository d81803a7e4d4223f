"""Where entries come from: a terminal, a pipe, or a notebook's input box."""

from __future__ import annotations

import builtins
import re
import sys
from collections.abc import Callable, Mapping
from functools import cache
from types import BuiltinFunctionType
from typing import TYPE_CHECKING, Any, Protocol

from tensorlang.repl.entries import is_unfinished

if TYPE_CHECKING:
    from tensorlang.repl.interactive import Interactive

_CONTINUATION = re.compile(rb"(?:\s|//.*)*+(?:->|else\b)")


class Reader(Protocol):
    plain: bool
    """Whether a program reads the answers, and not a person."""

    def read(self) -> str:
        """The next entry. Raises `EOFError` when there is none."""


def reader(
    prompt: str,
    interactive: Callable[[], Interactive],
    commands: Mapping[str, tuple[str, str]],
    when_shown: Callable[[], object] = lambda: None,
) -> Reader:
    if not isinstance(builtins.input, BuiltinFunctionType):  # a notebook's kernel has put its own there
        return _InputBox(prompt)
    if sys.stdin is not None and not sys.stdin.closed and sys.stdin.isatty():
        from tensorlang.repl.prompt import Prompt, can_prompt

        if not can_prompt():
            return _InputBox(prompt)
        return Prompt(prompt, interactive, commands, when_shown)
    return _pipe(sys.stdin)


class _InputBox:
    plain = False

    def __init__(self, prompt: str) -> None:
        self._prompt = prompt

    def read(self) -> str:
        try:
            text = input(self._prompt)
            while is_unfinished(text):
                text += "\n" + input("... ")
        except NotImplementedError:  # nobody is there, as under nbconvert
            raise EOFError from None
        return text


class _Pipe:
    plain = True

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._pending = bytearray()

    def read(self) -> str:
        if not (text := self._line()):
            raise EOFError
        # Only what has arrived is searched for a `->` or an `else`: the writer may be waiting for this answer.
        while (is_unfinished(text) or _CONTINUATION.match(self._pending)) and (line := self._line()):
            text += line
        return text

    def _line(self) -> str:
        while b"\n" not in self._pending and (more := self._more()):
            self._pending += re.sub(rb"\r\n?", b"\n", more)
        end = self._pending.find(b"\n") + 1 or len(self._pending)
        line = self._pending[:end].decode("utf-8", "replace")
        del self._pending[:end]
        return line.removeprefix("\ufeff")

    def _more(self) -> bytes:
        try:
            return bytes(self._stream.buffer.read1(1 << 20))
        except (AttributeError, OSError, ValueError):  # standard input is closed, or there is none
            return b""


_pipe = cache(_Pipe)
"""One for each stream, so that the REPL and a debugger within it take their lines in turn."""
