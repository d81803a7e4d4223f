"""On random programs, the two modes of differentiation agree, and `vmap` agrees with a loop."""

import numpy as np
import pytest
from ir_helpers import jvp, listed, run, vjp, vmap
from random_programs import TOLERANCES, assert_close, random_program

from tensorlang.ir import constant, substitute, walk
from tensorlang.ir.graph import nested
from tensorlang.ir.ops.effects import HOST_CALL
from tensorlang.ir.ops.elementwise import ELEMENTWISE

SEEDS = range(100)


def as_function(seed):
    """A random program's outputs as a function of its inputs and variables, and values for those."""
    program, inputs = random_program(seed)
    params = [*program.inputs, *program.reads.values()]
    outputs = [x for x in (*program.outputs, *program.writes.values()) if not any(a.op is HOST_CALL for a in x.args)]
    return lambda *args: substitute(outputs, dict(zip(params, args))), [*inputs, *(w.storage for w in program.reads)]


def noise(arrays, seed):
    rng = np.random.default_rng(seed)
    return [np.array(rng.uniform(-1, 1, x.shape)).astype(x.dtype) for x in arrays]


def products(these, those):
    floats = [(a, b) for a, b in zip(these, those, strict=True) if a.dtype.name in TOLERANCES]
    return np.concatenate([[0], *((a.astype(np.float64) * b.astype(np.float64)).ravel() for a, b in floats)])


@pytest.mark.parametrize("seed", SEEDS)
def test_reverse_mode_is_the_transpose_of_forward_mode(seed):
    function, arrays = as_function(seed)
    tangents, cotangents = noise(arrays, 1), noise(listed(run(function, *arrays)), 2)
    pushed = run(lambda *args: jvp(function, args, list(map(constant, tangents)))[1], *arrays)
    pulled = run(lambda *args: vjp(function, args, list(map(constant, cotangents)))[1], *arrays)
    left, right = products(listed(pushed), cotangents), products(listed(pulled), tangents)
    used = {type.dtype.name for node in nested(walk(random_program(seed)[0].roots)) for type in node.types}
    tolerance = max(TOLERANCES.get(name, 0) for name in used)
    assert abs(left.sum() - right.sum()) <= tolerance * (np.linalg.norm(left) + np.linalg.norm(right))


@pytest.mark.parametrize("seed", SEEDS)
def test_vmap_is_a_loop(seed):
    function, arrays = as_function(seed)
    lanes = [arrays, [np.array(x // 2 if x.dtype == np.int32 else np.flip(x)) for x in arrays]]
    expected = [np.stack(results) for results in zip(*(listed(run(function, *lane)) for lane in lanes))]
    assert_close(listed(run(vmap(function), *map(np.stack, zip(*lanes)))), expected)


def test_the_programs_use_every_element_wise_primitive():
    used = {node.op.name for seed in range(600) for node in nested(walk(random_program(seed)[0].roots))}
    assert ELEMENTWISE.keys() - used == {"stop_gradient"}
