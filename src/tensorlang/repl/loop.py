"""The loop that reads entries and prints their answers."""

from __future__ import annotations

import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorlang import __version__
from tensorlang.repl.entries import COMMANDS, Leave
from tensorlang.repl.reading import Reader, reader

if TYPE_CHECKING:
    from tensorlang.repl.commands import Console


class Ending(NamedTuple):
    by_command: bool
    """False if the input ran out."""
    failures: int


def converse(source: Reader, console: Callable[[], Console]) -> Ending:
    """Answer entries until there are no more. Neither an error nor a person's Ctrl-C ends this."""
    failures = 0
    while True:
        try:
            text = source.read()
            if not text.strip():
                continue
            present = console()
        except EOFError:
            return Ending(False, failures)
        except KeyboardInterrupt:
            if source.plain:
                raise
            continue
        try:
            present.print_answer(text)
        except Leave:
            return Ending(True, failures)
        except (Exception, KeyboardInterrupt) as error:
            interrupted = isinstance(error, KeyboardInterrupt)
            if isinstance(error, BrokenPipeError) or (interrupted and source.plain):
                raise
            failures += 1
            print("\rinterrupted" if interrupted else present.interactive.explain(error), file=sys.stderr, flush=True)


def run_repl(options: dict[str, Any]) -> int:
    """The exit status, which is 1 if an entry from a pipe failed."""
    with ThreadPoolExecutor(1) as pool:

        @cache
        def starting() -> Future[Console]:
            return pool.submit(_console, options, source.plain)

        # The compiler is imported while the user types, and not before the prompt is on the screen.
        source = reader(">>> ", lambda: starting().result().interactive, COMMANDS, when_shown=starting)
        if not source.plain:
            print(f"Tensorlang {__version__}. Enter :help for help, and Ctrl-D to leave.")
        ending = converse(source, lambda: starting().result())
    return int(source.plain and ending.failures > 0)


def _console(options: dict[str, Any], plain: bool) -> Console:
    from tensorlang.repl.commands import Console
    from tensorlang.repl.interactive import Interactive

    if not plain:  # so that the first entry finds the reference back end and the library's index loaded
        Console(Interactive.start()).answer("(range(300) * 0.5).sum()")
    return Console(Interactive.start(**options), plain)
