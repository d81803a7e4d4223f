"""One table of small functions that between them use every primitive, for the tests of all their rules.

An input is a shape, which stands for random `float64` numbers between 0.5 and 1.5, or an array of integers.
"""

import numpy as np
from ir_helpers import checkpointed, cond, loop, summed, while_loop, with_gradient

from tensorlang.ir import constant
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops import views as v
from tensorlang.ir.ops.checks import position, require
from tensorlang.ir.ops.indexing import gather, scatter
from tensorlang.ir.ops.markers import BARRIER, SHARD
from tensorlang.ir.ops.products import dot
from tensorlang.ir.ops.reductions import argsort, cumulate, reduce
from tensorlang.ir.ops.windows import Window, conv, overlap_add, windows
from tensorlang.ir.types import int32

WINDOW = Window((5, 4), (2, 3), (2, 1), (2, 1), ((1, 0), (1, 1)))
IMAGE, KERNEL, FEATURES = (2, 5, 4, 4), (2, 3, 2, 6), (2, *WINDOW.places, 6)
REPEATS = np.array([[2, 0], [2, 1]], np.int32)
MATMUL = ((0, 1), (1, 2), (0, 2))


def integer(value):
    return np.array(value, np.int32)


def recurrent(xs, w, h):
    return loop(3, lambda t, h: [n := e.tanh(e.add(gather(xs, [t]), dot(h, w, MATMUL))), e.mul(n, h)], h)


def shifting(x, y):
    """Each carried value gets its derivative from the next, one iteration later."""
    zero = v.zeros(x.type)
    return loop(4, lambda t, a, b, c: [e.mul(b, y), e.sin(c), e.add(c, x)], zero, zero, zero)[0]


def nested_loops(x, table):
    def outer(i, a):
        return loop(2, lambda j, b: e.sin(e.mul(b, gather(table, [e.add(i, j)]))), a)

    return loop(3, outer, x)


def branching_loop(x, w):
    def body(i, a):
        return cond(e.equal(e.mod(i, 2), 0), lambda: e.exp(e.mul(a, -0.5)), lambda: e.mul(a, gather(w, [i])))

    return loop(4, body, x)


def filling(x, buffer):
    def body(i, b):
        return scatter(b, e.sin(e.mul(gather(b, [i]), x)), [e.add(i, 1)])

    return loop(3, body, buffer)


def run_time_count(x, w, n, backward=False):
    def body(i, a):
        return e.sin(e.add(e.mul(a, w), e.mul(e.convert(i, a.dtype), 0.3)))

    return loop(n, body, x, backward=backward)


def growing(x, rate):
    return while_loop(lambda a: e.less(summed(a), 6), lambda a: e.add(a, e.mul(e.sqrt(a), rate)), x)


def two_ways(x, y):
    return cond(e.less(summed(x), summed(y)), lambda: [e.exp(e.mul(x, y)), y], lambda: [e.log(x), e.tanh(y)])


def scaled_cube(x, w):
    def backward(a, out, g):
        return e.mul(g, e.div(e.mul(out, 3), a))

    return with_gradient(lambda a: e.mul(e.mul(a, w), e.mul(a, a)), backward)(x)


UNARY = (e.neg, e.sqrt, e.exp, e.expm1, e.log, e.log1p, e.sin, e.cos, e.tanh, e.sigmoid, e.erf)
STEPS = (e.floor, e.ceil, e.trunc, e.round_)
BINARY = (e.add, e.sub, e.mul, e.div, e.pow_, e.atan2, e.mod, e.floor_div, e.maximum, e.minimum)
COMBINES = ("add", "mul", "max", "min")

CASES = {
    **{op.name: (op, (2, 3)) for op in (*UNARY, *STEPS)},
    **{op.name: (op, (2, 3), (2, 3)) for op in (*BINARY, e.chain_mul, e.chain_div)},
    **{f"{op.name} of repeats": (op, (2, 1, 3), (4, 1)) for op in (e.sub, e.mul, e.div, e.pow_, e.chain_div)},
    "abs": (lambda x: e.abs_(e.sub(x, 1)), (5,)),
    "square": (lambda x: e.pow_(e.neg(x), 2), (3,)),
    "select": (lambda a, b: e.select(e.less(a, b), e.exp(a), b), (5,), (5,)),
    "convert": (lambda x: e.mul(x, e.convert(e.convert(e.mul(x, 3), int32), x.dtype)), (4,)),
    "require": (lambda x: require(x, e.less(0, x), ["not positive: ", x]), (3,)),
    "barrier": (lambda x, y: e.mul(BARRIER(x, y), x), (3,), (2,)),
    "shard": (lambda x: e.sin(SHARD(x, axis=1)), (2, 3)),
    "broadcast": (lambda x: v.broadcast(x, (2, 3, 4)), (3, 1)),
    "reshape": (lambda x: v.reshape(x, (3, 2)), (2, 3)),
    "transpose": (lambda x: v.transpose(x, (1, 2, 0)), (2, 3, 4)),
    "reverse": (lambda x: v.reverse(x, [1]), (2, 3)),
    "slice": (lambda x: v.slice_(x, (1, 0), (2, 2), (1, 3)), (3, 5)),
    "tiles": (lambda x: [v.slice_axis(x, 1, *span) for span in ((0, 2), (2, 1), (1, 3), (5, 1), (2, 1))], (2, 7)),
    "pad": (lambda x, fill: v.pad(x, fill, (1, 0), (4, 5), (1, 2)), (2, 2), ()),
    "concat": (lambda a, b: v.concat([a, b, a], 1), (2, 1), (2, 3)),
    **{f"reduce {c}": (lambda x, c=c: reduce(x, c, [0, 2]), (2, 3, 2)) for c in COMBINES},
    **{f"cumulate {c}": (lambda x, c=c: cumulate(x, c), (2, 4)) for c in COMBINES},
    "sort": (lambda x: gather(x, [argsort(x)]), (5,)),
    "gather": (lambda x, i: gather(x, [position(i, 3)]), (3, 2), REPEATS),
    "gather twice": (lambda x, i, j: [gather(x, [i, j]), gather(x, [j]), x], (3, 3, 2), REPEATS, integer(1)),
    "scatter": (lambda x, u, i: scatter(x, u, [i]), (3, 2), (2, 2, 2), REPEATS),
    "scatter add": (lambda x, u, i: scatter(x, u, [i], add=True), (3, 2), (2, 2, 2), REPEATS),
    "dot": (lambda a, b: dot(a, b, ((0, 1, 2), (2, 0, 3), (3, 0, 1))), (2, 3, 4), (4, 2, 2)),
    "outer product": (lambda a, b: dot(a, b, ((0,), (1,), (1, 0))), (2,), (3,)),
    "windows": (lambda x: windows(x, WINDOW), IMAGE),
    "overlap_add": (lambda x: overlap_add(x, WINDOW), (2, *WINDOW.places, *WINDOW.taps, 2)),
    "conv output": (lambda x, w: conv(x, w, WINDOW, 2), IMAGE, KERNEL),
    "conv input": (lambda w, y: conv(w, y, WINDOW, 2, "input"), KERNEL, FEATURES),
    "conv kernel": (lambda x, y: conv(x, y, WINDOW, 2, "kernel"), IMAGE, FEATURES),
    "cond": (two_ways, (2,), (2,)),
    "cond, other way": (lambda x, y: two_ways(y, x), (2,), (2,)),
    "recurrent loop": (recurrent, (4, 2, 3), (3, 3), (2, 3)),
    "loop of no iterations": (lambda x, w: loop(0, lambda t, a: [e.mul(a, w), e.exp(a)], x), (2,), (2,)),
    "backward loop": (lambda x, w: run_time_count(x, w, 3, backward=True), (2,), (2,)),
    "shifting loop": (shifting, (2,), (2,)),
    "nested loops": (nested_loops, (2,), (4, 2)),
    "branching loop": (branching_loop, (2,), (4, 2)),
    "filling loop": (filling, (2,), (4, 2)),
    "run-time count": (run_time_count, (2,), (2,), integer(5)),
    "run-time count, backward": (lambda *args: run_time_count(*args, backward=True), (2,), (2,), integer(4)),
    "while": (growing, (2,), ()),
    "while in a loop": (lambda x, r: loop(2, lambda i, a: e.mul(growing(a, r)[0], 0.4), x), (2,), ()),
    "checkpoint": (lambda x, w: checkpointed(lambda a: shifting(e.exp(a), w))(x), (2,), (2,)),
    "custom_grad": (scaled_cube, (3,), (3,)),
    "constant": (lambda x: [constant(np.ones(2)), x], (2,)),
}


def inputs_of(name, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.uniform(0.5, 1.5, x) if isinstance(x, tuple) else x for x in CASES[name][1:]]
