"""The random choices that programs are made from: shapes, types, data and operands."""

import math
import random

import numpy as np

from tensorlang.ir import DTYPES, TensorType, constant, param
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.checks import position
from tensorlang.ir.ops.reductions import reduce
from tensorlang.ir.types import boolean, float32, float64, int32

MOST_ELEMENTS = 20_000
TOLERANCES = {"float64": 1e-9, "float32": 1e-3, "float16": 0.05, "bfloat16": 0.2}
"""Absolute and relative, from the most precise type to the least."""

_SAME_BITS = {
    *("constant", "iota", "broadcast", "reshape", "transpose", "reverse", "slice", "pad", "concat", "gather"),
    *("neg", "abs", "floor", "ceil", "trunc", "round", "max", "min", "select", "convert", "windows", "require"),
    *("add", "sub", "mul", "div", "sqrt"),
}


def tamed(x):
    return e.minimum(e.maximum(x, -3), 3) if x.dtype.is_float else x


class Choices:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.inputs, self.values, self.exact = {}, [], {}
        self.depth = 0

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
        return x if x.dtype.is_float else tamed(e.convert(x, float32))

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
