"""Values and gradients of every name in `nn`, against definitions in JAX that are evaluated in float64."""

import itertools
import re
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import tensorlang
from tensorlang.elaborate import library


class Case(NamedTuple):
    call: str  # of the inputs x, y and z, and of `layer`
    expected: object  # takes the inputs, then the layer's variables by name
    shapes: list  # for each trial, a shape or an array for each input
    layer: str = ""


def normalised(x, axes, epsilon=1e-5):
    centred = x - x.mean(axes, keepdims=True)
    return centred / jnp.sqrt((centred**2).mean(axes, keepdims=True) + epsilon)


def rms(x, gain):
    return x / jnp.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * gain


def conv(x, w, strides=1, padding="SAME", dilations=1, groups=1):
    n = x.ndim - 2
    layout = ("NWC", "WIO", "NWC") if n == 1 else ("NHWC", "HWIO", "NHWC")
    strides, dilations = (np.broadcast_to(each, n).tolist() for each in (strides, dilations))
    return lax.conv_general_dilated(x, w, strides, padding, None, dilations, layout, groups)


def transposed(y, w, space, groups=1, **options):
    x = jnp.zeros((len(y), *space, w.shape[-2] * groups))
    return jax.vjp(lambda x: conv(x, w, groups=groups, **options), x)[1](y)[0]


def pooled(x, combine, size, strides, before=0, places=None):
    """Each window is cut from the input itself, so padding takes no part."""
    places = places or [(n - k) // s + 1 for n, k, s in zip(x.shape[1:], size, strides)]
    windows = [
        x[:, *(slice(max(0, i * s - before), i * s - before + k) for i, k, s in zip(place, size, strides))]
        for place in np.ndindex(*places)
    ]
    results = jnp.stack([combine(window, tuple(range(1, x.ndim - 1))) for window in windows], 1)
    return results.reshape(len(x), *places, x.shape[-1])


def lstm(xs, h=0, c=0, *, wx, wh, b):
    h, c = (jnp.broadcast_to(state, (len(xs), len(wh))) * 1.0 for state in (h, c))
    outputs = jnp.zeros((*xs.shape[:2], len(wh)))
    for t in range(xs.shape[1]):
        i, f, g, o = jnp.split(xs[:, t] @ wx + h @ wh + b, 4, 1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        outputs = outputs.at[:, t].set(h)
    return jnp.concatenate([outputs, h[:, None], c[:, None]], 1)


def gru(xs, h=0, *, wx, wh, b, bh):
    h = jnp.broadcast_to(h, (len(xs), len(wh))) * 1.0
    outputs = jnp.zeros((*xs.shape[:2], len(wh)))
    for t in range(xs.shape[1]):
        (xr, xz, xn), (hr, hz, hn) = jnp.split(xs[:, t] @ wx + b, 3, 1), jnp.split(h @ wh, 3, 1)
        z = jax.nn.sigmoid(xz + hz)
        h = (1 - z) * jnp.tanh(xn + jax.nn.sigmoid(xr + hr) * (hn + bh)) + z * h
        outputs = outputs.at[:, t].set(h)
    return jnp.concatenate([outputs, h[:, None]], 1)


def attention(q, k, v, heads=1, mask=True, causal=False):
    n, m = q.shape[-2], k.shape[-2]
    visible = mask & (np.tri(n, m, m - n, bool) | (not causal))
    results = []
    for qs, ks, vs in zip(*(jnp.split(each, heads, -1) for each in (q, k, v))):
        weights = jnp.exp(qs @ ks.mT / np.sqrt(qs.shape[-1])) * visible
        results.append(weights / (weights.sum(-1, keepdims=True) + 1e-100) @ vs)
    return jnp.concatenate(results, -1)


def multi_head(x, context, variables, **options):
    def dense(name, x):
        return x @ variables[f"{name}.w"] + variables.get(f"{name}.b", 0)

    return dense("output", attention(dense("query", x), dense("key", context), dense("value", context), **options))


def cross_entropy(logits, probabilities):
    return -(probabilities * jax.nn.log_softmax(logits)).sum(-1).mean()


def huber(errors, delta):
    return jnp.where(abs(errors) < delta, errors**2 / 2, delta * abs(errors) - delta**2 / 2).mean()


EACH = [[(3, 7)], [()], [(1,)], [(0, 3)], [np.array([-1e4, -90, -20, 1e-3, 20, 90, 1e4])]]
ROWS = [[(2, 3, 7)], [(1, 1)], [(0, 3)], [np.array([[1e4, 9999, -1e4]])]]
CHANNELS = [[(2, 3, 5)], [(1, 5)], [(0, 5)]]
PAIRS = [[(3, 7), (3, 7)], [(1,), (1,)], [(5,), ()]]
LABELLED = [[(2, 2, 7), np.int32([[0, 6], [3, 3]])], [(1, 1), np.uint8([0])], [np.array([[1e4, -1e4]]), np.int64([1])]]
LINES = [[(2, 7, 4)], [(1, 1, 4)], [(0, 3, 4)]]
IMAGES = [[(2, 5, 7, 4)], [(1, 1, 1, 4)], [(0, 3, 3, 4)]]
POOLED = [[(2, 5, 7, 3)], [(1, 2, 2, 1)], [(0, 4, 4, 3)]]
SEQUENCES = [[(2, 3, 3)], [(1, 1, 3)], [(2, 0, 3)], [(0, 2, 3)]]
ATTENDED = [[(2, 3, 6), (2, 5, 6), (2, 5, 4)], [(1, 2), (1, 2), (1, 2)], [(0, 3, 2)] * 3, [(3, 2), (0, 2), (0, 2)]]
MASK = np.array([[[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [0, 1, 1, 1, 1]], [[1] * 5, [0, 0, 0, 0, 1], [1] * 5]], bool)
TOKENS = [[np.int32([[4, 0, 4], [1, 4, 2]])], [np.array(3, np.uint8)], [np.zeros(0, np.int64)]]
LSTM, GRU = "nn.LSTM[inputs: 3, outputs: 5]", "nn.GRU[inputs: 3, outputs: 5]"
WITH_H = "concat({.:outputs, .:h.expanded(at: 1)}, axis: 1)"
WITH_C = "concat({.:outputs, .:h.expanded(at: 1), .:c.expanded(at: 1)}, axis: 1)"

# fmt: off
CASES = [
    Case("nn.relu(x)", jax.nn.relu, EACH),
    Case("nn.leakyRelu(x, slope: 0.2)", lambda x: jax.nn.leaky_relu(x, 0.2), EACH),
    Case("nn.elu(x, scale: 1.5)", lambda x: jax.nn.elu(x, 1.5), EACH),
    Case("nn.sigmoid(x)", jax.nn.sigmoid, EACH),
    Case("nn.logSigmoid(x)", jax.nn.log_sigmoid, [*EACH, [np.zeros(1)]]),
    Case("nn.softplus(x)", jax.nn.softplus, [*EACH, [np.zeros(1)]]),
    Case("nn.silu(x)", jax.nn.silu, EACH),
    Case("nn.gelu(x)", jax.nn.gelu, EACH),
    Case("nn.softmax(x)", jax.nn.softmax, ROWS),
    Case("nn.logSoftmax(x)", jax.nn.log_softmax, ROWS),
    Case("nn.dropout(x)", lambda x: x, EACH),
    Case("nn.flatten(x)", lambda x: x.reshape(len(x), np.prod(x.shape[1:])), ROWS),
    Case("nn.layerNorm(x, y, z)", lambda x, y, z: normalised(x, -1) * y + z, [[*x, (5,), (5,)] for x in CHANNELS]),
    Case("nn.rmsNorm(x, y)", rms, [[(3, 7), (7,)], [(1, 1), (1,)], [(0, 3), (3,)]]),
    Case("layer(x)", lambda x, gain, bias: normalised(x, -1, 0.1) * gain + bias, CHANNELS,
         "nn.LayerNorm[channels: 5, epsilon: 0.1]"),
    Case("layer(x)", rms, CHANNELS, "nn.RMSNorm[channels: 5]"),
    Case("inTraining[layer](x)", lambda x, gain, bias: normalised(x, range(x.ndim - 1), 0.1) * gain + bias,
         CHANNELS[:2], "nn.BatchNorm[channels: 5, epsilon: 0.1]"),
    Case("layer(x)", lambda x, gain, bias: x / np.sqrt(1 + 1e-5) * gain + bias, CHANNELS, "nn.BatchNorm[channels: 5]"),
    Case("layer(x)", lambda x, w, b: x @ w + b, CHANNELS, "nn.Dense[inputs: 5, outputs: 3]"),
    Case("layer(x)", lambda x, w: x @ w, [[(5,)]], "nn.Dense[inputs: 5, outputs: 1, bias: false]"),
    Case("layer(x)", lambda x, w: w[x], TOKENS, "nn.Embedding[count: 5, width: 3]"),
    Case("nn.conv1d(x, y, strides: 2)", lambda x, w: conv(x, w, 2), [[*x, (3, 4, 5)] for x in LINES]),
    Case('nn.conv1d(x, y, padding: "CAUSAL", dilations: 2)', lambda x, w: conv(x, w, 1, [(4, 0)], 2),
         [[*x, (3, 4, 1)] for x in LINES[:2]]),
    Case("nn.conv2d(x, y)", conv, [[*x, (3, 2, 4, 5)] for x in IMAGES]),
    Case('nn.conv2d(x, y, {2, 1}, "VALID", {1, 2}, 2)', lambda x, w: conv(x, w, (2, 1), "VALID", (1, 2), 2),
         [[(2, 5, 7, 4), (3, 2, 2, 6)]]),
    Case("nn.convTransposed(x, y, strides: 2)", lambda x, w: transposed(x, w, [2 * n for n in x.shape[1:3]], strides=2),
         [[*x, (3, 2, 3, 4)] for x in IMAGES]),
    Case('nn.convTransposed(x, y, 2, "VALID", 2, 2)',
         lambda x, w: transposed(x, w, [2 * x.shape[1] + 3], 2, strides=2, padding="VALID", dilations=2),
         [[*x, (3, 3, 4)] for x in LINES[:2]]),
    Case("layer(x)", lambda x, w, b: conv(x, w, 2, dilations=2, groups=2) + b, LINES,
         "nn.Conv1D[inputs: 4, outputs: 6, strides: 2, dilations: 2, groups: 2]"),
    Case("layer(x)", lambda x, w, b: transposed(x, w, [3 * x.shape[1]], strides=3) + b, LINES[:2],
         "nn.Conv1D[inputs: 4, outputs: 3, size: 2, strides: 3, transposed: true]"),
    Case("layer(x)", lambda x, w: conv(x, w, 2, groups=4), IMAGES,
         "nn.Conv2D[inputs: 4, outputs: 4, size: {3, 2}, strides: 2, groups: 4, bias: false]"),
    Case("layer(x)", lambda x, w, b: transposed(x, w, [2 * n for n in x.shape[1:3]], 2, strides=2,
                                                padding=[(1, 1)] * 2) + b, IMAGES[:2],
         "nn.Conv2D[inputs: 4, outputs: 6, size: 4, strides: 2, padding: 1, groups: 2, transposed: true]"),
    *(
        case
        for name, f in (("maxPool", jnp.max), ("averagePool", jnp.mean))
        for case in (
            Case(f"nn.{name}(x)", lambda x, f=f: pooled(x, f, (2, 2), (2, 2)), POOLED),
            Case(f"nn.{name}(x, 3, 2)", lambda x, f=f: pooled(x, f, (3,), (2,)), LINES[:1]),
            Case(f'nn.{name}(x, 3, 2, "SAME")', lambda x, f=f: pooled(x, f, (3, 3), (2, 2), 1, (3, 4)), POOLED[:1]),
            Case(f'nn.{name}(x, padding: "SAME")', lambda x, f=f: pooled(x, f, (2,), (2,), 0, (4,)), LINES[:1]),
        )
    ),
    Case(f"layer(x) -> {WITH_C}", lstm, SEQUENCES, LSTM),
    Case(f"layer(x, y, z) -> {WITH_C}", lstm, [[(2, 3, 3), (2, 5), (2, 5)]], LSTM),
    Case(f"layer(x) -> {WITH_H}", gru, SEQUENCES, GRU),
    Case(f"layer(x, h: y) -> {WITH_H}", gru, [[(2, 3, 3), (2, 5)]], GRU),
    Case("nn.attention(x, y, z, heads: 2)", lambda *qkv: attention(*qkv, 2), ATTENDED),
    Case("nn.attention(x, y, z, causal: true)", lambda *qkv: attention(*qkv, causal=True),
         [*ATTENDED[:2], [(5, 2), (3, 2), (3, 1)]]),
    Case("nn.attention(x, y, y, heads: 2, mask: z, causal: true)", lambda q, k, z: attention(q, k, k, 2, z, True),
         [[(2, 3, 6), (2, 5, 6), mask] for mask in (MASK, MASK[0, 0])]),
    Case("layer(x)", lambda x, **p: multi_head(x, x, p, heads=2, causal=True), LINES,
         "nn.MultiHeadAttention[width: 4, heads: 2, causal: true]"),
    Case("layer(x, y, mask: z)", lambda x, y, z, **p: multi_head(x, y, p, heads=2, mask=z),
         [[(2, 3, 4), (2, 5, 3), MASK]], "nn.MultiHeadAttention[width: 4, heads: 2, contextWidth: 3, bias: false]"),
    Case("nn.crossEntropy(x, y)", lambda x, y: cross_entropy(x, np.eye(x.shape[-1])[y]), LABELLED),
    Case("nn.accuracy(x, y)", lambda x, y: (x.argmax(-1) == y).mean(dtype=float),
         [*LABELLED, [np.eye(3), np.int32([0, 2, 2])]]),
    Case("nn.softCrossEntropy(x, y)", cross_entropy, PAIRS[:2]),
    Case("nn.klDivergence(x, nn.softmax(y))",
         lambda x, y: cross_entropy(x, jax.nn.softmax(y)) - cross_entropy(y, jax.nn.softmax(y)), PAIRS[:2]),
    Case("nn.binaryCrossEntropy(x, y)", lambda x, y: (jnp.logaddexp(0, x) - x * y).mean(),
         [*PAIRS, [np.array([-1e4, 0, 0, 1e4]), np.array([True, False, True, True])]]),
    Case("nn.meanSquaredError(x, y)", lambda x, y: ((x - y) ** 2).mean(), PAIRS),
    Case("nn.meanAbsoluteError(x, y)", lambda x, y: abs(x - y).mean(), PAIRS),
    Case("nn.huber(x, y, delta: 0.7)", lambda x, y: huber(x - y, 0.7), PAIRS),
]
# fmt: on


@pytest.fixture(params=["reference", "native"])
def backend(request):
    return request.param


def trials(case):
    rng = np.random.default_rng(0)
    for shapes in case.shapes:
        arrays = [rng.standard_normal(each) if isinstance(each, tuple) else each for each in shapes]
        yield [np.asarray(a, np.float32 if a.dtype.kind == "f" else None) for a in arrays]


def program(case, inputs):
    """`check` gives the value, and the gradients of its sum weighted by `u`."""
    names = ", ".join("xyz"[: len(inputs)])
    floats = ", ".join(f'"{name}"' for name, x in zip("xyz", inputs) if x.dtype.kind == "f")
    return f"""
        {f"layer = {case.layer}" if case.layer else ""}
        func f({names}) {{ emit {case.call} }}
        func weighted({names}, u) {{ emit (f({names}) * u).sum() }}
        func check({names}, u) {{
          emit value = f({names})
          {f"emit byInputs = grad[weighted, wrt: {{{floats}}}]({names}, u)" if floats else ""}
          {f"emit byVariables = grad[weighted, wrt: variables[f]]({names}, u)" if case.layer else ""}
        }}"""


def expectation(case, inputs, variables):
    floats = {name: np.float64(x) for name, x in zip("xyz", inputs) if x.dtype.kind == "f"}

    def f(floats, variables):
        return case.expected(*(floats.get(name, x) for name, x in zip("xyz", inputs)), **variables)

    def check(floats, variables):
        value, backward = jax.vjp(f, floats, variables)
        u = np.cos(np.arange(value.size, dtype=float)).reshape(value.shape)
        return u, value, *backward(u)

    with jax.enable_x64():
        quickly = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}
        return jax.tree.map(np.asarray, jax.jit(check, compiler_options=quickly)(floats, variables))


def assert_close(got, wanted, what):
    assert np.asarray(got).dtype == np.float32, what
    np.testing.assert_allclose(np.asarray(got, float), wanted, rtol=1e-4, atol=5e-5, strict=True, err_msg=what)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.layer} {case.call}".strip()[:60])
def test_values_and_gradients(case):
    for inputs in trials(case):
        modules = {name: tensorlang.compile(program(case, inputs), backend=name) for name in ("reference", "native")}
        rng = np.random.default_rng(1)
        variables = {
            name.removeprefix("layer."): np.float64(np.float32(rng.normal(0, 0.5, w.shape)))
            for name, w in modules["native"].variables.items()
            if not name.endswith((".mean", ".variance"))
        }
        u, value, by_inputs, by_variables = expectation(case, inputs, variables)
        for backend, module in modules.items():
            for name, w in variables.items():
                module.variables[f"layer.{name}"] = np.float32(w)
            got, what = module.check(*inputs, np.float32(u)), f"{backend}, {[x.shape for x in inputs]}"
            assert_close(got["value"], value, what)
            for name, g in by_inputs.items():
                assert_close(got["byInputs"][name], g, f"{what}, by {name}")
            for name, g in by_variables.items():
                assert_close(got["byVariables"][f"layer.{name}"], g, f"{what}, by {name}")


def test_the_table_covers_every_name():
    used = itertools.chain(*(re.findall(r"^nn\.(\w+)", case.layer or case.call) for case in CASES))
    assert set(used) == {name for name in library.declarations("nn") if not name.startswith("_")}


def test_batch_norm_keeps_running_statistics(backend):
    m = tensorlang.compile("norm = nn.BatchNorm[channels: 3, momentum: 0.75]; step = inTraining[norm]", backend=backend)
    mean, variance = 0, 1
    for x in np.random.default_rng(0).normal(100, 2, (3, 4, 5, 3)).astype(np.float32):
        m.step(x)
        mean, variance = 0.75 * mean + 0.25 * x.mean((0, 1), float), 0.75 * variance + 0.25 * x.var((0, 1), float)
    m.step(x[:0])
    assert_close(m.norm(x), (x - mean) / np.sqrt(variance + 1e-5), "the output")
    assert_close(m.variables["norm.mean"], mean, "the mean")
    assert_close(m.variables["norm.variance"], variance, "the variance")


def test_dropout_in_training_has_one_mask_for_value_and_gradient(backend):
    m = tensorlang.compile("f = vjp[inTraining[func(x) { emit nn.dropout(x, rate: 0.2) }]]", backend=backend)
    r = m.f(np.ones(10_001, np.float32), np.ones(10_001, np.float32))
    assert set(np.unique(r["value"])) == {0, 1.25}
    assert np.mean(np.asarray(r["value"]) == 0) == pytest.approx(0.2, abs=0.02)
    np.testing.assert_array_equal(r["grad"], r["value"])


@pytest.mark.parametrize(("loss", "wanted"), [("softCrossEntropy", np.log(2)), ("klDivergence", 0)])
def test_a_masked_class_adds_nothing(loss, wanted, backend):
    m = tensorlang.compile(f"f = valueAndGrad[func(x) {{ emit nn.{loss}(x, [0.5, 0.5, 0]) }}]", backend=backend)
    r = m.f(np.float32([3, 3, -np.inf]))
    assert float(r["value"]) == pytest.approx(wanted, abs=1e-6)
    np.testing.assert_allclose(r["grad"], 0, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])
def test_layers_keep_their_element_type(dtype):
    for case in filter(lambda case: case.layer, CASES):
        inputs = next(trials(case))
        made = [f"zeros(<{str(list(x.shape))[1:-1]}>, {dtype if x.dtype.kind == 'f' else x.dtype})" for x in inputs]
        text = f"""
            layer = {case.layer[:-1]}, dtype: {dtype}]
            func f({", ".join("xyz"[: len(made)])}) {{ emit {case.call} }}
            r = f({", ".join(made)})"""
        m = tensorlang.compile(text, backend="reference")
        assert m.r.numpy().dtype.name == dtype, case.layer


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nn.meanSquaredError(zeros(<3, 1>), zeros(<3>))", "<3, 1> cannot go with targets of shape <3>"),
        ("nn.accuracy(zeros(<1, 3>), [3])", "the label 3 is not one of 3 classes"),
        ("nn.Embedding[count: 3, width: 2]([-1])", "the token -1 is not one of 3 rows"),
        ("nn.BatchNorm[channels: 3](zeros(<2, 1>))", "expected 3 channels"),
        ("nn.Conv2D[inputs: 3, outputs: 4, groups: 2]", "do not both split into 2 groups"),
        ("nn.MultiHeadAttention[width: 5, heads: 2](zeros(<1, 5>))", "does not split into 2 heads"),
        ("x = zeros(<2, 2>); nn.attention(x, x, x, mask: x)", "expected bool"),
        ("nn.maxPool(zeros(<4, 4>))", "pooling takes"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(tensorlang.Error, match=message):
        tensorlang.compile(text, backend="reference")
