"""A packed copy of a weight follows the weight, whatever changes it."""

import numpy as np
import pytest
from native_helpers import built

import tensorlang

SOURCE = """
var w float32<200, 300> = 1
func f(x) { emit x @ w.transposed() }
func Double() { w = w * 2 }
func Fail(x float32<>) {
  w = w + 1
  print(x)
  assert(x > 0, "no")
}
func Save[path]() { data.save(path) }
func Restore[path]() { data.restore(path) }
func learn(x) {
  w = w + 1
  emit f(x)
}
"""
X = np.random.default_rng(0).standard_normal((9, 300), np.float32)


def assert_current(module, function="f"):
    found = module[function](X)
    np.testing.assert_allclose(found, X.astype(float) @ np.asarray(module.variables["w"]).T, rtol=1e-4, atol=1e-3)


def test_only_a_weight_that_a_program_leaves_alone_is_kept():
    assert built(SOURCE, X.shape).kept
    assert not built(SOURCE.replace("func f(x) {", "func f(x) { w = w + 1;"), X.shape).kept


def test_every_kind_of_change_reaches_the_copy(tmp_path):
    module, path = tensorlang.compile(SOURCE), str(tmp_path / "w.safetensors")
    assert_current(module)
    module.variables["w"] = np.random.default_rng(1).standard_normal((200, 300), np.float32)
    assert_current(module)
    module.Save.bind(path=path)()
    saved = np.array(module.variables["w"])
    module.Double()
    assert_current(module)
    with pytest.raises(tensorlang.RunError):
        module.Fail(-1.0)
    assert_current(module)
    assert_current(module, "learn")
    assert_current(module)
    module.Restore.bind(path=path)()
    assert np.array_equal(module.variables["w"], saved)
    assert_current(module)


def test_two_loads_of_a_program_keep_their_own_copies():
    first, second = tensorlang.compile(SOURCE), tensorlang.compile(SOURCE)
    first.variables["w"], second.variables["w"] = 2.0, 3.0
    assert_current(first)
    assert_current(second)
