"""Where an entry ends, and the commands that may stand in place of one."""

from __future__ import annotations

import re

from tensorlang.diagnostics import Error, Source
from tensorlang.syntax import parse

COMMANDS = {
    "type": ("EXPRESSION", "show its type and shape, without running it"),
    "doc": ("NAME", "show a function's signature and comment, or a module's names"),
    "show": ("FUNCTION [--as FORM]", "show it as it is compiled, or as ir, llvm, asm, dot, svg or summary"),
    "time": ("ENTRY", "run it, and show how long that took"),
    "load": ("FILE", "run a file's statements here"),
    "names": ("", "list the names that are bound"),
    "help": ("", "show this list"),
    "quit": ("", "leave"),
}
"""Each command's argument, and what it does."""
DEBUGGER_COMMANDS = {
    "where": ("", "show the calls that led here"),
    "continue": ("", "run on to the next breakpoint; Ctrl-D runs on past all of them"),
    "quit": ("", "end the program"),
}
_COMMAND = re.compile(r"[\s\ufeff]*:(\w*)[ \t]*(.*)", re.DOTALL)


class Leave(Exception):
    """A command has ended the loop that reads entries."""


def split_command(text: str) -> tuple[str | None, str]:
    """The word after a leading colon, if there is one, and the rest."""
    match = _COMMAND.fullmatch(text)
    return (match[1], match[2]) if match else (None, text)


def is_unfinished(text: str) -> bool:
    """Whether more lines could make an entry of this text. They cannot mend an error before its end."""
    command, code = split_command(text)
    if command is not None and not (command and ("time".startswith(command) or "type".startswith(command))):
        return False
    try:
        parse(Source("", code))
    except Error as error:
        if error.origin is None:
            return False
        span = error.origin.span
        if "never closed" in error.message:
            return code[span.start] != '"'
        return span.start == span.end and not code[span.start :].lstrip().startswith(("}", ")", "]"))
    return code.rstrip().rpartition("\n")[2].lstrip().startswith("///")  # which describes what comes next


def indentation(text: str) -> str:
    """The spaces that the line after `text` starts with."""
    line = text.rpartition("\n")[2]
    return " " * (len(line) - len(line.lstrip()) + 2 * line.rstrip().endswith(("{", "(", "[")))
