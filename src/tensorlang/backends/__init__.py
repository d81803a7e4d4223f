"""The back ends, by name. Each is a package with `compile_program`, imported on first use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

from tensorlang.diagnostics import Error, Origin
from tensorlang.host.mapped import MappedFiles
from tensorlang.host.membership import membership
from tensorlang.ir import Array, Executable, Program, walk
from tensorlang.ir.graph import nested
from tensorlang.ir.ops.effects import HOST_CALL, HostFunction
from tensorlang.ir.ops.markers import SHARD
from tensorlang.transforms import prepare

BACKENDS = ("native", "reference", "tensorflow", "xla")
DEVICES = {"cpu": "cpu", "gpu": "cuda,cpu", "tpu": "tpu,cpu"}
"""Each kind, with the platforms that JAX needs for it. Calls into Python need the CPU."""
PRECISIONS = ("full", "fast")


@dataclass(frozen=True)
class Options:
    """How programs are run. `threads` of None means `TENSORLANG_THREADS`, or else every core."""

    backend: str = "native"
    threads: int | None = None
    profile: bool = False
    check_nan: bool = False
    device: str | None = None
    precision: str = "full"
    """Of `float32` products and convolutions. With "fast", a GPU or a TPU may round their factors."""

    def __post_init__(self) -> None:
        for name, value, choices in (
            ("device", self.device or "cpu", DEVICES),
            ("precision", self.precision, PRECISIONS),
        ):
            if value not in choices:
                raise ValueError(f"there is no {name} {value!r}; choose {' or '.join(choices)}")
        if self.device not in (None, "cpu") and self.backend not in ("xla", "reference"):
            raise ValueError(f"the back end {self.backend} cannot use the device {self.device}; only xla can")


def compile_program(program: Program, options: Options) -> Executable:
    name = options.backend
    if options.device not in (None, "cpu"):  # a missing device is an error even if all that runs is light
        import_module("tensorlang.backends.xla.devices").devices_of(options.device)
    if membership.processes > 1 and any(node.op is HOST_CALL for node in nested(walk(program.roots))):
        name = "xla"  # which alone makes a call once for all the processes
    for variable, value in program.writes.items():
        if value.op is SHARD:
            variable.sharded_axis = value.attrs["axis"]  # its first value is usually made on the host
    files = MappedFiles(program)
    backend = import_module(f"tensorlang.backends.{name}")
    if options.check_nan:
        from tensorlang.transforms.nan_checks import with_nan_checks

        program = with_nan_checks(program)
    executable: Executable = backend.compile_program(prepare(program, sharded=name == "xla"), options)
    return files.around(executable)


def located(function: HostFunction, origin: Origin | None) -> HostFunction:
    """`function`, but an `Error` that it raises without an origin is given this one."""

    def call(*arrays: Array) -> Sequence[Array]:
        try:
            return function(*arrays)
        except Error as error:
            error.origin = error.origin or origin
            raise

    return call
