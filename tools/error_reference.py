"""Refreshes the messages in docs/errors.md from the programs above them: `python tools/error_reference.py`.

An example is two `text` blocks in a row: a program, saved as `model.tl`, and what `tensorlang check` reports for it,
or what `tensorlang run` does if that is nothing. A block after "With this in `NAME`:" is another file.
"""

import contextlib
import re
import tempfile
from pathlib import Path

import tensorlang
from tensorlang.api.checking import analyse
from tensorlang.diagnostics import Source

PAGE = Path(__file__).parent.parent / "docs/errors.md"
_TEXT = r"```text\n((?:(?!```).*\n)*)```\n"
EXAMPLE = re.compile(rf"(?:With this in `([\w.]+)`:\n\n{_TEXT}\n)?{_TEXT}\n{_TEXT}")


def diagnostics(example):
    """The errors and warnings of an example's program."""
    file, content, program, _ = example.groups()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("model.tl").write_text(program, "utf-8")
        if file:
            Path(file).write_text(content, "utf-8")
        analysis = analyse(Source("model.tl", program))
        if found := analysis.errors + analysis.warnings:
            return found
        try:
            tensorlang.compile(program, backend="reference", path="model.tl")
        except tensorlang.Error as error:
            return [error]
    return []


def message(example):
    return "\n\n".join(map(str, diagnostics(example))) + "\n"


if __name__ == "__main__":
    text = PAGE.read_text("utf-8")
    PAGE.write_text(EXAMPLE.sub(lambda e: f"{text[e.start() : e.start(4)]}{message(e)}```\n", text), "utf-8")
