"""Which process of a job this is. `cluster` sets it, and whatever has effects reads it."""

from __future__ import annotations

from dataclasses import dataclass

from tensorlang.diagnostics import RunError


@dataclass
class Membership:
    """This process's place in a job. Every process runs the same statements, and process 0 performs the effects."""

    process: int = 0
    processes: int = 1


membership = Membership()


class EffectFailed(RunError):
    """What the other processes raise when an effect fails on process 0, which alone knows why."""

    def __init__(self) -> None:
        super().__init__("an effect failed on process 0, whose output says why")
