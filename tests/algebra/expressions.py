"""Random tensor expressions, which can be written out as IR in many equal ways and computed with NumPy."""

import functools
import random

import numpy as np

from tensorlang.ir import constant
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops import views
from tensorlang.ir.ops.products import dot
from tensorlang.ir.ops.reductions import reduce
from tensorlang.ir.types import float64

N = 3
SHAPES = [(N, N), (N, N), (N, N), (N,), (N, 1), ()]
KINDS = ["sum", "sum", "product", "product", "chain", "quotient", "scale", "tanh", "root", "transpose", "total"]
VIEWS = ["reverse", "reshape", "greatest"]


def arrays(seed):
    return [np.asarray(np.random.default_rng([seed, i]).uniform(-1, 1, shape)) for i, shape in enumerate(SHAPES)]


def expression(chance, depth, kinds=KINDS):
    """A tree whose value is an N by N matrix."""
    if depth == 0 or chance.random() < 0.1:
        return "input", chance.randrange(len(SHAPES))
    kind = chance.choice(kinds)
    count = chance.randint(2, 3) if kind in ("sum", "product", "chain") else 2 if kind == "quotient" else 1
    detail = chance.choice([-1, 2, 0.5, -3]) if kind == "scale" else chance.randrange(2)
    return kind, detail, *(expression(chance, depth - 1, kinds) for _ in range(count))


def computed(tree, inputs):
    kind, detail, *trees = tree
    if kind == "input":
        return np.broadcast_to(inputs[detail], (N, N))
    xs = [computed(inner, inputs) for inner in trees]
    x = xs[0]
    return np.broadcast_to(
        {
            "sum": lambda: sum(xs),
            "product": lambda: np.prod(xs, 0),
            "chain": lambda: functools.reduce(np.matmul, xs),
            "quotient": lambda: x / (xs[1] ** 2 + 1),
            "scale": lambda: x * detail,
            "tanh": lambda: np.tanh(x),
            "root": lambda: np.sqrt(x * x + 1),
            "transpose": lambda: x.T,
            "total": lambda: x.sum(detail, keepdims=True),
            "reverse": lambda: np.flip(x, detail),
            "reshape": lambda: x.reshape(-1)[::-1].reshape(N, N),
            "greatest": lambda: x.max(detail, keepdims=True),
        }[kind](),
        (N, N),
    )


def _matmul(a, b):
    return dot(a, b, [(0, 1), (1, 2), (0, 2)])


def _grouped(chance, combine, xs):
    while len(xs) > 1:
        i = chance.randrange(len(xs) - 1)
        xs[i : i + 2] = [combine(xs[i], xs[i + 1])]
    return xs[0]


def built(tree, inputs, chance: random.Random):
    """The tree as IR, with its sums and products in a random order and grouping."""
    kind, detail, *trees = tree
    if kind == "input":
        return views.broadcast(inputs[detail], (N, N))
    xs = [built(inner, inputs, chance) for inner in trees]
    x = xs[0]
    if kind in ("sum", "product"):
        return _grouped(chance, e.add if kind == "sum" else e.mul, chance.sample(xs, len(xs)))
    if kind == "chain":
        return _grouped(chance, _matmul, xs)
    if kind in ("total", "greatest"):
        reduced = reduce(x, "add" if kind == "total" else "max", [detail])
        return views.broadcast(views.reshape(reduced, (1, N) if detail == 0 else (N, 1)), (N, N))
    return {
        "quotient": lambda: e.div(x, e.add(e.mul(xs[1], xs[1]), 1)),
        "scale": lambda: e.mul(x, constant(detail, float64)),
        "tanh": lambda: e.tanh(x),
        "root": lambda: e.sqrt(e.add(e.mul(x, x), 1)),
        "transpose": lambda: views.transpose(x, (1, 0)),
        "reverse": lambda: views.reverse(x, [detail]),
        "reshape": lambda: views.reshape(views.reverse(views.reshape(x, (N * N,)), [0]), (N, N)),
    }[kind]()
