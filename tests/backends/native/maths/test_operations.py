"""Each exactly defined operation, on each element type, against its NumPy rule."""

import math
import re
from fractions import Fraction
from functools import cache

import ml_dtypes
import numpy as np
import pytest
from backends.native.maths.kernels import ARM, CPUS, Case, Kernels, assert_same, module_of, target_named

from tensorlang.backends.native.llvm import Target
from tensorlang.backends.native.runtime import assembly
from tensorlang.ir.ops.elementwise import ELEMENTWISE
from tensorlang.ir.types import DTYPES, bfloat16, boolean, float16, float32, float64, int8, int32, int64, uint32, uint64

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

APPROXIMATE = {"exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "sigmoid", "erf", "atan2", "pow"}
CASTS = {"convert", "bitcast"}
WIDTHS = [("native", 1), ("native", 16), ("haswell", 8), ("x86-64", 1), ("x86-64", 4)]


@cache
def edges(dtype):
    random = np.random.default_rng(0)
    if dtype is boolean:
        return np.array([False, True])
    junk = np.frombuffer(random.bytes(24 * dtype.bytes), dtype.numpy)
    if dtype.is_integer:
        least, greatest = dtype.limits
        numbers = [0, 1, 2, 3, 7, 8, 31, 64, 100, -1, -2, -3, -7, least, least + 1, greatest - 1, greatest, 2**24 + 1]
        return np.concatenate([np.array([n for n in numbers if least <= n <= greatest], dtype.numpy), junk])
    info = ml_dtypes.finfo(dtype.numpy)
    sizes = [0, 0.1, 0.3, 0.5, 1, 1.5, 2.5, 3, 127.5, 128, 255.9, 256, 32768, 65519, 65520, 2**23 - 0.5, 2**52 - 0.5]
    sizes += [2.0**31 - 1, 2.0**31, 2.0**32, 2.0**63, 2.0**64, math.inf, math.nan, 0.5 - float(info.eps) / 4]
    sizes += [float(x) for x in (info.max, info.tiny, info.smallest_subnormal)]
    return np.concatenate([np.array(sizes + [-float(x) for x in sizes]).astype(dtype.numpy), junk])


def cases_of(ops, lanes):
    return [Case(op, d, lanes) for op in sorted(ops) for d in DTYPES.values() if d.kind in ELEMENTWISE[op].kinds]


def casts(lanes):
    pairs = [(a, b) for a in DTYPES.values() for b in DTYPES.values() if a is not b]
    bitcasts = [Case("bitcast", a, lanes, b) for a, b in pairs if a.bytes == b.bytes and boolean not in (a, b)]
    return [Case("convert", a, lanes, b) for a, b in pairs] + bitcasts


def check(cpu, cases):
    kernels = Kernels(cpu, cases)
    for case in cases:
        operands = [grid.ravel() for grid in np.meshgrid(*map(edges, case.takes))]
        constants = [] if case.constant is None else [np.full_like(operands[0], case.constant)]
        attrs = {"dtype": case.to} if case.to else {}
        # Widening is exact, and spares the rule from knowing that a bfloat16 is a float.
        given = [x.astype(case.given.wide.numpy) for x in operands] if case.op == "convert" else operands
        expected = np.asarray(ELEMENTWISE[case.op].evaluate(*given, *constants, **attrs)).astype(case.gives.numpy)
        actual = kernels(case, *operands)
        if case.op == "bitcast":  # a half type's signalling NaN becomes quiet in a register
            actual, expected = (x[operands[0] == operands[0]] for x in (actual, expected))
        assert_same(actual, expected, case, operands, signed_zeros=case.op not in ("max", "min"))


@pytest.mark.parametrize(("cpu", "lanes"), WIDTHS)
def test_operations_follow_their_rules(cpu, lanes):
    check(cpu, cases_of(ELEMENTWISE.keys() - APPROXIMATE - CASTS, lanes))


@pytest.mark.parametrize(("cpu", "lanes"), WIDTHS)
def test_casts_follow_their_rules(cpu, lanes):
    check(cpu, casts(lanes))


@pytest.mark.parametrize("lanes", [2, 64])
def test_the_narrowest_and_widest_vectors(lanes):
    cases = cases_of({"mod", "max", "select"}, lanes) + casts(lanes)
    check("native", [case for case in cases if case.given in (int8, uint32, float16, float64)])


@pytest.mark.parametrize(("cpu", "lanes"), WIDTHS)
def test_constant_operands(cpu, lanes):
    signed = [(dtype, n) for dtype in (int8, int64) for n in (0, 1, 7, 8, -1, -3, -128)]
    divisors = [*signed, (uint32, 7), (uint32, 2**31), (uint32, 2**32 - 1), (float32, 0.1)]
    cases = [Case(op, dtype, lanes, constant=n) for op in ("floor_div", "mod") for dtype, n in divisors]
    check(cpu, cases + [Case(op, float32, lanes, constant=x) for op in ("max", "min") for x in (0, math.nan)])


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("half", [float16, bfloat16])
def test_every_half_survives_and_every_midpoint_rounds_once(cpu, half):
    widen, *narrow = cases = [Case("convert", a, 8, b) for a, b in [(half, float32), (float32, half), (float64, half)]]
    kernels = Kernels(cpu, cases)
    every = np.arange(1 << 16, dtype=np.uint16).view(half.numpy)
    assert_same(kernels(widen, every), every.astype(np.float32), widen, [every])
    ladder = every[: np.flatnonzero(np.isinf(every))[0] + 1]
    below, above, values = ladder[:-1], ladder[1:], ladder[:-1].astype(np.float64)
    steps = np.diff(values)
    even = np.where(below.view(np.uint16) & 1, above, below)
    for case in narrow:
        middle = (values + np.append(steps, steps[-1]) / 2).astype(case.given.numpy)
        for x, expected in [(np.nextafter(middle, 0), below), (middle, even), (np.nextafter(middle, np.inf), above)]:
            assert_same(kernels(case, x), expected, case, [x])
            assert_same(kernels(case, -x), -expected, case, [-x])


@pytest.mark.parametrize("dtype", [int32, uint32, int64, uint64])
def test_integers_round_once_to_bfloat16(dtype):
    numbers = [s * ((m << shift) + d) for s in (1, -1) for m in (257, 259) for shift in range(56) for d in (-1, 0, 1)]
    numbers = [n for n in numbers if dtype.limits[0] <= n <= dtype.limits[1]]
    units = [2 ** (n.bit_length() - 8) for n in numbers]
    case = Case("convert", dtype, 8, bfloat16)
    actual = Kernels("native", [case])(case, np.array(numbers, dtype.numpy))
    assert [int(float(x)) for x in actual] == [round(Fraction(n, unit)) * unit for n, unit in zip(numbers, units)]


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", [float32, float64])
def test_float_division_of_everyday_numbers(cpu, dtype):
    random = np.random.default_rng(1)
    b = random.normal(size=4096).astype(dtype.numpy)
    a = np.nextafter(b * random.integers(-9999, 9999, 4096).astype(dtype.numpy), random.permutation(b) * 9999)
    cases = [Case(op, dtype, 4) for op in ("floor_div", "mod")]
    kernels = Kernels(cpu, cases)
    for case, expected in zip(cases, np.divmod(a, b)):
        assert_same(kernels(case, a, b), expected, case, [a, b])


@pytest.mark.parametrize("target", [ARM, Target("x86_64-unknown-linux-gnu", "x86-64", frozenset({"sse2"}))])
def test_float_code_assembles_and_calls_no_library(target):
    cases = [case for case in cases_of(ELEMENTWISE.keys() - CASTS, 4) if case.given in (float16, float64)]
    cases += [case for case in casts(4) if {case.given, case.to} & {float16, bfloat16}]
    called = re.findall(r"^\s+(?:callq?|bl)\s+(\S+)", assembly(module_of(target, cases)), re.MULTILINE)
    assert called
    assert [name for name in called if not re.fullmatch(r"f\d+", name)] == []


def test_narrow_integers_are_divided_as_vectors():
    cases = [case for case in cases_of({"floor_div"}, 8) if case.given.is_integer and case.given.bytes < 8]
    text = assembly(module_of(target_named("haswell"), cases))
    assert set(re.findall(r"^\s+(\w*div\w*)", text, re.MULTILINE)) == {"vdivps", "vdivpd"}
