"""What one seed checks: a scenario on a back end against the reference, or derivatives against differences."""

import os
from contextlib import ExitStack
from unittest import mock

import ir_helpers as h
import numpy as np
from backends.native.test_schedules import LOWERED
from fuzzing.buffers import Dirty
from fuzzing.rounding import assert_within_rounding
from random_programs.large import Large
from random_programs.scenarios import Small
from random_programs.smooth import Smooth

from tensorlang.backends import Options, compile_program
from tensorlang.backends.native import runtime
from tensorlang.diagnostics import RunError
from tensorlang.ir.types import type_of

LARGE_EVERY, SMOOTH_EVERY, LOWERED_EVERY = 64, 50, 4
_STEP = 1e-6


def family(seed):
    return Large if seed % LARGE_EVERY == 0 else Smooth if seed % SMOOTH_EVERY == 1 else Small


def program_of(seed, kind=None):
    if (kind := kind or family(seed)) is not Smooth:
        return kind(seed).scenario().program
    function, arrays = Smooth(seed).function()
    return h.program_of(function, *map(type_of, arrays))


def check(seed, backend, kind=None, memory=Dirty, threads=2):
    """Raise if the seed's program goes wrong."""
    kind, memory = kind or family(seed), memory()
    with ExitStack() as stack:
        if backend == "native":
            stack.enter_context(memory.installed())
            if kind is Small and seed % LOWERED_EVERY == 3:
                for name, value in LOWERED.items():
                    stack.enter_context(mock.patch(f"tensorlang.backends.native.{name}", value))
            if "TENSORLANG_CPU" not in os.environ and "avx2" in runtime.host_target().features:
                cpu = {1: "haswell", 2: "haswell", 3: "x86-64"}.get(seed % 13, "native")
                stack.enter_context(mock.patch.dict(os.environ, TENSORLANG_CPU=cpu))
        options = Options(backend, threads)
        if kind is Smooth:
            _check_derivatives(seed, options, memory)
        else:
            _check_scenario(kind(seed).scenario(), options, memory if backend == "native" else None)


def _history(scenario, executable, memory=None):
    """Every call's outputs or its error, and the variables after it."""
    arrays, errors = {}, {}
    for number, call in enumerate(scenario.calls):
        for w, value in call.assigned.items():
            w.assign(value)
        try:
            outputs = memory.call(executable, call.inputs) if memory else executable(*call.inputs)
            arrays |= {f"output {k} of call {number}": np.array(output) for k, output in enumerate(outputs)}
        except RunError as error:
            errors[number] = error.message
        for w in scenario.program.reads:
            if number not in errors or w not in scenario.held:
                arrays[f"{w.name} after call {number}"] = w.storage.copy()
    return arrays, errors


def _check_scenario(scenario, options, memory):
    program = scenario.program
    for w in program.reads if memory else ():
        w.host_copy = memory.variable(w.type)
    found, errors = _history(scenario, compile_program(program, options), memory)
    reference = compile_program(program, Options("reference"))
    expected, expected_errors = _history(scenario, reference)
    assert errors == expected_errors, f"the calls failed with {errors}, not with {expected_errors}"
    assert_within_rounding(found, expected, lambda: _history(scenario, reference)[0])


def _check_derivatives(seed, options, memory):
    """Both modes against central differences along a random direction, wherever no kink or jump lies within a step."""
    function, arrays = Smooth(seed).function()
    numbers, types = np.random.default_rng(seed), list(map(type_of, arrays))
    direction = [np.array(numbers.uniform(-1, 1, x.shape) * (x.dtype.kind == "f"), x.dtype) for x in arrays]
    plain = compile_program(h.program_of(function, *types), Options("reference"))

    def at(steps):
        moved = (np.array(x + steps * _STEP * d) if x.dtype.kind == "f" else x for x, d in zip(arrays, direction))
        return np.nan_to_num(plain(*moved)[0], posinf=0, neginf=0)

    before, middle, after = at(-1), at(0), at(1)
    slope, bend = (after - before) / (2 * _STEP), abs(after - 2 * middle + before) / _STEP
    # Rounding costs a difference about 1e-16 / _STEP of the values, and a slight kink at most `bend`.
    smooth = bend < 1e-3
    bound = 1e-7 * (1 + abs(middle) + abs(slope)) + 2 * bend
    weights = np.array(numbers.uniform(-1, 1, middle.shape) * smooth)

    def both(weights, *rest):
        args, tangents = rest[: len(arrays)], rest[len(arrays) :]
        return [*h.jvp(function, args, tangents)[1], *h.vjp(function, args, [weights])[1]]

    executable = compile_program(h.program_of(both, type_of(weights), *types, *types), options)
    given = [weights, *arrays, *direction]
    pushed, *pulled = memory.call(executable, given) if options.backend == "native" else executable(*given)
    wrong = smooth & ~(abs(pushed - slope) <= bound)
    assert not wrong.any(), f"forward mode gives {pushed[wrong][0]} where differences give {slope[wrong][0]}"
    found = sum((g * d).sum() for g, d in zip(pulled, direction) if d.dtype.kind == "f")
    expected = (weights * slope).sum()
    assert abs(found - expected) <= (abs(weights) * bound).sum(), f"reverse mode gives {found}, not {expected}"
