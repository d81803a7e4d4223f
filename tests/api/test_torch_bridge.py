"""`to_torch`, against finite differences and PyTorch's own operations."""

from pathlib import Path

import numpy as np
import pytest

import tensorlang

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


def test_the_example_in_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "pytorch.md").read_text("utf-8")
    names = {}
    exec(page.split("```py\n")[1].split("```")[0], names)
    assert names["w"].grad.any()
