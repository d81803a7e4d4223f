"""Runs the programs in this folder on every back end.

A file holds several programs, each after a line `// --- name`. A comment `// prints: text` is the next line
of output. `// refused: a | b` and `// fails: a | b` mark the line of a compile error or of a run-time error,
whose message holds each of those phrases.
"""

import re
from pathlib import Path

import pytest

import tensorlang

ERRORS = {"refused": tensorlang.CompileError, "fails": tensorlang.RunError}


def programs():
    for file in sorted(Path(__file__).parent.glob("*.tl")):
        for program in re.split(r"(?m)^// --- ", file.read_text("utf-8"))[1:]:
            name, _, text = program.partition("\n")
            yield pytest.param(file, text, id=f"{file.stem}: {name}")


@pytest.mark.parametrize(("file", "text"), list(programs()))
def test_program(file, text, backend, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = re.findall(r"// prints: (.*)", text)
    error = re.search(r"// (refused|fails): (.*)", text)
    assert printed or error, "the program expects nothing"

    def run():
        module = tensorlang.compile(text, backend=backend, path=str(file))
        # A plain top-level statement may be interpreted, but a call from Python always uses the back end.
        for name in module.entry_points():
            module[name]()

    if error:
        with pytest.raises(ERRORS[error[1]]) as caught:
            run()
        assert text.count("\n", 0, error.start()) + 1 in [frame.line for frame in caught.value.frames]
        for phrase in error[2].split(" | "):
            assert phrase in f"{caught.value.message} {caught.value.hint}"
    else:
        run()
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()] == printed


@pytest.mark.parametrize(("file", "text"), [p for p in programs() if "// refused" not in p.values[1]])
def test_checking_accepts_it_and_runs_nothing(file, text, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("program.tl").write_text(text, "utf-8")
    tensorlang.check("program.tl", roots=[file.parent])
    assert capsys.readouterr().out == ""
    assert [path.name for path in tmp_path.iterdir()] == ["program.tl"]
