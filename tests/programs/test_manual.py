"""The examples in the pages on the language and on Python do what they say."""

import re
from pathlib import Path

import pytest

import tensorlang

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"))


@pytest.mark.parametrize("text", examples("language.md", "tensorlang"), ids=lambda text: text[:20])
def test_language(text, backend, capsys):
    tensorlang.compile(text, backend=backend)
    assert capsys.readouterr().out.splitlines() == re.findall(r"// prints: (.*)", text)


@pytest.mark.parametrize("code", examples("python.md", "python"), ids=lambda code: code[:20])
def test_python(code):
    exec(code, {})
