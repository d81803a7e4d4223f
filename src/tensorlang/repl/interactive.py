"""The one interactive evaluator, behind the REPL, the debugger, the Jupyter kernel and the cell magic."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from traceback import format_exception
from typing import Unpack

from tensorlang.api.modules import Path, Runtime
from tensorlang.api.settings import Settings, chosen_options
from tensorlang.diagnostics import CompileError, Error, Source
from tensorlang.elaborate.debugging import Stop
from tensorlang.elaborate.values import Bundle, Invalid, Namespace, Value, unwrapped
from tensorlang.host.failures import as_error
from tensorlang.host.terminal import status
from tensorlang.repl.showing import Shown, shown
from tensorlang.syntax import parse
from tensorlang.syntax import tree as t

_CALLER = re.compile(r"^ +called from (<\w+ \d+>):(\d+):.*", re.MULTILINE)


class Interactive:
    """A module that grows entry by entry. A statement that fails leaves every name as it was."""

    def __init__(self, runtime: Runtime, names: dict[str, Value] | None = None, label: str = "entry") -> None:
        self.runtime = runtime
        self.module = Namespace(label, dict(names or {}))
        self.library = runtime.session.cx.library
        self._entries: dict[str, Source] = {}

    @classmethod
    def start(
        cls, label: str = "entry", *, seed: int = 0, roots: Sequence[Path] = (), **settings: Unpack[Settings]
    ) -> Interactive:
        return cls(Runtime(chosen_options(settings), seed, roots), label=label)

    def read(self, text: str) -> t.Block:
        """Parse the next entry. Errors call it by its number."""
        path = f"<{self.module.name} {len(self._entries) + 1}>"
        self._entries[path] = Source(path, text)
        return parse(self._entries[path]).body

    def run(self, body: t.Block) -> Shown | None:
        """Run statements, and give the last one's value if it has one. If not, `^` stays as it was."""
        names, before = self.module.names, self.module.names.get("^")
        self.runtime.environment.forget_edited()
        debugger = self.runtime.environment.debugger
        try:
            self.runtime.session.enter(body, self.module)
        finally:
            self.runtime.environment.debugger = debugger  # leaving it passes over breakpoints only in this entry
            status.keep()
        if not body:
            return None
        if isinstance(last := body[-1], t.Import):
            return shown(self.runtime.session, names[last.name], last.name)
        value = unwrapped(names["^"])
        if isinstance(value, Invalid) or (isinstance(value, Bundle) and not value.entries):
            del names["^"]
            names.update({} if before is None else {"^": before})
            return None
        return shown(
            self.runtime.session, value, last.name if isinstance(last, t.Binding | t.Naming | t.Func) else None
        )

    def load(self, path: Path) -> list[str]:
        """Run a file's statements as if they were entered. Gives the names that they bound."""
        before = dict(self.module.names)
        self.run(parse(self.runtime.environment.source(path)).body)
        return [name for name, value in self.module.names.items() if value is not before.get(name) and name != "^"]

    def preview(self, text: str) -> Value:
        """An expression's value as far as it is known without running anything."""
        if not (body := self.read(text)) or any(isinstance(tree, t.Import) for tree in body):
            raise CompileError("expected an expression")
        return self.runtime.session.preview(body, self.module)

    def explain(self, error: BaseException) -> str:
        """An error as text. Earlier entries are in no file, so the lines of the calls in them are shown too."""

        def with_line(match: re.Match[str]) -> str:
            source, number = self._entries.get(match[1]), int(match[2])
            lines = source.text.split("\n") if source else []
            return f"{match[0]}\n {number} | {lines[number - 1].rstrip()}" if number <= len(lines) else match[0]

        traced = os.environ.get("TENSORLANG_TRACEBACK") and not isinstance(error, Error | KeyboardInterrupt)
        return "".join(format_exception(error) if traced else ()) + _CALLER.sub(with_line, str(as_error(error)))


@contextmanager
def stopped(runtime: Runtime, stop: Stop) -> Iterator[Interactive]:
    """An evaluator in a stopped frame. What is done there to variables and the random stream is undone afterwards."""
    environment, stream = runtime.environment, runtime.session.cx.stream
    stored = {variable: variable.storage.copy() for variable in (stream, *stop.variables)}
    debugger, environment.debugger = environment.debugger, None  # calls made from the frame do not stop
    try:
        for variable, value in stop.variables.items():
            variable.assign(value)
        yield Interactive(runtime, stop.names, "debug")
    finally:
        environment.debugger = debugger
        for variable, value in stored.items():
            variable.assign(value)
