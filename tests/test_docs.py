"""Runs the code blocks of README.md and of every page in docs/, in order, in an empty folder.

A `tensorlang` block is a program, whose `// prints: text` comments are its output. It is saved under the file name
that the sentence above it ends with, as in "With this in `scale.tl`:". One without a name continues the nameless ones
above it, and a `python` block runs after those above it.
In a `console` block, each `$ tensorlang ...` line is run and must print the lines below it, where `...` is any text.
In a `repl` block, each `>>> ` line is an entry, which must likewise show the lines below it.
"""

import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

import tensorlang
from tensorlang.api.export import LIBRARY_TARGETS, TARGETS
from tensorlang.backends import BACKENDS
from tensorlang.cli import commands, main
from tensorlang.repl.commands import Console
from tensorlang.repl.interactive import Interactive

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"(?ms)(?:`([\w./-]+\.\w+)`:\n\n)?^```(\w*)\n(.*?)^```$")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PROGRAMS = ("tensorlang", "tl")
RUNNABLE = (*PROGRAMS, "python", "console", "repl")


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


def assert_shows(shown, expected):
    assert re.fullmatch(".*".join(map(re.escape, expected.strip().split("..."))), shown.strip(), re.DOTALL), shown


def run_entries(text):
    console = Console(Interactive.start())
    for entry, expected in re.findall(r"(?m)^>>> (.*)\n((?:(?!>>> ).*\n)*)", text):
        assert_shows(console.answer(entry), expected)


def run_commands(text, capsys):
    for command, expected in re.findall(r"(?m)^\$ tensorlang (.*)\n((?:(?!\$ ).*\n)*)", text):
        with pytest.raises(SystemExit) as exit:
            main(shlex.split(command, comments=True))
        out, err = capsys.readouterr()
        assert bool(exit.value.code) == ("error:" in expected), err
        assert_shows(out + err if exit.value.code else out, expected)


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
        elif language == "repl":
            run_entries(text)
        elif file and "// prints:" not in text and re.search(f"tensorlang (run|check) {file}", page.read_text("utf-8")):
            continue  # a command below runs it
        else:
            program += "" if file else text
            run_program(text if file else program, capsys)


def test_the_equivalents_in_switching_compile():
    text = (ROOT / "docs/switching.md").read_text("utf-8").partition("### Layouts")[0]
    cells = re.findall(r"(?m)\| (`[^|]*`) \|$", text)
    names = """
    x = ones(<4, 4>); i = 1; ids = zeros(<4, 1>, dtype: int32); path = "saved.safetensors"
    model = nn.Dense[inputs: 4, outputs: 1]
    func f(x, y = 1) { emit (model(x) * y).sum() }
    func g(x, y = 1, output = 1, outputGrad = 1) { emit x }
    """
    assert len(cells) > 25
    for cell in cells:
        if "data.save" not in cell:
            tensorlang.compile(names + "\n".join(re.findall("`(.*?)`", cell)), backend="reference")


def leaves(command, words):
    """Each command that has none below it, with its words."""
    if not isinstance(command, click.Group):
        return [(words, command)]
    context = click.Context(command)
    below = {name: command.get_command(context, name) for name in command.list_commands(context)}
    return [leaf for name, inner in below.items() for leaf in leaves(inner, f"{words} {name}")]


def test_the_command_line_page_has_every_command_and_option():
    page = (ROOT / "docs/command-line.md").read_text("utf-8")
    rows = dict(re.findall(r"(?m)^\| `(tensorlang[a-z ]*[a-z])[^|]*\|[^|]*\|(.*)", page))
    shared = set(re.findall(r"(?m)^\| `(--[\w-]+)", page.partition("## Shared options")[2].partition("\n## ")[0]))
    found = dict(leaves(commands.tensorlang, "tensorlang"))
    assert rows.keys() == found.keys()
    for words, command in found.items():
        options = {name for option in command.params for name in option.opts if name.startswith("--")}
        own = set(re.findall(r"--[\w-]+", rows[words]))
        assert own <= options <= own | shared, words
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    names = [*TARGETS, *LIBRARY_TARGETS, *BACKENDS, *re.findall(r'"(TENSORLANG_\w+)"', source)]
    assert [name for name in names if f"`{name}`" not in page] == []


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text("utf-8"))
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
