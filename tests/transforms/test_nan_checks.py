"""`check_nan` stops for a NaN that matters, says where it was made, and changes nothing else."""

import numpy as np
import pytest
from random_programs import assert_close, outcome, random_program

import tensorlang
from tensorlang.api.environment import Environment
from tensorlang.backends import Options, compile_program
from tensorlang.diagnostics import Source
from tensorlang.elaborate import Session
from tensorlang.elaborate.folded_nans import NanContext
from tensorlang.transforms import nan_log

X = np.float32([4, -1, 0, -9])


def compiled(text, backend="reference"):
    return tensorlang.compile(text, backend=backend, check_nan=True, path="p.tl")


def message(function, *inputs):
    with pytest.raises(tensorlang.RunError) as caught:
        function(*inputs)
    return str(caught.value)


def test_whole_message_blames_the_element_that_gets_through(backend):
    module = compiled(
        """func inner(x) { emit sqrt(x) }
func f(x) {
  r = for i in 0..3; total = 0.0 {
    s = for j = 0; y = 0.0; j < 2 {
      emit y = y + where([false, false, true, i == 2 && j == 1], inner(x * (i + j)), 0).sum()
      emit j = j + 1
    }
    emit total = total + log(s:y + 1)
  }
  emit r:total
}""",
        backend,
    )
    assert message(module.f, X).splitlines() == [
        "error: `sqrt(-27.0)` made a NaN",
        "  at element [3] of <4>",
        "  in iteration 2 of the loop at p.tl:3",
        "  in iteration 1 of the loop at p.tl:4",
        "  it reaches an output",
        "  --> p.tl:1:22 in inner",
        " 1 | func inner(x) { emit sqrt(x) }",
        "   |                      ^^^^^^^",
        "  called from p.tl:5:66 in f",
    ]


@pytest.mark.parametrize("call", ["step(x)", "for i in 0..5 { step(x) }"])
def test_a_trainers_weights_are_not_overwritten(backend, call):
    module = compiled(
        f"""var w = [1.0, 2.0]
        var v = 3.0
        step = train.Adam[loss: func(x) {{ emit sqrt(w * x).sum() + v }}, rate: 0.1]
        func f(x) {{ {call} }}""",
        backend,
    )
    text = message(module.f, np.float32([1, 0]))  # the slope of sqrt is infinite at 0, and meets the 0 in x
    assert "`inf * 0.0` made a NaN in the gradient of `w * x`" in text and "at element [1] of <2>" in text
    assert "p.tl:3:53 in the gradient of" in text and "it reaches the variable" in text
    assert np.asarray(module.variables["w"]).tolist() == [1, 2] and float(module.variables["v"]) == 3


STOPS = [
    ("emit log(x) + sqrt(x * 2)", "`log(-1.0)` made"),
    ("emit x / x", "`0.0 / 0.0` made"),
    ("emit sqrt(x).reversed()[..1]", "`sqrt(-9.0)` made"),
    ("emit sqrt(x)[int32(x[0]) - 1]", "`sqrt(-9.0)` made"),
    ("emit (sqrt(x).reshaped(to: <2, 2>) @ ones(<2, 3>))[1]", "`sqrt(-9.0)` made"),
    ("emit (x * 1e38).sum()", "a reduction made a NaN inside `sum`\n  its operands hold values from -inf to inf"),
    ("emit (1 / x) @ x", "a matrix product made"),
    ("emit nn.softmax(1 / x)", "`inf - inf` made a NaN inside `softmax`"),
    ("emit nn.relu(log(x))", "`log(-1.0)` made"),
    ("emit log(x).argsort()", "`log(-1.0)` made"),
    ("emit nn.conv1d(log(x).reshaped(to: <1, 4, 1>), ones(<3, 1, 1>))", "`log(-1.0)` made"),
    ("emit int32(log(x))", "reaches an output"),
    ("print(sqrt(x))", "reaches an effect"),
    ("assert(sqrt(x[1]) < 5)", "reaches an assertion"),
    ("emit if sqrt(x[1]) > 1 { 1 } else { 2 }", "reaches a condition"),
    ("emit if x[0] > 1 { sqrt(x) } else { x }", "`sqrt(-1.0)` made"),
    ("emit for y = x[0]; y < 9 { emit y = log(y) }", "in iteration 3 of the loop at p.tl:1\n  it reaches a condition"),
    ("emit for i in 0..4 { yield sqrt(x[i]) }[2..]", "in iteration 3"),
    ("emit grad[func(x) { emit abs(x).squared().sum() + sqrt(x * x).sum() }](x)", "in the gradient of `x * x`"),
    ("emit grad[func(x) { emit sqrt(1 - cos(x)).sum() }](x)", "in the gradient of `cos`"),
    ("emit [nan, 0, 0, 0] + log(x)", "`log(-1.0)` made"),
]


@pytest.mark.parametrize(("body", "expected"), STOPS)
def test_stops(body, expected, capsys):
    assert expected in message(compiled(f"func f(x) {{ {body} }}").f, X)
    assert not capsys.readouterr().out


PASSES = [
    ("where(x > 0, sqrt(x), 0)", [2, 0, 0, 0]),
    ("where(sqrt(x) > 1, sqrt(x), 0)", [2, 0, 0, 0]),
    ("isNaN(sqrt(x))", [False, True, False, True]),
    ("if isFinite(log(x)).all() { 1 } else { 2 }", 2),
    ("x > 0 && log(x) > 1", [True, False, False, False]),
    ("sqrt(x)[..1]", [2]),
    ("sqrt(x).updated(at: [1, 3], to: 7)", [2, 7, 0, 7]),
    ("grad[func(x) { emit where(x > 0, sqrt(x), 0).sum() }](x)", [0.25, 0, 0, 0]),
    ("vmap[func(x) { emit if x > 0 { if log(x) > 1 { sqrt(x) } else { 1 } } else { 0 } }](x)", [2, 0, 0, 0]),
    ("vmap[func(x) { emit for y = x; y > 1 { emit y = sqrt(y - 3) } }](x)", [1, -1, 0, -9]),
    ("sqrt(x[0] + nan)", np.nan),
]


@pytest.mark.parametrize(("expression", "expected"), PASSES)
def test_passes(expression, expected):
    np.testing.assert_array_equal(np.asarray(compiled(f"func f(x) {{ emit {expression} }}").f(X)), expected)


def test_a_nan_that_comes_in_is_not_blamed(backend):
    module = compiled("var w = 0.0\nfunc f(x) { w = w + sqrt(x).sum(); emit w * 2 }", backend)
    assert np.isnan(float(module.f(np.float32([1, np.nan])))) and np.isnan(float(module.f(np.float32([1, 1]))))


def test_the_place_is_known_after_the_log_has_overflowed(monkeypatch):
    monkeypatch.setattr(nan_log, "_MOST_BYTES", 3000)
    module = compiled("func f(x) { emit for i in 0..9; y = log(x) { emit y = y + where(x > 0, sqrt(x * i), 0) } }")
    assert "`log` made a NaN" in message(module.f, X)


@pytest.mark.parametrize(("seed", "backend"), [*((n, "reference") for n in range(40)), (3, "native"), (7, "native")])
def test_a_program_without_nans_gives_the_same(seed, backend):
    program, inputs = random_program(seed)
    run = compile_program(program, Options(backend, check_nan=True))
    assert_close([*run(*inputs), *run(*inputs), *(w.storage for w in program.reads)], outcome(seed, "reference"))


def run_folding(text):
    return Session(Environment(Options("reference", check_nan=True), (), True), NanContext).run(Source("p.tl", text))


@pytest.mark.parametrize("made", ["log(-1.0)", "0.0 / 0.0", "sqrt(float32([1, -4]))", "inf - inf"])
def test_folding_does_not_hide_a_nan(made):
    assert f"`{made}` made a NaN" in message(run_folding, f"y = 1\nx = {made} + 1")


@pytest.mark.parametrize(
    ("made", "notes"),
    [("log(x)", "values from -4.0 to 1.0\n  at element [1] of <2>"), ("(x[0] - 1) / 0", "0.0 and 0.0")],
)
def test_a_folded_nan_tells_of_its_operands(made, notes):
    assert f"\n  its operands hold {notes}\n  -->" in message(run_folding, f"x = [1.0, -4.0]\ny = {made}")


def test_folding_lets_written_and_discarded_nans_pass():
    names = run_folding(
        "a = nan\ne = {a, 1}[0] * 2\nb = log(a) + 1\nc = where(false, log(-1.0), 2.0)\nd = [1, nan] * 2"
    ).names
    assert np.isnan(names["b"]) and names["c"] == 2
