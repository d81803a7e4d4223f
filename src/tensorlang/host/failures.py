"""Any exception as an error that a user can read."""

from __future__ import annotations

import os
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


def hand_over(error: BaseException) -> None:
    """Make ready to raise in the user's Python. Our errors have their own stack, which the compiler's would bury."""
    status.keep()  # or the traceback would start in the middle of a progress bar
    if isinstance(error, Error) and not os.environ.get("TENSORLANG_TRACEBACK"):
        error.__traceback__ = None


class HandingOver:
    """Applies `hand_over` to what leaves a `with`. A generator would put the traceback back."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is not None:
            hand_over(error)


def report(error: Exception) -> None:
    """Print an error below any progress bar."""
    status.keep()
    with suppress(OSError):
        print(as_error(error), file=sys.stderr)
