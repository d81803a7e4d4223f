"""Steps without control flow, each of which makes a value from `x`."""

import math

import ir_helpers as h

from random_programs.choices import TOLERANCES, Choices, tamed
from tensorlang.ir import DTYPES, TensorType
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops import views as v
from tensorlang.ir.ops.checks import nonzero
from tensorlang.ir.ops.effects import random_bits
from tensorlang.ir.ops.indexing import gather, scatter
from tensorlang.ir.ops.products import dot
from tensorlang.ir.ops.reductions import argsort, cumulate, reduce
from tensorlang.ir.ops.windows import Window, conv, overlap_add, windows
from tensorlang.ir.types import boolean, uint64


class Steps(Choices):
    def unary(self, x):
        if not x.dtype.is_float:
            return self.random.choice([e.not_] if x.dtype is boolean else [e.not_, e.neg, e.abs_])(x)
        if self.chance(0.15):
            return self.random.choice([e.floor, e.ceil, e.trunc, e.round_])(self.exactly(x))
        if self.chance(0.25):
            return self.random.choice([e.sqrt, e.log, e.log1p])(e.add(e.mul(x, x), 0.5))
        return tamed(self.random.choice([e.neg, e.abs_, e.exp, e.expm1, e.sin, e.cos, e.tanh, e.sigmoid, e.erf])(x))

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
            return tamed(self.random.choice([*common, e.chain_mul])(x, y))
        if self.chance(0.15):
            return tamed(self.random.choice([e.floor_div, e.mod])(self.exactly(x), e.add(e.abs_(self.exactly(y)), 1)))
        if self.chance(0.2):
            return tamed(e.pow_(e.add(e.abs_(x), 1), y))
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
        return tamed(e.convert(x if loosens else self.exactly(x), dtype))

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
        return tamed(cumulate(x, combine) if running else reduce(x, combine, axes))

    def ordering(self, x):
        return argsort(self.exactly(self.number(x))) if x.rank else v.iota(self.length())

    def bits(self, x):
        return random_bits(self.like(TensorType(uint64)), x.shape)[0]

    def scaled(self, x, terms):
        return tamed(e.mul(x, max(1, terms) ** -0.5)) if x.dtype.is_float else x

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
            return tamed(reduce(patches, "max", range(1 + len(space), 1 + 2 * len(space))))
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
        return tamed(scatter(x, updates, positions, add))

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
