"""Runs a program as one XLA executable. Its variables stay on the devices between calls, and are updated in place."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from tensorlang.backends import Options
from tensorlang.backends.xla.control import survives
from tensorlang.backends.xla.costs import stretch
from tensorlang.backends.xla.devices import Devices, devices_of, on_host, taken
from tensorlang.backends.xla.host import Call, call_host
from tensorlang.backends.xla.library import Tensor, jax, jnp, lax
from tensorlang.backends.xla.lowering import Lowering, Target
from tensorlang.backends.xla.placement import choose_axes
from tensorlang.backends.xla.status import HOST_FAILED, Checks, Status
from tensorlang.diagnostics import RunError
from tensorlang.host import python
from tensorlang.host.membership import EffectFailed, membership
from tensorlang.ir import CONSTANT, Array, Executable, Node, Program, TensorType, Variable, known, walk
from tensorlang.ir.graph import nested
from tensorlang.ir.node import SMALL_CONSTANT
from tensorlang.ir.ops.control import LOOP, WHILE
from tensorlang.ir.ops.effects import HOST_CALL
from tensorlang.ir.ops.markers import SHARD
from tensorlang.ir.ops.views import BROADCAST
from tensorlang.ir.program import RESIDENCE
from tensorlang.ir.types import int32

_SMALL_CALL_BYTES = 16 << 20
_COMPILER_OPTIONS: dict[str, object] = {"xla_allow_excess_precision": False}
"""Or XLA would drop a rounding to half precision that the program asks for."""
_WITHOUT_YNNPACK = {"xla_cpu_experimental_ynn_fusion_type": ""}
"""In jaxlib 0.10.2 and 0.11.0, that library crashes on some sums of products with more axes than the next line's."""
_MOST_YNNPACK_AXES = 6


class OnDevices(NamedTuple):
    """A variable's value between calls."""

    tensor: Tensor
    devices: Devices
    sharding: Any

    def fetch(self) -> Array:
        return self.devices.fetch(self.tensor)


class _Outcome(NamedTuple):
    outputs: list[Tensor]
    written: list[Tensor]
    status: Status | None
    """None if nothing can fail."""


class Runner:
    """A program's `Executable`.

    One that never calls Python is first run hastily: a failed check, or a product whose guard may matter, only sets a
    flag and leaves the variables alone. Just then is the careful form compiled, and the call made again.
    """

    def __init__(self, program: Program, options: Options) -> None:
        self._program, self._precision = program, options.precision
        self._devices = devices = devices_of(options.device or "cpu")
        self._nodes = nodes = list(nested(walk(program.roots)))
        self._constants = [
            x for x in dict.fromkeys(nodes) if x.op is CONSTANT and x.attrs["value"].size > SMALL_CONSTANT
        ]
        self._checks = Checks(nodes)
        calls = [node.attrs["function"] for node in nodes if node.op is HOST_CALL]
        is_long = any(stretch(node, devices.platform == "cpu") for node in nodes if node.op in (LOOP, WHILE))
        self._calls_host = bool(calls) or is_long
        self._is_hasty = not self._calls_host
        self._can_fail = self._calls_host or bool(self._checks.nodes)
        self._has_guards = any(any(node.attrs.get("guards", ())) for node in nodes)
        # The user's Python may look at a variable during the call, and must then find it whole.
        self._donates = membership.processes > 1 or not any(f.__module__ == python.__name__ for f in calls)

        if devices.count > 1:
            choose_axes(program, nodes)
        self._written = {variable: self._sharding(variable.type, variable.sharded_axis) for variable in program.writes}
        self._read = {v: self._sharding(v.type, v.sharded_axis) for v in program.reads if v not in program.writes}
        axes = {node.args[0]: node.attrs["axis"] for node in nodes if node.op is SHARD}
        self._inputs = [self._sharding(x.type, axes.get(x)) for x in program.inputs]
        # The call itself copies inputs most quickly, but only to one device, and it would truncate 64-bit ones.
        self._puts = devices.count > 1 or any(x.dtype.bytes == 8 for x in program.inputs)
        # A wait of its own doubles the time of a small call, which memory will not fail.
        is_small = devices.platform == "cpu" and sum(map(_bytes, nodes)) < _SMALL_CALL_BYTES
        self._fetch: Callable[[Tensor], Array] = np.asarray if is_small else on_host
        self._forms = [(x.dtype.numpy, x.shape) for x in program.inputs]

    def _sharding(self, type: TensorType, axis: int | None) -> Any:
        even = axis is not None and known(type.shape)[axis] % self._devices.count == 0
        return self._devices.sharding(axis if even else None)

    def _trace(
        self, hasty: bool, written: Tensor, read: Tensor, inputs: Tensor, data: Tensor, call: Tensor
    ) -> _Outcome:
        program, checks = self._program, Checks(self._nodes, detailed=False) if hasty else self._checks
        host = partial(call_host, call) if self._calls_host else None
        target = Target(checks, self._devices, self._precision, host, hasty)
        olds = dict(zip([*self._written, *self._read], [*written, *read]))
        target.constants = dict(zip(self._constants, data))
        for node, padded in zip(self._constants, data):
            if self._devices.is_split(node):
                target.constants[node] = rows = lax.slice_in_dim(padded, 0, node.shape[0])
                target.split[id(rows)] = padded
        values = dict(zip(program.inputs, inputs)) | {
            entry: olds[variable] for variable, entry in program.reads.items()
        }
        lower = Lowering(target, checks.start(), values)
        results, count = lower.all(program.roots), len(program.outputs)
        outputs, news = results[:count], results[count:-1]
        if not (self._can_fail or (hasty and self._has_guards)):
            return _Outcome(outputs, news, None)
        for i, (variable, value) in enumerate(program.writes.items()):
            if hasty or variable not in program.reads or not survives(value, program.reads[variable]):
                news[i] = jnp.where(lower.status.code == 0, news[i], olds[variable])
        return _Outcome(outputs, news, lower.status)

    def traced(self, hasty: bool) -> Any:
        """The program as JAX has it before lowering for a platform."""

        def form(type: TensorType, sharding: Any) -> Any:
            return jax.ShapeDtypeStruct(type.shape, type.dtype.numpy, sharding=sharding)

        whole = self._devices.sharding()
        function = jax.jit(
            partial(self._trace, hasty),
            out_shardings=_Outcome(whole, list(self._written.values()), whole),
            donate_argnums=(0,) * self._donates,
        )
        with jax.enable_x64(True), jax.disable_jit(False):
            return function.trace(
                *([form(v.type, sharding) for v, sharding in group.items()] for group in (self._written, self._read)),
                [form(x.type, sharding) for x, sharding in zip(self._program.inputs, self._inputs)],
                self._data,
                form(TensorType(int32), whole) if self._calls_host else None,
            )

    def _compiled(self, hasty: bool) -> Any:
        is_risky = self._devices.platform == "cpu" and any(node.rank > _MOST_YNNPACK_AXES for node in self._nodes)
        with jax.enable_x64(True):
            return self.traced(hasty).lower().compile(_COMPILER_OPTIONS | (_WITHOUT_YNNPACK if is_risky else {}))

    @cached_property
    def hasty(self) -> Any:
        return self._compiled(True)

    @cached_property
    def careful(self) -> Any:
        return self._compiled(False)

    @cached_property
    def _data(self) -> list[Tensor]:
        return [self._devices.constant(node) for node in self._constants]

    def __call__(self, *args: Any) -> tuple[Array, ...] | None:
        if len(args) != len(self._forms):
            return None
        for x, form in zip(args, self._forms):
            if not (
                isinstance(x, np.ndarray) and (x.dtype, x.shape) == form and x.flags.c_contiguous and x.flags.aligned
            ):
                return None
        try:
            outcome, code = self._run(list(map(self._devices.put, args, self._inputs) if self._puts else args))
            if code == HOST_FAILED:
                raise EffectFailed
            if code and outcome.status:
                raise self._checks.error(code, outcome.status.details)
            if not outcome.outputs:  # XLA may still be reading the inputs, which the caller is free to change
                jax.block_until_ready(outcome.written)
            return tuple(map(taken, map(self._fetch, outcome.outputs)))
        except jax.errors.JaxRuntimeError as error:
            hint = self._forget_the_lost()
            if not str(error).startswith("RESOURCE_EXHAUSTED"):
                raise RunError(f"XLA failed: {error}", hint=hint) from None
            largest = max(self._nodes, key=_bytes)
            message = f"out of memory, and this {largest.type} is the call's largest value\n  {error}"
            raise RunError(message, largest.origin, hint) from None

    def _run(self, inputs: list[Tensor]) -> tuple[_Outcome, int]:
        if self._calls_host:
            call = Call()
            return call.serve(partial(self._run_lent, self.careful, inputs, call.number))
        if self._is_hasty:
            outcome, code = self._run_at_once(self.hasty, inputs)
            if not code:
                return outcome, code
        outcome, code = self._run_at_once(self.careful, inputs)
        self._is_hasty &= code != 0  # a program that needed its guards once is likely to again
        return outcome, code

    def _run_at_once(self, compiled: Any, inputs: list[Tensor]) -> tuple[_Outcome, int]:
        with RESIDENCE:
            written, read = self._resident(self._written), self._resident(self._read)
            outcome = _execute(compiled, written, read, inputs, self._data, None)
            self._keep(outcome)
        return outcome, self._code(outcome)

    def _run_lent(self, compiled: Any, inputs: list[Tensor], number: int) -> tuple[_Outcome, int]:
        """Nothing is locked while Python may run. A variable that is in use meanwhile shows its host copy."""
        with RESIDENCE:
            written, read = self._resident(self._written), self._resident(self._read)
            # Process 0 could not fetch by itself even a variable that is only read.
            homes = {variable: variable.resident for variable in self._read if membership.processes > 1}
            for variable in (*homes, *(self._written if self._donates else ())):
                variable.resident = None
        call = self._devices.put(np.array(number, np.int32), self._devices.sharding())
        outcome = jax.block_until_ready(_execute(compiled, written, read, inputs, self._data, call))
        with RESIDENCE:
            self._keep(outcome)
            for variable, home in homes.items():
                variable.resident = home
        return outcome, self._code(outcome)

    def _code(self, outcome: _Outcome) -> int:
        return int(self._fetch(outcome.status.code)) if outcome.status else 0

    def _resident(self, variables: dict[Variable, Any]) -> list[Tensor]:
        tensors = []
        for variable, sharding in variables.items():
            home = variable.resident
            if not (isinstance(home, OnDevices) and home.sharding is sharding):
                tensor = self._devices.put(variable.storage.copy(), sharding)
                home = variable.resident = OnDevices(tensor, self._devices, sharding)
            tensors.append(home.tensor)
        return tensors

    def _keep(self, outcome: _Outcome) -> None:
        for (variable, sharding), tensor in zip(self._written.items(), outcome.written):
            variable.resident = OnDevices(tensor, self._devices, sharding)

    def _forget_the_lost(self) -> str | None:
        """After XLA itself has failed, a variable that was given to it may be gone. Its host copy is whole."""
        hint = None
        for variable in self._written:
            try:
                if isinstance(variable.resident, OnDevices):
                    variable.resident.tensor.block_until_ready()
            except RuntimeError:
                variable.resident = None
            if variable.resident is None:
                hint = "the variables that this call updates may be back at the values that they last had on the host"
        return hint


def _execute(compiled: Any, *args: Any) -> Any:
    if jax.config.jax_disable_jit:  # a host program's way to debug its own functions
        with jax.disable_jit(False):
            return compiled(*args)
    return compiled(*args)


def _bytes(node: Node) -> int:
    """Of a value that a line of the program computes. A broadcast takes no room."""
    counts = node.origin and node.args and node.op is not BROADCAST
    return math.prod(known(node.shape)) * node.dtype.bytes if counts else 0


def compile_program(program: Program, options: Options) -> Executable:
    return Runner(program, options)
