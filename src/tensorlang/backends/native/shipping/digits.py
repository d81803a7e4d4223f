"""A float in the fewest digits that read back the same, by Steele and White's exact method, laid out as Python does."""

from __future__ import annotations

import math

from tensorlang.backends.native.llvm import F64, I1, I8, I64, PTR, Code, Module, Value
from tensorlang.backends.native.shipping.text import Text
from tensorlang.ir import DType
from tensorlang.ir.types import bfloat16, float16, float32, float64

_LIMBS = 36
"""Of 32 bits, each in a word of 64: enough for a hundred times 2^1076."""
_BRIEF_DIGITS = 4
_FORMATS = {float16: (11, -24), bfloat16: (8, -133), float32: (24, -149), float64: (53, -1074)}
"""The bits of precision, and the power of two that is the least subnormal."""


def add_float(text: Text, x: Value, dtype: DType, brief: bool = False) -> None:
    """`x` holds a value of `dtype`. A `brief` one is written as by `%.4g`."""
    code = text.code
    form = *map(code.index, _FORMATS[float64 if brief else dtype]), code.constant(I1, brief)
    text.call(_float, _float, code.cast("fpext", x, F64), *form)


def _float(module: Module) -> Code:
    code = Code(module, [PTR, F64, I64, I64, I1])
    text, (x, precision, least_exponent, brief) = Text(code.params[0]), code.params[1:]
    size = code.intrinsic("fabs", x)
    with code.when(x.ne(x)):
        text.add("nan")
        code.ret()
    with code.when(code.cast("bitcast", x, I64) < 0):
        text.add("-")
    with code.when(size.eq(math.inf)):
        text.add("inf")
        code.ret()
    number, power = code.slot(code.index(0)), code.slot(code.index(0))
    with code.when(size > 0):
        found = _shortest(size, precision, least_exponent, code.select(brief, code.index(_BRIEF_DIGITS), 17))
        number.set(found[0])
        power.set(found[1])
        with code.repeat(lambda: code.binary("urem", number.get(), 10).eq(0)):
            number.set(code.binary("udiv", number.get(), 10))
            power.set(power.get() + 1)
    _lay_out(text, number.get(), power.get(), brief)
    return code


class _Big:
    """A natural number on the stack."""

    def __init__(self, first: Value) -> None:
        self.code = code = first.code
        self.limbs = code.allocate(f"[{_LIMBS} x i64]")
        with code.loop(_LIMBS) as i:
            code.store(code.select(i.eq(0), first, 0), code.offset(self.limbs, i, I64))
        self.scale(1)  # which spreads the first word over two limbs

    def become(self, a: _Big, times: int, b: _Big, plus: int) -> Value:
        """Become `a * times + b * plus`, and give its sign. If that is negative, only the sign is of use."""
        code = self.code
        function = code.module.shared(_combine, lambda: _combine(code.module))
        return code.call(function, I64, self.limbs, a.limbs, code.index(times), b.limbs, code.index(plus))

    def scale(self, factor: int) -> None:
        self.become(self, factor, self, 0)


def _combine(module: Module) -> Code:
    code = Code(module, [PTR, PTR, I64, PTR, I64], I64)
    result, a, times, b, plus = code.params
    carry, seen = code.slot(code.index(0)), code.slot(code.index(0))
    with code.loop(_LIMBS) as i:
        x, y = (code.load(I64, code.offset(limbs, i, I64)) for limbs in (a, b))
        total = x * times + y * plus + carry.get()
        code.store(limb := total & 0xFFFF_FFFF, code.offset(result, i, I64))
        carry.set(total >> 32)
        seen.set(seen.get() | limb)
    code.ret(code.select(carry.get() < 0, -1, code.cast("zext", seen.get().ne(0), I64)))
    return code


def _shortest(x: Value, precision: Value, least_exponent: Value, most_digits: Value) -> tuple[Value, Value]:
    """`n` and `p` such that n * 10^p stands for `x`, which is positive and finite."""
    code, bits = x.code, x.code.cast("bitcast", x, I64)
    field = bits >> 52
    exponent = code.intrinsic("smax", field, 1) - 1075
    unused = code.intrinsic("smax", 53 - precision, least_exponent - exponent)
    mantissa = ((bits & (1 << 52) - 1) | code.select(field > 0, code.index(1 << 52), 0)) >> unused
    exponent += unused

    # x is rest / whole. Whatever is within above / whole over it, or below / whole under it, reads back as x.
    lopsided = mantissa.eq(code.index(1) << (precision - 1)) & (exponent > least_exponent)
    rest, whole, above = _Big(mantissa * 4), _Big(code.index(4)), _Big(code.index(2))
    below, spare = _Big(code.select(lopsided, code.index(1), 2)), _Big(code.index(0))

    def magnify(factor: int) -> None:
        for number in rest, above, below:
            number.scale(factor)

    with code.loop(exponent):
        magnify(2)
    with code.loop(-exponent):
        whole.scale(2)
    power = code.slot(code.index(0))
    with code.repeat(lambda: spare.become(rest, 1, whole, -1) >= 0):
        whole.scale(10)
        power.set(power.get() + 1)
    with code.repeat(lambda: spare.become(rest, 10, whole, -1) < 0):
        magnify(10)
        power.set(power.get() - 1)

    number, done = code.slot(code.index(0)), code.label()
    odd = mantissa & 1  # a tie reads back as the even mantissa
    with code.loop(most_digits) as place:
        magnify(10)
        number.set(number.get() * 10)
        power.set(power.get() - 1)
        with code.repeat(lambda: spare.become(rest, 1, whole, -1) >= 0):
            rest.become(rest, 1, whole, -1)
            number.set(number.get() + 1)
        may_round_down = spare.become(below, 1, rest, -1) >= odd
        spare.become(rest, 1, above, 1)
        may_round_up = spare.become(spare, 1, whole, -1) >= odd
        with code.when(may_round_down | may_round_up | place.eq(most_digits - 1)):
            nearer_up = spare.become(rest, 2, whole, -1) + (number.get() & 1) > 0
            up = code.select(may_round_down ^ may_round_up, may_round_up, nearer_up)
            number.set(number.get() + code.cast("zext", up, I64))
            code.jump(done)
    code.begin(done)
    return number.get(), power.get()


def _lay_out(text: Text, number: Value, power: Value, brief: Value) -> None:
    code = text.code
    digits = Text.new(code, 20)
    digits.add_unsigned(number)
    count = digits.length.get()
    exponent = power + count - 1
    scientific = (exponent < -4) | (exponent >= code.select(brief, code.index(_BRIEF_DIGITS), 16))
    first = code.select(scientific, 0, exponent)  # the power of ten at which the first digit stands
    top = code.intrinsic("smax", first, 0)
    bottom = code.intrinsic("smin", first - count + 1, code.select(scientific | brief, code.index(0), -1))
    with code.loop(top - bottom + 1) as step:
        with code.when((top - step).eq(-1)):
            text.add(".")
        position = first - (top - step)
        inside = code.compare("ult", position, count)
        digit = code.load(I8, code.offset(digits.bytes.get(), code.select(inside, position, 0)))
        text.add_byte(code.select(inside, digit, ord("0")))
    with code.when(scientific):
        text.add("e")
        text.add_byte(code.select(exponent < 0, code.constant(I8, ord("-")), ord("+")))
        size = code.select(exponent < 0, -exponent, exponent)
        with code.when(size < 10):
            text.add("0")
        text.add_unsigned(size)
