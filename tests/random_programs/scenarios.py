"""Small programs with a history: calls on new inputs, calls that fail, and variables that are set in between."""

from typing import NamedTuple

import ir_helpers as h
import numpy as np

from random_programs.builder import Builder
from random_programs.choices import MOST_ELEMENTS, tamed
from tensorlang.ir import DTYPES, Program, TensorType, Variable, mark, param
from tensorlang.ir.ops import control
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops import views as v
from tensorlang.ir.ops.checks import require
from tensorlang.ir.ops.effects import host_call, start
from tensorlang.ir.types import float32, float64, int32


class Call(NamedTuple):
    assigned: dict
    """The variables that the caller sets first."""
    inputs: list


class Scenario(NamedTuple):
    program: Program
    calls: list
    held: set
    """Variables that a loop updates. A failure may leave them at any iteration's value, so the next call sets them."""


class Small(Builder):
    """Lengths from 0 to 33, and every element type."""

    def __init__(self, seed):
        super().__init__(seed)
        self.given, self.spoilers, self.held = set(), {}, set()

    def scenario(self):
        reads = {w: param(w.type, holds=w) for w in (Variable(f"w{k}", self.type()) for k in range(self.some(2)))}
        self.values = [*reads.values(), self.input(self.type())]
        self.grow(self.random.choice([1, 1, 1, 2, 2, 3, 3, 5]))
        outputs = [self.values[-1], *(self.pick() for _ in range(self.some(2)))]
        writes = {w: self.written(w, reads) for w in reads if self.chance(0.8)}
        token = start()
        if self.chance(0.05):
            token, echo = host_call(token, lambda x: [x.copy()], outputs[:1], [outputs[0].type])
            outputs.append(echo)
        program = Program(tuple(self.inputs), tuple(outputs), reads, writes, token)
        return Scenario(program, self.calls(reads, 3 if reads or self.spoilers else 2), self.held)

    def calls(self, variables, count):
        calls, unknown = [], set(variables)
        for _ in range(count):
            assigned = {w: self.array(w.type) for w in variables if w in unknown or self.chance(0.2)}
            inputs = {x: self.shuffled(a) if x in self.given else self.array(x.type) for x, a in self.inputs.items()}
            unknown = set()
            if self.spoilers and self.chance(0.3):
                x, bad = self.random.choice(list(self.spoilers.items()))
                inputs[x].flat[self.random.randrange(inputs[x].size)], unknown = bad, self.held
            calls.append(Call(assigned, list(inputs.values())))
        return calls

    def shuffled(self, array):
        return self.numbers.permutation(array.ravel()).reshape(array.shape)

    def some(self, most):
        return self.random.randint(1, most) if self.chance(0.3) else 0

    def length(self):
        return 0 if self.chance(0.02) else self.random.randint(1, 5 if self.chance(0.5) else 33)

    def dtype(self):
        return self.random.choice([float32] * 8 + [float64] * 2 + list(DTYPES.values()))

    def input(self, type, array=None):
        x = super().input(type, array)
        if array is not None:  # a position or a count, which must stay in its range
            self.given.add(x)
        return x

    def positions(self, x):
        known = len(self.inputs)
        positions = super().positions(x)
        for index in list(self.inputs)[known:]:
            if 0 not in index.shape:
                self.spoilers[index] = self.random.choice([max(x.shape), -max(x.shape) - 1, *int32.limits])
        return positions

    def grow(self, steps):
        plain = [self.unary, self.binary, self.view] * 3 + [self.reduction, self.product, self.indexing] * 2
        plain += [self.comparison, self.conversion, self.convolution, self.ordering, self.bits, self.checked]
        nesting = [self.branch, self.counted, self.unbounded, self.derivative, self.mapped]
        for _ in range(steps if self.depth == 0 else min(steps, 1 + self.chance(0.2))):
            x = self.random.choice(plain + nesting * (self.depth < 3))(self.pick())
            if np.prod(x.shape) <= MOST_ELEMENTS:
                self.values.append(x)

    def checked(self, x):
        """An assertion, which in a counted loop fails at one iteration."""
        counters = [i for i in self.values if i.type == TensorType(int32) and i.bounds and i.op.name == "param"]
        stop = self.input(TensorType(int32), np.array(-1, np.int32))
        self.spoilers[stop] = self.random.randint(0, 2) if counters else 0
        return require(x, e.not_equal(stop, counters[-1] if counters else 0), ["stopped at ", stop])

    def mapped(self, x):
        def lane(y):
            with self.block(y):
                self.grow(1)
                return self.values[-1] if self.values[-1].rank < 4 else y

        return h.vmap(lane)(x)[0] if x.rank else x

    def derivative(self, x):
        """Often of another derivative, or through a loop or a branch."""
        if x.dtype not in (float32, float64) or self.depth >= 2 or self.chance(0.5):
            return super().derivative(x)
        inner = self.random.choice([super().derivative, super().derivative, self.counted, self.branch])

        def function(y):
            with self.block(y):
                z = inner(e.sin(y))
                return z if z.type == y.type else self.updated(y)

        return tamed(self.random.choice([h.vjp, h.jvp])(function, [x], [self.like(x.type)])[1][0])

    def written(self, w, reads):
        x, roll = reads[w], self.random.random()
        if roll < 0.15:  # a view of itself, which must not be copied in place
            return v.reverse(x, self.axes(x))
        if roll < 0.8:
            return self.updated(x)
        count, since = self.input(TensorType(int32), np.array(self.random.randint(0, 4), np.int32)), mark()
        counter, carried = control.counter_for(count), param(w.type, holds=w)
        with self.block(counter, carried):
            following = self.updated(self.checked(carried))
        self.held.add(w)
        return control.loop(count, counter, [(carried, x, following)], [], since)[0][0]
