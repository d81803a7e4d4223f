"""The back ends, by name. Each is a package with `compile_program`, imported on first use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

from tensorlang.diagnostics import Error, Origin
from tensorlang.ir import Array, Executable, Program
from tensorlang.ir.ops.effects import HostFunction
from tensorlang.transforms import prepare

BACKENDS = ("native", "reference", "tensorflow")


@dataclass(frozen=True)
class Options:
    """How programs are run. `threads` of None means `TENSORLANG_THREADS`, or else every core."""

    backend: str = "native"
    threads: int | None = None
    profile: bool = False
    check_nan: bool = False
    device: str | None = None


def compile_program(program: Program, options: Options) -> Executable:
    backend = import_module(f"tensorlang.backends.{options.backend}")
    if options.check_nan:
        from tensorlang.transforms.nan_checks import with_nan_checks

        program = with_nan_checks(program)
    executable: Executable = backend.compile_program(prepare(program), options)
    return executable


def located(function: HostFunction, origin: Origin | None) -> HostFunction:
    """`function`, but an `Error` that it raises without an origin is given this one."""

    def call(*arrays: Array) -> Sequence[Array]:
        try:
            return function(*arrays)
        except Error as error:
            error.origin = error.origin or origin
            raise

    return call
