"""Networks over 40,000 to 1,000,000 elements, where tiling, threads and the packing of weights begin."""

import math

import ir_helpers as h

from random_programs.scenarios import Scenario, Small
from tensorlang.ir import Program, TensorType, Variable, constant, param, substitute
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops import views as v
from tensorlang.ir.ops.effects import start
from tensorlang.ir.ops.products import dot
from tensorlang.ir.ops.reductions import reduce
from tensorlang.ir.ops.windows import Window, conv, windows
from tensorlang.ir.types import bfloat16, float16, float32, float64

_LEAST, _MOST = 40_000, 1_000_000
_MOST_WEIGHTS = 300_000
_MOST_PATCHES = 4_000_000


class Large(Small):
    def scenario(self):
        self.reads = {}
        size = int(_LEAST * (_MOST / _LEAST) ** self.random.random() ** 3)
        dtype = self.random.choice([float32] * 15 + [float64] * 3 + [float16, bfloat16])
        images = self.chance(0.5)
        x = self.input(TensorType(dtype, self.image_shape(size) if images else self.table_shape(size)))
        self.values = [x]
        first = self.convolved if images else self.dense
        layers = [first] * 5 + [self.normalised, self.residual, self.cropped]
        layers += [self.pooled] if images else [self.recurrent, self.attended]
        for layer in [first, *self.random.choices(layers, k=self.random.randint(0, 3))]:
            y = layer(self.values[-1])
            if 0 < math.prod(y.shape) <= min(_MOST, 4 * size):
                self.values.append(self.random.choice([e.tanh, lambda y: e.maximum(y, 0), lambda y: y])(y))
        outputs, writes = [self.values[-1], *(self.pick() for _ in range(self.some(1)))], {}
        if self.reads and self.chance(0.35):
            writes = self.descent(outputs[0])
        program = Program(tuple(self.inputs), tuple(outputs), self.reads, writes, start())
        return Scenario(program, self.calls(self.reads, 3 if writes and size < 2 * _LEAST else 2), set())

    def calls(self, variables, count):
        """Weights often change between calls, which a packed copy must follow."""
        calls = super().calls(variables, count)
        calls[-1].assigned.update({w: self.array(w.type) for w in variables if self.chance(0.5)})
        return calls

    def descent(self, y):
        def function(*weights):
            return substitute([y], dict(zip(self.reads.values(), weights)))

        cotangent = e.mul(self.input(y.type), math.prod(y.shape[:-1]) ** -0.5)
        grads = h.vjp(function, list(self.reads.values()), [cotangent])[1]
        return {w: e.sub(x, e.mul(e.tanh(g), 0.5)) for (w, x), g in zip(self.reads.items(), grads)}

    def width(self, most=300):
        return min(most, self.random.choice([self.random.randint(1, 33), self.random.randint(34, 300), 16, 64, 128]))

    def table_shape(self, size):
        columns = self.random.choice([self.width(), self.width(), self.random.randint(300, 5000)])
        batch = (self.random.randint(1, 9),) * self.chance(0.3)
        return *batch, -(-size // (columns * math.prod(batch))), columns

    def image_shape(self, size):
        batch, channels = self.random.choice([1, 1, 2, 3, 8, 21]), self.random.choice([1, 3, self.width(80), 32])
        pixels = -(-size // (batch * channels))
        if self.chance(0.15):
            return batch, pixels, channels
        height = max(1, int(pixels**0.5 * self.random.uniform(0.6, 1.4)))
        return batch, height, -(-pixels // height), channels

    def weights(self, dtype, *shape):
        type, roll = TensorType(dtype, shape), self.random.random()
        if roll < 0.4:
            return constant(self.array(type)) if roll < 0.3 else self.input(type)
        if (tied := [x for x in self.reads.values() if x.type == type]) and self.chance(0.3):
            return self.random.choice(tied)
        w = Variable(f"w{len(self.reads)}", type)
        self.reads[w] = param(type, holds=w)
        return self.reads[w]

    def biased(self, y, terms):
        y = e.mul(y, terms**-0.5)
        return e.add(y, self.weights(y.dtype, y.shape[-1])) if self.chance(0.6) else y

    def dense(self, x, outputs=None):
        inputs, rows = x.shape[-1], range(x.rank - 1)
        most = min(_MOST_WEIGHTS // inputs, max(3 * inputs, 4), _MOST // math.prod(x.shape[:-1]))
        sizes = {"in": inputs, "out": outputs or self.width(max(1, most))}
        order = ["in", "out"] if self.chance(0.7) else ["out", "in"]
        w = self.weights(x.dtype, *(sizes[label] for label in order))
        return self.biased(dot(x, w, ((*rows, "in"), order, (*rows, "out"))), inputs)

    def window(self, x, same=False):
        space, size = x.shape[1:-1], math.prod(x.shape)
        options = [n for n in (1, 2, 3, 3, 3, 3, 5, 7) if size * n ** len(space) <= _MOST_PATCHES]
        taps = (self.random.choice(options),) * len(space)
        stride, dilation = 1 if same else self.random.choice([1, 1, 1, 2]), self.random.choice([1, 1, 1, 1, 2])
        span = (taps[0] - 1) * dilation
        if same or self.chance(0.7):
            padding = ((span // 2, span - span // 2),) * len(space)
        else:
            padding = tuple((self.random.randint(0, 3), self.random.randint(0, 3)) for _ in space)
        return Window(space, taps, (stride,) * len(space), (dilation,) * len(space), padding)

    def convolved(self, x, outputs=None):
        window, channels = self.window(x, same=bool(outputs)), x.shape[-1]
        groups = self.random.choice([1] * 6 + [channels, math.gcd(channels, 4)])
        outputs = outputs or groups * max(1, self.width(min(80, 3 * channels + 1)) // groups)
        kernel = self.weights(x.dtype, *window.taps, channels // groups, outputs)
        return self.biased(conv(x, kernel, window, groups), math.prod(kernel.shape[:-1]))

    def pooled(self, x):
        window, rank = self.window(x), x.rank - 2
        combine = self.random.choice(["max", "add"])
        y = reduce(windows(x, window), combine, range(1 + rank, 1 + 2 * rank))
        return y if combine == "max" else e.mul(y, 1 / math.prod(window.taps))

    def residual(self, x):
        if x.shape[-1] ** 2 > _MOST_WEIGHTS:
            return x
        layer = self.convolved if x.rank == 4 else self.dense
        return e.add(x, layer(e.tanh(layer(x, x.shape[-1])), x.shape[-1]))

    def normalised(self, x):
        """Along each row, or across all of them."""
        axes = [x.rank - 1] if self.chance(0.6) else list(range(x.rank - 1))
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
        wide = e.convert(x, x.dtype.wide)
        mean = e.mul(reduce(e.mul(wide, wide), "add", axes), math.prod(shape) / math.prod(x.shape))
        return e.convert(e.div(wide, v.reshape(e.sqrt(e.add(mean, 0.5)), shape)), x.dtype)

    def cropped(self, x):
        axis = self.random.randrange(x.rank)
        cut = min(self.random.randint(0, 2), x.shape[axis] - 1)
        return v.reverse(v.slice_axis(x, axis, cut, x.shape[axis] - cut), self.axes(x))

    def recurrent(self, x):
        if x.shape[-1] ** 2 > _MOST_WEIGHTS:
            return x
        return h.loop(self.random.randint(2, 4), lambda _, y: e.tanh(e.add(self.dense(y, x.shape[-1]), x)), x)[0]

    def attended(self, x):
        if math.prod(x.shape[:-1]) * x.shape[-2] > _MOST:
            return x
        batch = range(x.rank - 2)
        rows, columns, pairs = ((*batch, *labels) for labels in ("id", "jd", "ij"))
        scores = e.tanh(e.mul(dot(x, x, (rows, columns, pairs)), 1 / x.shape[-1]))
        return e.mul(dot(scores, x, (pairs, columns, rows)), x.shape[-2] ** -0.5)
