"""`analyse`: every independent error, no false one, no effects, and what an editor needs."""

import inspect
import os
import random
from pathlib import Path

import pytest

import tensorlang
from tensorlang.api.checking import analyse
from tensorlang.api.environment import read_source
from tensorlang.diagnostics import Source
from tensorlang.elaborate import calls, summaries
from tensorlang.elaborate.values import describe

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.tl"))


def analysed(text, path="model.tl"):
    return analyse(Source(str(path), inspect.cleandoc(text)))


def marked(text, mark):
    return [number for number, line in enumerate(text.split("\n"), 1) if line.endswith(mark)]


def spelt(span):
    return span.source.text[span.start : span.end]


@pytest.mark.parametrize(
    "text",
    [
        """a = ones(<2>) + ones(<3>) // !
        b = a * 2
        c = nope // !
        print(b, c, ^)
        a = ones(<2>)
        d = a @ ones(<3>) // !""",
        """func f(x) {
          a = x + ones(<4>) // !
          b = x @ ones(<2, 2>) // !
          if x[0, 0] > 0 { print(x.T) } else { print(a) } // !
          emit a + b
        }
        y = f(random.normal(<2, 3>))
        z = y + ones(<9>)""",
        """r = for i in 0..3; h = 0 {
          emit h = h + ones(<2>) @ ones(<3>) // !
          print(h[0])
          print(i.size) // !
        }
        print(r:h[1])""",
        """def f(x): // !
            return x
        y = f(1) +* 2 // !
        func g(x) {
          a = (x + 1 // !
          b = x ? 2 // !
          emit a + b
        }
        print(y, g(1) + 1, 'text') // !
        z = ones(<2>) + ones(<3>) // !""",
        """func f(a b c) { // !
        emit a
        }
        print(f(1))
        print(nope) // !""",
        """var w = nope // !
        func loss() { w = w * 1; emit w }
        step = train.SGD[loss: loss, rate: 1]
        for i in 0..2 { w = 1; step() }""",
        """var w = 1.0
        w = ones(<2>) // !
        for i in 0..2 { w = 2 }""",
        """func f(x float32<n, 3>, y) {
          print(x @ ones(<4, 2>)) // !
          print(y + wieghts) // !
          print(nn.rellu(y)) // !
          emit x + y
        }""",
        """func f(a float32<n>, b float32<m>) { emit a + b } // !
        func g(x Floating<?, 3>) { emit x @ ones(<4, 2>) } // !
        func Layer[size] {
          emit apply = func(x float32<n, 3>) { emit x + ones(<2>) } // !
        }""",
        """func f(n) { a = f(n); emit a + f(n) } // !
        y = f(1)""",
    ],
    ids=["top", "function", "loop", "syntax", "braces", "variable", "update", "uncalled", "sizes", "recursion"],
)
def test_every_independent_error_and_no_other(text):
    assert sorted({error.span.line for error in analysed(text).errors}) == marked(text, "// !")


def test_each_wrong_call_is_reported():
    errors = analysed("func f(x float32<3>) { emit x }\na = f(ones(<2>))\nb = f(ones(<4>))").errors
    assert [error.frames[0].line for error in errors] == [2, 3]


@pytest.mark.parametrize(
    "text",
    [
        "func f(x float32<n>) { emit x.reshaped(to: <n / 2, 2>) }",
        "func f(x float32<n>) { emit x.reshaped(to: <-1, 7>) }",
        "func f(x float32<n>) { emit split(x, 7) }",
        "func f(x float32<n>) { emit x[0..n / 7] + x[200] }",
        "func f(x float32<n>) { emit x[..floorDiv(n, 2)] }",
        "func f(x float32<n>) { emit if n > 3 { x } else { ones(<2>) } }",
        "func f(x float32<n>) { emit for i in indices(n) { yield x[i] } }",
        "func f(x float32<n>) { emit if n == 1 { x[0] } else { f(x[1..]) + f(x[..-1]) } }",
        "func g(x float32<7 * k>) { emit x }\nfunc f(x float32<n>) { emit g(x) }",
        "func f(x float32<?, 3>, y float32<?, 3>) { emit x + y }",
        "func f(x float32<?, ?>) { emit x @ ones(<784, 10>) }",
        "func f[width](x float32<n, width>) { emit x @ ones(<4, 2>) }",
        "func f(x Floating<n>) { emit x + ones(<1>, float64) }",
        "func f(x <n>, mask <n>, at <k>) { emit where(mask, x, 0)[at] }",
        "func f(count int32<>, sizes int32<2>) { emit a = zeros(<count>); emit b = zeros(sizes) }",
        'func f(flag bool<>) { emit if flag { 1 } else { "no" } }',
        "func f(x float32<b, t, d>) { emit nn.attention(x, x, x, heads: 7, causal: true) }",
        "func f[w](x float32<n>) { if x[0] > 0 { w = 1 } }",
        "func M[d] { var w float32<d, d> = 0; emit w }",
        "func f(x) { emit if false { nope } else { x } }",
        "y = false && nope",
        "func f(x) { emit g(x) * k }\nk = 2\nfunc g(x) { emit x }",
        "func f(n) { emit if n == 0 { 0 } else { n + f(n - 1) } }\nprint(f(990))",
        "g = grad[nn.softplus](random.normal() * 0 + 100)\nprint(zeros(<int32(g)>)[0])",
        "print(grad[func(x) { emit x * float64(2) }](1.0))",
        "func last(i) { emit i + 2 }\nx = ones(<9>)\nfor i in 0..2 { print(x[i..last(i)], x[i..last(i)]) }",
        "x = random.normal(<3>)\nprint(vmap[nn.dropout](x), hessian[func(x) { emit nn.softmax(x)[0] }](x))",
        """func M[] { var w = 1.0; func f() { emit w * w }; emit func() { emit grad[f, wrt: variables[f]]() } }
        a = M[]; b = M[]
        print(a()["a.w"], b()["b.w"])""",
    ],
)
def test_no_false_error(text):
    analysis = analysed(text)
    assert [str(error) for error in analysis.errors + analysis.warnings] == []


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_are_clean(path, monkeypatch):
    monkeypatch.chdir(path.parents[1])
    analysis = analyse(read_source(path))
    assert [str(error) for error in analysis.errors + analysis.warnings] == []


def test_unused_values():
    text = """var w = 1.0
    func bump() { w = w + 1; emit w }
    func f(x) {
      unread = x * 2 // ?
      _kept = x * 3
      drawn = random.normal()
      x.expect(Floating)
      x + 1
      print(^)
      x.squared() // ?
      bump()
      emit if x > 0 { x } else { -x }
    }
    exported = 3
    f(1.0)
    exported * 2 // ?"""
    analysis = analysed(text)
    assert not analysis.errors and [warning.span.line for warning in analysis.warnings] == marked(text, "// ?")


def test_it_has_no_effects(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tensorlang.host.assets.download", lambda *_: pytest.fail("downloaded"))
    Path("side.py").write_text("open('ran', 'w')")
    text = f"""import "side"
    import digits "https://example.invalid/d.gz" "asset,sha256:{"0" * 64}"
    var w = 1
    print(side.f(), data.bytes(digits))
    print(data.mnist("downloads"))
    print(w)
    data.save("saved")
    y = nope"""
    assert [error.span.line for error in analysed(text).errors] == [8]
    assert os.listdir() == ["side.py"] and capsys.readouterr() == ("", "")


@pytest.mark.skipif(os.name != "posix", reason="makes a named pipe")
def test_it_reads_files_but_no_pipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")
    Path("three").write_bytes(b"abc")
    (error,) = analysed('a = data.bytes("pipe")\nb = data.bytes("three")[3]').errors
    assert error.message == "index 3 is out of bounds for an axis of size 3"


def test_values():
    text = "func f(x) { y = x.sum(); emit y }\na = f(ones(<2>))\nb = f(ones(<3>))\nc = f(ones(<3>))\nnn.relu(a) -- d"
    seen = {(span.start, spelt(span)): [describe(v) for v in values] for span, values in analysed(text).values.items()}
    assert seen[7, "x"] == seen[16, "x"] == ["float32<2>", "float32<3>"]
    assert seen[12, "y"] == seen[len(text) - 1, "d"] == ["float32<>"]
    assert seen[text.index("relu"), "relu"] == ["the function `relu`"]


def test_named_sizes_are_seen_without_a_call():
    values = analysed("func f(x float32<n, 3>) { y = x @ ones(<3, 5>); emit y }").values
    assert {describe(value) for span in values if spelt(span) == "y" for value in values[span]} == {"float32<n, 5>"}


def test_definitions(tmp_path):
    (tmp_path / "shapes.tl").write_text("\nfunc area(r) { emit r * r }")
    text = 'import "shapes"\nx = 1\nfunc f(x) { emit g(x).sum() }\nfunc g(y) { emit nn.relu(exp(shapes.area(y))) }'
    definitions = analysed(text, tmp_path / "model.tl").definitions
    assert all(spelt(use) == spelt(declared) for use, declared in definitions.items())
    places = {spelt(use): (Path(declared.source.path).name, declared.line) for use, declared in definitions.items()}
    assert (places["x"], places["g"], places["area"]) == (("model.tl", 3), ("model.tl", 4), ("shapes.tl", 2))
    assert [places[name][0] for name in ("relu", "exp", "sum")] == ["activations.tl", "elementwise.tl", "reductions.tl"]


def test_an_error_in_a_module_leads_back_to_the_import(tmp_path):
    (tmp_path / "broken.tl").write_text("a = (\nfunc f(x) { emit x }\nb = nope")
    errors = analysed('x = 1\nimport "broken"', tmp_path / "model.tl").errors
    assert errors and {(Path(error.frames[-1].file).name, error.spans[-1].line) for error in errors} == {
        ("broken.tl", 2)
    }


def test_a_signature_is_checked_once(monkeypatch):
    evaluated, evaluate = [], calls._call_closure
    monkeypatch.setattr(summaries, "_of_library", {})
    monkeypatch.setattr(calls, "_call_closure", lambda cx, f, given: evaluated.append(f.name) or evaluate(cx, f, given))
    text = "g = nn.softmax\nfunc f(x) { emit g(x) }\n" + "".join(f"y = f(random.normal(<{n}>))\n" for n in (2, 2, 3, 2))
    analysed(text)
    assert (evaluated.count("f"), evaluated.count("softmax")) == (2, 2)
    analysed(text)
    assert (evaluated.count("f"), evaluated.count("softmax")) == (4, 2)


def test_damaged_text_never_raises():
    draw, texts = random.Random(0), [path.read_text("utf-8") for path in EXAMPLES if path.stem in ("hmc", "ode")]
    for _ in range(40):
        text = draw.choice(texts)
        at = draw.randrange(len(text))
        text = text[:at] + draw.choice(["", *"(){}[]<>\"'#:=.,\n\r\ufeffé"]) + text[at + draw.choice([0, 1, 5, 9999]) :]
        assert "internal" not in [error.kind for error in analysed(text).errors], text


def test_check_raises_the_first_error(tmp_path):
    (tmp_path / "model.tl").write_text("func f(x float32<n, 3>) { emit x + ones(<2>) }\ny = nope")
    with pytest.raises(tensorlang.CompileError, match="cannot broadcast"):
        tensorlang.check(tmp_path / "model.tl")
