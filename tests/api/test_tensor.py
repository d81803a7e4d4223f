"""What `Tensor` and its classes promise."""

import copy
import gc
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest

from tensorlang.api.tensor import Bool, Float32, Float64, Floating, Int32, Integral, Number, Tensor, UInt8, wrap
from tensorlang.ir import DTYPES


@pytest.fixture
def t():
    return wrap(np.arange(6, dtype=np.float32).reshape(2, 3))


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_each_type_has_a_class_in_its_families(dtype):
    array = np.ones(2, dtype.numpy)
    tensor = wrap(array)
    assert type(tensor).__name__.lower() == dtype.name
    families = [isinstance(tensor, family) for family in (Tensor, Number, Floating, Integral)]
    assert families == [True, dtype.name != "bool", dtype.is_float, dtype.is_integer]
    assert np.asarray(tensor).dtype == dtype.numpy and np.shares_memory(np.asarray(tensor), array)


def test_expect(t):
    assert t.expect(Floating) is t.expect(Float32) is t
    with pytest.raises(TypeError, match="Integral, but this one is float32<2, 3>"):
        t.expect(Integral)


def test_expect_and_get_narrow_for_mypy(tmp_path):
    code = """
from typing import assert_type
from tensorlang.api.containers import TensorList, TensorMap
from tensorlang.api.tensor import Float32, Floating, Tensor
assert_type(Tensor(1.0).expect(Floating), Floating)
assert_type(TensorMap({}).get("x", Float32), Float32)
assert_type(TensorList([]).get(0, Float32)[0], Float32)
"""
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "-c", code]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_making_tensors():
    kinds = [type(Tensor(data)) for data in (1, [0.5], [True], np.float64(1))]
    assert kinds == [Int32, Float32, Bool, Float64]
    assert type(Float64([1, 2])) is Float64 and type(Floating(1)) is Float32
    for refused in (lambda: Float32(np.ones(2)), lambda: Int32(1.5), lambda: Tensor("a"), lambda: Bool(2)):
        with pytest.raises(TypeError):
            refused()
    for overflowing in (lambda: Tensor([2**40]), lambda: UInt8(-1)):
        with pytest.raises(OverflowError):
            overflowing()


def test_indexing_gives_tensors_that_share_memory(t):
    assert type(t[1, 2]) is Float32 and float(t[1, 2]) == 5
    t[0][1] = 9
    assert [row.tolist() for row in t] == [[0, 9, 2], [3, 4, 5]]
    assert t[Tensor(1)].tolist() == t[Tensor([False, True])][0].tolist() == [3, 4, 5]
    assert (len(t), t.shape, 9 in t, 1 in t) == (2, (2, 3), True, False)


def test_scalars_act_as_numbers():
    half, two = Tensor(0.5), Tensor(2)
    assert (float(half), int(two), bool(two), "abc"[two], round(half, 1)) == (0.5, 2, True, "c", 0.5)
    assert half == 0.5 and half < two and half != "half" and half == pytest.approx(0.5)
    assert (f"{half:.2f}", f"{two}", repr(half)) == ("0.50", "2", "Float32(0.5)")


def test_arithmetic_is_numpys(t):
    a = np.array(t)
    pairs = [(1 - t, 1 - a), (a * t, a * a), (t @ t.T, a @ a.T), (t > 2, a > 2), (t == t, a == a), (-t, -a)]
    for found, expected in [*pairs, (np.exp(t), np.exp(a)), (t.sum(0), a.sum(0)), (np.mean(t), a.mean())]:
        np.testing.assert_array_equal(found, expected, strict=True)
    t += 1
    assert type(t) is Float32 and t.tolist() == (a + 1).tolist()
    with pytest.raises(ValueError, match="ambiguous"):
        bool(t)


def test_copies_are_independent(t):
    for other in (np.array(t), copy.deepcopy(t), pickle.loads(pickle.dumps(t))):
        assert other.tolist() == t.tolist() and not np.shares_memory(other, t)


@pytest.mark.parametrize(
    "use",
    [np.asarray, np.from_dlpack, float, len, str, Tensor, lambda t: t[0], lambda t: t + 1, lambda t: t == 1,
     lambda t: t.shape, lambda t: t.sum(), lambda t: t.expect(Tensor), lambda t: t.__enter__()],
)  # fmt: skip
def test_use_after_release_is_an_error(t, use):
    with t:
        pass
    t.release()
    with pytest.raises(ValueError, match="released"):
        use(t)


def test_release_frees_the_data_once_earlier_arrays_are_gone():
    array = np.arange(3.0)
    tensor, alive = wrap(array), weakref.ref(array)
    taken = [np.asarray(tensor), memoryview(tensor), np.from_dlpack(tensor)]
    del array
    tensor.release()
    gc.collect()
    assert alive() is not None and [view.tolist() for view in taken] == [[0, 1, 2]] * 3
    del taken
    assert alive() is None and repr(tensor) == "<released Float64>"
    with pytest.raises((TypeError, ValueError), match=r"[rR]eleased"):
        memoryview(tensor)
