"""`%%tensorlang`: a cell of Tensorlang in a Python notebook, which shares its names with Python."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from IPython.display import Image, display

from tensorlang.api import Module, Tensor
from tensorlang.api.arguments import as_array, is_typed
from tensorlang.diagnostics import CompileError
from tensorlang.elaborate.python_calls import from_python
from tensorlang.elaborate.values import Invalid, Namespace, Value, single
from tensorlang.host import drawing
from tensorlang.ir import Variable
from tensorlang.repl.interactive import Interactive
from tensorlang.syntax import tree as t
from tensorlang.syntax.names import free_names


class CellError(Exception):
    """IPython shows its text in place of a Python traceback."""

    def _render_traceback_(self) -> list[str]:
        return str(self).split("\n")


class Magic:
    def __init__(self, python: dict[str, Any]) -> None:
        self._python = python
        self._interactive = Interactive.start("cell")
        self._names = self._interactive.module.names
        self._agreed: dict[str, Any] = {}  # a copy of each name's value in Python, as of when the two last agreed

    def __call__(self, line: str, cell: str) -> None:
        """Run the cell as Tensorlang. It reads Python's arrays and numbers by name, and Python gets what it binds."""
        try:
            if line.strip():
                raise CompileError("`%%tensorlang` takes no arguments", hint="start the program on the next line")
            body = self._interactive.read(cell)
            self._take(body)
            before = dict(self._names)
            try:
                shown = self._interactive.run(body)
            finally:
                self._give(before)
        except (Exception, KeyboardInterrupt) as error:
            raise CellError(self._interactive.explain(error)) from None
        if shown and not shown.name and not cell.rstrip().endswith(";"):
            print(shown.typed())

    def _is_news(self, name: str) -> bool:
        """Whether Python has data by this name that Tensorlang has not seen."""
        value = self._python.get(name)
        if isinstance(value, type) or not (is_typed(value) or type(value) in (bool, int, float, str)):
            return False
        return name not in self._agreed or not _same(value, self._agreed[name])

    def _take(self, body: t.Block) -> None:
        used = free_names(t.After(body[0].span, body)).read if body else {}
        variables = [name for name, value in self._names.items() if isinstance(value, Variable)]
        for name in filter(self._is_news, dict.fromkeys([*used, *variables])):
            value, old = self._python[name], self._names.get(name)
            if isinstance(old, Variable):
                Module(self._interactive.runtime, self._interactive.module).variables[old.name] = value
            elif not self._means_module(name, list(used[name])):
                self._names[name] = from_python(as_array(value, f"Python's `{name}`") if is_typed(value) else value)
            else:
                continue
            self._agreed[name] = _copy(value)

    def _means_module(self, name: str, parts: list[str | None]) -> bool:
        """Whether a cell says `data.csv`, say, when Python has an array called `data`."""
        module = self._interactive.library.get(name)
        return isinstance(module, Namespace) and any(part in module.names for part in parts)

    def _give(self, before: dict[str, Value]) -> None:
        for name, value in self._names.items():
            changed = value is not before.get(name) or isinstance(value, Variable)
            if changed and name.isidentifier() and not isinstance(single(value), Namespace | Invalid):
                with suppress(CompileError):  # such as an integer that fits no type
                    self._python[name] = self._for_python(single(value))
                    self._agreed[name] = _copy(self._python[name])

    def _for_python(self, value: Value) -> Any:
        if type(value) in (bool, int, float, str):
            return value
        exported = self._interactive.runtime.export(value)
        return exported.numpy() if isinstance(exported, Tensor) else exported


def _copy(value: Any) -> Any:
    return as_array(value, "a shared value").copy() if is_typed(value) and not isinstance(value, type) else value


def _same(value: Any, copy: Any) -> bool:
    if not (is_typed(value) and isinstance(copy, np.ndarray)):
        return type(value) is type(copy) and bool(value == copy)
    array = as_array(value, "a shared value")
    return (array.dtype, array.shape) == (copy.dtype, copy.shape) and array.tobytes() == copy.tobytes()


def register(shell: Any) -> None:
    shell.register_magic_function(Magic(shell.user_ns).__call__, "cell", "tensorlang")
    if hasattr(shell, "kernel"):  # IPython in a terminal cannot show a picture
        drawing.screen = lambda png: display(Image(png))  # type: ignore[no-untyped-call]
