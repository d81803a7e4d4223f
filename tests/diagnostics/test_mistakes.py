"""What a new user gets wrong is answered with the line and the fix, by `check` and by `run` alike."""

import re
from pathlib import Path

import pytest

import tensorlang
from tensorlang.api.checking import analyse
from tensorlang.diagnostics import Source

MISTAKES = Path(__file__).with_name("mistakes.txt").read_text("utf-8").split("---\n")[1:]
MARK = re.compile(r"  <<< (.*)")
INTERNALS = re.compile(r"Traceback|Error\b|\.py\b|std/|`__(?!name__)\w|%\d|\bNode\b|object at")


@pytest.mark.parametrize("marked", MISTAKES, ids=lambda marked: MARK.sub("", marked).strip().replace("\n", "; ")[-50:])
def test_mistake(marked, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, mark = MARK.sub("", marked), MARK.search(marked)
    analysis, raised = analyse(Source("model.tl", text)), []
    try:
        tensorlang.compile(text, backend="reference", path="model.tl")
    except tensorlang.Error as error:
        raised = [error]
    (found,) = analysis.errors or raised or analysis.warnings
    assert all(isinstance(error, tensorlang.RunError) or str(error) == str(found) for error in raised)
    assert all(isinstance(error, tensorlang.RunError) or analysis.errors for error in raised)
    assert found.frames[-1].line == marked.count("\n", 0, mark.start()) + 1
    assert mark[1] in (found.hint or found.message)
    assert not INTERNALS.search(str(found))
