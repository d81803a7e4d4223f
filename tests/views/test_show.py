"""The `show` command: its views, how its source reads, and its errors."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tensorlang.cli import main

MODEL = """
block = nn.Dense[inputs: 3, outputs: 4] -> nn.relu -> nn.Dense[inputs: 4, outputs: 2]
func model(x) { emit block(x) }
func loss(x float32<n, 3>, labels Integral<n>) { emit nn.crossEntropy(model(x), labels) }
step = train.Adam[loss: loss, rate: 0.1]
"""
needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz lays out the picture")


@pytest.fixture
def show(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text, *arguments, status=0):
        Path("my é.tl").write_text(text, "utf-8")
        with pytest.raises(SystemExit) as exit:
            main(["show", "my é.tl", *arguments])
        out, err = capsys.readouterr()
        assert exit.value.code == status, err
        assert "fault in Tensorlang" not in err
        return err if status else out

    return run


@pytest.mark.parametrize(
    "line",
    [
        "emit x * (x - y) - (y - x / (x + y))",
        "emit x + y + x",
        "emit -(x * y) - x ** -y",
        "emit (x ** y) ** x",
        "emit (x - y).sum()",
        "emit x > 0 && (x < y || y >= 3)",
        "emit m @ m.transposed() + y",
        "emit m[1, ..2] / 2",
        "emit m - m.max(alongAxes: 1)",
        "emit nn.relu(x)[int32(y)]",
    ],
)
def test_plain_code_reads_as_it_was_written(show, line):
    text = f"func f(x float32<n>, y float32<>, m float32<2, 3>) {{\n  {line}\n}}\n"
    assert show(text, "f") == text


def test_names_are_kept_and_shared_values_are_named_once(show):
    text = "func f(x) { wave = sin(x); emit exp(wave) / (1 - exp(wave)) }"
    assert show(text, "f").splitlines()[1:-1] == ["  wave = sin(x)", "  t1 = exp(wave)", "  emit t1 / (1 - t1)"]


def test_a_long_chain_does_not_recurse(show):
    text = "func f(x) { emit for i in indices(1500); y = x { emit y = sin(y) } }"
    assert show(text, "f").count("sin(") == 1500


def test_only_the_definitions_that_are_needed_run(show):
    Path("module.tl").write_text('print("loaded")\ntwo = 2\n')
    text = """import "module"
    var w = 1.5
    func f(x) { emit w * x + later() }
    for i in 0..3 { w = w + 1; print("training") }
    result = for i in 0..3; k = 0 { print("unused") }
    module.two * 2
    offset = ^ + 1
    func later() { emit offset }
    data.save("weights.safetensors")"""
    assert show(text, "f") == "var w float32<> = 1.5\n\nfunc f(x float32<>) {\n  emit x * w + 5\n}\n"
    assert not Path("weights.safetensors").exists()


def test_large_values_are_left_out_unless_asked_for(show):
    text = "var w = float32(range(100))\nfunc f(x) { emit w * x }"
    assert "var w float32<100> = 0 // values left out" in show(text, "f")
    assert f"var w float32<100> = {list(range(100))}" in show(text, "f", "--all-values")


def test_inputs_can_be_given_and_added(show):
    shown = show(
        "func f(x, k = 3) { emit x * k }", "jvp[func(x) { emit f(x) }]", "--input=x=float64<2>", "--input=v=float64<2>"
    )
    assert "(x float64<2>, v float64<2>) {\n  emit value = 3 * x\n  emit tangent = 3 * v\n" in shown


def test_simplify(show):
    assert show("func f(x) { emit log(exp(x)) + x * 0 }", "f", "--simplify").splitlines()[1] == "  emit x"


def test_summary_counts_state_apart(show):
    rows = [line.split() for line in show(MODEL, "step", "--as", "summary").splitlines()]
    assert ["block.0.w", "var", "float32<3,", "4>", "12", "48"] in rows
    assert rows[-2:] == [["trainable", "26", "104"], ["total", "79", "316"]]  # two moments each, and a count


def test_machine_views(show):
    text = "func f(x float32<64>) { emit for i in 0..3; y = x { emit y = sqrt(y) } }"
    assert "= loop(" in (listing := show(text, "f", "--as", "ir")) and "float32<64> = sqrt(" in listing
    assert "llvm.sqrt" in show(text, "f", "--as", "llvm")
    assert "sqrt" in show(text, "f", "--as", "asm")


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


@needs_graphviz
def test_a_model_reads_like_its_diagram(show):
    assert show(MODEL, "loss", "--output", "graph.svg") == ""
    found = texts(Path("graph.svg").read_text("utf-8"))
    assert sorted(text for text in found if "nn." in text) == ["nn.Dense", "nn.Dense", "nn.crossEntropy", "nn.relu"]
    assert {"model", "<n, 4>", "int32<n>", "block.1.w <4, 2>"} <= set(found)
    assert {"train.Adam", "gradient of nn.Dense"} <= set(texts(show(MODEL, "step", "--as", "svg")))


@needs_graphviz
def test_user_text_stays_text(show):
    call = r'assert(x > 0, "<b>&\\N\"é")'
    assert call in texts(show(f"func f(x) {{ {call} }}", "f", "--as", "svg"))


def test_without_graphviz(show, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "install graphviz" in show(MODEL, "loss", "--as", "svg", status=1)
    assert show(MODEL, "loss", "--as", "dot").startswith("digraph")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["model"], 'took `x` as float32<>; annotate it, or add --input "x=float32<3, 4>"'),
        (["loss", "--as", "asm"], '--input "x=float32<8, 3>" --input "labels=int32<8>"'),
        (["func(x <n>) { emit x.sorted().topK(2):0 * zeros(<floorDiv(n, 2)>).sum() }"], '--input "x=float32<8>"'),
        (["los"], "did you mean `loss`?"),
        (["loss", "--input", "label=int32<2>"], "did you mean `labels`?"),
        (["loss", "--input", "x=[1, 2]"], "an input is given by its type"),
        (["loss", "--input", "x=floot<2>"], "unknown name `floot`"),
        (["1 + 2"], "only a function can be shown, not the number 3"),
        (["nn.Dense"], "is a macro"),
        ([""], "give one expression"),
        (["grad[loss"], "the expression:1"),
    ],
)
def test_errors(show, arguments, expected):
    assert expected in show(MODEL, *arguments, status=1)


def test_output_does_not_overwrite_the_program(show):
    assert "would overwrite" in show(MODEL, "loss", "--output", "my é.tl", status=2)
