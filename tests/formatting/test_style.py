"""The style, by example."""

import pytest

from tensorlang import formatting
from tensorlang.diagnostics import CompileError, Error, Source
from tensorlang.formatting import formatted, layout


def fmt(text):
    return formatted(Source("a.tl", text))


CASES = [
    ("", ""),
    ("\n\n ;\n", ""),
    ("x=1+2*-3**-4;y = ! a&&b", "x = 1 + 2 * -3 ** -4\ny = !a && b\n"),
    ("3--2; 1<-2; - -x; a  --  b", "3 - -2\n1 < -2\n- -x\na -- b\n"),
    ("f( a ,k:  r :name:0, )", "f(a, k: r:name:0)\n"),
    ("x[ 1 .. n+1 , .. , ..-1, 1. .. , xs ... ]", "x[1..n + 1, .., ..-1, 1. .., xs...]\n"),
    ("g[a: 1,...];< 2 , 3 >==<2,n*3>; a<b", "g[a: 1, ...]\n<2, 3> == <2, n * 3>\na < b\n"),
    ("let x float32 <3>=2; var w<?>= { 1,2 }", "let x float32<3> = 2\nvar w <?> = {1, 2}\n"),
    ("x->.*2->.sum( )->f(. ,1)->. .in;y", "x -> . * 2 -> .sum() -> f(., 1) -> . .in\ny\n"),
    ("x -> .;y; ^ :a; x . shape [0]", "x -> .\ny\n^:a\nx.shape[0]\n"),
    ("func f [a=1] (x<n>,ys ... Number)\n{<- -x;←(x)}", "func f[a = 1](x <n>, ys... Number) { <- -x; ← (x) }\n"),
    ("func f( ) {\n}\ng = func (x){emit[x]}", "func f() {}\ng = func(x) { emit [x] }\n"),
    ("func f() { a; b\n\n\n(c)\n\n}", "func f() {\n  a\n  b\n\n  (c)\n}\n"),
    ("for k,v in b;let s<>=0;{yield v}", "for k, v in b; let s <> = 0 { yield v }\n"),
    ("for i=0\n(i<3){\nemit i=i+1}", "for i = 0;\n    (i < 3) {\n  emit i = i + 1\n}\n"),
    ("if a {\nb}\nelse if c {d} else {if e {f}}", "if a {\n  b\n} else if c {\n  d\n} else {\n  if e { f }\n}\n"),
    ("x = if a {b} else if c {d}\nelse {e}", "x = if a { b }\n  else if c { d }\n  else { e }\n"),
    ("x =\n a ->\n b -> c", "x = a\n  -> b -> c\n"),
    ("x = (a\n+ b)", "x = (\n  a +\n  b\n)\n"),
    ("m = [[1, 2],\n[3, 4], [5, 6]]", "m = [\n  [1, 2],\n  [3, 4], [5, 6],\n]\n"),
    ("grad[func(x) {\nemit x}](1)", "grad[func(x) {\n  emit x\n}](1)\n"),
    ('import   "a"\nimport(b  "c","d" "e")', 'import "a"\nimport (\n  b "c"\n  "d" "e"\n)\n'),
    (
        "\n// a  \n\n\n\t/// b\nf(1,//c\n2/*d*/,3\n//e\n)//f",
        "// a\n\n/// b\nf(\n  1, //c\n  2, /*d*/ 3,\n  //e\n) //f\n",
    ),
    ("func f() { // a\n/* b\n * c */\n}", "func f() { // a\n  /* b\n * c */\n}\n"),
    ("\ufeffx=1\r\n\r\n// é\r\ny=2", "\ufeffx = 1\r\n\r\n// é\r\ny = 2\r\n"),
    ("// fmt: off\nx=( ", "// fmt: off\nx=( "),
]
LONG_LINES = [
    ("model = first -> second -> third -> fourth -> fifth", "model = first -> second -> third\n  -> fourth -> fifth\n"),
    ("func f(x) { emit something(x) + another(x) }", "func f(x) {\n  emit something(x) + another(x)\n}\n"),
    (
        "x = 2 * f(alpha, beta, gamma, delta, epsilon, zeta, eta)",
        "x = 2 * f(\n  alpha, beta, gamma, delta, epsilon,\n  zeta, eta,\n)\n",
    ),
    ("x = alpha * beta + gamma * delta + epsilon * zeta", "x = alpha * beta + gamma * delta +\n  epsilon * zeta\n"),
    ("x = f(y) // a comment that runs well past the margin", "x = f(y) // a comment that runs well past the margin\n"),
    ('s = "a string that runs well past the margin"', 's = "a string that runs well past the margin"\n'),
]


@pytest.mark.parametrize(("text", "wanted"), CASES)
def test_style(text, wanted):
    assert fmt(text) == wanted
    assert fmt(wanted) == wanted


@pytest.mark.parametrize(("text", "wanted"), LONG_LINES)
def test_long_lines(text, wanted, monkeypatch):
    monkeypatch.setattr(layout, "WIDTH", 40)
    assert fmt(text) == wanted


def test_the_margin_is_120_columns():
    fits = f"f({'a' * 114}, b)\n"
    assert len(fits) == 121 and fmt(fits) == fits
    assert fmt("g" + fits).count("\n") == 3


def test_long_chains_and_literals():
    for text in ("x = " + " + ".join(["term"] * 3000), "x = [" + ", ".join(["1.5"] * 3000) + "]"):
        lines = fmt(text).splitlines()
        assert max(map(len, lines)) <= 120 and len(lines) < 200


def test_a_syntax_error_is_raised_with_its_place():
    with pytest.raises(CompileError) as caught:
        fmt("x = 1\r\ny = (2")
    assert caught.value.frames[0][:3] == ("a.tl", 2, 5)


@pytest.mark.parametrize("wrong", ["f(a: 1.0) // c", "f(b: 1) // c", "f(a: 1)", "f[a: 1] // c", "f(a: 1 // c"])
def test_a_layout_that_changes_the_program_is_refused(wrong, monkeypatch):
    monkeypatch.setattr(formatting, "laid_out", lambda pieces: wrong)
    with pytest.raises(Error, match="would change its meaning"):
        fmt("f(a:  1) // c")
