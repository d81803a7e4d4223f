"""Entries and commands, with input from a pipe."""

import re
from pathlib import Path

import pytest

from tensorlang.repl.entries import is_unfinished


def test_plain_results(piped):
    text = "x = [1, 2]\nx * 2\nprint(0)\n^ + 1\nfor i in 0..3; s = 0 { emit s = s + i; yield t = s }\n2 ** 70"
    assert piped(text) == (0, f"[2, 4]\n0\n[3, 5]\ns = 3\nt = [0, 1, 3]\n{2**70}\n", "")


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_entries_of_several_lines_as_people_save_them(piped, ending):
    text = (
        "\ufeff:type 1\nfunc f(é) {\n\temit é +\n 1\n}\ny = 1\n  // twice\n  -> f\n  -> f\nif y < 0 { 0 }\nelse { y }\n"
    )
    assert piped(text.replace("\n", ending), "repl") == (0, "int32<>\n3\n", "")


@pytest.mark.parametrize(
    "text", ["f(1,", "func f(x) {\n emit x", "1 +", "x =", "/* a", "/// Doubles.", ":time [1,", ":type [1,"]
)
def test_unfinished(text):
    assert is_unfinished(text)


@pytest.mark.parametrize("text", ["", "1", "f(1]", '"a', "def f(x):", "{ ) ", ":doc f(", "// note", "x = 1 }"])
def test_finished_or_beyond_mending(text):
    assert not is_unfinished(text)


@pytest.mark.parametrize(
    "text", [b"\xff\xfe", b"f(1,", b":", b":type", b":help me", b":load none.tl", b":show 1", b":x"]
)
def test_bad_input_is_no_fault_of_ours(piped, text):
    _, out, err = piped(text + b"\n")
    assert ":quit" in out if text == b":" else err.startswith("error: ")
    assert "fault in Tensorlang" not in err


def test_an_error_shows_the_lines_of_earlier_entries(piped):
    status, out, err = piped("x = [1, 2]\nfunc g(i) { emit x[i] }\nfunc h(i) {\n  emit g(i)\n}\nx = h(int32(5))\nx")
    assert (status, out) == (1, "[1, 2]\n")
    assert "--> <entry 2>:1:18 in g\n 1 | func g(i) { emit x[i] }" in err
    assert "called from <entry 3>:2:8 in h\n 2 |   emit g(i)\n" in err


def test_show_takes_the_options_of_the_command_line(piped):
    define = "func f(x, y) { emit x @ y }\nfunc cube(x) { emit x ** 3 }\n"
    _, out, _ = piped(define + ':show f --input "x=float32<4, 2>" --as summary --input y=float32<2, 3>')
    assert "output result float32<4, 3>" in out
    assert "emit 3 * " in piped(define + ":show grad[cube] --simplify")[1]
    for options, error in [("--input x", "a name and a type"), ("--as", "a value"), ("--simplify ir", "no value")]:
        assert f"takes {error}" in piped(f"{define}:show cube {options}")[2]


@pytest.mark.parametrize(
    "text, fix",
    [("exit", ":quit"), ("quit()", ":quit"), ("help(exp)", ":doc exp"), ("nn.relu?", ":doc nn.relu"), ("_", "^")],
)
def test_habits_from_other_prompts(piped, text, fix):
    assert piped(text)[2].endswith(f"`{fix}`\n")


def test_a_fault_of_ours_is_traced_on_request_and_ends_nothing(piped, monkeypatch):
    monkeypatch.setattr("tensorlang.repl.commands.Console.do_help", lambda _: 1 // 0)
    monkeypatch.delenv("TENSORLANG_TRACEBACK", raising=False)
    assert "Traceback" not in piped(":help")[2]
    monkeypatch.setenv("TENSORLANG_TRACEBACK", "1")
    _, out, err = piped(":help\n7")
    assert out == "7\n" and err.startswith("Traceback")


def test_doc_of_a_keyword(piped):
    assert piped(":doc for")[2].startswith("error: `for` is a keyword")


def test_a_bound_name_is_no_habit(piped):
    assert piped("q = 3\nq\nfunc help(x) { emit x }\nhelp(q)") == (0, "3\n3\n", "")


def test_commands(piped):
    text = '/// Adds one.\nfunc f(x) { print("ran"); emit x + 1 }\n:doc f\n:type f(zeros(<2, 3>))\n:time 6 * 7\n:q\n1'
    status, out, err = piped(text)
    assert (status, err) == (0, "")
    assert re.fullmatch(r"f\(x\)\n\nAdds one\.\nfloat32<2, 3>\n42\ntook [\d.]+ m?s\n", out)


@pytest.mark.parametrize(("name", "words"), [("nn.Dense", "x @ w + b"), ("sum", "The sum"), ("breakpoint", "REPL")])
def test_doc_of_the_library(piped, name, words):
    assert words in piped(f":doc {name}")[1]


def test_type_neither_draws_nor_makes_variables(piped):
    looked = piped(":type nn.Dense[inputs: 2, outputs: 3](random.normal(<5, 2>))\nrandom.uniform(<>)")[1]
    assert looked == "float32<5, 3>\n" + piped("random.uniform(<>)")[1]


def test_show_gives_a_function_that_runs(piped):
    status, out, err = piped("func f(x float32<>) { emit x * x + x }\n:show grad[f]")
    assert (status, err) == (0, "")
    name = re.search(r"func (\w+)", out)[1]
    assert piped(f"{out}\n{name}(3.0)")[1] == "7.0\n"
    assert "digraph" in piped("func f(x float32<>) { emit x * x }\n:show f --as dot")[1]


def test_load(piped, tmp_path):
    (tmp_path / "my models").mkdir()
    Path("my models/half.tl").write_text("func of(x) { emit x / 2 }")
    Path("my models/é.tl").write_text('\ufeffimport "half"\r\ny = later(x)\r\nfunc later(x) { emit half.of(x) }')
    assert piped("x = 5\n:load my models/é.tl\ny") == (0, "2.5\n", "")


def test_the_options_of_run(piped):
    assert piped("random.uniform(<>)", "repl", "--seed", "1") != piped("random.uniform(<>)", "repl")
