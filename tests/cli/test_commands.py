"""The command line, called in this process for speed, and as a real one where signals and pipes matter."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tensorlang.cli import main
from tensorlang.cli.literals import parse_literal

SCALE = """
print("loaded")
func Main[by = 2, label = "x"](x float32) { print(label); emit scaled = x * by; emit total = scaled.sum() }
func Other() { emit 7 }
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Writes `source` to a.tl, and gives the exit status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)

    def command(source, *words):
        Path("a.tl").write_text(source)
        with pytest.raises(SystemExit) as exit:
            main(words)
        return exit.value.code, *capsys.readouterr()

    return command


@pytest.mark.parametrize(
    ("text", "value"),
    [("-1_000", -1000), ("1e-3", 0.001), ("false", False), ("-inf", -np.inf), ('"7"', "7"), ("[[1], [2]]", [[1], [2]]),
     ("<2, 3>", (2, 3)), ('{"a", 1}', ("a", 1)), ("../data", None), ("1//x", None), ("2024-01-02", None), ("", None),
     ("adam", None), ("1; 2", None)],
)  # fmt: skip
def test_literals(text, value):
    assert repr(parse_literal(text)) == repr(value)


def test_a_bundle_with_one_output_is_printed_as_that_output(command):
    source = """func Main() {
      emit speed = for i in 0..3; speed = 10 { emit speed = speed + 1 }
      emit both = for i in 0..3; a = 1; b = 2 { emit a = a + b }
    }"""
    assert command(source, "run", "a.tl") == (0, "speed = 13\nboth:a = 7\nboth:b = 2\n", "")


def test_run_gives_statements_then_outputs(command):
    words = ["run", "a.tl", "--input", "x=[1,2]", "--set", "by=-1.5", "--set", "label=../a=b", "--threads", "1"]
    assert command(SCALE, *words) == (0, "loaded\n../a=b\nscaled = [-1.5, -3.0]\ntotal = -4.5\n", "")


def test_an_input_from_a_file(command):
    np.save("x.npy", np.array([[1, 2], [3, 4]], np.float32))
    out = command(SCALE, "run", "a.tl", "--input", "x=x.npy", "--backend", "reference")[1]
    assert out.endswith("scaled = [[2.0, 4.0],\n          [6.0, 8.0]]\ntotal = 20.0\n")


def test_another_entry_or_none(command):
    assert command(SCALE, "run", "a.tl", "--entry", "Other") == (0, "loaded\nresult = 7\n", "")
    assert command("print(1 + 1)", "run", "a.tl") == (0, "2\n", "")


def test_seed_and_root(command):
    Path("lib").mkdir()
    Path("lib/dice.tl").write_text("roll = random.uniform(<3>)")
    source = 'import "dice"\nprint(dice.roll)'
    results = [command(source, "run", "a.tl", "--root", "lib", "--seed", seed) for seed in "112"]
    assert results[0] == results[1] != results[2] and results[2][0] == 0


@pytest.mark.parametrize("verb", ["run", "check"])
@pytest.mark.parametrize("fault", ["zeros(<2>) + zeros(<3>)", "func Main() { emit zeros(<2>) + zeros(<3>) }"])
def test_nothing_runs_in_a_file_with_an_error(command, verb, fault):
    code, out, err = command(f'print("ran")\n{fault}', verb, "a.tl")
    assert (code, out) == (1, "") and err.startswith("error: ") and "a.tl:2:" in err


def test_check_runs_nothing(command):
    assert command('print("ran")\nassert(false)', "check", ".") == (0, "", "")


def test_a_failure_while_running(command):
    code, out, err = command('print("ran")\nassert(random.uniform(<>) > 2, "too small")', "run", "a.tl")
    assert (code, out) == (1, "ran\n") and "too small" in err and "a.tl:2:" in err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run absent.tl", "does not exist"),
        ("fly a.tl", "No such command"),
        ("run a.tl --backend magic", "native or reference"),
        ("run a.tl --threads 0", "--threads"),
        ("run a.tl --set by", "NAME=VALUE"),
        ("run a.tl --set by=1 --set by=2", "twice"),
        ("run a.tl --set size=1", "its attributes are by, label"),
        ("run a.tl --input y=1", "its inputs are x"),
        ("run a.tl --input x=one", "a .npy file or a literal"),
        ("run a.tl --input x=absent.npy", "no such file"),
        ("run a.tl --entry Mian", "its entries are Main, Other"),
        ("run a.tl", "Main needs --input x=VALUE"),
        ("run a.tl --input x=true", "`x` must be float32"),
        ("run a.tl --input x=[[1],2]", "cannot be a tensor"),
    ],
)
def test_a_wrong_call(command, words, message):
    code, out, err = command(SCALE, *words.split())
    assert (code, out) == (2, "") and message in err


def test_attributes_are_checked_before_anything_runs(command):
    source = 'print("ran")\nfunc Main[n]() { emit zeros(<2>) + zeros(<n>) }'
    assert command(source, "run", "a.tl")[:2] == (2, "")
    assert command(source, "run", "a.tl", "--set", "n=3")[:2] == (1, "")
    assert command(source, "run", "a.tl", "--set", "n=2")[:2] == (0, "ran\nresult = [0.0, 0.0]\n")


def test_test_goes_on_after_failures(command):
    Path("train.tl").write_text('print("training")')
    source = "func TestA() { assert(1 > 2) }\nfunc TestB() { emit 1 > 2 }\nfunc TestC() { nope }\nfunc TestD() { 1 }"
    code, out, _ = command(source, "test", ".")
    verdicts = [line for line in out.splitlines() if line.startswith(("ok", "FAIL", "training"))]
    assert verdicts == ["FAIL  a.tl: TestA", "FAIL  a.tl: TestB", "FAIL  a.tl: TestC", "ok    a.tl: TestD"]
    assert code == 1 and out.endswith("1 passed, 3 failed\n")
    assert command("func TestA() { assert(2 > 1) }", "test", "a.tl")[0] == 0
    assert command("func Main() { 1 }", "test", "a.tl")[0] == 1


def test_a_fault_of_our_own_is_no_traceback(command, monkeypatch):
    monkeypatch.delenv("TENSORLANG_TRACEBACK", raising=False)
    monkeypatch.setattr("tensorlang.cli.checking.analyse", lambda *_, **__: 1 // 0)
    code, _, err = command("", "check", "a.tl")
    assert code == 1 and err.startswith("error: ZeroDivisionError") and "Traceback" not in err


@pytest.mark.skipif(os.name != "posix", reason="uses signals")
@pytest.mark.parametrize("backend", ["native", "reference"])
@pytest.mark.parametrize("code", [130, 141])
def test_ctrl_c_and_a_closed_pipe_end_quietly(tmp_path, backend, code):
    (tmp_path / "a.tl").write_text(
        f"for i = 0; i >= 0 {{ if i == 0 || {str(code == 141).lower()} {{ print(i) }}; emit i = 1 }}"
    )
    words = [sys.executable, "-m", "tensorlang", "run", "a.tl", "--backend", backend]
    with subprocess.Popen(
        words, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:  # fmt: skip
        try:
            assert process.stdout.readline() == b"0\n"
            process.send_signal(signal.SIGINT) if code == 130 else process.stdout.close()
            assert (process.wait(60), process.stderr.read()) == (code, b"")
        finally:
            process.kill()
