"""Every name in `train`, and the batches of `data`, against NumPy in float64."""

import re

import numpy as np
import pytest

import tensorlang
from tensorlang.elaborate import library

SHAPES = {"a": (3, 5), "b": (), "c": (1,), "d": (0, 2)}
MODEL = "".join(f"var {name} float32<{str(list(shape))[1:-1]}> = 0\n" for name, shape in SHAPES.items())
MODEL += "func loss(x) { emit sin(a * x).sum() + sin(b * x) + sin(c * x).sum() + sin(d * x).sum() }\n"


@pytest.fixture(params=["reference", "native"])
def backend(request):
    return request.param


# A rule takes a variable's name, value, gradient and memory, and the step from 1, and gives what to subtract.


def descent(name, w, g, memory, t):
    return 0.1 * g


def momentum(name, w, g, memory, t, beta=0.9, nesterov=False):
    v = memory["v"] = beta * memory.get("v", 0) + g
    return 0.1 * (g + beta * v if nesterov else v)


def rms_prop(name, w, g, memory, t):
    v = memory["v"] = 0.8 * memory.get("v", 0) + 0.2 * g**2
    return 0.1 * g / (np.sqrt(v) + 0.01)


def adam(name, w, g, memory, t, beta1=0.9, beta2=0.999, epsilon=1e-8):
    m = memory["m"] = beta1 * memory.get("m", 0) + (1 - beta1) * g
    v = memory["v"] = beta2 * memory.get("v", 0) + (1 - beta2) * g**2
    return 0.1 * m / (1 - beta1**t) / (np.sqrt(v / (1 - beta2**t)) + epsilon)


def norm(gradients):
    return np.sqrt(sum((g**2).sum() for g in gradients.values()))


def clipped(to):
    return lambda gradients, _: {name: g * to / max(to, norm(gradients)) for name, g in gradients.items()}


def decayed(gradients, weights):
    return gradients | {"a": gradients["a"] + 0.5 * weights["a"]}


A = 'variables[loss].matching("a")'
TRAINERS = {
    "train.SGD[rate: 0.1": descent,
    'train.SGD[rate: 0.1, wrt: variables[loss].without("a")': lambda name, *rest: descent(name, *rest) * (name != "a"),
    "train.SGD[rate: func(step) { emit 0.1 / (step + 1) }": lambda *args: descent(*args) / args[-1],
    "train.Momentum[rate: 0.1": momentum,
    "train.Momentum[rate: 0.1, momentum: 0.5, nesterov: true": lambda *args: momentum(*args, 0.5, True),
    "train.RMSProp[rate: 0.1, beta: 0.8, epsilon: 0.01": rms_prop,
    "train.Adam[rate: 0.1": adam,
    "train.Adam[rate: 0.1, beta1: 0, beta2: 0.5, epsilon: 0.1": lambda *args: adam(*args, 0, 0.5, 0.1),
    "train.AdamW[rate: 0.1": lambda name, w, *rest: adam(name, w, *rest) + 0.001 * w,
    f"train.AdamW[rate: 0.1, decay: 0.5, decayed: {A}": lambda n, w, *rest: adam(n, w, *rest) + 0.05 * w * (n == "a"),
}
TRANSFORMS = {
    "train.clipNorm[to: 1]": clipped(1),
    "train.clipNorm[to: 100]": clipped(100),
    "train.clipValue[to: 0.3]": lambda gradients, _: {name: g.clip(-0.3, 0.3) for name, g in gradients.items()},
    f"train.weightDecay[of: {A}, by: 0.5]": decayed,
    f"train.clipNorm[to: 1] -> train.weightDecay[of: {A}, by: 0.5]": lambda g, w: decayed(clipped(1)(g, w), w),
    "func(gs) { emit for name, g in gs { yield g / (1 + train.norm(gs)) } }": lambda gs, _: {
        n: gs[n] / (1 + norm(gs)) for n in gs
    },
}
T = np.arange(13)
SCHEDULES = {
    "train.cosine[from: 2, steps: 9, to: 0.5]": 0.5 + 0.75 * (1 + np.cos(np.pi * np.minimum(T / 9, 1))),
    "train.cosine[from: 2, steps: 1]": 2.0 * (T == 0),
    "train.exponential[from: 2, factor: 0.5, steps: 3]": 2 * 0.5 ** (T / 3),
    "train.exponential[from: 2, factor: 0.5, steps: 3, stairs: true]": 2 * 0.5 ** (T // 3),
    "train.piecewise[boundaries: {2, 7}, rates: {1, 0.1, 0.01}]": np.repeat([1, 0.1, 0.01], [2, 5, 6]),
    "train.piecewise[boundaries: {}, rates: {0.5}]": np.full(13, 0.5),
    "train.piecewise[boundaries: {4}, rates: {1, train.exponential[from: 1, factor: 0.5]}]": 0.5 ** (T - 4).clip(0),
    "train.warmUp[rate: 2, steps: 5]": 2 * np.minimum((T + 1) / 5, 1),
    "train.warmUp[rate: train.exponential[from: 1, factor: 0.5], steps: 0]": 0.5**T,
}


def follow(trainer, rule, transform, backend):
    m = tensorlang.compile(f"{MODEL}step = {trainer}, loss: loss]", backend=backend)
    rng = np.random.default_rng(0)
    weights = {name: rng.standard_normal(shape) for name, shape in SHAPES.items()}
    memories = {name: {} for name in SHAPES}
    for name, w in weights.items():
        m.variables[name] = np.float32(w)
    for t, x in enumerate([1.0, -0.5, 2.0, 0.0, 0.25], 1):
        assert float(m.step(x)) == pytest.approx(sum(np.sin(w * x).sum() for w in weights.values()), abs=1e-4)
        gradients = transform({name: x * np.cos(w * x) for name, w in weights.items()}, weights)
        weights = {name: w - rule(name, w, gradients[name], memories[name], t) for name, w in weights.items()}
        for name, w in weights.items():
            np.testing.assert_allclose(m.variables[name], w, atol=1e-5, err_msg=f"{name} after step {t}")


@pytest.mark.parametrize("trainer", TRAINERS)
def test_trainers(trainer, backend):
    follow(trainer, TRAINERS[trainer], lambda gradients, _: gradients, backend)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_gradient_transforms(transform, backend):
    follow(f"train.SGD[rate: 0.1, gradients: {transform}", descent, TRANSFORMS[transform], backend)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_schedules(schedule, backend):
    m = tensorlang.compile(f"rates = for step in 0..13 {{ yield {schedule}(step) }}", backend=backend)
    np.testing.assert_allclose(m.rates, SCHEDULES[schedule], rtol=1e-5)


def test_the_tables_cover_every_name():
    used = re.findall(r"train\.(\w+)", " ".join([*TRAINERS, *TRANSFORMS, *SCHEDULES]))
    assert set(used) == {name for name in library.declarations("train") if not name.startswith("_")}


def test_a_gradient_whose_square_overflows_is_clipped(backend):
    text = """
        var w float32<2> = 0
        step = train.SGD[loss: func(x) { emit (w * x).sum() }, rate: 1, gradients: train.clipNorm[to: 1]]"""
    m = tensorlang.compile(text, backend=backend)
    m.step(np.float32([3e30, 4e30]))
    np.testing.assert_allclose(m.variables["w"], [-0.6, -0.8], rtol=1e-5)


def test_batches_are_shuffled_afresh_and_repeat_no_example(backend):
    m = tensorlang.compile("epochs = for i in 0..2 { yield data.batches(23, size: 5) }", backend=backend)
    first, second = np.asarray(m.epochs)
    assert first.shape == (4, 5) and (first != second).any()
    assert len(set(first.flat) & set(range(23))) == len(set(second.flat) & set(range(23))) == 20


@pytest.mark.parametrize("count", [1, 4, 8, 11])
def test_every_example_counts_once(count, backend):
    text = """
        func rows(x, y) { emit products = x * y.expanded(at: 1); emit y }
        func means(x, y) { emit products = rows(x, y):products.mean(squeezingAxes: 0); emit y = y.mean() }
        predict = data.predict[rows, batch: 4]
        evaluate = data.evaluate[means, batch: 4]"""
    m = tensorlang.compile(text, backend=backend)
    x, y = np.random.default_rng(0).random((count, 3), np.float32), np.arange(count, dtype=np.int32) ** 2
    rows, means = m.predict(x, y), m.evaluate(x, y)
    for name, wanted in {"products": x * y[:, None], "y": y}.items():
        np.testing.assert_allclose(rows[name], wanted, rtol=1e-6)
        np.testing.assert_allclose(means[name], wanted.mean(0), rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('train.AdamW[loss: loss, rate: 1, decayed: variables[loss].matching("*.w")]', "no variables are chosen"),
        ("train.AdamW[loss: loss, rate: 1, wrt: {a}, decayed: {b}]", "b is chosen for decay, but is not trained"),
        ("train.SGD[loss: loss, rate: 1, gradients: train.clipNorm[to: 0]](1.0)", "a positive limit"),
        ("train.piecewise[boundaries: {1}, rates: {1}](0)", "1 boundaries need 2 rates"),
        ("train.piecewise[boundaries: {2, 1}, rates: {1, 2, 3}](0)", "must rise"),
        ("train.cosine[from: 1, steps: 0](0)", "a positive number of steps"),
        ("data.batches(3, size: 4)", "cannot fill a batch of 4 from 3"),
        ("data.evaluate[nn.huber](zeros(<3>), zeros(<4>))", "the same number of examples"),
        ("data.evaluate[nn.huber](zeros(<0>), zeros(<0>))", "no examples"),
        ("data.predict[nn.huber, batch: 2](zeros(<3>), zeros(<3>))", "no row for each"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(tensorlang.CompileError, match=message):
        tensorlang.compile(MODEL + text, backend="reference")
