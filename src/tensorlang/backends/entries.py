"""What every kind of export is given: a program for each entry point."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tensorlang.ir import Program, Variable


class Entry(NamedTuple):
    """A program, with a name for each of its inputs and outputs."""

    program: Program
    inputs: Sequence[str]
    outputs: Sequence[str]


def variables_of(entries: Mapping[str, Entry]) -> list[Variable]:
    return list({v: None for entry in entries.values() for v in (*entry.program.reads, *entry.program.writes)})
