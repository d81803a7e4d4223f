"""A seeded slice of what `tools/fuzz.py` runs, and proof that its checks can fail."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

if sys.platform == "win32":
    pytest.skip("the fenced memory needs mprotect", allow_module_level=True)

from fuzzing.buffers import Dirty
from fuzzing.differential import check
from fuzzing.rounding import assert_within_rounding
from ir_helpers import program_of
from random_programs.large import Large
from random_programs.scenarios import Small
from random_programs.smooth import Smooth

from tensorlang.backends import Options, compile_program
from tensorlang.backends.native.emit import program as emitting
from tensorlang.backends.native.passes import memory
from tensorlang.ir import DTYPES, TensorType, walk
from tensorlang.ir.graph import nested
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.products import dot
from tensorlang.ir.ops.reductions import cumulate, reduce
from tensorlang.ir.rules import Partials
from tensorlang.ir.types import float32


@pytest.mark.parametrize("seed", range(100))
def test_native(seed):
    check(seed, "native")


@pytest.mark.parametrize("seed", range(1, 7))
def test_large_programs(seed):
    check(seed, "native", Large)


@pytest.mark.parametrize("backend", ["xla", "tensorflow"])
@pytest.mark.parametrize("seed", range(2, 12))
def test_other_back_ends(seed, backend):
    check(seed, backend)


@pytest.mark.parametrize("seed", range(80))
def test_derivatives_agree_with_finite_differences(seed):
    check(seed, "reference", Smooth)


def test_the_programs_cover_every_type_length_and_construct():
    nodes = [node for seed in range(300) for node in nested(walk(Small(seed).scenario().program.roots))]
    assert {node.dtype for node in nodes} >= set(DTYPES.values())
    assert {length for node in nodes for length in node.shape} >= set(range(34))
    assert {node.op.name for node in nodes} >= {"loop", "while", "cond", "require", "gather", "scatter", "conv", "dot"}


def test_a_slightly_wrong_derivative_is_caught(monkeypatch):
    monkeypatch.setattr(
        e.mul, "derivative", Partials(lambda g, _, a, b: e.mul(g, e.mul(b, 1.0001)), lambda g, _, a, b: e.mul(g, a))
    )
    with pytest.raises(AssertionError, match="mode gives"):
        for seed in range(20):
            check(seed, "reference", Smooth)


def test_the_bound_admits_another_order_of_sums_but_not_a_lost_term():
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 30, 2000)).astype(np.float32)
    type = TensorType(float32, a.shape)
    run = compile_program(program_of(lambda x, y: dot(x, y, ("ik", "ik", "i")), type, type), Options("reference"))

    def expected():
        return {"sum": run(a, b)[0]}

    serial = np.cumsum(a * b, axis=1, dtype=np.float32)[:, -1]
    assert_within_rounding({"sum": serial}, expected(), expected)
    serial[7] += 0.002  # a hundredth of a typical term
    with pytest.raises(AssertionError, match="wrong in 1 elements"):
        assert_within_rounding({"sum": serial}, expected(), expected)


def test_an_output_that_is_never_written_shows_as_garbage(monkeypatch):
    monkeypatch.setattr(emitting._Function, "block", lambda *_: None)
    dirty = Dirty()
    with dirty.installed():
        run = compile_program(program_of(e.neg, TensorType(float32, (3,))), Options())
        for _ in range(2):
            assert dirty.call(run, [np.ones(3, np.float32)])[0].tobytes() == b"\xff" * 12


def test_a_write_beyond_the_arena_is_caught(monkeypatch):
    monkeypatch.setattr(memory, "_padded", lambda buffer: buffer.bytes - 64)
    dirty, type = Dirty(), TensorType(float32, (4, 400))
    with dirty.installed(), pytest.raises(AssertionError, match="beyond its buffer"):
        run = compile_program(program_of(lambda x: reduce(cumulate(x, "add"), "max", [0]), type), Options(threads=1))
        dirty.call(run, [np.ones(type.shape, np.float32)])


def test_the_command_counts_what_passed():
    command = [sys.executable, Path(__file__).parents[2] / "tools/fuzz.py", "5", "9", "--family", "idx"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.startswith("5 of 5 passed")
