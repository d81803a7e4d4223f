"""What `TensorMap` and `TensorList` promise."""

import numpy as np
import pytest

from tensorlang.api.containers import TensorList, TensorMap
from tensorlang.api.tensor import Float32, Floating, Int32, Tensor


@pytest.fixture
def r():
    return TensorMap({"sum": Tensor(6.0), "parts": TensorList([np.int32(1), np.ones(2, np.float32)])})


def test_a_map_reads_by_name_or_position(r):
    assert list(r) == ["sum", "parts"] and "sum" in r and 0 not in r
    assert r["sum"] is r[0] is dict(r)["sum"] and r[-1] is r["parts"]
    with pytest.raises(KeyError, match="sum, parts"):
        r["total"]


def test_get_checks_the_type(r):
    assert r.get("sum", Floating) == 6 and r.get("parts", TensorList).get(0, Int32) == 1
    assert r.get("total") is None and r.get("total", 3) == 3
    with pytest.raises(TypeError, match="'sum' to be Int32, but it is Float32"):
        r.get("sum", Int32)
    with pytest.raises(TypeError, match="0 to be Float32"):
        r["parts"].get(0, Float32)
    with pytest.raises(KeyError):
        r.get("total", Float32)


def test_a_list_is_a_sequence(r):
    first, second = r["parts"]
    assert first == 1 and type(r["parts"][1:]) is TensorList and r["parts"][1:][0] is second


def test_leaving_a_block_releases_everything_but_arrays(r):
    with pytest.raises(ZeroDivisionError), r as outputs:
        parts, inner = outputs["parts"], outputs["parts"][1]
        array = np.asarray(inner)
        raise ZeroDivisionError
    r.release()
    for use in (lambda: r["sum"], lambda: len(r), lambda: r.get("sum"), lambda: parts[0], lambda: np.asarray(inner)):
        with pytest.raises(ValueError, match="released"):
            use()
    assert array.tolist() == [1, 1]
