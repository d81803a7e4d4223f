"""Importing and calling Python."""

import sys

import numpy as np
import pytest

from tensorlang.diagnostics import CompileError, RunError
from tensorlang.host.python import NOTHING, call_now, caller, declared_inputs, declared_result, load_module
from tensorlang.ir.types import TensorType, boolean, float32, int32, uint8


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def load(source):
        (tmp_path / "json.py").write_text(source)
        return load_module(tmp_path / "json.py")

    return load


@pytest.mark.parametrize("first_line", ["", "from __future__ import annotations"])
def test_annotations_as_text(load, first_line):
    module = load(
        f"{first_line}\nimport numpy as np\n"
        'def f(x: "float32<n>", y, z: np.int64, a: np.ndarray) -> "float32<n, 2>": ...\n'
        "def g() -> None: ...\ndef h(): ...\ndef i() -> float: ...\ndef j() -> np.dtype('bool'): ...\n"
    )
    assert declared_inputs(module.f) == {"x": "float32<n>", "y": None, "z": "int64<>", "a": None}
    results = [declared_result(getattr(module, name)) for name in "fghij"]
    assert results == ["float32<n, 2>", NOTHING, None, "float32<>", "bool<>"]


def test_a_module_sees_its_neighbours_and_hides_nothing(load, tmp_path):
    (tmp_path / "neighbour_of_the_module.py").write_text("value = 3")
    assert load("import json, neighbour_of_the_module as n\ntext = json.dumps(n.value)").text == "3"


@pytest.mark.parametrize(("line", "kind"), [("x = = 1", "SyntaxError"), ("import absent_module", "ModuleNotFound")])
def test_a_broken_module_names_its_line(load, line, kind):
    with pytest.raises(CompileError, match=rf"(?s){kind}.*json\.py:2: {line}"):
        load(f"\n{line}")


@pytest.mark.parametrize(("line", "kind"), [("return 1 // 0", "ZeroDivisionError"), ("exit(3)", "SystemExit: 3")])
def test_an_exception_names_the_function_and_its_line(load, line, kind):
    with pytest.raises(RunError, match=rf"(?s)function f raised {kind}.*json\.py:2"):
        caller(load(f"def f():\n  {line}").f, [])()


def test_arguments_and_results_are_copies():
    kept, given = [], np.ones(2, np.float32)
    (result,) = caller(lambda x: kept.append(x) or x, [TensorType(float32, (2,))])(given)
    given[:] = result[:] = 0
    assert kept[0].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("value", "gives", "message"),
    [
        (np.ones(3), [TensorType(float32, (2,))], "declares float32<2>, but returned float64<3>"),
        (1.5, [TensorType(int32)], "declares int32<>, but returned float64<>"),
        (2, [TensorType(boolean)], "declares bool<>"),
        (300, [TensorType(uint8)], "300, which does not fit uint8"),
        (None, [TensorType(int32)], "returned None"),
        (1, [], "declares no result"),
        ("text", [TensorType(int32)], "not a tensor"),
    ],
)
def test_a_wrong_result(value, gives, message):
    with pytest.raises(RunError, match=message):
        caller(lambda: value, gives)()


def test_results_take_the_declared_or_the_usual_type():
    assert caller(lambda: [1, 2], [TensorType(float32, (2,))])()[0].dtype == np.float32
    results = call_now(lambda: (1, 0.5, np.ones(2))).values()
    assert [result.dtype for result in results] == [np.int32, np.float32, np.float64]
