"""The `tensorlang` command: how it starts, and how each kind of failure ends it."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from tensorlang.host.failures import report
from tensorlang.host.terminal import status

__all__ = ["main", "report"]

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # what a shell reports for SIGINT and SIGPIPE


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Exits with 0, with 1 for an error in the program, or with 2 for a wrong call."""
    try:
        code = _dispatch(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = _INTERRUPTED
    except BrokenPipeError:
        code = _PIPE_CLOSED
    except Exception as error:
        if os.environ.get("TENSORLANG_TRACEBACK"):
            raise
        report(error)
        code = 1
    status.keep()
    _drop_unwritable_output()
    sys.exit(code)


def _dispatch(arguments: Sequence[str]) -> int:
    import click

    from tensorlang.cli.commands import tensorlang

    # Not `tensorlang.main`, which has its own ways with Ctrl-C and closed pipes.
    try:
        with tensorlang.make_context("tensorlang", list(arguments)) as context:
            return int(tensorlang.invoke(context) or 0)
    except click.exceptions.Exit as request:
        return request.exit_code
    except click.ClickException as error:
        error.show()
        return error.exit_code


def _drop_unwritable_output() -> None:
    """Python flushes once more as it exits, and would complain of a closed pipe or a full disk."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
