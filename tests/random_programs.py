"""Seeded random programs over all primitives and element types, for comparing back ends.

They are tame: floats are kept small and away from poles, and an operation with a jump (a comparison, a rounding,
a sort) sees only values that every back end must compute to the same bits.
"""

import math
import random
from contextlib import contextmanager

import ir_helpers as h
import numpy as np

from tensorlang.backends import Options, compile_program
from tensorlang.ir import DTYPES, Program, TensorType, Variable, constant, param
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops import views as v
from tensorlang.ir.ops.checks import nonzero, position
from tensorlang.ir.ops.effects import host_call, random_bits, start
from tensorlang.ir.ops.indexing import gather, scatter
from tensorlang.ir.ops.products import dot
from tensorlang.ir.ops.reductions import argsort, cumulate, reduce
from tensorlang.ir.ops.windows import Window, conv, overlap_add, windows
from tensorlang.ir.types import boolean, float32, float64, int32, uint64

MOST_ELEMENTS = 20_000
TOLERANCES = {"float64": 1e-9, "float32": 1e-3, "float16": 0.05, "bfloat16": 0.2}
"""Absolute and relative, from the most precise type to the least."""

_SAME_BITS = {
    *("constant", "iota", "broadcast", "reshape", "transpose", "reverse", "slice", "pad", "concat", "gather"),
    *("neg", "abs", "floor", "ceil", "trunc", "round", "max", "min", "select", "convert", "windows", "require"),
    *("add", "sub", "mul", "div", "sqrt"),
}


def random_program(seed):
    """A program, whose variables hold their first values, and inputs for it."""
    return _Builder(seed).program()


def outcome(seed, backend, calls=2):
    """The outputs of some calls of a random program, then the values of its variables."""
    program, inputs = random_program(seed)
    executable = compile_program(program, Options(backend))
    return [*(output for _ in range(calls) for output in executable(*inputs)), *(w.storage for w in program.reads)]


def assert_close(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if tolerance := TOLERANCES.get(b.dtype.name):
            np.testing.assert_allclose(a.astype(np.float64), b.astype(np.float64), tolerance, tolerance)
        else:
            np.testing.assert_array_equal(a, b)


def _tamed(x):
    return e.minimum(e.maximum(x, -3), 3) if x.dtype.is_float else x


class _Builder:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.inputs, self.values, self.exact = {}, [], {}
        self.depth = 0

    def program(self):
        variables = [Variable(f"w{k}", self.type()) for k in range(self.random.choice([0, 0, 1, 2]))]
        reads = {w: param(w.type, holds=w) for w in variables}
        for w in variables:
            w.storage[...] = self.array(w.type)
        self.values = [*reads.values(), self.input(self.type())]
        self.grow(self.random.randint(2, 10))
        outputs = [self.values[-1], *(self.pick() for _ in range(self.random.randint(0, 2)))]
        writes = {w: self.updated(x) for w, x in reads.items() if self.chance(0.8)}
        token = start()
        if self.chance(0.1):
            token, echo = host_call(token, lambda x: [x.copy()], outputs[:1], [outputs[0].type])
            outputs.append(echo)
        return Program(tuple(self.inputs), tuple(outputs), reads, writes, token), list(self.inputs.values())

    # Choices

    def chance(self, probability):
        return self.random.random() < probability

    def length(self):
        roll = self.random.random()
        least, most = (0, 0) if roll < 0.02 else (1, 5) if roll < 0.55 else (1, 33) if roll < 0.95 else (100, 400)
        return self.random.randint(least, most)

    def shape(self, rank=None, room=MOST_ELEMENTS):
        rank = self.random.choice([0, 1, 1, 2, 2, 2, 3, 3, 4]) if rank is None else rank
        while True:
            shape = tuple(self.length() for _ in range(rank))
            if math.prod(max(n, 1) for n in shape) <= max(room, 1):
                return shape

    def dtype(self):
        return self.random.choice([float32] * 12 + [float64] * 3 + [int32] * 2 + list(DTYPES.values()))

    def type(self):
        return TensorType(self.dtype(), self.shape())

    def axes(self, x):
        return [axis for axis in range(x.rank) if self.chance(0.5)]

    def array(self, type):
        if type.dtype.is_float:  # quarters give ties and zeros
            values = self.numbers.uniform(-2, 2, type.shape)
            return np.array(np.round(values * 4) / 4 if self.chance(0.2) else values, type.dtype.numpy)
        least, most = (0, 1) if type.dtype is boolean else type.dtype.limits
        if self.chance(0.7):
            least, most = max(least, -9), min(most, 9)
        return np.asarray(self.numbers.integers(least, most, type.shape, type.dtype.numpy, endpoint=True))

    def input(self, type, array=None):
        x = param(type)
        self.inputs[x], self.exact[x] = self.array(type) if array is None else array, True
        return x

    def pick(self):
        return self.values[-1] if self.chance(0.5) else self.random.choice(self.values)

    def like(self, type):
        """A value of this type, old or new."""
        if (old := [x for x in self.values if x.type == type]) and self.chance(0.7):
            return self.random.choice(old)
        return constant(self.array(type)) if self.chance(0.2) else self.input(type)

    def partner(self, x):
        """A value that broadcasts to `x`."""
        if self.chance(0.6):
            return self.like(x.type)
        shape = tuple(1 if self.chance(0.4) else n for n in x.shape[self.random.randint(0, x.rank) :])
        return self.like(TensorType(x.dtype, shape))

    def is_exact(self, x):
        if x not in self.exact:
            self.exact[x] = not x.dtype.is_float or (x.op.name in _SAME_BITS and all(map(self.is_exact, x.args)))
        return self.exact[x]

    def exactly(self, x):
        return x if self.is_exact(x) else self.input(x.type)

    def number(self, x):
        return e.convert(x, int32) if x.dtype is boolean else x

    def real(self, x):
        return x if x.dtype.is_float else _tamed(e.convert(x, float32))

    def flag(self):
        x = self.number(self.pick())
        return e.less(self.exactly(reduce(x, "max", range(x.rank))), self.input(TensorType(x.dtype)))

    def positions(self, x):
        sizes = x.shape[: self.random.randint(1, x.rank)]
        shape = self.shape(self.random.choice([0, 0, 1, 1, 2]), MOST_ELEMENTS // math.prod(x.shape[len(sizes) :]))
        shape = shape[: 4 - x.rank + len(sizes)]
        counters = [i for i in self.values if i.type == TensorType(int32) and i.bounds and not shape]
        return [
            e.mod(self.random.choice(counters), n)
            if counters and self.chance(0.7)
            else position(self.input(TensorType(int32, shape), np.array(self.numbers.integers(-n, n, shape), "i")), n)
            for n in sizes
        ]

    # Steps, each of which makes a value from `x`

    def grow(self, steps):
        plain = [self.unary, self.binary, self.view] * 3 + [self.reduction, self.product, self.indexing] * 2
        plain += [self.comparison, self.conversion, self.convolution, self.ordering, self.bits]
        nesting = [self.branch, self.counted, self.counted, self.unbounded, self.derivative, self.derivative]
        for _ in range(steps):
            x = self.random.choice(plain + nesting * (self.depth < 2))(self.pick())
            if math.prod(x.shape) <= MOST_ELEMENTS:
                self.values.append(x)

    def unary(self, x):
        if not x.dtype.is_float:
            return self.random.choice([e.not_] if x.dtype is boolean else [e.not_, e.neg, e.abs_])(x)
        if self.chance(0.15):
            return self.random.choice([e.floor, e.ceil, e.trunc, e.round_])(self.exactly(x))
        if self.chance(0.25):
            return self.random.choice([e.sqrt, e.log, e.log1p])(e.add(e.mul(x, x), 0.5))
        return _tamed(self.random.choice([e.neg, e.abs_, e.exp, e.expm1, e.sin, e.cos, e.tanh, e.sigmoid, e.erf])(x))

    def binary(self, x):
        y = self.partner(x)
        if x.dtype is boolean:
            return self.random.choice([e.and_, e.or_, e.xor])(x, y)
        common = [e.add, e.add, e.sub, e.mul, e.mul, e.maximum, e.minimum]
        if x.dtype.is_integer:
            if self.chance(0.2):
                return self.random.choice([e.floor_div, e.mod])(x, nonzero(e.or_(y, 1)))
            return self.random.choice([*common, e.and_, e.or_, e.xor, e.shift_left, e.shift_right])(x, y)
        if self.chance(0.7):
            return _tamed(self.random.choice([*common, e.chain_mul])(x, y))
        if self.chance(0.15):
            return _tamed(self.random.choice([e.floor_div, e.mod])(self.exactly(x), e.add(e.abs_(self.exactly(y)), 1)))
        if self.chance(0.2):
            return _tamed(e.pow_(e.add(e.abs_(x), 1), y))
        return self.random.choice([e.div, e.div, e.chain_div, e.atan2])(x, e.add(e.mul(y, y), 1))

    def comparison(self, x):
        a = self.exactly(self.number(x))
        test = self.random.choice([e.less, e.less_equal, e.equal, e.not_equal])(a, self.exactly(self.partner(a)))
        return test if self.chance(0.3) else e.select(test, x, self.partner(x))

    def conversion(self, x):
        dtype, coarser = self.random.choice(list(DTYPES.values())), list(TOLERANCES)
        if x.dtype is not boolean and dtype.is_integer and dtype.bytes == x.dtype.bytes and self.chance(0.5):
            # The sign of a zero is left out, since `max` may give either.
            return e.bitcast(e.abs_(self.exactly(x)), dtype)
        loosens = x.dtype.is_float and dtype.name in coarser[coarser.index(x.dtype.name) :]
        return _tamed(e.convert(x if loosens else self.exactly(x), dtype))

    def view(self, x):
        kind = self.random.choice(["reshape", "transpose", "reverse", "slice", "pad", "concat", "broadcast"])
        steps = [self.random.choice([1, 1, 1, 2, 3]) for _ in x.shape]
        if kind == "broadcast" or not x.rank:
            at = self.random.randint(0, x.rank)
            before, after = x.shape[:at], x.shape[at:]
            return (
                v.broadcast(v.reshape(x, (*before, 1, *after)), (*before, self.length(), *after)) if x.rank < 4 else x
            )
        if kind == "reshape":
            return v.reshape(x, self.factors(math.prod(x.shape)))
        if kind == "transpose":
            return v.transpose(x, self.random.sample(range(x.rank), x.rank))
        if kind == "reverse":
            return v.reverse(x, self.axes(x))
        if kind == "slice":
            starts = [self.random.randint(0, n // 2) for n in x.shape]
            most = [len(range(a, n, step)) for a, n, step in zip(starts, x.shape, steps)]
            return v.slice_(x, starts, [self.random.randint((n + 1) // 2, n) for n in most], steps)
        if kind == "pad":
            starts = [self.random.randint(0, 2) for _ in x.shape]
            shape = [a + n * step + self.random.randint(0, 2) for a, n, step in zip(starts, x.shape, steps)]
            return v.pad(x, self.like(TensorType(x.dtype)), starts, shape, steps)
        axis = self.random.randrange(x.rank)
        other = TensorType(x.dtype, (*x.shape[:axis], self.random.randint(0, 9), *x.shape[axis + 1 :]))
        return v.concat(self.random.sample([x, self.like(other), self.like(x.type)], 3), axis)

    def factors(self, count):
        shape = []
        for _ in range(self.random.randint(0, 3)):
            shape.append(self.random.choice([n for n in range(1, 34) if count % n == 0]))
            count //= shape[-1]
        return (*shape, count)

    def reduction(self, x):
        combine = self.random.choice(["and", "or"] if x.dtype is boolean else ["add", "add", "max", "min", "mul"])
        running = x.rank and x.dtype is not boolean and self.chance(0.2)
        axes = [x.rank - 1] if running else self.axes(x)
        terms = max(1, math.prod(x.shape[axis] for axis in axes))
        if x.dtype.is_float and combine in ("add", "mul"):
            x = e.mul(x, terms**-0.5) if combine == "add" else e.add(e.mul(x, 0.25 / terms), 1)
        return _tamed(cumulate(x, combine) if running else reduce(x, combine, axes))

    def ordering(self, x):
        return argsort(self.exactly(self.number(x))) if x.rank else v.iota(self.length())

    def bits(self, x):
        return random_bits(self.like(TensorType(uint64)), x.shape)[0]

    def scaled(self, x, terms):
        return _tamed(e.mul(x, max(1, terms) ** -0.5)) if x.dtype.is_float else x

    def product(self, x):
        x = self.number(x)
        roles = [self.random.choice(["summed", "summed", "own", "own", "batch"]) for _ in x.shape]
        kept = [axis for axis, role in enumerate(roles) if role != "summed"]
        new = self.shape(min(self.random.choice([0, 1, 1, 1, 2]), 4 - len(kept)), 10**6 // max(1, math.prod(x.shape)))
        sizes, added = x.shape + new, list(range(x.rank, x.rank + len(new)))
        right, result = [axis for axis, role in enumerate(roles) if role != "own"] + added, kept + added
        for labels in (right, result):
            if self.chance(0.4):
                self.random.shuffle(labels)
        y = self.like(TensorType(x.dtype, tuple(sizes[label] for label in right)))
        terms = math.prod(n for n, role in zip(x.shape, roles) if role == "summed")
        return self.scaled(dot(x, y, (range(x.rank), right, result)), terms)

    def convolution(self, x):
        x = self.real(x)
        if x.rank < 3:
            x = self.input(TensorType(x.dtype, self.shape(self.random.randint(3, 4), 4000)))
        space, channels = x.shape[1:-1], x.shape[-1]
        taps, strides, dilations, lows, highs = (
            tuple(self.random.choice(options) for _ in space)
            for options in ([1, 2, 3, 3, 5], [1, 1, 2, 3], [1, 1, 1, 2], [0, 1, 2], [0, 1, 2])
        )
        window = Window(space, taps, strides, dilations, tuple(zip(lows, highs)))
        if self.chance(0.25):
            patches = windows(x, window)
            if self.chance(0.5):
                return self.scaled(overlap_add(patches, window), math.prod(taps) ** 2)
            return _tamed(reduce(patches, "max", range(1 + len(space), 1 + 2 * len(space))))
        groups = self.random.choice([1, 1, *(n for n in range(1, min(channels, 33) + 1) if channels % n == 0)])
        outputs = groups * self.random.randint(1, 33 // groups)
        kernel = self.like(TensorType(x.dtype, (*taps, channels // groups, outputs)))
        y = self.scaled(conv(x, kernel, window, groups), math.prod(kernel.shape[:-1]))
        solve = self.random.choice(["output", "output", "input", "kernel"])
        if solve == "input":
            return self.scaled(conv(kernel, y, window, groups, solve), math.prod(taps) * outputs * channels)
        return y if solve == "output" else self.scaled(conv(x, y, window, groups, solve), math.prod(y.shape[:-1]) ** 2)

    def indexing(self, x):
        if not x.rank or 0 in x.shape:
            return x
        return gather(x, self.positions(x)) if self.chance(0.5) else self.scattered(x)

    def scattered(self, x):
        positions = self.positions(x)
        add = x.dtype is not boolean and self.chance(0.5)
        updates = self.partner(gather(x, positions))
        if add and x.dtype.is_float:
            updates = e.mul(updates, 1 / max(1, math.prod(positions[0].shape)))
        return _tamed(scatter(x, updates, positions, add))

    def updated(self, x):
        """Another value of the type of `x`, from it and from the latest value."""
        if x.rank and 0 not in x.shape and self.chance(0.3):
            return self.scattered(x)
        y = self.values[-1]
        if y.type != x.type and y.dtype is x.dtype and x.dtype.is_float:
            y = self.scaled(h.summed(y), math.prod(y.shape) ** 2)
        elif y.type != x.type:
            y = self.binary(x)
        return e.mul(e.add(x, y), 0.5) if x.dtype.is_float else e.xor(x, y)

    @contextmanager
    def block(self, *params):
        """Code that may use `params`, and whose values are not seen afterwards."""
        outside = self.values
        self.values, self.depth = [*outside, *params], self.depth + 1
        self.grow(self.random.randint(0, 3))
        yield
        self.values, self.depth = outside, self.depth - 1

    def branch(self, x):
        def side():
            with self.block(x):
                return self.updated(x)

        return h.cond(self.flag(), side, side)[0]

    def counted(self, x):
        count, firsts = self.random.choice([0, 1, 2, 3, 3, 5]), [x, self.pick()]
        stacking = x.rank < 4 and self.chance(0.4)
        if not stacking and self.chance(0.3):
            count = self.input(TensorType(int32), np.array(count - 1, np.int32))

        def body(counter, *carried):
            with self.block(counter, *carried[::-1]):
                nexts = [self.updated(y) for y in carried]
                return [*nexts, self.random.choice([carried[0], nexts[0]])] if stacking else nexts

        return h.loop(count, body, *firsts, backward=self.chance(0.2))[-1 if stacking else 0]

    def unbounded(self, x):
        def body(left, y):
            with self.block(y):
                return e.shift_right(left, 1), self.updated(y)

        left = self.input(TensorType(int32), np.array(self.random.randint(0, 20), np.int32))
        return h.while_loop(lambda left, _: e.less(0, left), body, left, x)[1]

    def derivative(self, x):
        if x.dtype not in (float32, float64):
            return x

        def function(y):
            with self.block(y):
                self.grow(1)
                return self.updated(y)

        if self.chance(0.2):
            function = h.checkpointed(function)
        if x.rank and self.chance(0.2):
            function = h.vmap(function)
        return _tamed(self.random.choice([h.vjp, h.vjp, h.jvp])(function, [x], [self.like(x.type)])[1][0])
