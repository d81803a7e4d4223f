"""The command with its input from a pipe, in this process, and on a real pseudo-terminal."""

import io
import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tensorlang.cli import main


@pytest.fixture
def piped(tmp_path, monkeypatch, capsys):
    """Gives the exit status, standard output and standard error. A `program` is written to a.tl."""
    monkeypatch.chdir(tmp_path)

    def piped(text, *words, program=None):
        if program:
            Path("a.tl").write_text(program)
        data = text.encode() if isinstance(text, str) else text
        monkeypatch.setattr(sys, "stdin", None if text is None else io.TextIOWrapper(io.BytesIO(data)))
        with pytest.raises(SystemExit) as exit:
            main(words)
        return exit.value.code, *capsys.readouterr()

    return piped


class Terminal:
    """A process, and the screen that a person would see."""

    def __init__(self, words, folder):
        pexpect, pyte = pytest.importorskip("pexpect"), pytest.importorskip("pyte")
        environment = dict(os.environ, TERM="xterm", XDG_STATE_HOME=str(folder), HOME=str(folder))
        self.process = pexpect.spawn(sys.executable, list(words), cwd=folder, env=environment, dimensions=(60, 100))
        self.process.delaybeforesend = None
        self.screen = pyte.Screen(100, 60)
        self.screen.write_process_input = self.process.send  # the answer to "where is the cursor?"
        self._stream = pyte.ByteStream(self.screen)
        self._ended = pexpect.EOF

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def until(self, wanted):
        """Wait until the screen ends with this text, or satisfies this function."""
        while not (wanted(self.text) if callable(wanted) else self.text.endswith(wanted)):
            try:
                self._stream.feed(self.process.read_nonblocking(1 << 16, timeout=60))
            except Exception as error:
                raise AssertionError(f"{type(error).__name__} while waiting for {wanted!r} on:\n{self.text}") from None

    def type(self, keys, wanted):
        self.process.send(keys)
        self.until(wanted)

    def status(self):
        with suppress(self._ended):
            while True:
                self._stream.feed(self.process.read_nonblocking(1 << 16, timeout=60))
        return self.process.wait()


@pytest.fixture
def terminal(tmp_path):
    """Starts Python with these words."""
    started = []
    yield lambda *words: started.append(Terminal(words, tmp_path)) or started[-1]
    for each in started:
        each.process.close(force=True)
