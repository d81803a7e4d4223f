"""What Python may do to variables while a running call waits for it.

A back end may keep a call's variables anywhere until the call ends: in place, in registers or on a device. So a
callback may not change one that the call uses, nor read one that it updates.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from tensorlang.diagnostics import RunError
from tensorlang.ir import Program, Variable


class _Callback(NamedTuple):
    name: str
    caller: Program


_enclosing: ContextVar[tuple[_Callback, ...]] = ContextVar("callbacks", default=())
RUNNING: list[str] = []
"""The callbacks under way on any thread. While it is empty, a call may skip `require_free`."""


@contextmanager
def called_by(caller: Program, name: str) -> Iterator[None]:
    """Surrounds a call of the Python function `name`."""
    before = _enclosing.set((*_enclosing.get(), _Callback(name, caller)))
    RUNNING.append(name)
    try:
        yield
    finally:
        RUNNING.remove(name)
        _enclosing.reset(before)


def require_free(reads: Collection[Variable] = (), writes: Collection[Variable] = ()) -> None:
    """Refuse what would clash with a call that is waiting for this code."""
    for name, caller in _enclosing.get():
        for variable in (*writes, *reads):
            changes = variable in writes
            if variable in caller.writes or (changes and variable in caller.reads):
                act, use = "change" if changes else "read", "updates" if variable in caller.writes else "reads"
                raise RunError(
                    f"`{name}` cannot {act} `{variable.name}`, which the call that runs it {use}",
                    hint=f"pass values to `{name}` as inputs, and return new ones as its result",
                )
