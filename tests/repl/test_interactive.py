"""The evaluator behind the REPL and notebooks."""

import pytest

from tensorlang import Error
from tensorlang.repl.interactive import Interactive


@pytest.fixture
def interactive():
    return Interactive.start(backend="reference")


@pytest.fixture
def enter(interactive):
    return lambda text: (shown := interactive.run(interactive.read(text))) and shown.typed()


@pytest.mark.parametrize(
    ("entry", "text"),
    [
        ("1 + 1", "int32<> = 2"),
        ("x = float64([1, 2]) / 4", "x float64<2> = [0.25, 0.5]"),
        ("1 < 2 -- less", "less bool<> = true"),
        ("range(4).reshaped(to: <2, 2>)", "int32<2, 2> =\n[[0, 1],\n [2, 3]]"),
        ("zeros(<10 ** 10>)", "float32<10000000000> = [0.0, 0.0, 0.0, ..., 0.0, 0.0, 0.0]"),
        ("[2 ** 40]", f"int32<1> = [{2**40}]"),
        ("r = valueAndGrad[func(x) { emit x * x }](3.0)", "r:value float32<> = 9.0\nr:grad float32<> = 6.0"),
        ("var w int8<2> = 1", "w int8<2> = [1, 1]"),
        ('"text"', '"text"'),
        ("<2, 3>", "<2, 3>"),
        ("{1, ones(<1>)}", "[0] int32<> = 1\n[1] float32<1> = [1.0]"),
        ("func f(x float32<n>) { emit x }", "func f(x float32<n>)"),
        ("// nothing", None),
        ("if false { 1 }", None),
    ],
)
def test_what_an_entry_shows(enter, entry, text):
    assert enter(entry) == text


@pytest.mark.parametrize(
    "entry",
    ["x = )", "x = missing", "x = range(2)[int32(5)]", "after { x = 5; assert(false) }", "var x = range(2)[int32(5)]",
     "assert(false); func x() { emit 1 }", "for i in 0..2 { assert(i < 1) } -- x"],
)  # fmt: skip
def test_a_failure_changes_no_name(interactive, enter, entry):
    enter("x = 1; 2")
    with pytest.raises(Error):
        enter(entry)
    assert interactive.module.names == {"x": 1, "^": 2}
    assert not interactive.runtime.session.cx.variables.named


def test_statements_above_a_failure_stay_done(enter):
    with pytest.raises(Error):
        enter("x = 1; missing; x = 2")
    assert enter("x") == "int32<> = 1"


def test_redefinition_is_as_in_a_file(enter):
    enter("func f() { emit 1 }; func g() { emit f() + later }")
    enter("func f() { emit 2 }; later = 10")
    assert (enter("f()"), enter("g()")) == ("int32<> = 2", "int32<> = 11")


def test_a_variable_that_is_declared_again_takes_the_name(interactive, enter):
    for size in (1, 2, 3):
        enter(f"layer = nn.Dense[inputs: 1, outputs: {size}]")
    enter("var w = 1; var w_2 = 2")
    named = interactive.runtime.session.cx.variables.named
    assert all(variable.name == name for name, variable in named.items())
    assert (named["layer.b"].storage.shape, named["w"].storage, named["w_2"].storage) == ((3,), 1, 2)
    assert enter("variables[layer].names") in ("{layer.w, layer.b}", "{layer.b, layer.w}")


def test_a_module_runs_again_once_it_is_edited(enter, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.tl").write_text("x = (")
    with pytest.raises(Error):
        enter('import "m"')
    (tmp_path / "m.tl").write_text('x = 3; print("ran")')
    assert [enter('import "m"'), enter('import "m"; m.x')] == ["module m", "int32<> = 3"]
    assert capsys.readouterr().out == "ran\n"
