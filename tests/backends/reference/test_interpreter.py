"""The reference back end keeps the contract of an executable."""

import tracemalloc

import numpy as np
import pytest
from ir_helpers import program_of, run

from tensorlang.backends import Options, compile_program
from tensorlang.diagnostics import Origin, RunError, Source, Span
from tensorlang.ir import Program, TensorType, Variable, at, param
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.checks import require
from tensorlang.ir.ops.effects import host_call, start
from tensorlang.ir.types import float32

REFERENCE = Options("reference")
PAIR = TensorType(float32, (2,))
ORIGIN = Origin(Span(Source("f.tl", "check(x)"), 0, 8), "f")


@pytest.mark.parametrize(
    "args", [(), ([1.0, 2.0],), (np.ones(2),), (np.ones(3, np.float32),), (np.ones(4, np.float32)[::2],)]
)
def test_other_arguments_are_declined(args):
    assert compile_program(program_of(e.neg, PAIR), REFERENCE)(*args) is None


def test_variables_swap_and_outputs_are_copies():
    a, b = Variable("a", PAIR), Variable("b", PAIR)
    a.assign(1)
    b.assign(2)
    x, y = param(PAIR), param(PAIR)
    (old,) = compile_program(Program((), (x,), {a: x, b: y}, {a: y, b: x}, start()), REFERENCE)()
    assert (old.tolist(), a.storage.tolist(), b.storage.tolist()) == ([1, 1], [2, 2], [1, 1])


def test_a_failed_check_shows_the_first_failure_and_its_place():
    def function(x):
        with at(ORIGIN):
            return require(x, e.less(0, x), ["got ", x, ", ", e.less(x, -2)])

    with pytest.raises(RunError) as raised:
        run(function, np.float32([[1, -0.1], [-3, 4]]))
    assert (raised.value.message, raised.value.origin) == ("got -0.1, false", ORIGIN)


def test_an_error_from_the_host_gets_the_place_of_the_call():
    def fail():
        raise RunError("no such file")

    def function():
        with at(ORIGIN):
            return host_call(start(), fail, [])

    with pytest.raises(RunError) as raised:
        run(function)
    assert raised.value.origin is ORIGIN


def test_values_are_freed_after_their_last_use():
    def function(x):
        for _ in range(100):
            x = e.add(x, 1)
        return x

    x = np.zeros(100_000)
    tracemalloc.start()
    assert run(function, x)[0] == 100
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * x.nbytes
