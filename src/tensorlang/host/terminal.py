"""The one line at the foot of a terminal that is drawn over and over, and how other output gets past it."""

from __future__ import annotations

import atexit
from contextlib import suppress
from typing import TextIO

_ERASE = "\r\x1b[K"


class StatusLine:
    def __init__(self) -> None:
        self._stream: TextIO | None = None
        self.due = 0.0
        """When the line should next be drawn, on the monotonic clock."""

    def draw(self, stream: TextIO, text: str, due: float) -> None:
        self._stream, self.due = stream, due
        stream.write(_ERASE + text)
        stream.flush()

    def erase(self) -> None:
        """Make way for other output. The line's owner draws it again at its next chance."""
        self._leave(_ERASE)

    def keep(self) -> None:
        """Leave the line as it stands and move below it. Call this before showing an error."""
        self._leave("\n")

    def _leave(self, ending: str) -> None:
        stream, self._stream, self.due = self._stream, None, 0.0
        if stream is not None:
            with suppress(OSError, ValueError):  # the terminal may be gone by the time Python exits
                stream.write(ending)
                stream.flush()


status = StatusLine()
atexit.register(status.keep)
