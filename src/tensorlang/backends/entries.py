"""What every kind of export is given: a program for each entry point."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tensorlang.ir import Program, Variable

LIBRARY_TARGETS = (
    "native", "linux-x86_64", "linux-aarch64", "macos-arm64", "windows-x86_64", "android-arm64", "ios-arm64", "wasm32",
)  # fmt: skip
"""The targets that get machine code, and so need a number for every size."""


class Entry(NamedTuple):
    """A program, with a name for each of its inputs and outputs."""

    program: Program
    inputs: Sequence[str]
    outputs: Sequence[str]


def variables_of(entries: Mapping[str, Entry]) -> list[Variable]:
    return list({v: None for entry in entries.values() for v in (*entry.program.reads, *entry.program.writes)})
