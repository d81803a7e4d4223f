"""The host function behind `progress`: a bar on a terminal, and a line for each tenth of the work elsewhere.

It writes to standard error, so that standard output holds only the program's results.
"""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Sequence
from time import monotonic
from typing import TextIO

from tensorlang.diagnostics import RunError
from tensorlang.host.terminal import status
from tensorlang.ir.text import show
from tensorlang.ir.types import Array, type_of

PLAIN_LINES = 10
_REDRAW_SECONDS = 0.1
_BAR_WIDTH = 30


class Reporter:
    """Takes the step (from 0), the total, and one tensor for each name.

    A step that goes back, or follows the last one, starts a new bar.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.latest: float = math.inf
        self.next_line = 0
        self.on_terminal = False
        self.start = (0, 0.0)

    def __call__(self, step: Array, total: Array, *values: Array) -> tuple[()]:
        try:
            done = int(step) + 1
            if self.latest <= done < self.next_line and not (self.on_terminal and monotonic() >= status.due):
                self.latest = done
                return ()
            count = int(total)
        except (TypeError, ValueError, OverflowError):
            given = f"{type_of(step)} and {type_of(total)}"
            raise RunError(f"the step and the total of progress must be whole numbers, not {given}") from None
        self._update(done, count, values)
        return ()

    def _update(self, done: int, total: int, values: Sequence[Array]) -> None:
        stream, now = sys.stderr, monotonic()
        fresh, finished = done < self.latest, done >= total
        if fresh:
            self.start = (done, now)
            self.on_terminal = stream.isatty() and os.environ.get("TERM") != "dumb"
        self.latest = math.inf if finished else done
        if done > total and fresh:
            return  # the steps have run past the total, whose line is already out
        text = "  ".join([*self._timing(done, total, now), *map(_named, self.names, values)])
        if self.on_terminal:
            self.next_line = total
            status.draw(stream, _with_bar(done, total, text, stream), due=now + _REDRAW_SECONDS)
            if finished:
                status.keep()
        else:
            stride = max(1, math.ceil(total / PLAIN_LINES))
            self.next_line = min(total, (done // stride + 1) * stride)
            print(f"{_count(done, total)}  {text}".rstrip(), file=stream, flush=True)

    def _timing(self, done: int, total: int, now: float) -> list[str]:
        steps, seconds = done - self.start[0], now - self.start[1]
        if steps <= 0 or seconds <= 0:
            return []
        rate = steps / seconds
        speed = f"{rate:,.0f}/s" if rate >= 100 else f"{rate:.1f}/s" if rate >= 1 else f"{1 / rate:.1f} s each"
        return [speed, f"{_clock((total - done) / rate)} left" if done < total else f"took {_clock(seconds)}"]


def _named(name: str, value: Array) -> str:
    if value.ndim == 0 and type_of(value).dtype.is_float:
        return f"{name} {float(value):.4g}"
    return f"{name} {' '.join(show(value).split())}"


def _count(done: int, total: int) -> str:
    return f"{done:>{len(str(total))}}/{total}"


def _clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


def _with_bar(done: int, total: int, text: str, stream: TextIO) -> str:
    """A line narrower than the terminal, since one that wraps cannot be drawn over."""
    try:
        columns = os.get_terminal_size(stream.fileno()).columns or 80
    except OSError:
        columns = 80
    width = min(_BAR_WIDTH, columns // 4)
    filled = width if done >= total else max(0, width * done // max(total, 1))
    full, empty = "█░" if (stream.encoding or "").lower().startswith("utf") else "#-"
    return f"{full * filled}{empty * (width - filled)} {_count(done, total)}  {text}".rstrip()[: columns - 1]
