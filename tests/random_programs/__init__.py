"""Seeded random programs over all primitives and element types, for comparing back ends.

They are tame: floats are kept small and away from poles, and an operation with a jump (a comparison, a rounding,
a sort) sees only values that every back end must compute to the same bits.
`scenarios`, `large` and `smooth` hold the further families that `tools/fuzz.py` runs.
"""

import numpy as np

from random_programs.builder import Builder
from random_programs.choices import TOLERANCES
from tensorlang.backends import Options, compile_program


def random_program(seed):
    """A program, whose variables hold their first values, and inputs for it."""
    return Builder(seed).program()


def outcome(seed, backend, calls=2):
    """The outputs of some calls of a random program, then the values of its variables."""
    program, inputs = random_program(seed)
    executable = compile_program(program, Options(backend))
    return [*(output for _ in range(calls) for output in executable(*inputs)), *(w.storage for w in program.reads)]


def assert_close(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if tolerance := TOLERANCES.get(b.dtype.name):
            np.testing.assert_allclose(a.astype(np.float64), b.astype(np.float64), tolerance, tolerance)
        else:
            np.testing.assert_array_equal(a, b)
