"""Answering one entry, which is statements or a command."""

from __future__ import annotations

import re
from time import perf_counter

from tensorlang.api.interactive import Interactive
from tensorlang.diagnostics import Error
from tensorlang.editors.documentation import documentation, headline
from tensorlang.elaborate import numbers
from tensorlang.elaborate.values import Function, Value, describe, nearest, single, unwrapped
from tensorlang.host.files import as_path
from tensorlang.host.printing import write_line
from tensorlang.repl.entries import COMMANDS, Leave, split_command

_FORM = re.compile(r"\s--as[ =]+(\S+)\s*$")


class Console:
    """The command `:name` is the method `do_name`, which gives the text to show."""

    commands = COMMANDS

    def __init__(self, interactive: Interactive, plain: bool = False) -> None:
        """With `plain`, values come without types, and bindings are silent."""
        self.interactive = interactive
        self.plain = plain

    def answer(self, text: str) -> str:
        word, rest = split_command(text)
        if word is None:
            return self._evaluate(text)
        # A command may be cut short, to the first one that starts so.
        name = next((name for name in self.commands if name.startswith(word or "help")), None)
        if name is None:
            raise Error(f"there is no command `:{word}`", hint=nearest(word, self.commands) or "`:help` lists them")
        takes, rest = self.commands[name][0], rest.strip()
        if bool(takes) != bool(rest):
            raise Error(
                f"`:{name}` takes {'an' if takes else 'no'} argument", hint=f"write `:{name} {takes}".strip() + "`"
            )
        return str(getattr(self, f"do_{name}")(*[rest] * bool(takes)))

    def print_answer(self, text: str) -> None:
        if answer := self.answer(text):
            write_line(answer)

    def _evaluate(self, text: str) -> str:
        shown = self.interactive.run(self.interactive.read(text))
        if shown is None or (self.plain and shown.name):
            return ""
        return shown.plain() if self.plain else shown.typed()

    def do_type(self, expression: str) -> str:
        return _type(self.interactive.preview(expression))

    def do_doc(self, name: str) -> str:
        # A method's name alone is no expression.
        word, library = name.removeprefix("."), self.interactive.library
        if word != name or not (word in self.interactive.module.names or word in library.names):
            for members in map(library.get, ("_methods", "_properties")):
                if word in members.names:
                    return documentation(members.get(word))
        return documentation(self.interactive.preview(name))

    def do_show(self, expression: str) -> str:
        from tensorlang.views import show

        form = _FORM.search(expression)
        value = single(self.interactive.preview(_FORM.sub("", expression)))
        if not isinstance(value, Function):
            raise Error(f"`:show` takes a function, not {describe(value)}", hint="as in `:show grad[f]`")
        return show(self.interactive.runtime.session, value, form[1] if form else "tensorlang").rstrip("\n")

    def do_time(self, entry: str) -> str:
        start = perf_counter()
        text = self._evaluate(entry)
        seconds = perf_counter() - start
        return f"{text}\ntook {f'{seconds:.2f} s' if seconds >= 1 else f'{1000 * seconds:.1f} ms'}".lstrip("\n")

    def do_load(self, path: str) -> str:
        names = self.interactive.load(as_path(path.strip('"')))
        return "" if self.plain else f"loaded {', '.join(names) or 'no names'}"

    def do_names(self) -> str:
        names = {name: value for name, value in self.interactive.module.names.items() if name.isidentifier()}
        width = max(map(len, names), default=0)
        return "\n".join(f"{name:{width}}  {_type(value)}" for name, value in names.items())

    def do_help(self) -> str:
        usages = {f":{name} {takes}": does for name, (takes, does) in self.commands.items()}
        lines = [f"{usage:{max(map(len, usages))}}  {does}" for usage, does in usages.items()]
        return "\n".join(["An entry runs at once. `^` is the last value, and Tab completes a name.", "", *lines])

    def do_quit(self) -> str:
        raise Leave


def _type(value: Value) -> str:
    value = unwrapped(value)
    return str(numbers.type_of(value)) if numbers.is_tensor(value) else headline(value)
