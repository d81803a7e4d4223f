"""`tensorlang fmt`: which files it writes, and its exit status."""

import io
import sys
from pathlib import Path

import pytest

from tensorlang.cli import main


@pytest.fixture
def fmt(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def fmt(*words, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as exit:
            main(["fmt", *words])
        return exit.value.code, *capsys.readouterr()

    return fmt


def test_check_names_the_files_and_changes_none(fmt):
    Path("a.tl").write_text("x=1")
    Path("b.tl").write_text("x = 1\n")
    assert fmt("--check", ".") == (1, "would format a.tl\n", "")
    assert Path("a.tl").read_text() == "x=1"
    untouched = Path("b.tl").stat().st_ino
    assert fmt(".") == (0, "formatted a.tl\n", "")
    assert fmt("--check", ".") == (0, "", "")
    assert Path("b.tl").stat().st_ino == untouched


def test_files_that_cannot_be_read_are_left_alone_and_the_rest_go_on(fmt):
    files = {"a.tl": b"x=1\ny=(", "b.tl": b"x=1\n// caf\xe9", "c é.nao": b"\xef\xbb\xbfx=1\r\n\ty=2"}
    for name, content in files.items():
        Path(name).write_bytes(content)
    code, _, errors = fmt(".")
    assert code == 1 and "a.tl:2:3" in errors and "b.tl, line 2: this is not UTF-8" in errors
    files["c é.nao"] = b"\xef\xbb\xbfx = 1\r\ny = 2\r\n"
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == files


def test_standard_input(fmt):
    assert fmt("-", stdin=b"x=1") == (0, "x = 1\n", "")
    assert fmt("--check", "-", stdin=b"x=1") == (1, "would format <stdin>\n", "")
    assert fmt("-", stdin=b"x=")[:2] == (1, "")


def test_a_missing_file_is_a_wrong_call(fmt):
    assert fmt("missing.tl")[0] == 2
