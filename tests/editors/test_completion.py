"""Completion and documentation, over the names of one program."""

import random

import pytest

from tensorlang.api.checking import analyse
from tensorlang.diagnostics import Source
from tensorlang.editors.completion import completions
from tensorlang.editors.documentation import documentation

PROGRAM = """
x = zeros(<2, 3>)
var w float64<3> = 0
/// Adds.
///
/// Twice.
func add[k = 1](a, b float32<n> = 2, more...) { emit sum = a + b; emit first = a }
r = add(1, [2.0])
slope = grad[add]
given = add[k: 2]
layer = nn.Dense[inputs: 3, outputs: 2]
net = layer -> nn.relu
total = x.sum
sizes = {<1, 2>, "a", true, [1.5]}
"""


@pytest.fixture(scope="module")
def analysis():
    found = analyse(Source("a.tl", PROGRAM))
    assert not found.errors
    return found


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("y = slo", [("slope", "function")]),
        ("retu", [("return", "keyword")]),
        ("bfl", [("bfloat16", "type")]),
        ("rando", [("random", "module")]),
        ("0..slo", [("slope", "function")]),
        ('"a" + /* c */ slo', [("slope", "function")]),
        ("nn.logS", [("logSigmoid", "function"), ("logSoftmax", "function")]),
        ("x.sha", [("shape", "property")]),
        ("x -> .resh", [("reshaped", "method")]),
        ("exp(x).resh", [("reshaped", "method")]),
        ("r:sum.resh", [("reshaped", "method")]),
        ("float32.e", [("epsilon", "property")]),
        ("r.ma", [("matching", "method")]),
        ("r:", [("sum", "output"), ("first", "output")]),
        ("x.sum(squeezin", [("squeezingAxes: ", "input")]),
        ("nn.Dense[inputs: f(1, 2),\n  outp", [("outputs: ", "attribute")]),
        ("nn.Dense[inputs: 1, inpu", []),
        ("add(mor", []),
        *(
            (text, [])
            for text in ('"slo', 'f("a\\" slo', "// slo", "/* a\nslo", "1.", "12", "let slo", "nn._", "__", "x:")
        ),
    ],
)
def test_completions(analysis, text, wanted):
    assert [(name, kind) for name, kind, _ in completions(text, analysis.names, analysis.library)] == wanted


@pytest.mark.parametrize("text", ["add(", "add[k: 1](1, ", "grad[add](", "slope("])
def test_inputs_come_first(analysis, text):
    assert [found.name for found in completions(text, analysis.names, analysis.library)][:3] == ["a: ", "b: ", "add"]


def test_every_public_name_of_the_library_is_offered_with_its_comment(analysis):
    for owner in ("", "x.", "nn.", "train.", "random.", "data.", "summary."):
        found = completions(owner, {"x": analysis.names["x"]}, analysis.library)
        assert found and all("\n\n" in doc for _, kind, doc in found if kind in ("function", "method", "property"))


def test_any_text_is_accepted(analysis):
    rng = random.Random(0)
    pieces = [*'()[]{}.:, \n"^²', "..", ": ", "r", "x", "add", "grad", "nn", "0", "layer", "sizes", "zz"]
    for _ in range(1500):
        text = "".join(rng.choices(pieces, k=rng.randrange(7))) + rng.choice(["ra", ":", ".s"])
        assert all(found.name for found in completions(text, analysis.names, analysis.library))


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("x", "float32<2, 3>"),
        ("w", "var float64<3>"),
        ("add", "add[k = 1](a, b float32<n> = 2, more...)\n\nAdds.\n\nTwice."),
        ("given", "add(a, b float32<n> = 2, more...)\n\nAdds.\n\nTwice."),
        ("r", "(sum: float32<1>, first: 1)"),
        ("net", "net(x)"),
        ("sizes", '{<1, 2>, "a", true, float32<1> (weak)}'),
    ],
)
def test_documentation(analysis, name, wanted):
    assert documentation(analysis.names[name]) == wanted


def test_documentation_of_the_library(analysis):
    assert documentation(analysis.names["total"]).startswith(
        "x.sum(alongAxes = false, squeezingAxes = false)\n\nThe sum"
    )
    assert documentation(analysis.names["slope"]).startswith(
        "grad[add](a, b float32<n> = 2, more...)\n\nThe derivative"
    )
    assert documentation(analysis.library.get("tf").get("reshape")).startswith("tf.Reshape(tensor, shape)\n\n")
    assert "relu, " in documentation(analysis.library.get("nn"))
