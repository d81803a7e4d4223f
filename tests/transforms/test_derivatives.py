"""Every primitive's derivatives against finite differences, and the values chosen where there is no slope."""

import importlib
import pkgutil

import numpy as np
import pytest
from ir_helpers import cond, grad, jvp, listed, loop, program_of, run, summed, vjp, while_loop
from primitive_cases import CASES, MATMUL, inputs_of

from tensorlang.diagnostics import Origin, Source, Span
from tensorlang.ir import Op, TensorType, at, constant, ops, walk
from tensorlang.ir.graph import nested
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.products import dot
from tensorlang.ir.ops.reductions import cumulate, reduce
from tensorlang.ir.sizes import named_size
from tensorlang.ir.types import float32, float64, type_of

STEP = 1e-6


def scalar_case(name):
    """A scalar function of the case's float inputs, curved so that linear primitives have second derivatives."""
    arrays = inputs_of(name)

    def function(*floats):
        given = iter(floats)
        args = [next(given) if x.dtype == np.float64 else constant(x) for x in arrays]
        result = constant(0.0)
        for index, y in enumerate(listed(CASES[name][0](*args))):
            weights = np.random.default_rng(index).uniform(0.1, 0.5, y.shape)
            result = e.add(result, summed(e.sin(e.mul(y, constant(weights)))))
        return result

    return function, [x for x in arrays if x.dtype == np.float64]


def directions(arrays, seed):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=x.shape) for x in arrays]


def forward(function, along):
    return lambda *args: jvp(function, args, [constant(d) for d in along])[1][0]


def reverse(function, along):
    def slope(*args):
        terms = [summed(e.mul(g, constant(d))) for g, d in zip(grad(function)(*args), along)]
        return e.add(terms[0], sum_of(terms[1:]))

    return slope


def sum_of(terms):
    return e.add(terms[0], sum_of(terms[1:])) if terms else constant(0.0)


def assert_slopes(function, arrays, seed):
    along = directions(arrays, seed)
    above, below = (run(function, *(x + sign * STEP * d for x, d in zip(arrays, along))) for sign in (1, -1))
    for mode in (forward, reverse):
        assert run(mode(function, along), *arrays) == pytest.approx((above - below) / (2 * STEP), rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("name", CASES)
def test_first_derivative(name):
    assert_slopes(*scalar_case(name), seed=1)


@pytest.mark.parametrize("mode", [forward, reverse])
@pytest.mark.parametrize("name", CASES)
def test_second_derivative(name, mode):
    function, arrays = scalar_case(name)
    assert_slopes(mode(function, directions(arrays, 2)), arrays, seed=3)


def test_the_table_covers_every_primitive_with_a_derivative():
    modules = [importlib.import_module(f"{ops.__name__}.{found.name}") for found in pkgutil.iter_modules(ops.__path__)]
    primitives = {value for module in modules for value in vars(module).values() if isinstance(value, Op)}
    used = set()
    for name, (function, *_) in CASES.items():
        used |= {node.op for node in nested(walk(program_of(function, *map(type_of, inputs_of(name))).roots))}
    assert {op.name for op in primitives - used} <= {
        *("and", "or", "xor", "not", "shift_left", "shift_right", "not_equal", "bitcast", "stop_gradient"),
        *("iota", "size", "random_bits", "host_call"),
    }
    assert not any(op.derivative for op in primitives - used)


def slope(function, x):
    return run(grad(lambda x: summed(listed(function(x))[0])), np.array(x, np.float64)).tolist()


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (e.abs_, [-2, 0, 3], [-1, 0, 1]),
        (lambda x: e.maximum(x, 1), [0, 1, 2], [0, 0.5, 1]),
        (lambda x: e.minimum(x, x), [3], [1]),
        (lambda x: reduce(x, "max", [0]), [3, 1, 3, 3, 3], [0.25, 0, 0.25, 0.25, 0.25]),
        (lambda x: cumulate(x, "min"), [2, 2, 3, 1], [2, 1, 0, 1]),
        (lambda x: reduce(x, "mul", [0]), [2, 0, 3], [0, 6, 0]),
        (lambda x: reduce(x, "mul", [0]), [0, 0, 3], [0, 0, 0]),
        (lambda x: cumulate(x, "mul"), [2, 0, 3], [1, 8, 0]),
        (lambda x: e.pow_(x, 0), [0], [0]),
        (lambda x: e.pow_(0, x), [2], [0]),
        (lambda x: e.mul(x, e.stop_gradient(x)), [3], [3]),
        (lambda x: e.convert(e.mul(e.convert(x, float32), 3), float64), [1], [3]),
    ],
)
def test_slopes_at_corners(function, x, expected):
    assert slope(function, x) == expected


@pytest.mark.parametrize("second", [forward, reverse])
@pytest.mark.parametrize("first", [forward, reverse])
def test_what_is_not_selected_contributes_nothing(first, second):
    def function(x):
        return summed(e.select(e.less(0, x), e.mul(e.sqrt(x), e.log(x)), e.mul(x, x)))

    ones, x = [np.ones(2)], np.array([-1.0, 0.0])
    assert run(first(function, ones), x) == -2
    assert run(second(first(function, ones), ones), x) == 4


def test_a_zero_gradient_wins_in_a_product_of_matrices():
    x = np.array([[np.nan, np.inf], [1.0, 2.0]])
    found = run(
        lambda w: vjp(lambda w: dot(constant(x), w, MATMUL), [w], [constant([[0.0], [3.0]])])[1], [[1.0], [1.0]]
    )
    assert found.tolist() == [[3], [6]]


def test_a_zero_gradient_still_has_a_derivative():
    # The first derivative's factor sin(x) is zero here, but its slope is not.
    assert slope(grad(lambda x: e.exp(e.cos(x))), 0) == pytest.approx(-np.e)
    assert slope(grad(lambda x: e.mul(y := e.sin(x), y)), 0) == 2


@pytest.mark.parametrize("count", [-1, 0, 1, 2, 3, 7, 8, 9, 33])
def test_a_run_time_count(count):
    found = run(grad(lambda x, n: loop(n, lambda i, y: e.mul(y, x), x)[0]), 1.1, np.int32(count))[0]
    assert found == pytest.approx((max(count, 0) + 1) * 1.1 ** max(count, 0))


def test_an_inner_derivative_does_not_confuse_its_input_with_a_captured_one():
    def function(x):
        return e.mul(x, grad(lambda y: e.mul(e.add(x, y), y))(x)[0])  # x * 3x

    assert run(grad(function), 2.0) == 12


def test_the_third_derivative_of_a_while():
    def cube(x):
        return while_loop(lambda y: e.less(y, 7), lambda y: e.mul(y, x), x)[0]

    assert run(grad(grad(grad(cube))), 2.0) == pytest.approx(6)


@pytest.mark.parametrize("name", ["div of repeats", "reduce mul", "cumulate max", "scatter", "dot", "recurrent loop"])
def test_named_sizes(name):
    n = named_size("n")
    types = [type_of(x) for x in inputs_of(name)]
    types = [TensorType(t.dtype, tuple(n if size == 2 else size for size in t.shape)) for t in types]
    program = program_of(grad(lambda *args: summed(listed(CASES[name][0](*args))[0])), *types)
    assert [output.type for output in program.outputs] == types


def test_derived_nodes_keep_their_source():
    origin = Origin(Span(Source("f.tl", "sin(x)"), 0, 6), "f")

    def function(x):
        with at(origin):
            return cond(e.less(x, 1), lambda: e.sin(x), lambda: x)

    nodes = nested(walk(program_of(grad(function), TensorType(float64)).outputs))
    (cosine,) = [node for node in nodes if node.op is e.cos]
    assert (cosine.origin.span, cosine.origin.derived, origin.derived) == (origin.span, True, False)


def test_a_deep_graph_needs_no_recursion():
    def function(x):
        for _ in range(50_000):
            x = e.add(x, 1)
        return cond(e.less(0, x), lambda: e.mul(x, x), lambda: x)

    assert run(grad(function), 1.0) == 100_002
