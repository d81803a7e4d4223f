"""What `library.py` times: each name of the library, beside its nearest NumPy and PyTorch expressions.

A line is `inputs | Tensorlang | NumPy | PyTorch`, and may go on in an indented line. The inputs are called `a`, `b`,
`c`, and each is a key of `INPUTS`. `-` says that a peer has no such thing, and `=` that PyTorch spells it alike.
Text before ` ;; ` is a layer's declaration, whose variables the peers get by name. A leading `!` leaves out the
gradient, and `~` marks random results, of which only the moments can agree.
"""

import re
from typing import NamedTuple

import numpy as np

SIZES = {
    "small": dict(n=10, k=10, e=10, batch=2, side=4, steps=6, d=8, top=3),
    "large": dict(n=1024, k=384, e=256, batch=16, side=32, steps=128, d=64, top=10),
}
"""`n` is the side of most inputs, `k` that for linear algebra, and `e` that for eigenvalues and singular values."""

INPUTS = {
    "x": "uniform(-2, 2, (n, n))",
    "unit": "uniform(-0.9, 0.9, (n, n))",
    "positive": "uniform(1.1, 3, (n, n))",
    "nearOne": "uniform(0.999, 1.001, (n, n))",
    "shares": "dirichlet(np.ones(n), n)",
    "distinct": "permutation(n * n).reshape(n, n) / n",
    "row": "uniform(-2, 2, n)",
    "ascending": "linspace(-2, 2, n)",
    "triples": "uniform(-2, 2, (n * n // 3, 3))",
    "digits": "permutation(n * n).reshape(n, n) % 10.0",
    "half": "permutation(n * n).reshape(n, n) % 2.0",
    "mask": "uniform(0, 1, (n, n)) < 0.5",
    "bits": "integers(0, 16, (n, n), np.int32)",
    "places": "integers(0, n, (n, n))",
    "order": "permutation(n)",
    "step": "integers(5, 6, (), np.int32)",
    "m": "uniform(-1, 1, (k, k))",
    "v": "uniform(-1, 1, k)",
    "regular": "np.linalg.qr(normal(size=(k, k))).Q + normal(size=(k, k)) / k",
    "dominant": "(lambda m: (m + m.T) / k + np.eye(k))(uniform(-0.5, 0.5, (k, k)))",
    "spread": "(lambda q: q * linspace(1, 3, e) @ q.T)(np.linalg.qr(normal(size=(e, e))).Q)",
    "images": "uniform(-2, 2, (batch, side, side, d))",
    "kernel2": "uniform(-1, 1, (3, 3, d, d))",
    "series": "uniform(-2, 2, (batch, steps, d))",
    "kernel1": "uniform(-1, 1, (3, d, d))",
}

UNTIMED = {
    r"(x|entries|bundle|type)\.(shape|rank|scalarCount|dtype|count|names|bitCount|epsilon|smallestNormal|greatest|least"
    r"|is|expect|matching|without)|indices|broadcastShapes|variables|law|laws\.\w+": "known at compile time",
    r"(data|summary)\.\w+|print|progress|assert|breakpoint|image|plot": "input and output",
    r"tf\.\w+": "other spellings of what is timed here",
    r"customGrad|checkpoint|inTraining|valueAndGrad|vjp|simplify|shard": "they mark or repackage another function",
}

UNARY = {
    "x": "abs exp expm1 sin cos tanh atan sinh cosh asinh floor ceil round trunc sign",
    "unit": "tan asin acos atanh",
    "positive": "log log1p log2 log10 sqrt acosh reciprocal",
}
BY_AXIS = {"sum": "sum", "mean": "mean", "max": "amax", "min": "amin", "argmax": "argmax", "argmin": "argmin"}

TABLE = """
x | erf(a) | - | torch.erf(a)
x | isNaN(a) | np.isnan(a) | =
x | isInfinite(a) | np.isinf(a) | =
x | isFinite(a) | np.isfinite(a) | =
x | signBit(a) | np.signbit(a) | =
x x | isClose(a, b) | np.isclose(a, b) | =
x x | copySign(a, b) | np.copysign(a, b) | =
x x | !nextAfter(a, b) | np.nextafter(a, b) | =
x x | atan2(a, b) | np.atan2(a, b) | =
x x | hypot(a, b) | np.hypot(a, b) | =
x x | logAddExp(a, b) | np.logaddexp(a, b) | =
positive x | pow(a, b) | a ** b | =
x positive | !floorDiv(a, b) | a // b | =
x x | max(a, b) | np.maximum(a, b) | =
x x | min(a, b) | np.minimum(a, b) | =
x x | mean(a, b) | (a + b) / 2 | torch.lerp(a, b, 0.5)
mask x x | where(a, b, c) | np.where(a, b, c) | =
x | !stopGradient(a) | a | a.detach()
x | clip(a, -1, 1) | np.clip(a, -1, 1) | =
x | a.squared() | np.square(a) | =
bits bits | bitwiseAnd(a, b) | a & b | =
bits bits | bitwiseOr(a, b) | np.bitwise_or(a, b) | =
bits bits | bitwiseXor(a, b) | a ^ b | =
bits | bitwiseNot(a) | ~a | =
bits bits | shiftLeft(a, b) | a << b | =
bits bits | shiftRight(a, b) | a >> b | =

 | zeros(<n, n>, T) | np.full((n, n), 0, T) | torch.zeros(n, n, dtype=T)
 | ones(<n, n>, T) | np.ones((n, n), dtype=T) | =
 | full(<n, n>, 3, T) | np.full((n, n), 3, dtype=T) | =
 | range(n * n, T) | np.arange(n * n, dtype=T) | =
 | eye(n, dtype: T) | np.eye(n, dtype=T) | =
 | linspace(0, 1, n * n, dtype: T) | np.linspace(0, 1, n * n, dtype=T) | =
row | diagonalMatrix(a) | np.diag(a) | =
row row | meshgrid(a, b) | np.meshgrid(a, b, indexing="xy") | =
order | oneHot(a, n, T) | (a[:, None] == np.arange(n)).astype(T) | F.one_hot(a, n).to(T)

x row | a.updated(at: 3, to: b) | put(a.copy(), 3, b) | a.select_scatter(b, 0, 3)
x x order | a.adding(b, at: c) | added(a.copy(), c, b) | a.index_add(0, c, b)
x order | a.gathered(b) | a.take(b, 0) | a.index_select(0, b)
x places | a.taken(b) | np.take_along_axis(a, b, 1) | a.gather(1, b)
x | a.diagonal() | a.diagonal() | =
x | a.lowerTriangle() | np.tril(a) | =
x | a.upperTriangle() | np.triu(a) | =
nearOne | a.product(squeezingAxes: 1) | a.prod(1) | =
x | a.variance() | a.var() | a.var(correction=0)
x | a.variance(squeezingAxes: 0) | a.var(0) | a.var(0, correction=0)
x | a.standardDeviation(squeezingAxes: 1) | a.std(1) | a.std(1, correction=0)
x | a.norm() | np.linalg.norm(a) | =
x | a.norm(squeezingAxes: 1) | np.linalg.norm(a, axis=1) | =
half | a.nonzeroCount() | np.count_nonzero(a) | =
mask | a.any(squeezingAxes: 0) | a.any(0) | =
mask | a.all(squeezingAxes: 0) | a.all(0) | =
x | a.logSumExp(squeezingAxes: 1) | np.logaddexp.reduce(a, 1) | a.logsumexp(1)
x | a.cumulativeSum(0) | a.cumsum(0) | =
x | a.cumulativeSum(1) | a.cumsum(1) | =
nearOne | a.cumulativeProduct(1) | a.cumprod(1) | =
x | a.differences() | np.diff(a) | =
distinct | a.argsort() | a.argsort(stable=True) | =
distinct | a.sorted() | np.sort(a) | a.sort().values
distinct | a.topK(top):values | np.sort(np.partition(a, -top)[:, -top:])[:, ::-1] | a.topk(top).values
half | a.nonzero(n * n / 2) | np.argwhere(a) | =
digits | !a.unique(10):values | np.unique(a) | =
ascending x | searchSorted(a, b) | np.searchsorted(a, b) | =
digits row | isIn(a, round(b)) | np.isin(a, b.round()) | =

x | a.reshaped(to: <2, -1>) | a.reshape(2, -1) | =
x | a.transposed() | a.T | =
x | a.expanded(at: 1) | a[:, None] | =
x | a.expanded(at: 1).squeezed() | a[:, None].squeeze() | =
x | a.reversed(alongAxes: 1) | np.flip(a, (1,)) | =
x | a.flattened() | a.ravel() | =
images | a.movingAxis(3, to: 1) | np.moveaxis(a, 3, 1) | =
images | a.swappingAxes() | a.mT | =
row | a.broadcasted(to: <n, n>) | np.broadcast_to(a, (n, n)) | =
x | a.tiled({1, 2}) | np.tile(a, (1, 2)) | =
x | a.repeated(2, 1) | a.repeat(2, 1) | a.repeat_interleave(2, 1)
x | a.rolled(3, 1) | np.roll(a, 3, 1) | =
x x | concat({a, b}, 1) | np.concatenate((a, b), 1) | =
x x | stack({a, b}) | np.stack((a, b)) | =
x | split(a, 2, 1) | np.split(a, 2, 1) | a.chunk(2, 1)
images | unstack(a) | np.unstack(a) | a.unbind()
x | pad(a, 2) | np.pad(a, 2) | F.pad(a, (2, 2, 2, 2))
x | pad(a, 2, mode: "reflect") | np.pad(a, 2, "reflect") | F.pad(a[None], (2, 2, 2, 2), "reflect")[0]
x row | broadcastTogether(a, b) | np.broadcast_arrays(a, b) | torch.broadcast_tensors(a, b)

m m | matmul(a, b) | a @ b | =
x row | matmul(a, b) | a @ b | =
m m | einsum("ij,kj->ik", a, b) | np.einsum("ij,kj->ik", a, b, optimize=k > 99) | torch.einsum("ij,kj->ik", a, b)
row row | outer(a, b) | np.outer(a, b) | =
x x | vectorDot(a, b) | np.linalg.vecdot(a, b) | =
triples triples | cross(a, b) | np.linalg.cross(a, b) | =
m m | tensorDot(a, b, 1) | np.tensordot(a, b, 1) | =
x | trace(a) | np.trace(a) | =
regular | matrixPower(a, 5) | np.linalg.matrix_power(a, 5) | =
dominant m | triangularSolve(a, b) | - | torch.linalg.solve_triangular(a, b, upper=False)
regular v | solve(a, b) | np.linalg.solve(a, b) | =
regular m | solve(a, b) | np.linalg.solve(a, b) | =
regular | inverse(a) | np.linalg.inv(a) | =
dominant | determinant(a) | np.linalg.det(a) | =
spread | logDeterminant(a) | np.linalg.slogdet(a)[1] | =
spread | signAndLogDeterminant(a) | np.linalg.slogdet(a) | =
dominant | cholesky(a) | np.linalg.cholesky(a) | =
regular | qrDecomposition(a):q | np.linalg.qr(a)[0] | =
spread | symmetricEigen(a):values | np.linalg.eigvalsh(a) | =
spread | !abs(symmetricEigen(a):vectors) | abs(np.linalg.eigh(a)[1]) | =
spread | singularValueDecomposition(a):s | np.linalg.svdvals(a) | =
spread | matrixRank(a) | np.linalg.matrix_rank(a) | =
spread | pseudoInverse(a) | np.linalg.pinv(a) | =
x | matrixNorm(a) | np.linalg.matrix_norm(a) | =

x | nn.relu(a) | np.maximum(a, 0) | F.relu(a)
x | nn.leakyRelu(a) | np.maximum(a, 0.01 * a) | F.leaky_relu(a)
x | nn.elu(a) | - | F.elu(a)
x | nn.sigmoid(a) | 1 / (1 + np.exp(-a)) | a.sigmoid()
x | nn.softplus(a) | np.logaddexp(a, 0) | F.softplus(a)
x | nn.logSigmoid(a) | -np.logaddexp(-a, 0) | F.logsigmoid(a)
x | nn.silu(a) | a / (1 + np.exp(-a)) | F.silu(a)
x | nn.gelu(a) | - | F.gelu(a, approximate="tanh")
x | nn.softmax(a) | - | a.softmax(-1)
x | nn.logSoftmax(a) | - | a.log_softmax(-1)
x | ~inTraining[nn.dropout](a) | - | F.dropout(a)
images | nn.flatten(a) | a.reshape(batch, -1) | =
series series series | nn.attention(a, b, c, heads: 2, causal: true) | - | attend(a, b, c, is_causal=True)
series | layer = nn.MultiHeadAttention[width: d, heads: 2, bias: false, dtype: T] ;; layer(a) | -
    | attend(a @ query_w, a @ key_w, a @ value_w) @ output_w
series kernel1 | nn.conv1d(a, b) | - | F.conv1d(a.mT, b.permute(2, 1, 0), padding=1).mT
images kernel2 | nn.conv2d(a, b) | - | nhwc(F.conv2d(nchw(a), b.permute(3, 2, 0, 1), padding=1))
images kernel2 | nn.convTransposed(a, b) | - | nhwc(F.conv_transpose2d(nchw(a), b.permute(3, 2, 0, 1), padding=1))
series | layer = nn.Conv1D[inputs: d, outputs: d, dtype: T] ;; layer(a) | -
    | F.conv1d(a.mT, w.permute(2, 1, 0), b, padding=1).mT
images | layer = nn.Conv2D[inputs: d, outputs: d, dtype: T] ;; layer(a) | -
    | nhwc(F.conv2d(nchw(a), w.permute(3, 2, 0, 1), b, padding=1))
m | layer = nn.Dense[inputs: k, outputs: k, dtype: T] ;; layer(a) | a @ w + b | torch.addmm(b, a, w)
order | layer = nn.Embedding[count: n, width: n, dtype: T] ;; layer(a) | w.take(a, 0) | F.embedding(a, w)
x order | nn.crossEntropy(a, b) | - | F.cross_entropy(a, b)
x order | !nn.accuracy(a, b) | (a.argmax(1) == b).mean() | (a.argmax(1) == b).float().mean()
x shares | nn.softCrossEntropy(a, b) | - | F.cross_entropy(a, b)
x shares | nn.klDivergence(a, b) | - | F.kl_div(a.log_softmax(1), b, reduction="batchmean")
x shares | nn.binaryCrossEntropy(a, b) | - | F.binary_cross_entropy_with_logits(a, b)
x x | nn.meanSquaredError(a, b) | np.square(a - b).mean() | F.mse_loss(a, b)
x x | nn.meanAbsoluteError(a, b) | abs(a - b).mean() | F.l1_loss(a, b)
x x | nn.huber(a, b) | - | F.huber_loss(a, b)
x row row | nn.layerNorm(a, b, c) | - | F.layer_norm(a, (n,), b, c)
x row | nn.rmsNorm(a, b) | - | F.rms_norm(a, (n,), b, 1e-5)
x | layer = nn.LayerNorm[channels: n, dtype: T] ;; layer(a) | - | F.layer_norm(a, (n,), gain, bias)
x | layer = nn.RMSNorm[channels: n, dtype: T] ;; layer(a) | - | F.rms_norm(a, (n,), gain, 1e-5)
images | layer = nn.BatchNorm[channels: d, dtype: T] ;; inTraining[layer](a) | -
    | nhwc(F.batch_norm(nchw(a), mean, variance, gain, bias, training=True))
images | nn.maxPool(a) | - | nhwc(F.max_pool2d(nchw(a), 2))
images | nn.averagePool(a) | - | nhwc(F.avg_pool2d(nchw(a), 2))
series | layer = nn.LSTM[inputs: d, outputs: d, dtype: T] ;; layer(a):outputs | -
    | torch.lstm(a, [a.new_zeros(1, batch, d)] * 2, [wx.T, wh.T, b, torch.zeros_like(b)], *ONE_LAYER)[0]
series | layer = nn.GRU[inputs: d, outputs: d, dtype: T] ;; layer(a):outputs | -
    | torch.gru(a, a.new_zeros(1, batch, d), [wx.T, wh.T, b, F.pad(bh, (2 * d, 0))], *ONE_LAYER)[0]

 | ~random.uniform(<n, n>, T) | rng.random((n, n), T) | torch.rand(n, n, dtype=T)
 | ~random.normal(<n, n>, T) | rng.standard_normal((n, n), T) | torch.randn(n, n, dtype=T)
 | ~random.truncatedNormal(<n, n>, T) | - | torch.nn.init.trunc_normal_(torch.empty(n, n, dtype=T))
 | ~random.integers(<n, n>, 1000) | rng.integers(0, 1000, (n, n), np.int32)
    | torch.randint(1000, (n, n), dtype=torch.int32)
 | ~random.permutation(n * n) | rng.permutation(n * n) | torch.randperm(n * n, dtype=torch.int32)
x | ~random.categorical(a) | - | torch.multinomial(a.softmax(1), 1)[:, 0]

x x | !train.norm(named(a, b)) | - | torch.nn.utils.get_total_norm((a, b))
x x | !train.clipNorm[to: 1](named(a, b)) | - | clipped((a, b), 1)
x x | !train.clipValue[to: 1](named(a, b)) | (a.clip(-1, 1), b.clip(-1, 1)) | =
x | !var w T<n, n> = 1; loss = func(a) { emit (w * a).sum() } ;;
    train.weightDecay[of: variables[loss], by: 0.1](grad[loss, wrt: variables[loss]](a)) | a + 0.1 * w
    | a.add(w, alpha=0.1)
step | !train.cosine[from: 1, steps: 9](a) | (1 + np.cos(np.pi * a / 9)) / 2 | =
step | !train.exponential[from: 1, factor: 0.9](a) | 0.9 ** a | =
step | !train.piecewise[boundaries: {3}, rates: {1.0, 0.5}](a) | np.where(a < 3, 1.0, 0.5) | =
step | !train.warmUp[rate: 0.1, steps: 9](a) | 0.1 * ((a + 1) / 9).clip(max=1) | =

x | !grad[func(a) { emit sin(a).sum() }](a) | - | torch.func.grad(lambda a: a.sin().sum())(a)
x x | !jvp[sin](a, b):tangent | - | torch.func.jvp(torch.sin, (a,), (b,))[1]
row | !jacobian[nn.softmax](a) | - | torch.func.jacrev(lambda a: a.softmax(0))(a)
row | !hessian[func(a) { emit a.logSumExp() }](a) | - | torch.func.hessian(lambda a: a.logsumexp(0))(a)
x x | vmap[matmul](a, b) | - | torch.vmap(torch.dot)(a, b)
"""

TRAINERS = {
    "SGD": "SGD",
    "Momentum": "SGD, momentum=0.9",
    "RMSProp": "RMSprop, alpha=0.9",
    "Adam": "Adam, fused=True",
    "AdamW": "AdamW, fused=True",
}


class Row(NamedTuple):
    inputs: list[str]
    setup: str
    text: str
    peers: dict[str, str]
    differentiable: bool
    random: bool


def _lines():
    yield from filter(None, re.sub(r"\n {4}", " ", TABLE).splitlines())
    for kind, names in UNARY.items():
        yield from (f"{kind} | {name}(a) | np.{name}(a) | =" for name in names.split())
    for ours, theirs in BY_AXIS.items():
        kind = "positive" if ours in ("sum", "mean") else "distinct"
        yield f"{kind} | a.{ours}() | a.{ours}() | ="
        yield from (f"{kind} | a.{ours}(squeezingAxes: {i}) | a.{ours}({i}) | a.{theirs}({i})" for i in (0, 1))
    for ours, theirs in TRAINERS.items():
        loss = "var w T<n, n> = 1; loss = func(a) { emit nn.meanSquaredError(w, a) }"
        step = f"trained(w, a, torch.optim.{theirs}, lr=0.1)"
        yield f"x | !{loss}; step = train.{ours}[loss: loss, rate: 0.1] ;; step(a) | - | {step}"


def _row(line):
    inputs, ours, numpy, torch = (part.strip() for part in line.split("|"))
    setup, _, text = ours.lstrip("!~").rpartition(" ;; ")
    peers = {"NumPy": numpy, "PyTorch": numpy.replace("np.", "torch.") if torch == "=" else torch}
    peers = {name: code for name, code in peers.items() if code != "-"}
    return Row(inputs.split(), setup, text, peers, ours[0] != "!", ours[0] == "~")


ROWS = [_row(line) for line in _lines()]


def draw(kind, size, dtype, seed):
    rng = np.random.default_rng(seed)
    draws = {name: getattr(rng, name) for name in ("uniform", "normal", "integers", "permutation", "dirichlet")}
    x = np.asarray(eval(INPUTS[kind], {"np": np, "linspace": np.linspace, **draws, **SIZES[size]}))
    return x.astype(dtype, order="C") if x.dtype.kind == "f" else x


def uncovered(page):
    """The names in the library's reference page that have neither a row nor a reason."""
    text = " ".join(f"{row.setup} {row.text}" for row in ROWS)

    def used(name):
        return re.search((re.escape(name[1:]) if name.startswith("x.") else rf"(?<![.\w]){name}") + r"[(\[\]]", text)

    names = re.findall(r"^- `([\w.]+)[^`]*`:", page, re.MULTILINE)
    return [name for name in names if not used(name) and not any(re.fullmatch(kind, name) for kind in UNTIMED)]
