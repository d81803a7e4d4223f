"""Compiling takes work in step with the program, counted in Python calls, and repeating it keeps nothing."""

import cProfile
import gc
import importlib
import pstats
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorlang


@pytest.fixture
def growth(monkeypatch):
    pytest.importorskip("resource")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("growth")


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("chain in a function", 50),
        ("chain at top level", 50),
        ("chain under grad", 30),
        ("new names at top level", 100),
        ("mirrors in a function", 10),
        ("mirrors under grad", 10),
        ("mirrors under vmap", 10),
        ("transformer blocks, with Adam", 1),
    ],
)
def test_four_times_the_program_takes_four_times_the_work(name, size, growth):
    def calls(size):
        (profile := cProfile.Profile()).runcall(growth.first_call, name, "native", size)
        return pstats.Stats(profile).total_calls

    assert 4.4 * calls(size) > calls(4 * size)


def test_forty_mirrors(growth, backend):
    x = np.arange(5.0)
    f = tensorlang.compile(growth.in_function(growth.mirrors(40)), backend=backend).f
    np.testing.assert_array_equal(f(x), 2.0**39 * (x + x[::-1]))


@pytest.mark.parametrize(("compiles", "count"), [(False, 20_000), (True, 20)], ids=["calls", "recompilations"])
def test_repetition_keeps_no_objects(compiles, count, growth):
    x, f = np.ones(100, np.float32), tensorlang.compile(growth.in_function("v = v + 1\n")).f

    def blocks_after(numbers):
        for i in numbers:
            (tensorlang.compile(growth.in_function(f"v = v * {i}.5\n")).f if compiles else f)(x)
        gc.collect()
        return sys.getallocatedblocks()

    before = blocks_after(range(count, 2 * count))
    assert blocks_after(range(count)) - before < 200
