"""The REPL in a frame of a program that has reached a breakpoint or failed."""

from __future__ import annotations

import sys
from contextlib import suppress

from tensorlang.api.modules import Runtime
from tensorlang.diagnostics import Error, Origin, RunError
from tensorlang.elaborate.debugging import Stop
from tensorlang.elaborate.watching import WatchingContext
from tensorlang.host.failures import report
from tensorlang.host.terminal import status
from tensorlang.repl.commands import Console
from tensorlang.repl.entries import COMMANDS, DEBUGGER_COMMANDS, Leave
from tensorlang.repl.interactive import Interactive, stopped
from tensorlang.repl.loop import converse
from tensorlang.repl.reading import reader


class Abandoned(RunError):
    """The user has ended the program at a breakpoint."""


class _Debugger(Console):
    commands = COMMANDS | DEBUGGER_COMMANDS

    def __init__(self, interactive: Interactive, plain: bool, origin: Origin | None) -> None:
        super().__init__(interactive, plain)
        self.origin = origin
        self.quits = False

    def do_where(self) -> str:
        return _place(self.origin)

    def do_continue(self) -> str:
        raise Leave

    def do_quit(self) -> str:
        self.quits = True
        raise Leave


def _place(origin: Origin | None) -> str:
    """The line and the calls that led to it, as an error shows them."""
    return str(Error("", origin)).partition("\n")[2]


def _note(text: str) -> None:
    status.keep()
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


def _converse(runtime: Runtime, stop: Stop) -> tuple[bool, bool]:
    """Whether a command ended the conversation, and whether that was `:quit`."""
    with stopped(runtime, stop) as interactive:
        source = reader("debug> ", lambda: interactive, _Debugger.commands)
        console = _Debugger(interactive, source.plain, stop.origin)
        return converse(source, lambda: console).by_command, console.quits


def pause(runtime: Runtime, stop: Stop) -> None:
    _note(f"stopped at a breakpoint; :names lists the names, and :continue runs on\n{_place(stop.origin)}")
    by_command, quits = _converse(runtime, stop)
    if quits:
        raise Abandoned("the program was ended at a breakpoint")
    if not by_command:  # as in a batch job, which a forgotten breakpoint should neither stall nor end
        _note("the input has ended, so the program runs on without stopping again")
        runtime.environment.debugger = None


def examine(runtime: Runtime, error: RunError) -> None:
    """Show an error, and then open the frame in which it arose."""
    report(error)
    if isinstance(error, Abandoned):
        return
    cx = runtime.session.cx
    if isinstance(cx, WatchingContext) and (stop := cx.frame_of(error)) and stop.origin:
        frame = f"in `{stop.origin.function}`" if stop.origin.function else "at the top level"
        _note(f"stopped {frame}, on line {stop.origin.span.line}; :names lists the names, and :quit leaves")
    else:
        _note("this error keeps no frame, so these are the top-level names; :quit leaves")
        stop = Stop(None, runtime.session.latest.names, {})
    _converse(runtime, stop._replace(origin=error.origin))
