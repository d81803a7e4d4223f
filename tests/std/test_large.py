"""The forms that the library takes for large inputs: panels of a matrix, and groups of a long axis."""

import numpy as np
import pytest
from numpy import linalg as la
from std.library_table import Case, check, draw, on_both

import tensorlang


def regular(*shape):
    """Well conditioned, with a determinant near 1, and in need of pivoting at every step."""
    return la.qr(draw(*shape)).Q + draw(*shape, seed=1) / shape[-1]


def cases(n, order):
    a, b = regular(n, n), draw(n, 19)
    triangular = draw(n, n) / n + np.eye(n)
    return [
        Case("solve(a, b)", la.solve, [(a, b)], order),
        Case("determinant(a)", la.det, [a / abs(la.det(a)) ** (1 / n)], 0),
        Case("signAndLogDeterminant(a):sign", lambda a: la.slogdet(a)[0], [a, a[[1, 0, *range(2, n)]]], 0),
        Case("triangularSolve(a, b, false)", lambda a, b: la.solve(np.triu(a), b), [(triangular, b[:, 0])], order),
        Case("cholesky(a)", lambda a: la.cholesky((a + a.T) / 2), [triangular], order),
        Case("qrDecomposition(a):q", lambda a: la.qr(a).Q, [draw(n + 30, n) / 2], order),
        Case("qrDecomposition(a):r", lambda a: la.qr(a).R, [draw(n + 30, n) / 2], 0),
    ]


@pytest.mark.parametrize(
    ("n", "order", "backend"), [(17, 2, "reference"), (65, 2, "reference"), (275, 1, "reference"), (150, 0, "native")]
)
def test_panels(n, order, backend):
    check(cases(n, order), backend)


@on_both
def test_a_determinant_whose_first_pivots_alone_underflow(backend):
    determinant = tensorlang.compile("f = determinant", backend=backend).f
    for a in regular(200, 200), np.diag([1e-20] * 3 + [-1e20] * 3), np.diag([1e30] * 8 + [0]), np.diag([1e30] * 5):
        with np.errstate(over="ignore"):
            expected = np.float32(la.det(a))
        np.testing.assert_allclose(determinant(np.float32(a)), expected, rtol=1e-3)


def test_batches_of_panels():
    a = regular(2, 70, 70)
    peers = {
        "inverse(a)": la.inv,
        "determinant(a)": la.det,
        "cholesky(a @ a.swappingAxes())": lambda a: la.cholesky(a @ a.mT),
        "qrDecomposition(a):r": lambda a: la.qr(a).R,
    }
    check([Case(text, peer, [a], order=0) for text, peer in peers.items()], "reference")


def test_third_derivative_through_panels():
    a, b = regular(70, 70), draw(70, 16)
    text = "grad[grad[grad[func(t) { emit solve(t * a, b).sum() }]]](float64(2))"
    check([Case(text, lambda a, b: -6 / 2**4 * la.solve(a, b).sum(), [(a, b)], order=0)], "reference")


def test_singular_matrices():
    module = tensorlang.compile(
        """func f(a) {
          emit slope = grad[determinant](a)
          emit logAbs = logDeterminant(a)
          emit solved = solve(a, a[0] + 1)
          emit root = cholesky(a)
          emit product = qrDecomposition(a):q @ qrDecomposition(a):r
        }""",
        backend="reference",
    )
    whole = regular(70, 70)
    a = whole * (np.arange(70) != 3)
    r = module.f(a)
    cofactors = la.det(whole) * la.inv(whole).T * (np.arange(70) == 3)
    np.testing.assert_allclose(r["slope"], cofactors, atol=1e-10)
    np.testing.assert_allclose(r["product"], a, atol=1e-12)
    assert float(r["logAbs"]) == -np.inf
    assert not np.isfinite(r["solved"]).all()
    assert np.isnan(r["root"]).any()


def spectra(n):
    """Matrices whose values are spread out, clustered, repeated or zero."""
    q, beside = la.qr(draw(n, n)).Q, np.eye(n, k=1) + np.eye(n, k=-1)
    yield from (q * values @ q.T for values in (np.logspace(0, -20, n), np.arange(n) % 2 - 0.5, np.arange(n) < 3))
    yield from (draw(n, n), np.ones((n, n)), np.zeros((n, n)), beside, beside + np.diag(abs(np.arange(n) - n // 2)))


@pytest.mark.parametrize(
    ("n", "dtype", "backend"), [(17, "float64", "reference"), (70, "float32", "native"), (131, "float64", "native")]
)
def test_values_and_vectors(n, dtype, backend):
    module = tensorlang.compile("e = symmetricEigen\ns = singularValueDecomposition", backend=backend)

    def close(found, expected, scale=1):
        np.testing.assert_allclose(found, expected, rtol=0, atol=10 * n**0.5 * np.finfo(dtype).eps * scale)

    for a in spectra(n):
        a, tall = (x.astype(dtype).astype(float) for x in (a + a.T, np.vstack([a, a[:9]])))
        values, vectors = (np.asarray(x, float) for x in module.e(a.astype(dtype)).values())
        close(values, la.eigvalsh(a), la.norm(a, 2))
        close(vectors * values @ vectors.T, a, la.norm(a, 2))
        u, s, v = (np.asarray(x, float) for x in module.s(tall.astype(dtype)).values())
        close(s, la.svdvals(tall), la.norm(tall, 2))
        close(u * s @ v.T, tall, la.norm(tall, 2))
        for basis in vectors, u, v:
            close(basis.T @ basis, np.eye(n))


def test_spectra_in_batches_and_under_derivatives():
    a = draw(2, 20, 20)
    rows = [
        Case("symmetricEigen(a):values", lambda a: la.eigvalsh((a + a.mT) / 2), [a], order=1),
        Case("pseudoInverse(a)", la.pinv, [draw(18, 30)], order=1),
        Case("matrixRank(a)", lambda a: np.int32(la.matrix_rank(a)), [a[..., :7] @ a[..., :7, :], 0 * a], order=0),
        Case("singularValueDecomposition(a):s", lambda a: np.full(20, np.nan), [a[0] * np.inf], order=0),
    ]
    check(rows, "reference")


@on_both
def test_top_of_a_long_axis(backend):
    ties = np.round(draw(3, 1001) * 9)
    ties[1, [5, 700, 1000]] = np.nan
    ties[2, 2:] = -np.inf

    def first(k, axis):
        def peer(a):
            return np.int32(np.lexsort((-np.nan_to_num(a, nan=1e9),), axis).take(range(k), axis))

        return peer

    rows = [Case(f"a.topK({k}):indices", first(k, -1), [ties, np.int32(ties[0])], order=0) for k in (3, 20)]
    check([*rows, Case("a.topK(2, 0):indices", first(2, 0), [draw(9000, 2)], order=0)], backend)
