"""The host function behind `print`."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from tensorlang.diagnostics import RunError
from tensorlang.host.terminal import status
from tensorlang.ir.text import show
from tensorlang.ir.types import Array


class Printer:
    """Writes `parts`, joined by spaces, to the `sys.stdout` of the moment. None stands for the next argument.

    Exports, which have no Python, know it by its class and write the same parts in their own way.
    """

    def __init__(self, parts: Sequence[str | None]) -> None:
        self.parts = parts

    def __call__(self, *arrays: Array) -> tuple[()]:
        remaining = iter(arrays)
        line = ""
        for position, part in enumerate(self.parts):
            line += " " if position else ""
            line += part if part is not None else show(next(remaining), indent=len(line) - line.rfind("\n") - 1)
        write_line(line)
        return ()


def write_line(line: str) -> None:
    """Write to standard output at once, so that a log shows it while the program still runs."""
    status.erase()
    try:
        print(line, file=sys.stdout, flush=True)
    except BrokenPipeError:
        raise
    except (OSError, UnicodeEncodeError) as error:
        raise RunError(f"cannot print: {error}") from error
