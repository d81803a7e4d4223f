"""`to_torch`, against finite differences and PyTorch's own operations."""

from pathlib import Path

import numpy as np
import pytest
from onnx_helpers import model, saved

import tensorlang
from tensorlang.ir import DTYPES, TensorType

torch = pytest.importorskip("torch")

SOURCE = """
import "helper"
func recur(xs <n, d>, w, start Integral) {
  r = for t in start..n; h = zeros(<d>, w.dtype) { emit h = tanh(xs[t] + h @ w) }
  emit h = r:h
  emit energy = r:h.squared().sum()
  emit best = r:h.argmax()
}
func cube(x) { emit x * x * x }
func scaled(x, by) { emit x * by }
func affine(p, x) { emit x * p:w + p:b }
state calls = 0
state gain = 2.0
func noisy(x) {
  r = for i in 0..2; y = x {
    print("turn", i)
    gain = gain + 1
    emit y = y * gain * random.uniform(x.shape)
  }
  calls = calls + 1
  emit r:y
}
func asks(x) { emit x * helper.three() }
func adds(x) { emit x * x + helper.three() }
clipped = customGrad[func(x) { emit x * 2 }, backward: func(x, y, g) { emit g * 7 }]
"""


@pytest.fixture(scope="module")
def m(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    (folder / "helper.py").write_text("def three() -> float:\n    print('asked')\n    return 3.0\n")
    return tensorlang.compile(SOURCE, roots=[folder])


def leaf(*shape, dtype=torch.float64):
    return torch.from_numpy(np.random.default_rng(shape).normal(0, 0.5, shape)).to(dtype).requires_grad_()


def test_first_and_second_derivatives_of_a_loop(m):
    recur = m.recur.to_torch()

    def both(xs, w):
        r = recur(xs, w, start=torch.tensor(1, dtype=torch.int32))
        assert r["best"] == r["h"].argmax() and not r["best"].requires_grad
        return r["h"], r["energy"]

    assert torch.autograd.gradcheck(both, (leaf(4, 2), leaf(2, 2)))
    assert torch.autograd.gradgradcheck(lambda w: both(leaf(4, 2).detach(), w)[1], leaf(2, 2))


def test_only_the_inputs_that_ask_get_gradients(m):
    x, by = leaf(3).detach(), leaf(3)
    m.scaled.to_torch()(x, by).sum().backward()
    assert x.grad is None and torch.equal(by.grad, x)
    assert not m.scaled.to_torch()(x, x).requires_grad


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_element_types_and_strides(m, dtype):
    x = torch.tensor([[1, 2, 3], [-1, 0.5, 4]], dtype=dtype, requires_grad=True)
    y = m.cube.to_torch()(x.T[::2])
    y.sum().backward()
    assert y.dtype == x.grad.dtype == dtype
    assert y.tolist() == [[1, -1], [27, 64]] and x.grad.tolist() == [[3, 0, 27], [3, 0, 48]]


def test_tensors_are_not_copied(m, monkeypatch):
    from tensorlang.api import torch_bridge

    addresses, compile_program = [], torch_bridge.compile_program

    def watching(*args):
        def run(x):
            outputs = compile_program(*args)(x)
            addresses.extend(array.ctypes.data for array in (x, *outputs))
            return outputs

        return run

    monkeypatch.setattr(torch_bridge, "compile_program", watching)
    x = leaf(100)
    y = m.cube.to_torch()(x)
    assert addresses == [x.data_ptr(), y.data_ptr()]


def test_bundles_numbers_lists_and_a_tensor_given_twice(m):
    x, b = leaf(2), leaf()
    m.affine.to_torch()({"w": x, "b": [b, b]}, x=x).sum().backward()
    assert torch.allclose(x.grad, 2 * x) and b.grad == 2
    x = leaf(2, dtype=torch.float32)
    assert torch.autograd.grad(m.scaled.to_torch()(x, 2.5).sum(), x)[0].tolist() == [2.5, 2.5]


def test_effects_happen_once_and_the_gradient_sees_the_forward_pass(m, capsys):
    noisy, x = m.noisy.to_torch(), leaf(5, dtype=torch.float32)
    first, second = noisy(x), noisy(x)
    m.variables["gain"] = 100.0
    for y in (first, second):
        assert torch.allclose(torch.autograd.grad(y.sum(), x)[0], y / x)
    assert not torch.allclose(first / 12, second / 30)
    assert capsys.readouterr().out == "turn 0\nturn 1\n" * 2
    assert (int(m.variables["calls"]), float(m.variables["gain"])) == (2, 100)


def test_python_is_never_called_twice(m, capsys):
    x = leaf(2, dtype=torch.float32)
    assert torch.allclose(torch.autograd.grad(m.adds.to_torch()(x).sum(), x)[0], 2 * x)
    with pytest.raises(tensorlang.CompileError, match="will not call twice"):
        m.asks.to_torch()(x).sum().backward()
    assert capsys.readouterr().out == "asked\n" * 2


def test_a_custom_gradient_is_kept(m):
    x = leaf(2)
    assert torch.autograd.grad(m.clipped.to_torch()(x).sum(), x)[0].tolist() == [7, 7]


def test_an_input_changed_in_place_is_noticed(m):
    x = leaf(2) * 1
    y = m.cube.to_torch()(x)
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize("options", [{"dtype": torch.complex64}, {"device": "meta"}])
def test_what_is_no_tensor_of_ours_is_refused(m, options):
    with pytest.raises(tensorlang.CompileError, match="an input"):
        m.cube.to_torch()(torch.ones(2, **options))


def test_nested_lists_and_containers_of_parameters(m):
    cube, x = m.cube.to_torch(), torch.nn.Parameter(leaf(2))
    for given, copies in (([[x, x], [x, [1.0, 2.0]]], 3), (torch.nn.ParameterList([x, x]), 2)):
        assert torch.allclose(torch.autograd.grad(cube(given).sum(), x)[0], copies * 3 * x**2)
    y = m.affine.to_torch()(torch.nn.ParameterDict({"w": x, "b": x}), x)
    assert torch.allclose(torch.autograd.grad(y.sum(), x)[0], 2 * x + 1)
    with pytest.raises(tensorlang.CompileError, match="in a dictionary"):
        cube([x, leaf(3)])


def test_outputs_share_no_memory_with_inputs_variables_or_each_other():
    m = tensorlang.compile("var w = [1.0]\nfunc f(x) { emit a = x; emit b = x; emit c = w; emit d = [1.0] }")
    f, x = m.f.to_torch(), torch.ones(1)
    for _ in range(2):
        assert [y.add_(1).item() for y in f(x).values()] == [2] * 4


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_what_would_lose_a_derivative_or_an_input_is_refused(m):
    cube, x = m.cube.to_torch(), torch.ones(2)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(tensorlang.CompileError, match="no forward mode"):
        cube(torch.autograd.forward_ad.make_dual(x, x))
    with pytest.raises(tensorlang.CompileError, match=r"`torch\.func` cannot"):
        torch.func.vmap(cube)(x)
    with pytest.raises(tensorlang.CompileError, match="cannot trace"):
        torch.jit.trace(lambda x: cube(x) + 1, x)


def test_inside_a_function_that_pytorch_compiles(m):
    cube = m.cube.to_torch()
    outer = torch.compile(lambda x: cube(x + 1) * 2, backend="eager")
    for x in (leaf(2), leaf(2) * 3):
        assert torch.allclose(torch.autograd.grad(outer(x).sum(), x)[0], 6 * (x + 1) ** 2)


def test_an_imported_model_whose_input_decides_a_shape(tmp_path):
    path = saved(tmp_path, model("(float[n] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }"))
    main, x = tensorlang.load(path).Main, leaf(4, dtype=torch.float32)
    reshaped = main.to_torch()
    for shape in ((2, 2), (1, 4), (2, 2)):
        y = reshaped(x, torch.tensor(shape))
        assert y.shape == shape and torch.allclose(torch.autograd.grad(y.square().sum(), x)[0], 2 * x)
    with pytest.raises(tensorlang.CompileError, match="must be known at compile time"):
        main.program(np.ones(4, np.float32), TensorType(DTYPES["int64"], (2,)))


def test_the_example_in_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "pytorch.md").read_text("utf-8")
    names = {}
    exec(page.split("```py\n")[1].split("```")[0], names)
    assert names["w"].grad.any()
