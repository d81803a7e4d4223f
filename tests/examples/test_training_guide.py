"""The code in the guide to training, taken together as one program, prints what it says."""

import re
from pathlib import Path

import pytest

import tensorlang

PAGE = Path(__file__).parents[2] / "docs" / "training.md"


@pytest.mark.parametrize("backend", ["reference", "native"])
def test_guide(backend, capsys):
    text = "".join(re.findall(r"(?s)```tensorlang\n(.*?)```", PAGE.read_text("utf-8")))
    tensorlang.compile(text, backend=backend)
    assert capsys.readouterr().out.splitlines() == re.findall(r"// prints: (.*)", text) != []
