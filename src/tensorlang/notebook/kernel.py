"""The Jupyter kernel. A cell is one entry of the REPL."""

from __future__ import annotations

import base64
import builtins
import re
import sys
from contextlib import suppress
from typing import Any

from ipykernel.kernelbase import Kernel

from tensorlang import __version__
from tensorlang.diagnostics import Error
from tensorlang.editors.completion import completions, word_before
from tensorlang.host import drawing
from tensorlang.host.failures import as_error
from tensorlang.repl.commands import Console
from tensorlang.repl.entries import COMMANDS, indentation, is_unfinished, split_command
from tensorlang.repl.interactive import Interactive

Message = dict[str, Any]


class _Drawing(str):
    """An answer that is SVG. No other is sent as markup, whatever it looks like."""


class _Cells(Console):
    commands = {name: command for name, command in COMMANDS.items() if name != "quit"}  # noqa: RUF012

    def do_show(self, text: str) -> str:
        form, shown = self.view(text)
        return _Drawing(shown) if form == "svg" else shown


class TensorlangKernel(Kernel):
    implementation = "tensorlang"
    implementation_version = __version__
    banner = f"Tensorlang {__version__}"
    language_info = {  # noqa: RUF012
        "name": "tensorlang",
        "version": __version__,
        "mimetype": "text/x-tensorlang",
        "file_extension": ".tl",
        "pygments_lexer": "tensorlang",
        "codemirror_mode": "go",  # the nearest of the editor's own: `func`, braces and `//`
    }

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)  # type: ignore[no-untyped-call]
        self._console = _Cells(Interactive.start("cell"))
        drawing.screen = self._show_picture
        builtins.input = self.raw_input

    def _publish(self, kind: str, content: Message) -> None:
        sys.stdout.flush()  # printed text goes first
        sys.stderr.flush()
        self.send_response(self.iopub_socket, kind, content)  # type: ignore[no-untyped-call]

    def _show_picture(self, png: bytes) -> None:
        data = {"image/png": base64.b64encode(png).decode(), "text/plain": "<picture>"}
        self._publish("display_data", {"data": data, "metadata": {}})

    async def do_execute(
        self,
        code: str,
        silent: bool,
        store_history: bool = True,
        user_expressions: Any = None,
        allow_stdin: bool = False,
        **_: Any,
    ) -> Message:
        self._allow_stdin = allow_stdin
        for stream in (sys.stdout, sys.stderr):
            stream.set_parent(self.get_parent())  # type: ignore[union-attr, no-untyped-call]
        count = {"execution_count": self.execution_count}
        try:
            answer = self._console.answer(code)
        except (Exception, KeyboardInterrupt) as error:
            lines = self._console.interactive.explain(error).split("\n")
            failure = {"ename": type(error).__name__, "evalue": as_error(error).message, "traceback": lines}
            self._publish("error", failure)
            return {"status": "error", **count, **failure}
        if answer and not silent and not code.rstrip().endswith(";"):
            data = {"text/plain": answer} | ({"image/svg+xml": answer} if isinstance(answer, _Drawing) else {})
            self._publish("execute_result", {**count, "data": data, "metadata": {}})
        return {"status": "ok", **count, "payload": [], "user_expressions": {}}

    async def do_complete(self, code: str, cursor_pos: int) -> Message:
        interactive, (_, text) = self._console.interactive, split_command(code[:cursor_pos])
        names = [found.name for found in completions(text, interactive.module.names, interactive.library)]
        start = cursor_pos - len(word_before(text))
        return {"status": "ok", "matches": names, "cursor_start": start, "cursor_end": cursor_pos, "metadata": {}}

    async def do_inspect(self, code: str, cursor_pos: int, detail_level: int = 0, omit_sections: Any = ()) -> Message:
        data = {}
        for path in _paths_at(code, cursor_pos):
            with suppress(Error):
                data = {"text/plain": self._console.do_doc(path)}
                break
        return {"status": "ok", "found": bool(data), "data": data, "metadata": {}}

    async def do_is_complete(self, code: str) -> Message:
        return {"status": "incomplete", "indent": indentation(code)} if is_unfinished(code) else {"status": "complete"}


def _paths_at(code: str, cursor: int) -> list[str]:
    """The name at the cursor with what leads to it, such as `nn.Dense`, and then that of the call around it."""
    paths = [m for m in re.finditer(r"\.?[^\W\d]\w*(?:[.:]\w+)*", code) if m.start() <= cursor]
    here = [m for m in paths if cursor <= m.end()]
    calls = [m for m in paths if re.match(r"[(\[][^()\[\]]*\Z", code[m.end() : cursor])]
    return [form for m in here + calls for form in (m[0], "." + m[0].rpartition(".")[2])]
