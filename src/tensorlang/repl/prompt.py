"""The prompt on a terminal: editing of several lines, history, highlighting and completion."""

from __future__ import annotations

import asyncio
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_state_path
from prompt_toolkit import PromptSession
from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import PygmentsLexer
from prompt_toolkit.output import create_output
from prompt_toolkit.styles import Style

from tensorlang.editors.highlighting import TensorlangLexer
from tensorlang.repl.entries import indentation, is_unfinished, split_command

if TYPE_CHECKING:
    from tensorlang.repl.interactive import Interactive

# The terminal's own colours, which suit a light background as well as a dark one.
_STYLE = {
    "prompt": "bold ansigreen",
    "prompt-continuation": "ansigreen",
    "pygments.keyword": "bold ansimagenta",
    "pygments.keyword.type": "nobold ansicyan",
    "pygments.name.builtin": "ansicyan",
    "pygments.name.function": "bold",
    "pygments.literal.number": "ansiblue",
    "pygments.literal.string": "ansiyellow",
    "pygments.comment": "ansibrightblack",
}


def can_prompt() -> bool:
    """False at a breakpoint under Python code that runs an event loop, since the prompt needs to run its own."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return True
    return False


class Prompt:
    plain = False

    def __init__(
        self,
        prompt: str,
        interactive: Callable[[], Interactive],
        commands: Mapping[str, tuple[str, str]],
        when_shown: Callable[[], Any],
    ) -> None:
        self._session: PromptSession[str] = PromptSession(
            [("class:prompt", prompt)],
            multiline=True,
            prompt_continuation=lambda width, _line, wrapped: ("" if wrapped else "... ").rjust(width),
            lexer=PygmentsLexer(TensorlangLexer),
            style=Style.from_dict(_STYLE),
            include_default_pygments_style=False,
            completer=_Completer(interactive, commands),
            complete_while_typing=False,
            history=_History(user_state_path("tensorlang") / "history"),
            key_bindings=_keys(),
            output=create_output(sys.stdout if sys.stdout.isatty() else sys.stderr),
        )
        self._session.app.after_render += lambda _: when_shown()

    def read(self) -> str:
        return self._session.prompt()


class _History(FileHistory):
    """Where its file cannot be written, as on a full disk, it says so once and lasts for the session."""

    def __init__(self, file: Path) -> None:
        super().__init__(file)
        self._file, self._warned = file, False

    def load_history_strings(self) -> Iterable[str]:
        try:
            return super().load_history_strings()
        except OSError:  # the first entry will say why
            return []

    def store_string(self, string: str) -> None:
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.touch(0o600)
            super().store_string(string)
        except OSError as error:
            if not self._warned:
                self._warned = True
                warning = f"warning: cannot save the history in {self._file}: {error.strerror}"
                run_in_terminal(lambda: print(warning, file=sys.stderr))


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        buffer.insert_text("\n" + indentation(buffer.document.text_before_cursor))

    @keys.add("enter", filter=~is_searching)
    def enter(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif is_unfinished(buffer.text) and not re.search(r"\n *\n *\Z", buffer.text):  # two empty lines give up
            new_line(event)
        else:
            buffer.validate_and_handle()

    @keys.add("}", filter=~is_searching)
    def close_block(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if (before := buffer.document.current_line_before_cursor).isspace():
            buffer.delete_before_cursor(min(2, len(before)))
        buffer.insert_text("}")

    return keys


class _Completer(Completer):
    def __init__(self, interactive: Callable[[], Interactive], commands: Mapping[str, tuple[str, str]]) -> None:
        self._interactive = interactive
        self._commands = commands

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        command, text = split_command(document.text_before_cursor)
        if command is not None and document.text_before_cursor.endswith(f":{command}") and not text:
            names = [name for name in self._commands if name.startswith(command)]
            yield from (Completion(name, -len(command), display_meta=self._commands[name][1]) for name in names)
        elif command and "load".startswith(command):
            yield from PathCompleter(expanduser=True).get_completions(Document(text), complete_event)
        else:
            interactive = self._interactive()  # which waits for the compiler to be imported
            from tensorlang.editors.completion import completions, word_before

            for found in completions(text, interactive.module.names, interactive.library):
                yield Completion(found.name, -len(word_before(text)), display_meta=found.doc.partition("\n")[0])
