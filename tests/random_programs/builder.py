"""Whole programs, and the steps that nest: branches, loops and derivatives."""

import math
from contextlib import contextmanager

import ir_helpers as h
import numpy as np

from random_programs.choices import MOST_ELEMENTS, tamed
from random_programs.steps import Steps
from tensorlang.ir import Program, TensorType, Variable, param
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.effects import host_call, start
from tensorlang.ir.types import float32, float64, int32


class Builder(Steps):
    def program(self):
        variables = [Variable(f"w{k}", self.type()) for k in range(self.random.choice([0, 0, 1, 2]))]
        reads = {w: param(w.type, holds=w) for w in variables}
        for w in variables:
            w.assign(self.array(w.type))
        self.values = [*reads.values(), self.input(self.type())]
        self.grow(self.random.randint(2, 10))
        outputs = [self.values[-1], *(self.pick() for _ in range(self.random.randint(0, 2)))]
        writes = {w: self.updated(x) for w, x in reads.items() if self.chance(0.8)}
        token = start()
        if self.chance(0.1):
            token, echo = host_call(token, lambda x: [x.copy()], outputs[:1], [outputs[0].type])
            outputs.append(echo)
        return Program(tuple(self.inputs), tuple(outputs), reads, writes, token), list(self.inputs.values())

    def grow(self, steps):
        plain = [self.unary, self.binary, self.view] * 3 + [self.reduction, self.product, self.indexing] * 2
        plain += [self.comparison, self.conversion, self.convolution, self.ordering, self.bits]
        nesting = [self.branch, self.counted, self.counted, self.unbounded, self.derivative, self.derivative]
        for _ in range(steps):
            x = self.random.choice(plain + nesting * (self.depth < 2))(self.pick())
            if math.prod(x.shape) <= MOST_ELEMENTS:
                self.values.append(x)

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
        return tamed(self.random.choice([h.vjp, h.vjp, h.jvp])(function, [x], [self.like(x.type)])[1][0])
