"""A seeded sample of the ONNX package's own node tests. `tools/onnx_conformance.py` runs them all."""

import random
import runpy
from pathlib import Path

import pytest

TOOL = runpy.run_path(str(Path(__file__).parents[3] / "tools" / "onnx_conformance.py"))


@pytest.fixture(scope="module")
def tests():
    return TOOL["node_tests"]()


@pytest.mark.parametrize(("backend", "count"), [("reference", 400), ("native", 60)])
def test_a_sample_passes_or_is_refused(tests, tmp_path, backend, count):
    sample = random.Random(count).sample(tests, count)
    outcomes = {test.name: TOOL["run"](test, tmp_path, backend) for test in sample}
    assert {name: outcome for name, outcome in outcomes.items() if outcome.kind in ("wrong", "crashed")} == {}
    refusals = [outcome.detail for outcome in outcomes.values() if outcome.kind == "refused"]
    assert [text for text in refusals if "supported" not in text and "Tensorlang lacks" not in text] == []
    in_scope = [outcomes[test.name].kind for test in sample if TOOL["in_scope"](test)]
    assert in_scope.count("passed") >= 0.9 * len(in_scope)


def test_a_wrong_value_is_noticed(tests, tmp_path):
    add, sub = (next(test for test in tests if test.name == name) for name in ("test_add", "test_sub"))
    mixed = type(add)(**vars(add) | {"model": sub.model})
    assert TOOL["run"](mixed, tmp_path, "reference").kind == "wrong"
