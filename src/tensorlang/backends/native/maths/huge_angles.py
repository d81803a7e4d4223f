"""Payne and Hanek's reduction of an angle of any size, in fixed point.

Only x / pi modulo 2 matters. The bits of 1 / pi that x shifts above that are skipped, and the next 192 are enough.
"""

from __future__ import annotations

from tensorlang.backends.native.llvm import F64, I64, Type, Value
from tensorlang.backends.native.maths.coefficients import FIXED_PI, INVERSE_PI
from tensorlang.backends.native.maths.floats import as_bits, at_least, magnitude
from tensorlang.backends.native.maths.lanes import rarely_called

_WINDOW = Type("i192", 192)
_TOP_BYTE = 121
"""The greatest float64 is a 60-bit integer times 256 to this power. INVERSE_PI is 2^191 / pi times the same."""
_TABLE_BYTES = _TOP_BYTE + 7 + 24


def _times(a: Value, b: Value | int) -> Value:
    code = a.code
    if not code.target.is_wasm:
        return a * b

    # WebAssembly cannot give the upper half of a product, so LLVM would call a library.
    def limbs(x: Value) -> list[Value]:
        return [code.cast("trunc", x >> shift, I64) & 0xFFFF_FFFF for shift in range(0, _WINDOW.bits, 32)]

    total, others = a.like(0), limbs(a.like(b))
    for i, x in enumerate(limbs(a)):
        for j, y in enumerate(others[: len(others) - i]):
            total += code.cast("zext", x * y, _WINDOW) << 32 * (i + j)
    return total


def _half_turns(size: Value) -> Value:
    """A positive float64 divided by pi, modulo 2, in units of 2^-191."""
    code, bits = size.code, as_bits(at_least(size, 1))
    text = "".join(f"\\{byte:02X}" for byte in INVERSE_PI.to_bytes(_TABLE_BYTES, "little"))
    table = code.module.declare("inverse_pi", f'@inverse_pi = private constant [{_TABLE_BYTES} x i8] c"{text}"')
    exponent = code.intrinsic("smin", bits >> 52, 2046) - 1075
    whole = ((bits & ((1 << 52) - 1)) | (1 << 52)) << (exponent & 7)
    address = code.offset(code.address_of(table), _TOP_BYTE - (exponent >> 3))
    return _times(code.cast("zext", whole, _WINDOW), code.emit(_WINDOW, f"load {_WINDOW}, {address}, align 1"))


def _reduce_one(x: Value, cosine: Value) -> Value:
    code, quarter_turn = x.code, 1 << 190
    turned = _half_turns(magnitude(x))
    turned = code.select(cosine.ne(0), turned + quarter_turn, turned)
    rest = turned << 1  # signed, from the nearest half turn
    size = _times(code.binary("lshr", rest ^ (rest >> 191), 64), FIXED_PI)
    high, low = (code.cast("uitofp", code.cast("trunc", code.binary("lshr", size, n), I64), F64) for n in (128, 64))
    angle = (high + low * 2.0**-64) * 2.0**-62 + (x - x)  # infinity gives NaN
    negative = (turned < 0) ^ ((x < 0) & cosine.eq(0))
    return code.select(negative, -angle, angle)


def reduce_huge(x: Value, cosine: Value) -> Value:
    """An angle in [-pi/2, pi/2] whose sine is sin(x), or cos(x) where `cosine` is 1. For magnitudes from 1 up."""
    code = x.code

    def one(lane: Value | int) -> Value:
        operands = (code.cast("fpext", code.extract(value, lane), F64) for value in (x, cosine))
        return code.cast("fptrunc", rarely_called(_reduce_one, *operands), x.type)

    if x.type.lanes == 1:
        return one(0)
    angles = code.slot(x)
    with code.loop(x.type.lanes) as lane:
        angles.set(code.emit(x.type, f"insertelement {angles.get()}, {one(lane)}, {lane}"))
    return angles.get()
