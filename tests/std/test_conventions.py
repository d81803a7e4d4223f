"""Each name has the shape that suits it, and wrong inputs get an error at the user's call."""

import numpy as np
import pytest
from std.library_table import Case, check, draw

import tensorlang
from tensorlang.elaborate import library
from tensorlang.syntax import parse

# A property costs nothing. A method reshapes, reduces or is a short verb. The rest are functions.
REDUCTIONS = "sum product mean variance standardDeviation norm nonzeroCount max min any all argmax argmin logSumExp"
VERBS = "is expect matching without adding movingAxis swappingAxes argsort topK unique nonzero differences"
PARTS = "diagonal lowerTriangle upperTriangle cumulativeSum cumulativeProduct"


def public(folder):
    trees = {name: parse(*span).body[0] for name, span in library.declarations(folder).items() if name[0] != "_"}
    return {name: [parameter.name for parameter in tree.inputs] for name, tree in trees.items()}


def is_method(name):
    return name in f"{REDUCTIONS} {VERBS} {PARTS}".split() or name.endswith(("ed", "taken"))


def test_properties_are_known_at_compile_time():
    subjects = {"x": "a", "type": "a.dtype", "entries": "a.shape", "bundle": "a.topK(1)"}
    for name, (subject,) in public("properties").items():
        value = f"{subjects[subject]}.{name}"
        # Only a condition that is known at compile time leaves the other branch unchecked.
        source = f"func f(a) {{ emit if {value} == {value} {{ 1 }} else {{ a.sum(alongAxes: 9) }} }}"
        assert int(tensorlang.compile(source, backend="reference").f(draw(3))) == 1, name


def test_methods_and_functions_keep_to_their_kinds():
    methods, functions = public("methods"), public("functions")
    assert [name for name in methods if not is_method(name)] == []
    assert {name: inputs for name, inputs in functions.items() if is_method(name) and name != "searchSorted"} == {
        name: ["a", "b"] for name in ("max", "min", "mean")
    }
    assert not set(public("properties")) & (set(methods) | set(functions))
    assert [name for name, inputs in methods.items() if "axis" in inputs] == ["movingAxis"]
    assert [name for name, inputs in functions.items() if {"alongAxis", "alongAxes", "squeezingAxes"} & {*inputs}] == []


def test_every_reduction_has_three_forms():
    assert {name for name, inputs in public("methods").items() if "squeezingAxes" in inputs} == {*REDUCTIONS.split()}
    forms = {"": "<>", "alongAxes: 1": "<2, 1, 5>", "squeezingAxes: {0, -1}": "<3>"}
    texts = [f"a.{name}({form}).shape == {shape}" for name in REDUCTIONS.split() for form, shape in forms.items()]
    check([Case(text, lambda a: np.True_, [draw(2, 3, 5)]) for text in texts], "reference")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("split(m, 2, axis: 1)", "cannot split 3 elements into 2 equal parts"),
        ("split(m, {1, 2})", "add up to 3, but the axis has 2"),
        ("split(m, {3, -1})", "negative"),
        ("pad(m, {1})", "an entry for each axis of <2, 3>"),
        ("pad(m, -1)", "not negative"),
        ('pad(m, 1, mode: "mirror")', "`mode` must be one of"),
        ("oneHot(m, 3)", "`labels` must be Integral"),
        ("m.squeezed(at: 0)", "does not have size 1"),
        ("m.rolled(1, alongAxis: 2)", "there is no axis 2"),
        ("m.repeated({1, 2, 3})", "3 counts for an axis of size 2"),
        ("m.repeated(-1)", "negative"),
        ("m.taken([0, 1])", "must have the rank of <2, 3>"),
        ("m.topK(4)", "cannot take the top 4 of 3"),
        ("m.broadcasted(to: <4, 3>)", "<2, 3>"),
        ("m[0].diagonal()", "expected a matrix"),
        ("tan(m > 0)", "expected numbers, found bool"),
        ("bitwiseAnd(m, m)", "expected integers, found float32"),
        ("hypot(m, float64(m))", "cannot mix float32 with float64"),
        ("cholesky(m)", "expected square matrices, found the shape <2, 3>"),
        ("solve(eye(3), m)", "cannot solve a system of <3, 3> for <2, 3>"),
        ("cross(m, m, axis: 0)", "vectors of 3 elements, not 2"),
        ("tensorDot(m, m, 1)", "cannot pair axes of the sizes <3> and <2>"),
        ("matrixNorm(m, 3)", "`order` must be one of"),
        ("int32.epsilon", "expected a float type, found int32"),
        ("random.categorical(m[0, 0])", "there is no axis -1"),
    ],
)
def test_wrong_inputs(call, message):
    with pytest.raises(tensorlang.CompileError) as caught:
        tensorlang.compile(f"m = ones(<2, 3>)\n{call}", backend="reference")
    assert message in str(caught.value).splitlines()[0]
    assert f"2 | {call}" in str(caught.value)
    assert "__" not in str(caught.value)
