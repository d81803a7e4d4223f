"""Files as people save them, files of great size, and what the tree keeps."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorlang
from tensorlang.diagnostics import Source
from tensorlang.syntax import parse


def value_of_x(text):
    return int(tensorlang.compile(text, backend="reference").x)


def test_spans_and_comments_are_kept():
    text = "a = 1 // one\n/* two */ b = f(a,\n  2)"
    file = parse(Source("f.tl", text))
    assert [text[span.start : span.end] for span in file.comments] == ["// one", "/* two */"]
    assert [text[tree.span.start : tree.span.end] for tree in file.body] == ["a = 1", "b = f(a,\n  2)"]


def test_byte_order_mark_line_ends_tabs_and_accents(tmp_path):
    file = tmp_path / "saved.tl"
    file.write_bytes("\ufeffcaf\u00e9 = 2 // two\r\n\tx = cafe\u0301\r\n\t\t-> . * 3\r\n".encode())
    assert int(tensorlang.load(file, backend="reference").x) == 6


def test_text_that_is_not_utf8(tmp_path):
    (tmp_path / "old.tl").write_bytes(b"x = 1\n// caf\xe9")
    with pytest.raises(tensorlang.CompileError, match=r"line 2: this is not UTF-8 text"):
        tensorlang.load(tmp_path / "old.tl")


def test_long_files_and_chains():
    assert value_of_x("x = 0\n" + "x = x + 1\n" * 10_000) == 10_000
    assert value_of_x("func f(y) { emit y" + " + 1" * 10_000 + " }\nx = f(0)") == 10_000
    assert value_of_x("x = 0" + " -> . + 1" * 3000) == 3000
    assert value_of_x("x = " + "if false { 0 } else " * 1000 + "{ 7 }") == 7


@pytest.mark.parametrize("opener", ["(", "[", "-", "if true { ", "func() { emit "])
def test_absurd_nesting(opener):
    with pytest.raises(tensorlang.CompileError, match="nested"):
        parse(Source("f.tl", "x = " + opener * 5000))


SYMBOLS = 'x f 1 2.5 "a" true ( ) [ ] { } < > , ; : . .. ... = -> -- + ** @ && ^ \n x:0 <2> [1,2] {1} f(x)'
NAMES = "func emit yield let var if else for in after import sin zeros grad nn.relu .sum() .shape float32 print"
WORDS = f"{SYMBOLS} {NAMES}".split(" ")


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(WORDS), max_size=7))
def test_nonsense_gives_only_our_own_errors(words):
    with contextlib.suppress(tensorlang.Error):
        tensorlang.compile("x = [1.0, 2.0]\nfunc f(y) { emit y }\n" + " ".join(words), backend="reference")
