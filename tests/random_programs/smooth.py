"""Functions in `float64` alone, whose derivatives finite differences can check."""

from random_programs.scenarios import Small
from tensorlang.ir import TensorType, substitute
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.types import float64


class Smooth(Small):
    def function(self):
        """A function of the inputs, which has a derivative almost everywhere, and values for them."""
        self.values = [self.input(TensorType(float64, self.shape(room=500)))]
        self.grow(self.random.randint(1, 4))
        y = self.real(self.values[-1])
        return lambda *args: substitute([y], dict(zip(self.inputs, args)))[0], list(self.inputs.values())

    def array(self, type):
        return self.numbers.uniform(-2, 2, type.shape) if type.dtype.is_float else super().array(type)  # no ties

    def real(self, x):
        return x if x.dtype.is_float else e.sin(e.convert(x, float64))

    def conversion(self, x):
        return self.real(x)

    def ordering(self, x):
        return self.derivative(x)

    bits = ordering
