"""The back ends, by name. Each is a package with `compile_program`, imported on first use."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module

from tensorlang.ir import Executable, Program

BACKENDS = ("native", "reference")


@dataclass(frozen=True)
class Options:
    """How programs are run. `threads` of None means `TENSORLANG_THREADS`, or else every core."""

    backend: str = "native"
    threads: int | None = None
    profile: bool = False


def compile_program(program: Program, options: Options) -> Executable:
    backend = import_module(f"tensorlang.backends.{options.backend}")
    executable: Executable = backend.compile_program(program, options)
    return executable
