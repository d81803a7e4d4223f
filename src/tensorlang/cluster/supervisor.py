"""Starts the processes of a job on this machine. When one is lost it stops the rest, and may start them again."""

from __future__ import annotations

import multiprocessing
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import wait
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tensorlang.cluster import worker
from tensorlang.cluster.jobs import Job, free_port
from tensorlang.cluster.worker import BEAT_SECONDS, Work

_START_SECONDS = 60
"""Extra patience until a process is first heard from."""
_SHOWN_LINES = 12
_NOISE = re.compile(r"\[Gloo\]|[IW]\d{4} |\*\*\*| +@")
"""What says nothing of why a process ended: XLA's notes and warnings, and stacks of addresses."""


class _Ending(NamedTuple):
    text: str = ""
    status: int = 0
    is_loss: bool = False
    """A process died or hung. Starting again would not mend an error in the program."""


def launch(job: Job, work: Work, restarts: int) -> int:
    """Run the job, and give the exit status."""
    with _exiting_on_signals():
        for restart in range(1, restarts + 1):
            if not (ending := _attempt(job, work)).is_loss:
                break
            print(f"{ending.text}\nstarting the job again ({restart} of {restarts})", file=sys.stderr, flush=True)
            if not job.is_local:
                time.sleep(work.patience * 1.5)  # by when the other machines have stopped theirs
        else:
            ending = _attempt(job, work)
    if ending.text:
        print(ending.text, file=sys.stderr, flush=True)
    return ending.status


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """So that the job is cleared away. One that is ignored, as under `nohup`, stays so."""
    with ExitStack() as stack:
        for number in signal.Signals:
            if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, lambda number, _: sys.exit(128 + number))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _attempt(job: Job, work: Work) -> _Ending:
    with TemporaryDirectory(prefix="tensorlang-") as folder, ExitStack() as stack:
        job = replace(job, port=job.port or free_port())
        running = []
        for process in job.here:
            running.append(_Process(job, process, work, Path(folder, f"{process}.log")))
            stack.callback(running[-1].stop)
        while running:
            start = time.monotonic()
            wait([x for process in running for x in process.signs], BEAT_SECONDS)
            # A supervisor that was itself suspended must not count that as its processes' silence.
            waited = min(time.monotonic() - start, 2 * BEAT_SECONDS)
            endings = {process: ending for process in running if (ending := process.ending(waited))}
            if failures := [ending for ending in endings.values() if ending.status]:
                return min(failures, key=lambda ending: ending.is_loss)
            running = [process for process in running if process not in endings]
    return _Ending()


class _Process:
    def __init__(self, job: Job, number: int, work: Work, log: Path) -> None:
        self._job, self._number, self._patience, self._log = job, number, work.patience, log
        self._silence: float = -_START_SECONDS
        log.touch()
        context = multiprocessing.get_context("spawn")
        self._news, theirs = context.Pipe(duplex=False)
        self._process = context.Process(target=worker.main, args=(job, number, work, theirs, str(log)))
        self._process.start()
        theirs.close()
        self.signs = (self._news, self._process.sentinel)

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self._news.close()

    def ending(self, waited: float) -> _Ending | None:
        self._silence += waited
        code = self._process.exitcode
        with suppress(EOFError):
            while self._news.poll():
                self._silence = 0
                if error := self._news.recv():
                    return _Ending(*error)
        if code is None:
            return self._loss(self._number, "hangs") if self._silence > self._patience else None
        if code == 0:
            return _Ending()
        log = self._log.read_text(errors="replace")
        # XLA ends a process when its coordinator reports another as lost, or is lost itself.
        if verdict := re.search(r"(?s)Terminating process because.*", log):
            if lost := re.search(r"(?:heartbeats\):\s+|task:)(\d+)", verdict[0]):
                return self._loss(int(lost[1]), "died or hangs")
            if self._number:
                return self._loss(0, f"died, hangs or cannot be reached at {self._job.coordinator}")
        how = f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"ended with status {code}"
        last = [line for line in log.splitlines() if not _NOISE.match(line)][-_SHOWN_LINES:]
        return self._loss(self._number, how, last)

    def _loss(self, number: int, what: str, last_words: list[str] | None = None) -> _Ending:
        lines = [
            f"error: process {number} of {self._job.processes} {what}, so the job was stopped",
            *(last_words or ()),
        ]
        return _Ending("\n  ".join(lines), 1, True)
