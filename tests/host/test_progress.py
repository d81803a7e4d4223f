"""`progress` on a terminal and in a log, under a clock that the test turns."""

import io
import sys

import numpy as np
import pytest

from tensorlang.diagnostics import RunError
from tensorlang.host import progress
from tensorlang.host.printing import Printer
from tensorlang.host.terminal import status


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def screen(self):
        return [line.rpartition("\r\x1b[K")[2] for line in self.getvalue().split("\n")]


@pytest.fixture
def run(monkeypatch):
    """Reports each of the steps, a fiftieth of a second apart."""
    report, clock = progress.Reporter(["loss"]), [1.0]
    monkeypatch.setattr(progress, "monotonic", lambda: clock[0])
    monkeypatch.setenv("TERM", "xterm")

    def run(steps, total):
        for step in steps:
            clock[0] += 0.02
            report(np.array(step), np.array(total), np.array(0.25, np.float32))

    yield run
    status.erase()


def attach_terminal(monkeypatch):
    terminal = Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(sys, "stdout", terminal)
    return terminal


def test_a_log_gets_a_few_plain_lines_for_each_loop(run, capsys):
    for _ in range(2):
        run(range(1000), 1000)
        out, err = capsys.readouterr()
        lines = err.splitlines()
        assert (out, len(lines)) == ("", 11)
        assert lines[0] == "   1/1000  loss 0.25"
        assert lines[5] == " 500/1000  50.0/s  0:10 left  loss 0.25"
        assert lines[-1] == "1000/1000  50.0/s  took 0:20  loss 0.25"


def test_a_terminal_gets_one_line_that_print_passes(run, monkeypatch):
    terminal = attach_terminal(monkeypatch)
    run(range(500), 1000)
    Printer(["halfway"])()
    run(range(500, 1000), 1000)
    assert terminal.screen() == ["halfway", "#" * 20 + " 1000/1000  50.0/s  took 0:20  loss 0.25", ""]
    assert terminal.getvalue().count("loss") < 250


def test_an_interrupted_bar_stays_and_the_next_loop_starts_afresh(run, monkeypatch):
    terminal = attach_terminal(monkeypatch)
    run(range(51), 100)
    status.keep()
    run(range(1), 100)
    assert "0:01 left" in terminal.screen()[0]
    assert terminal.screen()[1] == "-" * 20 + "   1/100  loss 0.25"


def test_steps_past_the_total_stay_quiet(run, capsys):
    run(range(100), 2)
    assert len(capsys.readouterr().err.splitlines()) == 2


def test_a_step_that_is_no_number(run):
    with pytest.raises(RunError, match="whole numbers"):
        run([[1, 2]], 5)
