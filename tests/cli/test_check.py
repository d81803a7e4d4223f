"""`tensorlang check`: its report, its JSON and its exit status."""

import json
from pathlib import Path

import pytest

from tensorlang.cli import main


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def check(files, *words):
        for name, content in files.items():
            Path(name).write_bytes(content)
        with pytest.raises(SystemExit) as exit:
            main(["check", ".", *words])
        return exit.value.code, *capsys.readouterr()

    return check


def test_every_error_is_reported_once(check):
    code, out, err = check({"a.tl": b"x = nope\ny = 1 +* 2", "b.tl": b'import "a"'})
    assert (code, out, err.count("error: ")) == (1, "", 2)


def test_a_warning_is_no_failure(check):
    code, _, err = check({"a.tl": b"1 + 2"})
    assert code == 0 and err.startswith("warning: this value is never used")


def test_json(check):
    code, out, err = check({"a.tl": "\ufeffé = 1\r\nfunc f() { emit éé }\r\nf()\r\n".encode()}, "--json")
    assert (code, err) == (1, "")
    assert json.loads(out) == [
        {
            "severity": "error",
            "kind": "unknown-name",
            "message": "unknown name `éé`",
            "hint": "did you mean `é`?",
            "file": "a.tl",
            "line": 2,
            "column": 17,
            "end_line": 2,
            "end_column": 19,
            "frames": [
                {"file": "a.tl", "line": 3, "column": 1, "function": ""},
                {"file": "a.tl", "line": 2, "column": 17, "function": "f"},
            ],
        }
    ]


def test_json_for_a_clean_file_and_an_unreadable_one(check):
    assert check({"a.tl": b"x = 1"}, "--json") == (0, "[]\n", "")
    code, out, _ = check({"b.tl": b"x = \xe9\xe9\xff"}, "--json")
    assert code == 1 and [(entry["file"], entry["line"]) for entry in json.loads(out)] == [("b.tl", None)]
