import numpy as np
import pytest
from backends.native.runtime.mains import Main, tensor

from tensorlang.backends.native.llvm import F32, F64, Code, Target
from tensorlang.backends.native.llvm.values import F16
from tensorlang.backends.native.runtime import assemble, assembly, host_target
from tensorlang.diagnostics import Error

X86 = "x86_64-unknown-linux-gnu"


def pretend(monkeypatch, cpu):
    monkeypatch.setenv("TENSORLANG_CPU", cpu)
    try:
        return host_target()
    except Error:
        pytest.skip(f"this processor cannot run code for {cpu}")


def multiply_then_add(target):
    main, type = Main(target), F32.times(16)
    a, b, c = (main.load(type, main.buffer(n)) for n in range(3))
    main.store(a * b + c, main.buffer(3))
    return main.finish()


def mapped(source, result, count, function):
    main = Main()
    with main.loop(count) as i:
        value = main.load(source, main.offset(main.buffer(0), i, source))
        main.store(function(value), main.offset(main.buffer(1), i, result))
    return main.executable([tensor(f"float{source.bits}", count)], [tensor(f"float{result.bits}", count)])


@pytest.mark.parametrize(
    ("cpu", "vector_bytes", "fma", "register"),
    [("x86-64", 16, False, "xmm"), ("haswell", 32, True, "ymm"), ("skylake-avx512", 64, True, "zmm")],
)
def test_a_named_cpu_sets_the_vector_width(monkeypatch, cpu, vector_bytes, fma, register):
    target = pretend(monkeypatch, cpu)
    assert (target.cpu, target.vector_bytes, target.has_fma) == (cpu, vector_bytes, fma)
    text = assembly(multiply_then_add(target))
    assert [name for name in ("xmm", "ymm", "zmm") if name in text] == [register]


def test_an_unknown_cpu_is_an_error(monkeypatch):
    monkeypatch.setenv("TENSORLANG_CPU", "abacus")
    with pytest.raises(Error, match="TENSORLANG_CPU is 'abacus'"):
        host_target()


@pytest.mark.parametrize(
    ("target", "machine", "fused"),
    [
        (Target(X86, "haswell", frozenset()), 62, "fmadd"),
        (Target("aarch64-linux-gnu", "generic", frozenset()), 183, "fmla"),
    ],
)
def test_any_target_gives_its_own_object_file_with_nothing_fused(target, machine, fused):
    code, text = assemble(multiply_then_add(target)), assembly(multiply_then_add(target))
    assert (code[:4], code[18]) == (b"\x7fELF", machine)
    assert "mul" in text
    assert fused not in text


def test_marked_functions_are_inlined_and_dropped():
    main = Main()
    square = Code(main.module, [F32], F32)
    square.ret(square.params[0] * square.params[0])
    name = main.module.define(square, attributes="alwaysinline")
    main.store(main.call(name, F32, main.load(F32, main.buffer(0))), main.buffer(0))
    assert f"{name}:" not in assembly(main.finish())


@pytest.mark.parametrize("type", [F32, F64])
def test_the_c_librarys_remainder_is_found(type):
    x = np.array([7.5, -7.5, 1e9], f"f{type.bits // 8}")
    np.testing.assert_array_equal(mapped(type, type, 3, lambda v: v.code.binary("frem", v, 7))(x)[0], np.fmod(x, 7))


@pytest.mark.parametrize("cpu", ["x86-64", "native"])
@pytest.mark.parametrize("wide", [F32, F64])
def test_float16_conversions_match_numpy(monkeypatch, cpu, wide):
    pretend(monkeypatch, cpu)
    dtype = np.dtype(f"f{wide.bits // 8}")

    def same(actual, expected):
        np.testing.assert_array_equal(actual, expected, strict=True)
        np.testing.assert_array_equal(np.signbit(actual), np.signbit(expected))

    with np.errstate(all="ignore"):
        halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
        exact = halves.astype(dtype)
        same(mapped(F16, wide, halves.size, lambda v: v.code.cast("fpext", v, wide))(halves)[0], exact)
        ties = np.append((exact[1:] + exact[:-1]) / 2, np.array([65520, 1e30, 1e-30], dtype))
        x = np.concatenate([exact, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        same(mapped(wide, F16, x.size, lambda v: v.code.cast("fptrunc", v, F16))(x)[0], x.astype(np.float16))
