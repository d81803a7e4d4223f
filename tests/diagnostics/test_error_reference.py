"""docs/errors.md has an entry for each kind of error, and its examples are the snapshots of whole messages."""

import ast
import re
import runpy
from pathlib import Path

import pytest

import tensorlang
from tensorlang.api.checking import analyse
from tensorlang.diagnostics import Source
from tensorlang.elaborate import operators
from tensorlang.elaborate.signatures import annotated_program

TOOL = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "error_reference.py"))
ENTRIES = dict(re.findall(r"(?ms)^### (\S+)\n(.*?)(?=^##|\Z)", TOOL["PAGE"].read_text("utf-8")))
TESTED_BELOW = {"open-size", "internal", "other"}
KIND_POSITIONS = {
    "refuse": 2,
    "fail": 2,
    "reject": 3,
    "Error": 3,
    "CompileError": 3,
    "RunError": 3,
    "CompileWarning": 3,
}


def kind_expressions(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            position = KIND_POSITIONS.get(ast.unparse(node.func).rpartition(".")[2])
            if position is not None:
                yield from node.args[position:]
                yield from (keyword.value for keyword in node.keywords if keyword.arg == "kind")
        elif isinstance(node, ast.Assign):
            several = isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple)
            pairs = zip(node.targets[0].elts, node.value.elts) if several else [(node.targets[0], node.value)]
            yield from (value for target, value in pairs if ast.unparse(target) == "error.kind")


def test_every_kind_has_an_entry():
    kinds = {tensorlang.Error.kind, tensorlang.CompileError.kind, tensorlang.RunError.kind}
    for file in Path(tensorlang.__file__).parent.rglob("*.py"):
        for expression in kind_expressions(ast.parse(file.read_text("utf-8"))):
            kinds |= {node.value for node in ast.walk(expression) if isinstance(node, ast.Constant)} - {None}
    assert kinds == set(ENTRIES)


@pytest.mark.parametrize("kind", sorted(set(ENTRIES) - TESTED_BELOW))
def test_whole_message(kind):
    example = TOOL["EXAMPLE"].search(ENTRIES[kind])
    assert {error.kind for error in TOOL["diagnostics"](example)} == {kind}
    assert TOOL["message"](example) == example[4], "run `python tools/error_reference.py`"


def test_open_size():
    module = tensorlang.compile("func F(x float32<n>) { emit x.reshaped(to: <n / 2, 2>) }", path="model.tl")
    with pytest.raises(tensorlang.CompileError) as caught:
        annotated_program(module._runtime.session, module._namespace.get("F"))
    assert caught.value.kind == "open-size"
    assert str(caught.value).splitlines() == [
        "error: a size must be known at compile time, but this float32<> depends on a named size",
        "  --> model.tl:1:44 in F",
        " 1 | func F(x float32<n>) { emit x.reshaped(to: <n / 2, 2>) }",
        "   |                                            ^^^^^^^^^^",
        "  help: write that size as a number in the annotation",
    ]


def test_internal(monkeypatch):
    monkeypatch.setattr(operators, "binary", lambda *_: 1 // 0)
    (error,) = analyse(Source("model.tl", "x = 1 + 2")).errors
    assert error.kind == "internal"
    assert str(error).splitlines() == [
        "error: ZeroDivisionError: integer division or modulo by zero",
        "  --> model.tl:1:1",
        " 1 | x = 1 + 2",
        "   | ^^^^^^^^^",
        "  help: this is a fault in Tensorlang itself; run the file with TENSORLANG_TRACEBACK=1 to see where it arose",
    ]


def test_other(tmp_path):
    from tensorlang.cli.checking import run_tests

    (tmp_path / "model.tl").write_text("x = 1")
    with pytest.raises(tensorlang.Error) as caught:
        run_tests([tmp_path], {})
    assert caught.value.kind == "other"
    assert str(caught.value).splitlines() == [
        "error: there are no tests here",
        "  help: a test is a function whose name starts with `Test`",
    ]
