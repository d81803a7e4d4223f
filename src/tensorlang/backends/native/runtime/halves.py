"""The `float16` conversions that LLVM calls where the processor has none. Not every system's libraries have them."""

from __future__ import annotations

from tensorlang.backends.native.llvm import F32, F64, I16, I32, I64, Code, Module
from tensorlang.backends.native.llvm.values import F16

EXPORTS = ("__extendhfsf2", "__truncdfhf2", "__truncsfhf2")

_SIGN, _INFINITY, _NAN = 0x8000, 0x7C00, 0x7E00


def write(module: Module) -> None:
    """Define the `EXPORTS`."""
    module.define(_widen(module), "__extendhfsf2")
    module.define(_narrow(module), "__truncdfhf2")
    code = Code(module, [F32], F16)
    code.ret(code.call("__truncdfhf2", F16, code.cast("fpext", code.params[0], F64)))
    module.define(code, "__truncsfhf2")


def _widen(module: Module) -> Code:
    code = Code(module, [F16], F32)
    bits = code.cast("zext", code.cast("bitcast", code.params[0], I16), I32)
    size = bits & (_SIGN - 1)
    subnormal = code.cast("bitcast", code.cast("sitofp", size, F32) * 2.0**-24, I32)
    rebiased = (size << 13) + code.select(size >= _INFINITY, size.like((255 - 31) << 23), (127 - 15) << 23)
    code.ret(code.cast("bitcast", code.select(size < 0x400, subnormal, rebiased) | ((bits & _SIGN) << 16), F32))
    return code


def _narrow(module: Module) -> Code:
    """Rounds once, to the nearest and ties to even."""
    code = Code(module, [F64], F16)
    size = code.intrinsic("fabs", code.params[0])
    bits = code.cast("bitcast", size, I64)
    normal = (bits - ((1023 - 15) << 52) + ((1 << 41) - 1) + ((bits >> 42) & 1)) >> 42
    subnormal = code.cast("bitcast", size + 2.0**28, I64) & 0x7FF  # at 2^28, a double's last place is 2^-24
    half = code.select(size < 2.0**-14, subnormal, code.intrinsic("smin", normal, _INFINITY))
    half = code.select(size.ne(size), _NAN, half) | ((code.cast("bitcast", code.params[0], I64) >> 48) & _SIGN)
    code.ret(code.cast("bitcast", code.cast("trunc", half, I16), F16))
    return code
