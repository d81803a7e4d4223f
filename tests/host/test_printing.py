"""How tensors read as text."""

import ml_dtypes
import numpy as np
import pytest

from tensorlang.host.printing import Printer
from tensorlang.ir.text import show


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (np.float32(0.1), "0.1"),
        (np.float32(3), "3.0"),
        (np.float32(1e-7), "1e-07"),
        (np.float64(0.1) + 0.2, "0.30000000000000004"),
        (np.float16(0.1), "0.1"),
        (ml_dtypes.bfloat16(0.1), "0.1"),
        (np.array([np.nan, -np.inf, -0.0], np.float32), "[nan, -inf, -0.0]"),
        (np.array([True, False]), "[true, false]"),
        (np.uint64(2**64 - 1), "18446744073709551615"),
        (np.array([[1, 2], [3, 4]]), "[[1, 2],\n [3, 4]]"),
        (np.zeros(0), "[]"),
        (np.arange(5000), "[0, 1, 2, ..., 4997, 4998, 4999]"),
    ],
)
def test_show(array, text):
    assert show(array) == text


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_digits_read_back(dtype):
    for value in np.frombuffer(np.random.default_rng(0).bytes(8000), dtype):
        assert np.isnan(float(value)) or dtype(float(show(value))) == value


def test_printer_fills_the_gaps_and_lines_up_rows(capsys):
    Printer(["x:", None, "{}", None])(np.array(1), np.eye(2, dtype=np.int32))
    assert capsys.readouterr().out == "x: 1 {} [[1, 0],\n         [0, 1]]\n"
