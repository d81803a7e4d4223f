"""What `show` prints must parse, and give the results of the program that it was printed from."""

import re

import numpy as np
import pytest
from random_programs import assert_close, random_program

import tensorlang
from tensorlang.backends import Options, compile_program
from tensorlang.ir import Program
from tensorlang.ir.ops.effects import start
from tensorlang.transforms import prepare
from tensorlang.views import show
from tensorlang.views.source import source
from tensorlang.views.tracing import Traced


def arrays(result):
    if isinstance(result, tensorlang.Tensor):
        return [np.asarray(result)]
    return [
        array for entry in (result.values() if hasattr(result, "values") else result or ()) for array in arrays(entry)
    ]


def loaded(text):
    """The last function of a printed file, and its module."""
    module = tensorlang.compile(text, backend="reference")
    return module[re.findall(r"(?m)^func (\w+)", text)[-1]], module


@pytest.mark.parametrize("seed", range(60))
def test_random_program(seed):
    program, inputs = random_program(seed)
    outputs = program.outputs if program.effects is start() else program.outputs[:-1]  # its host has no name
    program = prepare(Program(program.inputs, outputs, program.reads, program.writes, start()))
    traced = Traced("f", program, [f"y{i}" for i in range(len(outputs))])
    text = source(traced, all_values=True)
    if "tf.Bitcast" in text:
        pytest.importorskip("tensorflow", reason="only `tf` can read the bits of a float")
    f, module = loaded(text)
    original = compile_program(program, Options("reference"))
    for _ in range(2):
        assert_close(arrays(f(*inputs)), original(*inputs))
    assert_close(
        [np.asarray(module.variables[v.name]) for v in traced.variables], [v.storage for v in traced.variables]
    )


MODELS = """
dense = nn.Dense[inputs: 6, outputs: 8] -> nn.gelu -> nn.dropout -> nn.Dense[inputs: 8, outputs: 3]
func denseLoss(x float32<n, 6>, labels int32<n>) { emit nn.crossEntropy(dense(x), labels) }

lenet = nn.Conv2D[inputs: 2, outputs: 4] -> nn.BatchNorm[channels: 4] -> nn.relu -> nn.maxPool(., size: 3, strides: 2)
  -> nn.Conv2D[inputs: 4, outputs: 4, strides: 2, groups: 2] -> nn.flatten -> nn.Dense[inputs: 16, outputs: 3]
func lenetLoss(x float32<n, 8, 8, 2>, labels int32<n>) { emit nn.crossEntropy(lenet(x), labels) }

embed = nn.Embedding[count: 3, width: 4]
var mixing = random.normal(<4, 4>) / 2
func attend(tokens int32<n, 5>) {
  x = nn.layerNorm(embed(tokens), ones(<4>), zeros(<4>))
  weights = nn.softmax(einsum("bid,bjd->bij", x @ mixing, x))
  emit (weights @ x)[.., 1..].squared().mean()
}

func recur(xs float32<5, 4>) {
  r = for t in 0..5; h = zeros(<4>) { emit h = nn.dropout(tanh(h @ mixing + xs[t]), rate: 0.25); yield all = h }
  emit r:all.cumulativeProduct().sum()
}

func halve(x float32<3>) {
  r = for y = x * 40; y.norm() > 1 { emit y = if y[0] > y[1] { y * 0.4 } else { sin(y) * 0.7 } }
  emit r:y.sum()
}

func lanes(xs float32<4>, ks int32<4>) {
  emit vmap[func(x, k) { emit if k != 0 { xs[k] * float32(7 % k) + random.normal() } else { x } }](xs, ks)
}

func masked(x float32<4>) { emit where(x > 0, sqrt(x), 0).sum() }
func product(a float32<3>, b float32<3>) { emit (a * sin(b)).sum() }
func linear(a float32<3, 3>) { emit solve(a @ a.transposed() + eye(3), a[0]).sum() + a.sorted()[0, 1] }

state a = 1.0
state b = 2.0
func swap(x float32<?>) {
  old = a
  a = b
  b = old + x.sum()
  r = for i in 2..5; p = x[0]; q = old { let before = p; emit p = q; emit q = before + q * float32(i) }
  emit max = max(r:p, r:q)
  emit x = x.reversed()
  emit size = x.shape[0]
  emit same = a
}
"""
EXPRESSIONS = [
    "train.Adam[loss: denseLoss, rate: 0.1]",
    "train.Momentum[loss: lenetLoss, rate: 0.1]",
    "valueAndGrad[attend, wrt: variables[attend]]",
    "grad[inTraining[recur]]",
    "grad[checkpoint[inTraining[recur]]]",
    "valueAndGrad[halve]",
    "hessian[product]",
    'grad[product, wrt: {"a", "b"}]',
    "grad[masked]",
    "grad[linear]",
    "lanes",
    "swap",
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_model(expression):
    original = tensorlang.compile(f"{MODELS}\nshown = {expression}", backend="reference")
    text = show(original._runtime.session, original._namespace.get("shown"), all_values=True)
    assert "__" not in text
    f, _ = loaded(text)
    numbers, inputs = np.random.default_rng(0), []
    for dtype, sizes in re.findall(r"(\w+)<(.*?)>", re.findall(r"(?m)^func .*", text)[-1]):
        shape = [int(size) if size.strip().isdigit() else 4 for size in sizes.split(",") if size]
        inputs.append((numbers.integers(0, 3, shape) if dtype == "int32" else numbers.normal(size=shape)).astype(dtype))
    for _ in range(3):  # each call sees the variables and the random stream that the one before left
        expected = arrays(original.shown(*inputs))
        assert all(np.isfinite(array).all() for array in expected)
        assert_close(arrays(f(*inputs)), expected)


def test_effects_and_checks(tmp_path, capsys):
    (tmp_path / "my helpers.py").write_text('def twice(x: "float32<n>") -> "float32<n>":\n    return 2 * x\n')
    text = r"""
    import helpers "my helpers"
    func both(x) { emit low = x.min(); emit high = x.max() }
    func noisy(x float32<3>, k int32<>) {
      for i in 0..2 {
        if x[i] > 1 { print("say \"é\"\t", x[i], both(x), <2, 3>, step: i) }
        progress(i, 2, range: both(x))
      }
      assert(x > 0, "x is", x)
      emit helpers.twice(x)[k]
    }
    """
    original = tensorlang.compile(text, backend="reference", roots=[tmp_path])
    x, seen = np.float32([1, 2, 3]), []
    for f in (original.noisy, loaded(show(original._runtime.session, original._namespace.get("noisy")))[0]):
        capsys.readouterr()
        assert float(f(x, -1)) == 6
        seen.append(capsys.readouterr().out)
        with pytest.raises(tensorlang.RunError, match=r"assertion failed: x is \[-1.0, -2.0, -3.0\]"):
            f(-x, 0)
        with pytest.raises(tensorlang.RunError, match="index 3 is out of bounds for an axis of size 3"):
            f(x, 3)
    assert seen[0] == seen[1] == 'say "é"\t 2.0 low = 1.0 high = 3.0 <2, 3> step = 1\n'
