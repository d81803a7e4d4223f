"""Lets a short call find out whether one thread does it sooner than all.

Passing data between cores that share no cache can cost more than a second core gains, and a virtual machine's cores
may or may not share one from minute to minute. So now and then a few calls try the other way. Results do not change.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tensorlang.backends.native.llvm import I64
from tensorlang.backends.native.runtime import system
from tensorlang.backends.native.runtime.records import Field, Member, Record

_PERIOD, _SAMPLE = 1024, 8
"""The calls from one trial to the next, and those that are timed each way."""
_LONGEST_NS = 250_000
"""A call that takes longer always has all the threads."""
_NEVER = 1 << 56


class Trial(Record):
    other = Member(I64)  # the number of threads that is not in use
    calls = Member(I64)
    usual = Member(I64)  # the least nanoseconds with the present number
    tried = Member(I64)


def new_trial() -> list[int]:
    return Trial.pack(other=1, calls=0, usual=_NEVER, tried=_NEVER)


@contextmanager
def trying(trial: Trial, threads: Field) -> Iterator[None]:
    """Surrounds a call on `threads` threads. Each period ends with a sample of the usual way, then of the other."""
    code = trial.code
    phase, start = trial.calls.get() & _PERIOD - 1, code.slot(code.index(0))
    is_timed, is_usual = phase >= _PERIOD - 2 * _SAMPLE, phase < _PERIOD - _SAMPLE
    trial.calls.set(trial.calls.get() + 1)
    with code.when(is_timed, rarely=True):
        start.set(system.nanoseconds(code))
    yield

    def swap() -> None:
        other = trial.other.get()
        trial.other.set(threads.get())
        threads.set(other)

    with code.when(is_timed, rarely=True):
        best = Field(code.select(is_usual, trial.usual.address, trial.tried.address), I64)
        best.set(code.intrinsic("smin", best.get(), system.nanoseconds(code) - start.get()))
        with code.when(phase.eq(_PERIOD - _SAMPLE - 1)):
            is_short = (trial.usual.get() < _LONGEST_NS) | threads.get().eq(1)
            with code.when(is_short):
                swap()
            with code.when(~is_short):
                trial.calls.set(0)
                trial.usual.set(_NEVER)
        with code.when(phase.eq(_PERIOD - 1)):
            with code.when(trial.tried.get() * 10 > trial.usual.get() * 9):
                swap()
            trial.usual.set(_NEVER)
            trial.tried.set(_NEVER)
