"""The value and the derivatives of every function, method and property of the core library, against NumPy."""

import math

import numpy as np
import pytest
from numpy import linalg as la
from std.library_table import Case, check, draw, on_both, uncovered

SHAPES = [(0,), (1,), (3, 5)]
STACKS = [(0, 3), (1, 1), (3, 5)]
ANY = [draw(*shape) for shape in SHAPES]
UNIT = [x / 2.2 for x in ANY]
POSITIVE = [abs(x) + 1.1 for x in ANY]
PAIRS = [(draw(0), draw(1)), (draw(), draw(1)), (draw(3, 5), draw(5, seed=1))]
GRIDS = [draw(*shape) for shape in STACKS]
FULL = GRIDS[1:]
CUBE = [draw(2, 3, 5)]

SPECIAL = [np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -2.5]), np.zeros(0)]
BITS = [
    (np.int8([-128, -7, 0, 5, 127, -3]), np.int8([1, 8, 3, -1, 7, 100])),
    (np.uint16([65535, 9]), np.uint16([16, 2])),
]
REPEATS = [np.zeros(0, np.int32), np.int32([7]), np.int32([[3, 0, 3], [0, -1, 9]])]
SQUARE = [draw(0, 0), draw(0, 2, 2), draw(1, 1), draw(2, 5, 5)]
OBLONG = [draw(0, 2), draw(1, 1), draw(2, 3), draw(2, 5, 3)]
SYSTEMS = [(draw(0, 0), draw(0, 2)), (draw(1, 1), draw(1)), (draw(3, 3), draw(2, 3, 1)), (draw(2, 5, 5), draw(5, 3))]


def index(peer):
    return lambda *inputs: np.int32(peer(*inputs))


def symmetric(a):
    return (a + a.mT) / 2


def spelt(names, inputs, text="{}(a)"):
    """Cases for functions whose NumPy name is the same, or follows a colon."""
    pairs = [(word.split(":")[0], word.split(":")[-1]) for word in names.split()]
    return [Case(text.format(ours), getattr(np, theirs), inputs, order=2) for ours, theirs in pairs]


def reduction(name, peer, inputs=GRIDS, more=""):
    return [
        Case(f"a.{name}({more})", lambda a: peer(a), inputs[-1:]),
        Case(f"a.{name}(alongAxes: -1, {more})", lambda a: peer(a, axis=-1, keepdims=True), inputs),
        Case(f"a.{name}(squeezingAxes: {{0}}, {more})", lambda a: peer(a, axis=0), inputs[-1:]),
    ]


def positions(peer):
    return lambda a, **axes: np.int32(peer(a, **axes))


def padded(x, count, fill):
    return np.concatenate([x, np.full((count, *x.shape[1:]), fill, x.dtype)])[:count]


def added(a, b, c):
    result = a.copy()
    np.add.at(result, c, b)
    return result


TABLE = {
    "primitives": [
        *spelt("abs exp expm1 sin cos tanh floor ceil round trunc", ANY),
        *spelt("log log1p sqrt reciprocal", POSITIVE),
        *spelt("atan2 max:maximum min:minimum floorDiv:floor_divide", PAIRS, "{}(a, b)"),
        Case("erf(a)", np.vectorize(math.erf, [float]), ANY),
        Case("pow(abs(a), b)", lambda a, b: abs(a) ** b, PAIRS),
        Case("mean(a, b)", lambda a, b: (a + b) / 2, PAIRS),
        Case("where(a > b, a, b * b)", lambda a, b: np.where(a > b, a, b * b), PAIRS),
        Case("stopGradient(a)", lambda a: a, ANY, order=0),
        Case("clip(a, -1, 0.5) + clip(a, high: 0)", lambda a: np.clip(a, -1, 0.5) + np.minimum(a, 0), ANY),
        Case("a.squared()", np.square, ANY),
    ],
    "transcendental": [
        *spelt("tan atan sinh cosh asinh", [*ANY, np.zeros(1)]),
        *spelt("asin acos atanh", UNIT),
        *spelt("acosh log2 log10", [*POSITIVE, np.array([8.0, 100.0])]),
        *spelt("hypot logAddExp:logaddexp", [*PAIRS, (np.ones(1), np.ones(1))], "{}(a, b)"),
    ],
    "bits": [
        *spelt("sign", ANY + REPEATS + [np.uint8([0, 200])]),
        *spelt("isNaN:isnan isInfinite:isinf isFinite:isfinite signBit:signbit", SPECIAL + REPEATS[-1:]),
        *spelt("copySign:copysign", PAIRS, "{}(a, b)"),
        *spelt("isClose:isclose", [(SPECIAL[0], SPECIAL[0][:, None] + 1e-9)], "{}(a, b)"),
        Case("nextAfter(a, b)", np.nextafter, PAIRS, order=0),
        *spelt("bitwiseAnd:bitwise_and bitwiseOr:bitwise_or bitwiseXor:bitwise_xor", BITS, "{}(a, b)"),
        *spelt("shiftLeft:left_shift shiftRight:right_shift", BITS, "{}(a, b)"),
        *spelt("bitwiseNot:invert", [*REPEATS, np.array([True, False])]),
    ],
    "creation": [
        Case("zeros(a.shape) + ones(<1>) * a.rank", lambda a: np.full(a.shape, a.ndim, "f"), ANY),
        Case("range(a.scalarCount, a.dtype)", lambda a: np.arange(a.size, dtype=float), ANY),
        Case("stack(for i in indices(3) { yield i * a }, -1)", lambda a: a[..., None] * np.arange(3), ANY),
        Case("full(<2, 0>, a).sum() + full(<3>, a)", lambda a: np.full(3, a), [draw()]),
        Case("eye(a.shape[0], a.shape[1], offset: 1)", lambda a: np.eye(*a.shape, 1, "f"), GRIDS),
        Case("diagonalMatrix(a)", lambda a: a[..., None] * np.eye(a.shape[-1]), ANY),
        *(
            Case(
                f"linspace(a, b, {n}, {str(end).lower()})", lambda a, b, k=(n, end): np.linspace(a, b, *k), [(0.3, 2.0)]
            )
            for n, end in [(0, True), (1, True), (7, True), (5, False)]
        ),
        Case("stack(meshgrid(a, b))", lambda *v: np.stack(np.meshgrid(*v)), [(draw(0), draw(1)), (draw(3), draw(5))]),
        Case('meshgrid(a, a[1..], indexing: "ij")[1]', lambda a: np.meshgrid(a, a[1:], indexing="ij")[1], [draw(3)]),
        Case("oneHot(a, 4)", lambda a: np.float32(a[..., None] == np.arange(4)), REPEATS),
        Case("oneHot(a, 300).argmax()", np.int32, [np.uint8(255)]),
        Case(
            "a.dtype([a.dtype.epsilon, a.dtype.smallestNormal, a.dtype.bitCount]) == b",
            lambda a, b: b > 0,
            [(t(0), np.array([np.finfo(t).eps, np.finfo(t).tiny, np.finfo(t).bits], t)) for t in (np.half, np.double)],
            order=0,
        ),
        Case("[a.dtype.least, a.dtype.greatest]", lambda a: a, [np.int8([-128, 127]), np.half([-65504, 65504])]),
        Case("a.dtype.is(Floating) && a.expect(Number).shape.count == 1", lambda a: a.ndim == 1, ANY),
        Case('a.unique().matching("in*").without("*se").names == {"indices"}', lambda a: True, [draw(1)]),
    ],
    "joining": [
        Case("concat({a, 2 * a}, -1)", lambda a: np.concatenate([a, 2 * a], -1), ANY),
        Case("split(a, a.shape[1], axis: 1)[-1]", lambda a: a[:, -1:], GRIDS),
        Case("split(a, {1, 0, 4}, axis: -1)[2]", lambda a: a[..., 1:], CUBE),
        Case("unstack(a, axis: 1)[-1]", lambda a: a[:, -1], GRIDS),
        Case(
            "pad(a, {1, {0, 2}}, b)",
            lambda a, b: np.pad(a, [(1, 1), (0, 2)], constant_values=b),
            [(x, 0.5) for x in GRIDS],
        ),
        *(Case(f'pad(a, 6, mode: "{m}")', lambda a, m=m: np.pad(a, 6, m), FULL) for m in ("edge", "reflect", "wrap")),
        Case("pad(a, [[1, 0], [0, 2]])", lambda a: np.pad(a, [[1, 0], [0, 2]]), GRIDS),
        Case("stack(broadcastTogether(a, b))", lambda a, b: np.stack(np.broadcast_arrays(a, b)), PAIRS),
        Case("b.broadcasted(to: broadcastShapes(a.shape, b.shape))", lambda a, b: b + 0 * a, PAIRS),
    ],
    "views": [
        Case("a.reshaped(to: <1, -1>)", lambda a: a.reshape(1, -1), ANY),
        *spelt("transposed:transpose reversed:flip flattened:ravel squeezed:squeeze", GRIDS, "a.{}()"),
        *spelt("lowerTriangle:tril upperTriangle:triu swappingAxes:matrix_transpose", GRIDS + CUBE, "a.{}()"),
        Case("a.expanded(at: {0, -1}).squeezed(at: 0)", lambda a: a[..., None], ANY),
        Case("a.movingAxis(0, to: -1)", lambda a: np.moveaxis(a, 0, -1), CUBE),
        Case("a.tiled({2, 1, 3})", lambda a: np.tile(a, (2, 1, 3)), ANY),
        Case("a.repeated(2, alongAxis: -1)", lambda a: np.repeat(a, 2, -1), ANY),
        Case("a.repeated({2, 0, 1}, alongAxis: 1)", lambda a: np.repeat(a, [2, 0, 1], 1), CUBE),
        Case("a.rolled(-7, alongAxis: -1)", lambda a: np.roll(a, -7, -1), ANY),
        Case("a.rolled(b)", lambda a, b: np.roll(a, b, 0), [(x, np.int8(-4)) for x in ANY]),
        *(Case(f"a.diagonal({k})", lambda a, k=k: la.diagonal(a, offset=k), GRIDS + CUBE) for k in (-1, 0, 3)),
        Case("a.gathered(at: b, alongAxis: 1)", lambda a, b: np.take(a, b, 1), [(CUBE[0], k % 3 - 1) for k in REPEATS]),
        Case("a.taken(at: b, alongAxis: 0)", lambda a, b: np.take_along_axis(a, b, 0), [(draw(10, 3), REPEATS[2])]),
        Case("a.updated(at: 0, to: 7)", lambda a: np.concatenate([a[:1] * 0 + 7, a[1:]]), FULL),
        Case("a.adding(b, at: c)", added, [(draw(10), draw(*k.shape), k) for k in REPEATS]),
        Case("a.differences(order: 2)", lambda a: np.diff(a, 2), ANY),
        Case("a.cumulativeSum()", lambda a: np.cumsum(a, 0), ANY),
        Case("a.cumulativeProduct(-1)", lambda a: np.cumprod(a, -1), [*ANY, np.array([2.0, 0, 3])], order=2),
    ],
    "reductions": [
        *(case for name in ("sum", "mean", "max", "min") for case in reduction(name, getattr(np, name))),
        *reduction("product", np.prod),
        *reduction("variance", np.var),
        *reduction("standardDeviation", lambda a, **axes: np.std(a, ddof=1, **axes), GRIDS[::2], "correction: 1"),
        *reduction("logSumExp", lambda a, **axes: np.log(np.exp(a).sum(**axes))),
        *reduction("argmax", positions(np.argmax)),
        *reduction("argmin", positions(np.argmin)),
        *reduction("any", np.any, REPEATS),
        *reduction("all", np.all, REPEATS),
        *reduction("nonzeroCount", positions(np.count_nonzero), REPEATS),
        *reduction("norm", la.vector_norm),
        Case("a.norm()", la.norm, [np.zeros(0), np.array([0.0, 1.0])], order=2),
        *(
            Case(f"a.norm(order: {p})", lambda a, p=p: la.vector_norm(a, ord=p), FULL[-1:])
            for p in (0, 1, 3, -1, np.inf, -np.inf)
        ),
    ],
    "sorting": [
        Case("a.sorted()", np.sort, ANY + REPEATS[-1:]),
        Case("a.argsort(0, descending: true)", index(lambda a: np.argsort(-a, 0, kind="stable")), REPEATS),
        Case("a.topK(1):values", lambda a: a.max(-1, keepdims=True), GRIDS),
        Case("a.topK(2, alongAxis: 1):indices", index(lambda a: np.argsort(-a, 1)[:, :2]), CUBE),
        Case("a.nonzero(5)", index(lambda a: padded(np.argwhere(a), 5, -1)), REPEATS),
        Case("a.unique(3):values", lambda a: padded(np.unique(a), 3, 0), REPEATS + ANY[-1:]),
        Case("a.unique(5):indices", index(lambda a: padded(np.unique_all(a).indices, 5, -1)), REPEATS),
        Case("a.unique(5):counts", index(lambda a: padded(np.unique_all(a).counts, 5, 0)), REPEATS),
        Case("a.unique():inverse", index(lambda a: np.unique_all(a).inverse_indices), REPEATS),
        *(
            Case(
                f'searchSorted(a, b, "{side}")',
                index(lambda a, b, side=side: np.searchsorted(a, b, side)),
                [(np.sort(x), SPECIAL[0]) for x in (*SPECIAL, np.zeros(1), draw(8))],
            )
            for side in ("left", "right")
        ),
        Case("isIn(a, b)", np.isin, [(np.arange(-2, 11, dtype=np.int32), x) for x in REPEATS]),
    ],
    "products": [
        Case("matmul(a, a.transposed())", lambda a: a @ a.T, GRIDS),
        Case('einsum("ij,kj,k", a, a, a[.., 0])', lambda a: a @ a.T @ a[:, 0], GRIDS),
        Case("outer(a, b)", np.outer, [(draw(0), draw(1)), (draw(3), draw(5))]),
        Case("vectorDot(a, a[..1], axis: -1)", lambda a: np.vecdot(a, a[:1]), FULL),
        Case("cross(a, b)", np.cross, [(draw(0, 3), draw(3)), (draw(5, 3), draw(3))]),
        Case("cross(a, b, axis: 1)", lambda a, b: np.cross(a, b, axis=1), [(CUBE[0], draw(1, 3, 5))]),
        Case("tensorDot(a, a)", lambda a: np.tensordot(a, a), GRIDS),
        Case("tensorDot(a, a, {{2, 0}, {-1, 0}})", lambda a: np.tensordot(a, a, [(2, 0), (2, 0)]), CUBE),
        Case("trace(a, 1)", lambda a: la.trace(a, offset=1), GRIDS + CUBE),
        *(Case(f"matrixPower(a, {k})", lambda a, k=k: la.matrix_power(a, k), SQUARE[-1:]) for k in (0, 5, -2)),
    ],
    "solve": [
        Case("solve(a, b)", la.solve, SYSTEMS, order=2),
        Case("inverse(a)", la.inv, [*SQUARE[:3], np.array([[0.0, 1], [1, 0]])]),
    ],
    "triangles": [
        Case("triangularSolve(a, b)", lambda a, b: la.solve(np.tril(a), b), [*SYSTEMS[:3], (draw(3, 3), draw(3))], 2),
        Case("triangularSolve(a, b, false, true)", lambda a, b: la.solve(np.triu(a, 1) + np.eye(5), b), SYSTEMS[-1:]),
        Case("cholesky(a)", lambda a: la.cholesky(symmetric(a)), [x + 7 * np.eye(x.shape[-1]) for x in SQUARE], 2),
    ],
    "determinants": [
        Case("logDeterminant(a)", lambda a: la.slogdet(a)[1], SQUARE, order=2),
        Case("signAndLogDeterminant(a):sign", lambda a: la.slogdet(a)[0], [np.ones((2, 2)), draw(7, 3, 3)], order=0),
        Case("determinant(a)", la.det, [*SQUARE[:3], draw(2, 2), draw(3, 3)]),
        Case("determinant(a)", la.det, [np.ones((4, 4))]),
        Case("determinant(a)", la.det, [np.stack([draw(4, 4), np.eye(4, k=1)])], order=2),
    ],
    "qr": [
        Case("qrDecomposition(a):r", lambda a: la.qr(a).R, OBLONG),
        Case("qrDecomposition(a, fullMatrices: true):q", lambda a: la.qr(a, "complete").Q, OBLONG[::3], order=2),
        Case("qrDecomposition(a, true):q", lambda a: la.qr(a, "complete").Q, [np.triu(draw(4, 2), -1) * [0, 1]], 0),
    ],
    "eigen": [
        Case("symmetricEigen(a):values", lambda a: la.eigvalsh(symmetric(a)), SQUARE[::2]),
        Case("symmetricEigen(a):vectors ** 2", lambda a: la.eigh(symmetric(a))[1] ** 2, SQUARE[-1:], order=2),
        Case("symmetricEigen(a):values.sum()", np.trace, [np.eye(3)]),
    ],
    "singular": [
        Case("singularValueDecomposition(a):s", la.svdvals, OBLONG[:2]),
        Case("singularValueDecomposition(a):v ** 2", lambda a: la.svd(a, False).Vh.mT ** 2, OBLONG[2:], order=2),
        Case("matrixRank(a)", index(la.matrix_rank), [np.stack([np.ones((4, 3)), np.zeros((4, 3)), draw(4, 3)])]),
        Case("pseudoInverse(a)", la.pinv, [np.stack([np.eye(4, 3), draw(4, 3)])]),
        Case("matrixNorm(a)", la.matrix_norm, CUBE),
        Case('matrixNorm(a, "nuclear")', lambda a: la.matrix_norm(a, ord="nuc"), FULL[-1:]),
        *(Case(f"matrixNorm(a, {p})", lambda a, p=p: la.matrix_norm(a, ord=p), CUBE) for p in (1, -np.inf, -2)),
    ],
    "draws": [
        Case(f"abs(float64({text}).mean() - a) < 0.03", lambda a: True, [np.float64(mean)])
        for text, mean in {
            "random.uniform(<20000>)": 0.5,
            "random.normal(<20000>) ** 2": 1,
            "random.truncatedNormal(<20000>) ** 2": 1 - 4 * math.exp(-2) / math.sqrt(2 * math.pi) / math.erf(2**0.5),
            "random.integers(<20000>, below: 3)": 1,
            "random.permutation(9).sorted() == range(9)": 1,
            "random.categorical(log([0.2, 0, 0.8]) + 1e4, <20000>)": 1.6,
            "random.categorical([[0, -inf], [-inf, 0]], <99, 2>) == [0, 1]": 1,
        }.items()
    ],
}


@on_both
@pytest.mark.parametrize("group", TABLE)
def test_values_and_derivatives(group, backend):
    check(TABLE[group], backend)


def test_the_table_covers_every_public_name():
    cases = [case for group in TABLE.values() for case in group]
    assert uncovered(["functions", "methods", "properties", "random"], cases) == []
