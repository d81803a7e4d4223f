"""Each target's code gives the reference's results. `TENSORLANG_TEST_SEEDS=N` tries more random programs."""

import os
import re
from collections import Counter
from functools import partial

import numpy as np
import pytest
from backends.native.maths.kernels import assert_same
from backends.native.maths.test_functions import FUNCTIONS, reference, samples, ulps
from backends.native.maths.test_operations import APPROXIMATE, CASTS, cases_of, casts, edges
from backends.native.shipping.machines import need_target, results
from ir_helpers import program_of
from random_programs import assert_close, outcome, random_program

from tensorlang.backends import Options, compile_program
from tensorlang.backends.entries import Entry
from tensorlang.backends.native.runtime import assembly
from tensorlang.backends.native.shipping.files import ship
from tensorlang.backends.native.shipping.library import Library
from tensorlang.backends.native.shipping.platforms import choose
from tensorlang.ir import TensorType
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.effects import start
from tensorlang.ir.ops.products import dot
from tensorlang.ir.types import float32, float64, type_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def entry(program):
    return Entry(program, *([f"{side}{i}" for i in range(len(nodes))] for side, nodes in sides(program)))


def sides(program):
    return ("x", program.inputs), ("y", program.outputs)


def shipped_results(target, folder, cases, calls=1):
    """The outputs of each (program, inputs), from one library that has them all."""
    named = {f"Case{number}": case for number, case in enumerate(cases)}
    ship({name: entry(program) for name, (program, _) in named.items()}, folder, "model", target)
    plan = [(name, inputs, [y.type for y in program.outputs]) for name, (program, inputs) in named.items()]
    found = results(target, folder, plan * calls)
    return [[y for outputs in found[number :: len(plan)] for y in outputs] for number in range(len(plan))]


def test_random_programs(target, tmp_path):
    count = int(os.environ.get("TENSORLANG_TEST_SEEDS", "40" if target in ("linux-aarch64", "wasm32") else "12"))
    cases = {seed: case for seed in range(count) if (case := random_program(seed))[0].effects is start()}
    for seed, found in zip(cases, shipped_results(target, tmp_path, cases.values(), calls=2), strict=True):
        print("seed", seed)
        assert_close(found, outcome(seed, "reference")[: len(found)])  # the second call's depend on the variables


@pytest.mark.parametrize("target", ["linux-aarch64", "wasm32"])
def test_the_vector_maths_is_within_four_ulp(target, tmp_path):
    need_target(target)
    kinds = [(op, dtype) for op in FUNCTIONS for dtype in (float32, float64)]
    cases = [(program_of(e.ELEMENTWISE[kind[0]], *map(type_of, samples(*kind))), samples(*kind)) for kind in kinds]
    for kind, (found,) in zip(kinds, shipped_results(target, tmp_path, cases), strict=True):
        assert ulps(found, *reference(*kind)).max() <= 4, kind


@pytest.mark.parametrize("target", ["linux-aarch64", "wasm32"])
def test_exact_operations_on_the_edges_of_every_type(target, tmp_path):
    need_target(target)
    kinds = cases_of(e.ELEMENTWISE.keys() - APPROXIMATE - CASTS, 1) + [x for x in casts(1) if x.op == "convert"]
    cases = []
    for kind in kinds:
        operands = [grid.ravel() for grid in np.meshgrid(*map(edges, kind.takes))]
        function = partial(e.ELEMENTWISE[kind.op], **({"dtype": kind.to} if kind.to else {}))
        cases.append((program_of(function, *map(type_of, operands)), operands))
    for kind, (program, operands), (found,) in zip(kinds, cases, shipped_results(target, tmp_path, cases), strict=True):
        (expected,) = compile_program(program, Options("reference"))(*operands)
        assert_same(found, expected, kind, operands, signed_zeros=kind.op not in ("max", "min"))


def hottest_loop(target, function, *shapes):
    """The text of the loop with most products, and how often each instruction is in it."""
    program = program_of(function, *(TensorType(float32, shape) for shape in shapes))
    text = assembly(Library({"F": entry(program)}, "model", choose(target)[1], 1).module)
    blocks = [re.split(r"\n\t(?:b\.\w+|br_if|cbn?z)\b", block)[0] for block in re.split(r"(?m)^\.LBB\w+:", text)]
    loop = max(blocks, key=lambda block: len(re.findall(r"fmla|f32x4\.mul", block)))
    return loop, Counter(line.split()[0] for line in loop.splitlines() if line.strip())


def product(a, b):
    return dot(a, b, ((0, 1), (1, 2), (0, 2)))


def functions(x):
    return e.add(e.exp(x), e.tanh(x))


def test_neon_code_is_all_vectors_and_never_spills():
    for loop, counts in (
        hottest_loop("linux-aarch64", product, (240, 256), (256, 240)),
        hottest_loop("linux-aarch64", functions, (1024,)),
    ):
        assert counts["fmla"] >= 12
        assert not re.search(r"\[sp|\bbl\b|\bf(add|mul|madd|div)\s+s\d", loop)


def test_wasm_code_is_all_vectors_and_a_tile_fits_sixteen_registers():
    loop, counts = hottest_loop("wasm32", product, (240, 256), (256, 240))
    assert 8 <= counts["f32x4.add"] <= 16 - 2 - counts["v128.load"]
    other, counts = hottest_loop("wasm32", functions, (1024,))
    assert counts["f32x4.mul"] >= 12
    assert not re.search(r"\bf32\.|_lane|\bcall\b", loop + other)
