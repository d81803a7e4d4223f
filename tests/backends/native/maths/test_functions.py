"""The accuracy of exp and its kin, their special cases, and their sameness at every lane count."""

import math
from functools import cache

import ml_dtypes
import mpmath
import numpy as np
import pytest
from backends.native.maths.kernels import CPUS, Case, Kernels, assert_same

from tensorlang.ir.ops.elementwise import ELEMENTWISE
from tensorlang.ir.types import bfloat16, float16, float32, float64

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

UNARY = ("exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "sigmoid", "erf")
FUNCTIONS = (*UNARY, "atan2", "pow")
LANES = {"native": (8, 1, 2, 4, 16, 64), "haswell": (8, 1), "x86-64": (8, 1)}
PRECISE = {"sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)), "pow": mpmath.power}


@cache
def kernels_for(cpu):
    return Kernels(cpu, [Case(op, d, lanes) for op in FUNCTIONS for d in (float32, float64) for lanes in LANES[cpu]])


def specials(dtype):
    info = np.finfo(dtype.numpy)
    sizes = np.array([0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, 1e9, info.max, np.inf, np.nan], dtype.numpy)
    return np.concatenate([sizes, -sizes])


@cache
def samples(op, dtype):
    """Operands from the whole range, from the everyday one, and from the places where `op` is hard."""
    random, info = np.random.default_rng(0), np.finfo(dtype.numpy)
    count = 20_000 if dtype is float32 else 250
    anywhere = np.frombuffer(random.bytes(count * dtype.bytes), dtype.numpy)
    everyday = random.normal(size=count) * 2 ** random.uniform(-6, 5, count)
    top, normal, bottom = (math.log(x) for x in (info.max, info.tiny, info.smallest_subnormal))
    exponents = random.uniform(bottom - 2, top + 2, count)
    if op in ("sin", "cos"):
        hard = np.append(np.rint(2 ** random.uniform(0, 50, count)), np.arange(count)) * (np.pi / 2)
        # The last two are the float32 and the float64 that are nearest to a multiple of pi / 2.
        hard = np.append(hard, [1e9, 1e300, 16367173 * 2.0**72, 6381956970095103 * 2.0**797])
    elif op in ("exp", "expm1", "sigmoid"):
        limits = np.outer([top, normal, bottom, bottom - math.log(2)], 1 + np.arange(-4, 5) * float(info.eps))
        hard = np.append(exponents, limits)
    else:
        hard = np.append(1 + everyday / 64, everyday / 64 - 1)
    x = np.concatenate([anywhere, everyday, hard]).astype(dtype.numpy)
    if op in UNARY:
        return [np.append(x, specials(dtype))]
    y = np.concatenate([anywhere[::-1], everyday[::-1], np.rint(hard * 9)])
    if op == "pow":  # results of every size
        x, y = np.append(x, abs(x)), np.append(y, np.resize(exponents, len(x)) / np.log(abs(x)))
    grids = np.meshgrid(specials(dtype), specials(dtype))
    return [np.append(a, grid).astype(dtype.numpy) for a, grid in zip((x, y), grids)]


@cache
def reference(op, dtype):
    """The answers in float64, and for float64 operands, what mpmath says that those lack."""
    operands = samples(op, dtype)
    rough = ELEMENTWISE[op].evaluate(*operands)
    lack = np.zeros_like(rough)
    if dtype is float64:
        function = PRECISE.get(op) or getattr(mpmath, op)
        with mpmath.workprec(90):
            for i in np.flatnonzero(np.isfinite([rough, *operands]).all(0) & np.all([rough, *operands], 0)):
                lack[i] = mpmath.re(function(*(mpmath.mpf(float(x[i])) for x in operands))) - float(rough[i])
    return rough, lack


def ulps(actual, exact, lack=0):
    """Infinity counts as the number after the greatest."""
    info = ml_dtypes.finfo(actual.dtype)
    top, actual = float(info.max), actual.astype(np.float64)
    unit = np.ldexp(float(info.eps), np.frexp(np.clip(abs(exact), float(info.tiny), top))[1] - 1)
    error = abs(np.clip(actual, -top, top) - np.clip(exact, -top, top) - lack) / unit
    error += np.isinf(actual) != (abs(exact) > top)
    return np.where(np.isnan(actual) & np.isnan(exact), 0, np.nan_to_num(error, nan=np.inf))


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", [float32, float64])
@pytest.mark.parametrize("op", FUNCTIONS)
class TestFunction:
    def test_is_within_four_ulp(self, op, dtype, cpu):
        operands = samples(op, dtype)
        errors = ulps(kernels_for(cpu)(Case(op, dtype, 8), *operands), *reference(op, dtype))
        assert errors.max() <= 4, [x[errors.argmax()] for x in operands]

    def test_is_exact_in_special_cases(self, op, dtype, cpu):
        case = Case(op, dtype, 8)
        operands = [grid.ravel() for grid in np.meshgrid(*[specials(dtype)] * len(case.takes))]
        expected = ELEMENTWISE[op].evaluate(*operands).astype(dtype.numpy)
        special = np.isnan(expected) | np.isin(abs(expected), [0, 1, np.inf])
        special |= np.isin(np.abs(operands), [0, np.inf]).any(0)
        operands = [x[special] for x in operands]
        assert_same(kernels_for(cpu)(case, *operands), expected[special], case, operands)

    def test_is_the_same_in_any_company(self, op, dtype, cpu):
        operands = samples(op, dtype)
        first = kernels_for(cpu)(Case(op, dtype, 8), *operands)
        order = np.random.default_rng(1).permutation(len(first))
        shuffled = [x[order] for x in operands]
        for lanes in LANES[cpu]:
            case = Case(op, dtype, lanes)
            assert_same(kernels_for(cpu)(case, *shuffled), first[order], case, shuffled)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", [float32, float64])
def test_bounded_functions_reach_one_and_never_pass_it(cpu, dtype):
    # In float32, this is every number whose sine is within 16 ulp of 1.
    peak = np.pi / 2 + np.linspace(-1, 1, 40_001) * 4 * math.sqrt(np.finfo(dtype.numpy).eps)
    rising = np.linspace(3, 50, 20_001)
    turns = np.add.outer(np.arange(-8, 9) * np.pi, peak).ravel()
    for op, x in [("sin", turns), ("cos", turns - np.pi / 2), ("tanh", rising), ("sigmoid", rising), ("erf", rising)]:
        assert abs(kernels_for(cpu)(Case(op, dtype, 8), x.astype(dtype.numpy))).max() == 1, op
    assert kernels_for(cpu)(Case("sin", dtype, 8), np.array([np.pi / 2], dtype.numpy)) == 1


@pytest.mark.parametrize("half", [float16, bfloat16])
def test_half_results_are_all_but_correctly_rounded(half):
    cases = [Case(op, half, 16) for op in FUNCTIONS]
    kernels = Kernels("native", cases)
    every = np.arange(1 << 16, dtype=np.uint16).view(half.numpy)
    for case in cases:
        operands = [every, np.random.default_rng(0).permutation(every)][: len(case.takes)]
        exact = ELEMENTWISE[case.op].evaluate(*operands)
        actual = kernels(case, *operands)
        assert (ulps(actual, exact)[actual != exact.astype(half.numpy)] < 0.501).all(), case
