"""Runs the code blocks of README.md and of every page in docs/, in order, in an empty folder.

A `tensorlang` block is a program, whose `// prints: text` comments are its output. It is saved under the file name
that the sentence above it ends with, as in "With this in `scale.tl`:". One without a name continues the nameless ones
above it, and a `python` block runs after those above it.
In a `console` block, each `$ tensorlang ...` line is run and must print the lines below it, where `...` is any text.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import tensorlang
from tensorlang.cli import main

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"(?ms)(?:`([\w./-]+\.\w+)`:\n\n)?^```(\w*)\n(.*?)^```$")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PROGRAMS = ("tensorlang", "tl")
RUNNABLE = (*PROGRAMS, "python", "console")


def blocks(page):
    return [block for block in BLOCK.findall(page.read_text("utf-8")) if block[1] in RUNNABLE]


def run_program(text, capsys):
    module = tensorlang.compile(text)
    for name in module.entry_points():
        if name.startswith("Test"):
            module[name]()
    printed = capsys.readouterr().out.splitlines()
    if expected := re.findall(r"// prints: (.*)", text):
        assert printed == expected


def run_commands(text, capsys):
    for command, expected in re.findall(r"(?m)^\$ tensorlang (.*)\n((?:(?!\$ ).*\n)*)", text):
        with pytest.raises(SystemExit) as exit:
            main(shlex.split(command, comments=True))
        out, err = capsys.readouterr()
        assert bool(exit.value.code) == ("error:" in expected), err
        shown = out + err if exit.value.code else out
        assert re.fullmatch(".*".join(map(re.escape, expected.strip().split("..."))), shown.strip(), re.DOTALL), shown


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if "examples/" in page.read_text("utf-8"):
        shutil.copytree(ROOT / "examples", "examples")
    names, program = {}, ""
    for file, language, text in blocks(page):
        capsys.readouterr()
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(text, "utf-8")
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "console":
            run_commands(text, capsys)
        elif file and "// prints:" not in text and f"tensorlang run {file}" in page.read_text("utf-8"):
            continue  # a command below runs it
        else:
            program += "" if file else text
            run_program(text if file else program, capsys)
