"""Every command on files as people save them, and on a disk that has no room."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tensorlang.cli import main

PROGRAM = """// größe
import h "hilfe größe"
/* two
   lines */
var größe = [1.0, 2.0]
func Predict(x float32<2>) {
  emit 数 = (h.Doppelt(x) * größe).sum()
}
func TestÜber() {
  assert(Predict([1.0, 1.0]) == 6, "naïve")
}
func Main() {
  print("é", Predict([1.0, 3.0]))
}
"""
FILE = "a földer/my mödel.tl"
SAVINGS = {
    "mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace("  ", "\t").replace(" = ", "\t=\t"),
}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(FILE).parent.mkdir()


@pytest.fixture
def command(capsys):
    def command(*words):
        with pytest.raises(SystemExit) as exit:
            main(words)
        return exit.value.code, *capsys.readouterr()

    return command


def save(text, change=str):
    Path(FILE).write_bytes(change(text).encode())
    Path(FILE).with_name("hilfe größe.tl").write_bytes(change("func Doppelt(x) {\n  emit x * 2\n}\n").encode())


@pytest.mark.parametrize("saving", SAVINGS)
def test_every_command_reads_the_file_as_a_plain_one(saving, command):
    def outcomes(change):
        save(PROGRAM, change)
        build = "build", FILE, "--target", "native", "--output", "öut put"
        lines = ("run", FILE), ("check", FILE), ("test", FILE), ("show", FILE, "Predict"), build
        found = [command(*words) for words in lines]
        assert command("fmt", FILE)[0] == command("fmt", "--check", FILE)[0] == 0
        return [*found, command("run", FILE)], {file.name: file.read_bytes() for file in Path("öut put").iterdir()}

    results, files = outcomes(SAVINGS[saving])
    assert results[0] == results[-1] == (0, "é 14.0\n", "") and not any(code for code, *_ in results)
    assert (results, files) == outcomes(str)


@pytest.mark.parametrize("saving", SAVINGS)
def test_an_error_points_at_its_character(saving, command):
    save("é = 1 + 未知\n", SAVINGS[saving])
    excerpt = [f"  --> {Path(FILE)}:1:9", " 1 | é = 1 + 未知"]
    assert command("check", FILE)[2].splitlines()[1:3] == excerpt


def without_room(*words, room=1000):
    """The command in a process that can write no file beyond a size."""
    pytest.importorskip("resource")
    start = f"import resource, tensorlang.cli as c; resource.setrlimit(resource.RLIMIT_FSIZE, ({room},) * 2); c.main()"
    return subprocess.run(
        [sys.executable, "-B", "-c", start, *words],
        env=os.environ | {"TENSORLANG_CACHE": "cache"},
        capture_output=True,
        text=True,
        timeout=100,
    )


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


TWO_ENTRIES = "var w = range(1000, float32)\nfunc A(x float32<>) { emit x }\nfunc B(x float32<>) { emit x * w }\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x=1\n" * 300, ["fmt", FILE]),
        (TWO_ENTRIES, ["build", FILE, "--target", "onnx", "--output", "model.onnx"]),
        (TWO_ENTRIES, ["build", FILE, "--target", "native", "--output", "."]),
        ('var w = ones(<1000>)\ndata.save("model.A.onnx")', ["run", FILE]),
    ],
    ids=["fmt", "several files", "library", "checkpoint"],
)
def test_a_full_disk_changes_no_file(text, words):
    save(text)
    Path("model.A.onnx").write_text("old")
    before, done = contents(), without_room(*words)
    assert done.returncode == 1 and done.stderr.startswith("error: cannot") and "File too large" in done.stderr
    assert contents() == before


def test_summaries_stop_the_program_at_their_line():
    save('x = 1\nfor i in 0..1000 { summary.scalar("x", i, step: i) }')
    error, place = without_room("run", FILE, "--backend", "reference").stderr.splitlines()[:2]
    assert (error, place) == ("error: cannot write summaries to logs: File too large", f"  --> {FILE}:2:20")


def test_a_full_cache_is_one_warning():
    save("for i in 0..1 { print(i) }\nfor i in 1..3 { print(i) }")
    done = without_room("run", FILE, room=10)
    assert (done.returncode, done.stdout) == (0, "0\n1\n2\n")
    assert done.stderr.count("warning: cannot keep compiled code in cache: File too large") == 1
    assert not list(Path("cache").iterdir())
