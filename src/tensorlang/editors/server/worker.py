"""Runs the compiler aside, one job at a time, so that the server goes on reading edits.

Compile-time work has no bound, so a half-typed `indices(10000000)` must not hold up the versions after it.
"""

from __future__ import annotations

import asyncio
import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Thread
from typing import Any, TypeVar

from pygls.exceptions import JsonRpcContentModified

from tensorlang.editors.server.documents import Document

_T = TypeVar("_T")
_BETWEEN_INTERRUPTS = 0.5  # seconds


class Worker:
    def __init__(self) -> None:
        self._queue = ThreadPoolExecutor(1)
        self._closed = False

    async def run(self, document: Document, feature: Callable[..., _T], *args: Any) -> _T:
        return await asyncio.wrap_future(self._queue.submit(self._watch, document, lambda: feature(document, *args)))

    def close(self) -> None:
        self._closed = True
        self._queue.shutdown(cancel_futures=True)

    def _watch(self, document: Document, work: Callable[[], _T]) -> _T:
        """Each job has a thread of its own, which may be ended anywhere."""
        results: list[_T] = []
        errors: list[Exception] = []

        def attempt() -> None:
            try:
                results.append(work())
            except Exception as error:
                errors.append(error)

        thread = Thread(target=attempt, daemon=True)
        if not document.abandoned:
            thread.start()
            thread.join(_BETWEEN_INTERRUPTS)
        while thread.is_alive():
            # More than once, since an exception that lands in a finaliser is lost.
            if document.abandoned or self._closed:
                _interrupt(thread)
            thread.join(_BETWEEN_INTERRUPTS)
        if results:
            return results[0]
        raise errors[0] if errors else JsonRpcContentModified()


def _interrupt(thread: Thread) -> None:
    """`SystemExit` passes the checker's handlers, and ends a thread quietly."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit))
