"""No choice of tiles, panels, chunks, threads or processor changes what a program means."""

from importlib import import_module

import numpy as np
import pytest
from random_programs import assert_close, outcome

import tensorlang
from tensorlang.backends import profile
from tensorlang.backends.native import compiler, runtime
from tensorlang.backends.native.loops.terms import Axis, Rewriter, weighted_sum
from tensorlang.backends.native.passes import groups, plans

# Limits so low that small programs take the paths that are meant for large ones.
LOWERED = {
    "legalize._LONGEST_RANKED_ROW": 3,
    "legalize._CHUNK_ELEMENTS": 8,
    "legalize._LONGEST_SERIAL_SUM": 4,
    "emit.products.DEEPEST_BLOCK": 3,
    "emit.products._FAR_BYTES": 16,
    "kept._SMALLEST": 4,
    "lower.primitives._FILLED_WHOLE": 2,
    "lower.products._UNKEPT_BYTES": 16,
    "lower.products._UNPACKED_SPAN_BYTES": 64,
    "lower.products._ROWS_THAT_REPAY_PACKING": 2,
    "passes.plans.CACHE_BYTES": 256,
    "passes.plans._CALL_CYCLES": 0,
    "passes.plans.FORK_CYCLES": 0,
    "passes.vectors._TRANSPOSED_POINTS": 16,
}

NETWORK = """
model = nn.Conv2D[inputs: 3, outputs: 24] -> nn.relu -> nn.Conv2D[inputs: 24, outputs: 17, strides: 2]
head = nn.Dense[inputs: 17, outputs: 70]
func loss(x) {
  h = model(x).reshaped(to: <x.shape[0], -1, 17>) -> head -> nn.layerNorm(., 1, 0)
  emit (nn.softmax(h @ h.transposed(permutation: {0, 2, 1})) @ h).squared().mean()
}
step = train.Adam[loss: loss, rate: 0.01]
"""


@pytest.mark.parametrize("seed", range(1000, 1090))
def test_random_programs_with_the_limits_lowered(seed, monkeypatch, tmp_path):
    for name, value in LOWERED.items():
        module, _, attribute = name.rpartition(".")
        monkeypatch.setattr(import_module(f"tensorlang.backends.native.{module}"), attribute, value)
    monkeypatch.setenv("TENSORLANG_CACHE", str(tmp_path))
    monkeypatch.setenv("TENSORLANG_THREADS", "3")
    if "avx2" in runtime.host_target().features:
        monkeypatch.setenv("TENSORLANG_CPU", ["native", "haswell", "x86-64"][seed % 3])
    assert_close(outcome(seed, "native"), outcome(seed, "reference"))


def trained(**options):
    module = tensorlang.compile(NETWORK, **options)
    x = np.random.default_rng(0).standard_normal((37, 19, 21, 3), np.float32)
    return [*(np.array(module.step(x)) for _ in range(2)), *(np.array(w) for w in module.variables.values())]


def test_every_thread_count_gives_the_same_bits():
    one = trained(threads=1)
    np.testing.assert_allclose(one[:2], trained(backend="reference")[:2], rtol=1e-4)
    for threads in (2, 5, 64):
        assert [x.tobytes() for x in trained(threads=threads)] == [x.tobytes() for x in one]


def test_a_zero_gradient_wins_inside_a_product():
    module = tensorlang.compile("g = grad[func(w, x) { emit where(x[.., 0..1] > 0, x @ w, 0).sum() }]")
    x = np.random.default_rng(1).uniform(1, 2, (50, 40)).astype(np.float32)
    x[7] = np.nan
    expected = np.delete(x, 7, 0).astype(np.float64).sum(0)[:, None].repeat(70, 1)
    np.testing.assert_allclose(module.g(np.ones((40, 70), np.float32), x), expected, rtol=1e-5)


def test_a_failed_call_leaves_no_later_update():
    module = tensorlang.compile('var w float32<500> = 1\nfunc f(x) {\n assert(x > 0, "no")\n w = w * 2 + x\n}')
    with pytest.raises(tensorlang.RunError):
        module.f(-1.0)
    assert (np.asarray(module.variables["w"]) == 1).all()


@pytest.mark.parametrize("other", ["v", "w.reversed(alongAxes: 0)", "y"])
def test_a_failed_branch_leaves_no_value_that_the_variable_never_had(other):
    module = tensorlang.compile(f"""var w int32<500> = range(500)
    var v int32<500> = 7
    func f(x) {{
      y = if x < 5 {{ w * 2 }} else {{ w }}
      kept = {other}
      w = if x < 4 {{ assert(x > 0, "no"); kept + x }} else {{ kept }}
    }}""")
    with pytest.raises(tensorlang.RunError):
        module.f(-1)
    np.testing.assert_array_equal(module.variables["w"], np.arange(500))


def test_memory_beyond_any_address_is_a_run_error():
    source = """func f(x) {
      emit (for i in 0..2000000000; h = x + ones(<2000000000, 16>) { emit h = sin(h); yield s = h }):s[7, 7]
    }"""
    with pytest.raises(tensorlang.RunError, match="out of memory"):
        tensorlang.compile(source).f(1.0)


def test_a_transpose_in_tiles_of_one_column(monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORLANG_CACHE", str(tmp_path))
    monkeypatch.setattr(plans, "_tile_sizes", lambda units, threads: [1])
    monkeypatch.setattr(groups, "FORK_CYCLES", 1e12)  # so that every stage joins the pipeline
    source = "func f(x, rows) { emit x.cumulativeSum(alongAxis: 0).updated(at: rows, to: 0)[1..].transposed() }"
    x, rows = np.arange(320, dtype=np.int32).reshape(40, 8), np.array([3, 9], np.int32)
    expected = x.cumsum(0)
    expected[rows] = 0
    np.testing.assert_array_equal(tensorlang.compile(source).f(x, rows), expected[1:].T)


def test_a_cached_program_is_not_compiled_and_keeps_its_own_data_and_lines(monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORLANG_CACHE", str(tmp_path))
    assert tensorlang.compile("func f(i) { emit [4, 5, 6][i] }").f(1) == 5
    monkeypatch.setattr(compiler, "build", None)
    other = tensorlang.compile("\n\nfunc f(i) { emit [7, 8, 9][i] }")
    assert other.f(1) == 8
    with pytest.raises(tensorlang.RunError) as error:
        other.f(3)
    assert error.value.frames[-1].line == 3


def test_the_profile_counts_a_products_arithmetic_on_its_line(monkeypatch):
    monkeypatch.setattr(profile, "_programs", [])
    module = tensorlang.compile("func f(x) {\n y = x @ x\n emit exp(y)\n}", profile=True)
    for _ in range(3):
        module.f(np.zeros((96, 96), np.float32))
    ((kernels, counts),) = profile._programs
    flops = sum(each * runs for (origin, each), (_, runs) in zip(kernels, counts) if origin.span.line == 2)
    assert flops == 3 * 2 * 96**3
    assert "<string>:2  y = x @ x" in profile.report()


def test_index_division_agrees_with_integers():
    random = np.random.default_rng(2)
    for _ in range(300):
        axes = [Axis(int(extent)) for extent in random.integers(1, 7, 3)]
        factors, offset = [int(f) for f in random.choice([-6, -1, 1, 2, 3, 4, 12], 3)], int(random.integers(-9, 30))
        a, b = (int(divisor) for divisor in random.integers(1, 13, 2))
        quotient = weighted_sum(zip((axis.index for axis in axes), factors), offset) // a // b
        for steps in np.ndindex(*(axis.extent for axis in axes)):
            value = Rewriter({axis: weighted_sum([], step) for axis, step in zip(axes, steps)}).index(quotient)
            assert (value.terms, value.offset) == ({}, (np.dot(factors, steps) + offset) // a // b)


@pytest.mark.parametrize("count", [1, 9, 700])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int64", "uint16"])
def test_sorts_are_stable_with_nan_last(dtype, count):
    values = [-np.inf, -3, -0.0, 0, 1e-7, 2, np.inf, np.nan, -np.nan] if "float" in dtype else [-128, -1, 0, 1, 127]
    x = np.random.default_rng(3).choice(values, (3, count)).astype(dtype)
    order = tensorlang.compile("func f(x) { emit x.argsort() }").f(x)
    np.testing.assert_array_equal(order, np.argsort(x, kind="stable"))


@pytest.mark.parametrize("k", [3, 16, 17])
def test_the_top_few_are_the_start_of_the_descending_order(k):
    x = np.random.default_rng(4).choice([-np.inf, -np.inf, -np.inf, 0, 2, np.nan], (40, 18)).astype(np.float32)
    found = tensorlang.compile(f"func f(x) {{ emit x.topK({k}):indices }}").f(x)
    np.testing.assert_array_equal(found, np.argsort(-np.where(np.isnan(x), np.inf, x), kind="stable")[:, :k])


def test_trying_one_thread_changes_no_result():
    f = tensorlang.compile("func f(x, w) { emit tanh(x @ w) }", threads=2).f
    x, w = np.random.default_rng(0).standard_normal((2, 128, 128), np.float32)
    np.testing.assert_allclose(f(x, w), np.tanh(x.astype(float) @ w), atol=1e-4)
    assert len({f(x, w).tobytes() for _ in range(2100)}) == 1
