"""Finding out, before any of it runs, whether this processor can run a library's code.

Only x86 needs this. Code for Arm keeps to what every 64-bit one has, and WebAssembly is validated as it loads.
"""

from __future__ import annotations

from collections.abc import Callable

from tensorlang.backends.native.llvm import I1, I32, I64, Code, Module, Target, Value, machine

_EBX, _ECX = 1, 2
_EXTENDED = 0x8000_0001
_XMM_AND_YMM, _AND_ZMM = 0x06, 0xE6
"""The bits of XCR0 which say that the operating system saves those registers."""
_XSAVE_ENABLED = 27

CHECKED = {
    **{name: (7, _EBX, bit, _AND_ZMM) for name, bit in (("avx512f", 16), ("avx512dq", 17), ("avx512cd", 28))},
    **{name: (7, _EBX, bit, _AND_ZMM) for name, bit in (("avx512bw", 30), ("avx512vl", 31))},
    "avx2": (7, _EBX, 5, _XMM_AND_YMM),
    **{name: (1, _ECX, bit, _XMM_AND_YMM) for name, bit in (("avx", 28), ("fma", 12), ("f16c", 29))},
    **{name: (7, _EBX, bit, 0) for name, bit in (("bmi", 3), ("bmi2", 8))},
    "lzcnt": (_EXTENDED, _ECX, 5, 0),
    **{name: (1, _ECX, bit, 0) for name, bit in (("sse4.2", 20), ("sse4.1", 19), ("ssse3", 9), ("sse3", 0))},
    **{name: (1, _ECX, bit, 0) for name, bit in (("popcnt", 23), ("movbe", 22), ("cx16", 13))},
}
"""Each feature beyond the first x86-64's, newest first: its leaf, register and bit of `cpuid`, and its bits of XCR0."""


def anywhere(target: Target) -> str:
    """The attributes of a function that must run before the check, or after it has failed."""
    return '"target-features"="+sse2"' if target.is_x86 else ""


def check(code: Code, fail: Callable[[str], None]) -> None:
    """`fail` writes the code that leaves the function, for the first feature that is missing."""
    needed = [name for name in CHECKED if name in code.target.features]
    if not needed:
        return
    leaves = {leaf: _cpuid(code, leaf) for leaf in (0, 1, 7, _EXTENDED)}
    saved = code.slot(code.index(0))
    with code.when(_bit(leaves[1][_ECX], _XSAVE_ENABLED)):
        saved.set(code.call(code.module.define(_xcr0(code.module), attributes='"target-features"="+xsave"'), I64))
    for name in needed:
        leaf, register, bit, state = CHECKED[name]
        exists = leaves[0][0] >= 7 if leaf == 7 else code.constant(I1, 1)
        with code.when(~(exists & _bit(leaves[leaf][register], bit) & (saved.get() & state).eq(state))):
            fail(name)


def _bit(word: Value, position: int) -> Value:
    return (word & (1 << position)).ne(0)


def _cpuid(code: Code, leaf: int) -> list[Value]:
    code.module.declare("cpuid", machine.function("cpuid", machine.CPUID, "i32, ptr"))
    registers = code.allocate("[4 x i32]")
    code.line(f"call x86_64_sysvcc void @cpuid({code.constant(I32, leaf)}, {registers})")
    return [code.load(I32, code.offset(registers, number, I32)) for number in range(4)]


def _xcr0(module: Module) -> Code:
    code = Code(module, [], I64)
    code.ret(code.external("llvm.x86.xgetbv", I64, code.constant(I32, 0)))
    return code
