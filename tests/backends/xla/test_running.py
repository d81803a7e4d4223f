"""The XLA back end on one device. `TENSORLANG_TEST_DEVICE=gpu` runs these on a GPU."""

import os
import re
import signal
import threading
from unittest import mock

import ir_helpers as h
import jax
import numpy as np
import pytest
from jax.interpreters import mlir
from random_programs import assert_close, random_program

import tensorlang
from tensorlang.backends import Options, compile_program
from tensorlang.backends.xla import costs
from tensorlang.cli import main
from tensorlang.ir import DTYPES
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.effects import host_call, start
from tensorlang.ir.ops.products import dot
from tensorlang.ir.ops.windows import Window, conv
from tensorlang.ir.types import type_of

DEVICE = os.environ.get("TENSORLANG_TEST_DEVICE", "cpu")
OPTIONS = Options("xla", device=DEVICE)


def load(source, **settings):
    return tensorlang.compile(source, device=DEVICE, **settings)


def runner_of(function):
    run = function._last.run
    cells = [cell.cell_contents for cell in getattr(run, "__closure__", None) or ()]
    return next(x for x in (run, *cells) if hasattr(x, "traced"))


def agrees(function, *arrays):
    program = h.program_of(function, *map(type_of, arrays))
    assert_close(compile_program(program, OPTIONS)(*arrays), compile_program(program, Options("reference"))(*arrays))


def for_cuda(runner):
    # Lowering a callback asks for the platform's client, which only a TPU's then uses.
    with mock.patch.object(mlir.ModuleContext, "get_backend", lambda *_, **__: None):
        return runner.traced(False).lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize("seed", range(100, 200 if DEVICE != "cpu" else 112))
def test_random_programs_lower_for_cuda_and_run(seed, monkeypatch):
    (program, inputs), (twin, _) = random_program(seed), random_program(seed)
    runner = compile_program(program, OPTIONS)
    if DEVICE == "cpu":
        monkeypatch.setattr(runner._devices, "platform", "gpu")  # so that the rules choose as they would there
    else:
        assert_close(runner(*inputs), compile_program(twin, Options("reference"))(*inputs))
    assert "func.func public @main" in for_cuda(runner)


@pytest.fixture(scope="module")
def training_loop():
    m = load("""
        model = nn.Conv2D[inputs: 1, outputs: 2, size: 3] -> nn.maxPool -> nn.flatten -> nn.Dense[inputs: 8, outputs: 3]
        learn = train.Adam[loss: func(x, y) { emit nn.crossEntropy(model(x), y) }, rate: 0.1]
        func fit(x, y) { for i in 0..2 { progress(i, 2, loss: learn(x, y)) } }""")
    m.fit(np.ones((2, 4, 4, 1), np.float32), np.zeros(2, np.int32))
    return runner_of(m.fit)


def test_a_training_loop_for_cuda_calls_the_host_only_for_its_effect(training_loop):
    text = for_cuda(training_loop)
    assert text.count("xla_ffi_python_gpu_callback") == 1
    products = [line for line in text.splitlines() if "dot_general" in line or "stablehlo.convolution" in line]
    assert products and all("HIGHEST" in line for line in products)


@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU's compiler chooses its own layouts")
def test_convolutions_in_a_loop_have_the_layout_that_is_quick_on_a_cpu(training_loop):
    layouts = re.findall(r"dim_labels=([\w>-]+)", training_loop.careful.as_text())
    assert len(layouts) > 1 and set(layouts) == {"b01f_01io->b01f"}


@pytest.mark.parametrize(
    ("window", "groups"),
    [
        (Window((9,), (3,), (4,), (2,), ((5, 0),)), 1),
        (Window((7, 6), (2, 3), (3, 1), (1, 2), ((0, 0), (1, 6))), 2),
        (Window((4, 5, 3), (2, 1, 3), (1, 3, 2), (2, 1, 1), ((1, 1), (0, 0), (2, 0))), 6),
    ],
)
def test_the_gradients_of_a_convolution(window, groups):
    shapes = (2, *window.space, 6), (*window.taps, 6 // groups, 12), (2, *window.places, 12)
    agrees(
        lambda x, w, y: [conv(w, y, window, groups, "input"), conv(x, y, window, groups, "kernel")],
        *(np.random.default_rng(0).integers(-9, 9, shape).astype("f") for shape in shapes),
    )


def test_products_are_rounded_only_on_request():
    x = np.float32(1 + 2**-20) * np.eye(256, dtype=np.float32)
    program = h.program_of(lambda a: dot(a, a, ((0, 1), (1, 2), (0, 2))), type_of(x))
    np.testing.assert_array_equal(compile_program(program, OPTIONS)(x)[0], x * x)
    assert "HIGHEST" not in for_cuda(compile_program(program, Options("xla", device=DEVICE, precision="fast")))


def test_ranges_are_slices_and_the_last_update_of_a_position_wins():
    m = load("""
        func block(x, i) { emit grad[func(x) { emit x[i..i + 2, 1..3].sum() + x[i].sum() }](x) }
        func put(x, at, to) { emit x.updated(at: at, to: to) }""")
    expected = np.zeros((4, 4))
    expected[1:3, 1:3] += 1
    expected[1] += 1
    np.testing.assert_array_equal(m.block(np.ones((4, 4), np.float32), np.int32(1)), expected)
    assert "stablehlo.scatter" not in (text := for_cuda(runner_of(m.block))) and "stablehlo.gather" not in text
    at = np.arange(3000, dtype=np.int32) % 3
    assert m.put(np.zeros(4, np.int32), at, np.arange(3000, dtype=np.int32)).tolist() == [2997, 2998, 2999, 0]


@pytest.mark.parametrize("guards", [(True, False), (False, True), (True, True)])
def test_a_zero_gradient_wins_in_products(guards):
    numbers = np.random.default_rng(0)
    a, b = (numbers.choice(np.float32([0, 0, 0, 0, 1, -2, 3, np.inf, -np.inf, np.nan]), (1, 9, 2)) for _ in "ab")
    window = Window((9,), (1,), (1,), (1,), ((0, 0),))
    agrees(lambda p, q: dot(p, q, ((0, 1, 2), (0, 3, 2), (0, 3, 1)), guards), a, b)
    agrees(lambda p, q: conv(p, q, window, 1, "kernel", guards), a, b)


def test_division_and_conversion_at_the_edges():
    floats = np.float32([0, -0.0, 1, -1, 0.1, 7.5, -7.5, 3e9, -3e9, 1e20, np.inf, -np.inf, np.nan])
    integers = [dtype for dtype in DTYPES.values() if dtype.is_integer]
    agrees(lambda x: [e.convert(x, dtype) for dtype in integers], floats)
    for values in (floats, np.int32([0, 1, -1, 7, -7, -(2**31)]), np.uint8([0, 1, 7, 255])):
        agrees(lambda a, b: [e.floor_div(a, b), e.mod(a, b)], *(x.copy() for x in np.meshgrid(values, values)))


def test_every_type_reaches_python_and_comes_back_unchanged():
    arrays = [np.array([-0.0, 1, 2.0**60 if t.bytes == 8 else 3]).astype(t.numpy) for t in DTYPES.values()]
    arrays += [np.array(2**63 + 1, np.uint64), np.zeros((0, 2), np.float64)]
    seen = []

    def echo(*xs):
        seen.extend(xs)
        return xs

    program = h.program_of(lambda *xs: host_call(start(), echo, xs, [x.type for x in xs]), *map(type_of, arrays))
    for found in (compile_program(program, OPTIONS)(*arrays), seen):
        assert [(x.dtype, x.shape, x.tobytes()) for x in found] == [(x.dtype, x.shape, x.tobytes()) for x in arrays]
    assert not jax.config.jax_enable_x64 and jax.numpy.arange(2).dtype == np.int32


STATEFUL = """
var w float32<3> = 1
table = range(1000) * 2
func add(i) { w = w + float32(table[i]) }
func look(i) { emit table[i] }
func steps(n) {
  for i in 0..n {
    w = w + 1
    assert(i < 3, "step", i, "of", [n, n])
    print(i)
  }
}
func forever() {
  print("started")
  emit for x = 1.0; x > 0 { emit x = x * 0.5 + 1 }
}
"""


def test_variables_stay_on_the_device_and_are_donated():
    m = load(STATEFUL)
    m.add(np.int32(1))
    w = m.variables._find("w")
    before = w.resident.tensor
    m.add(np.int32(2))
    assert before.is_deleted() and w.host_copy.tolist() == [1] * 3
    assert m.variables["w"].tolist() == [7] * 3
    m.variables["w"] = 0
    m.add(np.int32(1))
    assert m.variables["w"].tolist() == [2] * 3


def test_a_host_program_may_have_turned_jit_off():
    with jax.disable_jit():
        assert int(load(STATEFUL).look(np.int32(4))) == 8


def test_a_large_constant_is_copied_once():
    m = load(STATEFUL)
    m.add(np.int32(1)), m.look(np.int32(1))
    assert runner_of(m.add)._data[0] is runner_of(m.look)._data[0]


def test_a_failure_names_its_line_stops_effects_and_leaves_variables_whole(capsys):
    m = load(STATEFUL)
    with pytest.raises(tensorlang.RunError, match="index 1000 is out of bounds for an axis of size 1000") as caught:
        m.add(np.int32(1000))
    assert caught.value.frames[-1].line == 4 and m.variables["w"].tolist() == [1] * 3
    with pytest.raises(tensorlang.RunError, match=r"step 3 of \[9, 9\]"):
        m.steps(9)
    assert capsys.readouterr().out.split() == ["0", "1", "2"] and m.variables["w"].tolist() == [4] * 3


def test_running_out_of_memory_names_the_largest_value():
    m = load("func f(x) {\n  table = x * x.expanded(at: 1)\n  emit table\n}")
    with pytest.raises(tensorlang.RunError, match="out of memory, and this float32<9000000, 9000000>") as caught:
        m.f(np.zeros(9_000_000, np.float32))
    assert caught.value.frames[-1].line == 2 and m.f(np.float32([3])).tolist() == [[9]]


def test_an_output_is_writable_and_shares_nothing():
    m = load("var w float32<20000> = 1\nfunc f(x) { w = w + 1; emit w; emit again = w; emit x }")
    x = np.zeros(20000, np.float32)
    outputs = m.f(x)
    for value in outputs.values():
        assert value.numpy()[0] in (0, 2)
        value.numpy()[...] = 9
    assert m.f(x)["w"].numpy()[0] == 3 and outputs["w"].numpy()[0] == 9 and not x.any()


def test_a_loop_in_stretches_gives_the_same(monkeypatch):
    monkeypatch.setattr(costs, "_seconds", lambda *_: 0.3)
    m = load("func f(x) { emit for i in 0..11; y = x { emit y = y * 2 + i; yield ys = y } }")
    assert m.f(0)["ys"].tolist() == [2 ** (i + 1) - i - 2 for i in range(11)]


def test_ctrl_c_stops_a_silent_loop(monkeypatch):
    m, interrupt = load(STATEFUL), threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    monkeypatch.setattr("tensorlang.host.printing.write_line", lambda _: interrupt.start())
    with pytest.raises(KeyboardInterrupt):
        m.forever()
    assert int(m.look(2)) == 4


@pytest.mark.skipif(DEVICE != "cpu", reason="there is a GPU")
def test_a_missing_gpu_says_what_to_install(tmp_path, capsys):
    (file := tmp_path / "light.tl").write_text("print(1)")
    for arguments, status, words in [
        (["devices"], 0, ["cpu:0", "no GPU", "jax[cuda13]"]),
        (["run", str(file), "--device", "gpu"], 1, ["no GPU", "jax[cuda13]"]),
        (["run", str(file), "--backend", "native", "--device", "gpu"], 2, ["only xla"]),
    ]:
        with pytest.raises(SystemExit) as exit:
            main(arguments)
        said = "".join(capsys.readouterr())
        assert exit.value.code == status and all(word in said for word in words), said


def test_log1p_of_negative_numbers_is_within_4_ulp():
    x = np.linspace(-0.999, 0, 4000, endpoint=False)
    found = np.asarray(load("func f(x) { emit log1p(x) }", backend="xla").f(x))
    np.testing.assert_array_max_ulp(found, np.log1p(x.astype(np.longdouble)).astype(float), 4)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_large_extremes_pass_nan_on(dtype):
    x = np.random.default_rng(0).integers(-3, 4, (200, 200)).astype(dtype)
    x[3, 5], x[7, 8], x[7, 9] = np.nan, np.inf, -np.inf
    peers = {
        "x.max()": x.max(),
        "x.max(squeezingAxes: 0)": x.max(0),
        "x.min(squeezingAxes: 1)": x.min(1),
        "x.argmax(squeezingAxes: 1)": x.argmax(1),
        "max(x, 0).sum(squeezingAxes: 1)": np.maximum(x, 0).sum(1),
        "min(1, x).sum(squeezingAxes: 0)": np.minimum(1, x).sum(0),
    }
    for text, expected in peers.items():
        np.testing.assert_array_equal(load(f"func f(x) {{ emit {text} }}", backend="xla").f(x), expected, text)


@pytest.mark.parametrize("shape", [(3, 1, 2, 2, 8, 8, 8), (3, 2, 1, 2, 2, 8, 8, 8)])
def test_a_sum_of_products_with_many_axes(shape):
    x, y = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    found = load("func f(x, y) { emit (x * y).sum(squeezingAxes: 3) }").f(x, y)
    np.testing.assert_allclose(found, (x.astype(float) * y).sum(3), atol=1e-5)
