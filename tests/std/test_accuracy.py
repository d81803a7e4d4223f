"""Accuracy over the whole range, special values, half precision, and hard matrices."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from numpy import linalg as la
from std.library_table import Case, check, draw, on_both

import tensorlang

UNARY = ["tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "log2", "log10", "sign"]
BINARY = ["hypot", "copySign", "nextAfter"]
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]


def compiled(expressions, backend):
    body = "\n".join(f"emit y{i} = {text}" for i, text in enumerate(expressions))
    module = tensorlang.compile(f"func f(a, b) {{\n{body}\n}}", backend=backend)
    return lambda a, b: [np.asarray(y) for y in module.f.named_outputs(a, b).values()]


def whole_range(dtype):
    info, rng = ml_dtypes.finfo(dtype), np.random.default_rng(0)
    edge, near = np.log(float(info.max)), 2.0 ** rng.uniform(-info.nmant, 0, 500)
    special = [0, 1, np.inf, np.nan, float(info.max), float(info.smallest_subnormal), edge + 0.5, edge + 1]
    spread = 2.0 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 1, 2000)
    sizes = np.concatenate([special, spread, 1 + near, 1 - near, rng.uniform(0, 30, 1000), rng.uniform(0, edge, 500)])
    return np.concatenate([sizes, -sizes]).astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@on_both
def test_within_4_ulp_with_the_right_special_values(dtype, backend):
    a = whole_range(dtype)
    b = np.concatenate([np.roll(a[:8], 1), a[8:4000], np.random.default_rng(1).permutation(a)[4000:]])
    results = compiled([f"{name}(a)" for name in UNARY] + [f"{name}(a, b)" for name in BINARY], backend)(a, b)
    with np.errstate(all="ignore"):
        wide = [x.astype(np.float64).astype(np.longdouble) for x in (a, b)]
        for name, found in zip(UNARY + BINARY, results):
            exact = getattr(np, name.lower())(*((a, b) if name == "nextAfter" else wide[: 1 + (name in BINARY)]))
            wanted = exact.astype(np.float64).astype(dtype)
            assert found.dtype == dtype, name
            numbers = ~np.isnan(wanted)
            assert np.array_equal(np.isnan(found), ~numbers), name
            assert np.array_equal(np.signbit(found[numbers]), np.signbit(wanted[numbers])), name
            bits = [x[numbers].view(f"i{a.itemsize}").astype(np.int64) for x in (found, wanted)]
            assert abs(bits[0] - bits[1]).max() <= (0 if name in ("sign", "copySign", "nextAfter") else 4), name


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@on_both
def test_logarithms_of_powers_are_whole(dtype, backend):
    info = np.finfo(dtype)
    decades = int(np.log10(info.max))
    twos, tens = np.arange(info.minexp - info.nmant, info.maxexp), np.arange(-decades + 1, decades + 1)
    found = compiled(["log2(a)", "log10(b)"], backend)(dtype(2.0**twos), dtype([float(f"1e{k}") for k in tens]))
    assert np.array_equal(found[0], twos)
    assert np.array_equal(found[1], tens)


@on_both
def test_gradients_at_extremes(backend):
    x = np.float32([0, 1e-30, 1e-3, 30, 88.9, 1e25, -1e25])
    wide = x.astype(float)
    with np.errstate(all="ignore"):
        slopes = {
            "sinh(x)": np.cosh(wide),
            "cosh(x)": np.sinh(wide),
            "asinh(x)": 1 / np.hypot(wide, 1),
            "atan(x)": 1 / (1 + wide**2),
            "hypot(x, x)": np.sign(wide) * 2**0.5,
            "logAddExp(x, 0)": 1 / (1 + np.exp(-wide)),
            "logAddExp(x, -inf)": np.ones(7),
            "x.expanded(at: 1).norm(squeezingAxes: 1)": np.sign(wide),
        }
        results = compiled([f"grad[func(x) {{ emit {text}.sum() }}](a)" for text in slopes], backend)(x, x)
        for (text, wanted), found in zip(slopes.items(), results):
            np.testing.assert_allclose(found, np.float32(wanted), rtol=1e-5, err_msg=text)


@pytest.mark.parametrize("dtype", FLOATS[2:])
@on_both
def test_lengths_and_their_gradients_at_every_scale(dtype, backend):
    info = np.finfo(dtype)
    scales = 2.0 ** np.arange(info.minexp, info.maxexp - 3)
    x, lengths = dtype(np.outer(scales, [3, 4])), ["hypot(a[.., 0], a[.., 1])", "a.norm(squeezingAxes: 1)"]
    found = compiled([*lengths, *(f"grad[func(a) {{ emit {text}.sum() }}](a)" for text in lengths)], backend)(x, x)
    np.testing.assert_allclose(found[:2], [5 * scales] * 2, rtol=4 * info.eps)
    np.testing.assert_allclose(found[2:], np.broadcast_to([0.6, 0.8], (2, *x.shape)), rtol=4 * info.eps)


@on_both
def test_weak_inputs_give_weak_results(backend):
    cases = [Case(f"a * {name}(1)", getattr(np, name), [np.float64(1)], order=0) for name in UNARY]
    cases.append(Case("a * shiftRight(shiftLeft(3, 50), 10)", lambda a: a * (3 << 40), [np.int64(1)]))
    check([*cases, Case("a * hypot([1, 2], 1)", lambda a: np.hypot([1, 2], a), [np.float64(1)], order=0)], backend)


@pytest.mark.parametrize("dtype", FLOATS[:2])
@on_both
def test_half_precision_accumulates_in_float32(dtype, backend):
    ones = np.ones(4096, dtype)
    totals = ["a.sum()", "a.cumulativeSum()[-1]", "vectorDot(a, a)", "tensorDot(a, a, 1)", "(a * 256).norm() / 4"]
    totals += ["a[..1].adding(a[1..], at: zeros(<4095>, int32))[0]", "(a * 4096).mean()"]
    totals += ["(a * 4096 * (1 - range(4096) % 2 * 2)).standardDeviation()"]
    check([Case(text, lambda a: dtype(4096), [ones]) for text in totals], backend)


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int16, np.uint64, np.float16, ml_dtypes.bfloat16])
@on_both
def test_rearranging_keeps_every_element_type(dtype, backend):
    x = np.array([[3, 0, 1], [1, 2, 0]]).astype(dtype)
    peers = {
        "pad(a, 1)": lambda a: np.pad(a, 1),
        "a.upperTriangle().tiled(2).rolled(1)": lambda a: np.roll(np.tile(np.triu(a), 2), 1, 0),
        "diagonalMatrix(a.diagonal())": lambda a: np.diag(np.diag(a)),
        "a.sorted(descending: true)": lambda a: np.sort(a)[:, ::-1],
        "a.unique(2):values": lambda a: np.unique(a)[:2],
        "a.nonzero(4)": lambda a: np.int32(np.argwhere(a)),
        "isIn(a, a[0])": lambda a: np.isin(a, a[0]),
    }
    check([Case(text, peer, [x]) for text, peer in peers.items()], backend)


@pytest.mark.parametrize(("dtype", "result"), [(np.int8, np.float32), (np.float16, np.float16)])
@on_both
def test_linear_algebra_rounds_once(dtype, result, backend):
    peers = {"inverse(a)": la.inv, "cholesky(a)": la.cholesky, "qrDecomposition(a):r": lambda a: la.qr(a).R}
    x = np.array([[4, 1], [1, 3]], dtype)
    check([Case(text, lambda a, f=f: result(f(a.astype(float))), [x]) for text, f in peers.items()], backend)


@on_both
def test_decompositions_of_hard_matrices(backend):
    low_rank = draw(24, 3) @ draw(3, 24)
    hilbert = 1 / (np.arange(24) + np.arange(1, 25)[:, None])
    a = np.float32([draw(24, 24), low_rank, hilbert, np.ones((24, 24)), 0 * hilbert, 1e30 * low_rank, 1e-30 * hilbert])
    module = tensorlang.compile(
        "func f(a) { emit singularValueDecomposition(a); emit qrDecomposition(a); emit symmetricEigen(a) }",
        backend=backend,
    )
    (u, s, v), (q, r), (w, e) = ([np.asarray(y, float) for y in part.values()] for part in module.f(a).values())
    scale = abs(a).max((1, 2), keepdims=True).astype(float) + 1e-99
    for product, wanted in [(u * s[:, None] @ v.mT, a), (q @ r, a), (e * w[:, None] @ e.mT, (a + a.mT) / 2)]:
        assert abs((product - wanted) / scale).max() < 1e-4
    for basis in (u, v, q, e):
        assert abs(basis.mT @ basis - np.eye(24)).max() < 1e-4


@on_both
def test_high_orders_under_vmap(backend):
    """Past the closed forms, the loops themselves are differentiated. Each function here is a power of `t`."""
    prelude = """
    func third[f](ts) { emit vmap[grad[grad[grad[f]]]](ts) }
    func m(t) { emit t * [[4, 1], [1, 3]] }
    """
    peers = {
        "solve(m(t), [5, 4])[0]": lambda t: -6 / t**4,
        "cholesky(m(t))[0, 0]": lambda t: 0.75 / t**2.5,
        "logDeterminant(m(t))": lambda t: 4 / t**3,
        "qrDecomposition(m(t ** 3)):r[0, 0]": lambda t: -6 * 17**0.5 + 0 * t,
    }
    ts = [np.array([0.5, 2.0])]
    check([Case(f"third[func(t) {{ emit {text} }}](a)", f, ts, order=0) for text, f in peers.items()], backend, prelude)


@on_both
def test_large_matrices(backend):
    a = draw(67, 67)
    cases = [Case("solve(a, a[0])", lambda a: la.solve(a, a[0]), [a + 9 * np.eye(67)])]
    cases += [Case("cholesky(a @ a.transposed())", lambda a: la.cholesky(a @ a.T), [a[:35]])]
    check([*cases, Case("qrDecomposition(a):q", lambda a: la.qr(a).Q, [a[:, :35]])], backend)


@pytest.mark.parametrize(
    "text", ["cholesky(a)", "solve(a, a * a)", "triangularSolve(a, a * a)", "qrDecomposition(a):r", "logDeterminant(a)"]
)
def test_gradients_keep_no_matrix_for_each_row(text):
    a = draw(200, 200) + 99 * np.eye(200)
    run = compiled([f"grad[func(a) {{ emit {text}.sum() }}](a)"], "reference")
    run(a, a)
    tracemalloc.start()
    (gradient,) = run(a, a)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(gradient).all()
    assert peak < 60 * a.nbytes
