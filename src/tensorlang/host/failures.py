"""Any exception as an error that a user can read."""

from __future__ import annotations

import sys
from contextlib import suppress

from tensorlang.diagnostics import Error
from tensorlang.host.terminal import status


def as_error(error: BaseException) -> Error:
    if isinstance(error, Error):
        return error
    if isinstance(error, KeyboardInterrupt):
        return Error("interrupted")
    if isinstance(error, MemoryError):
        return Error(f"out of memory: {error}" if str(error) else "out of memory")
    hint = "this is a fault in Tensorlang itself; set TENSORLANG_TRACEBACK=1 to see where it arose"
    return Error(f"{type(error).__name__}: {error}", hint=None if isinstance(error, OSError) else hint)


def report(error: Exception) -> None:
    """Print an error below any progress bar."""
    status.keep()
    with suppress(OSError):
        print(as_error(error), file=sys.stderr)
