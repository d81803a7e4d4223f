"""Several devices. JAX fixes their number when it starts, so this file runs itself again with four simulated ones."""

import os
import re
import subprocess
import sys

import jax
import numpy as np
import pytest

import tensorlang
from tensorlang.ir import walk
from tensorlang.ir.graph import nested
from tensorlang.transforms import prepare

FOUR = "--xla_force_host_platform_device_count=4"
on_four = pytest.mark.skipif(os.environ.get("XLA_FLAGS") != FOUR, reason="test_on_four_devices runs it")

MODEL = """
var up float32<6, 8> = shard(random.normal(<6, 8>), axis: -1)
var down float32<8, 3> = random.normal(<8, 3>)
var bias float32<3> = shard(zeros(<3>))
var gain float32<6, 8> = 1
func loss(x, y) { emit nn.crossEntropy(tanh(x @ up) @ shard(down) + bias, y) }
learn = train.Adam[loss: loss, rate: 0.1]
func fit(x, y) { for i in 0..3 { print(i, learn(x, y) > 0); gain = gain * 2 } }
"""
X, Y = np.random.default_rng(0).normal(size=(16, 6)).astype("f"), np.arange(16, dtype=np.int32) % 3


def compiled_text(function):
    run = function._last.run
    cells = [cell.cell_contents for cell in getattr(run, "__closure__", None) or ()]
    return next(x for x in (run, *cells) if hasattr(x, "hasty")).hasty.as_text()


@pytest.mark.skipif(os.environ.get("XLA_FLAGS") == FOUR, reason="this is that run")
def test_on_four_devices():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    env = os.environ | {"XLA_FLAGS": FOUR, "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and " passed, 1 skipped" in done.stdout, done.stdout[-4000:]


def test_shard_is_the_identity_and_other_back_ends_never_see_it():
    m = tensorlang.compile("f = vmap[grad[func(x) { emit shard(x * x, axis: -1).sum() }]]", backend="reference")
    np.testing.assert_array_equal(m.f(X), 2 * X)
    program, _ = m.f.program(X)
    axes = [
        {x.attrs["axis"] for x in nested(walk(prepare(program, sharded).roots)) if x.op.name == "shard"}
        for sharded in (False, True)
    ]
    assert axes[0] == set() and axes[1] <= {0, 1}
    with pytest.raises(tensorlang.CompileError, match="cannot shard float32<2> along axis 1"):
        tensorlang.compile("shard([1.0, 2.0], axis: 1)")


@on_four
def test_a_variable_is_split_with_its_optimiser_state(capsys):
    ours, plain = (tensorlang.compile(MODEL, backend=name) for name in ("xla", "reference"))
    ours.fit(X, Y)
    assert capsys.readouterr().out.split() == ["0", "true", "1", "true", "2", "true"]
    parts = {name: ours.variables._find(name).resident.tensor.addressable_data(0).shape for name in ours.variables}
    for word, shape in {"up": (6, 2), "down": (2, 3), "bias": (3,)}.items():
        assert [part for name, part in parts.items() if word in name] == [shape] * 3
    assert parts["gain"] == (6, 8)
    plain.fit(X, Y)
    for name, value in plain.variables.items():
        np.testing.assert_allclose(ours.variables[name], value, 1e-4, 1e-6)


@on_four
@pytest.mark.parametrize("count", [16, 7, 2])
def test_a_trainer_splits_its_batch(count):
    source = re.sub(r"shard\((down|zeros\(<3>\)|random.normal\(<6, 8>\))(, axis: -1)?\)", r"\1", MODEL)
    ours, plain = (tensorlang.compile(source, backend=name) for name in ("xla", "reference"))
    for _ in range(2):
        np.testing.assert_allclose(ours.learn(X[:count], Y[:count]), plain.learn(X[:count], Y[:count]), 1e-5)
    if count == 16:
        text = compiled_text(ours.learn)
        assert "f32[4,8]" in text and "f32[16,8]" not in text and "all-gather" not in text
        with pytest.raises(tensorlang.RunError, match="5"):
            ours.learn(X, np.where(np.arange(16) == 13, 5, Y).astype(np.int32))


@on_four
@pytest.mark.parametrize("count", [8, 10])
def test_convolutions_batch_norm_and_dropout_mean_the_same(count):
    source = """
        var k float32<3, 3, 1, 4> = shard(random.normal(<3, 3, 1, 4>), axis: 3)
        net = nn.Conv2D[inputs: 2, outputs: 4, size: 3, strides: 2] -> nn.BatchNorm[channels: 4]
          -> func(x) { emit nn.dropout(nn.conv2d(x, k, groups: 4)) } -> nn.flatten -> nn.Dense[inputs: 64, outputs: 3]
        learn = train.SGD[loss: func(x, y) { emit nn.crossEntropy(net(x), y) }, rate: 0.05]
        func fit(x, y) { emit for i in 0..3 { yield learn(x, y) } }"""
    x = np.random.default_rng(0).normal(size=(count, 8, 8, 2)).astype("f")
    ours, plain = (tensorlang.compile(source, backend=name).fit(x, Y[:count]) for name in ("xla", "reference"))
    np.testing.assert_allclose(ours, plain, 1e-4)


@on_four
def test_each_device_holds_its_share_of_a_mapped_data_set(tmp_path, monkeypatch):
    monkeypatch.setattr("tensorlang.host.data.arrays._MOST_READ", 0)
    rows = np.arange(1001 * 3, dtype=np.int64).reshape(1001, 3)
    np.save(tmp_path / "rows.npy", rows)
    m = tensorlang.compile(
        f"""rows = data.npy("{tmp_path}/rows.npy")
        func pick(at) {{
          emit for i in 0..2 {{ yield some = shard(rows[at + i]); yield run = rows[at[i]..at[i] + 2] }}
        }}
        func total() {{ emit rows.min() + rows.mean() }}""",
        backend="xla",
    )
    at = np.int32([999, 0, 250, 500])
    found = m.pick(at)
    np.testing.assert_array_equal(found["some"], [rows[at], rows[at + 1]])
    np.testing.assert_array_equal(found["run"], [rows[999:], rows[:2]])
    text = compiled_text(m.pick)
    assert "s64[251,3]" in text and not re.search(r"s64\[100\d,3\]", text)
    assert float(m.total()) == rows.mean() and len(jax.devices()) == 4
