"""Answering one entry, which is statements or a command."""

from __future__ import annotations

import re
from collections.abc import Callable
from time import perf_counter

from tensorlang.diagnostics import Error
from tensorlang.editors.documentation import documentation, headline
from tensorlang.elaborate import numbers
from tensorlang.elaborate.values import Function, Value, describe, nearest, single, unwrapped
from tensorlang.host.files import as_path
from tensorlang.host.printing import write_line
from tensorlang.repl.entries import COMMANDS, Leave, split_command
from tensorlang.repl.interactive import Interactive
from tensorlang.syntax.lexer import RESERVED

_OPTION = re.compile(r"\s--(as|input|simplify|all-values)(?:=|(?=\s|$))")
_HABITS = (
    (r"(?:exit|quit|q)(?:\(\))?", "quit", ""),
    (r"help(?:\(\))?|\?", "help", ""),
    (r"help\(([\w.]+)\)", "doc", r" \1"),
    (r"([\w.]+)\?\??", "doc", r" \1"),
    (r"c|cont|continue|n|next", "continue", ""),
    (r"bt", "where", ""),
)
"""What people type at Python's prompts, the command that does it here, and its argument."""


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
            self._refuse_habits(text.strip())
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
        do: Callable[..., str] = getattr(self, f"do_{name}")
        return do(*[rest] * bool(takes))

    def print_answer(self, text: str) -> None:
        if answer := self.answer(text):
            write_line(answer)

    def _refuse_habits(self, text: str) -> None:
        if "?" not in text and text.partition("(")[0] in self.interactive.module.names:
            return
        if text == "_":
            raise Error("unknown name `_`", hint="the last value is `^`")
        for pattern, command, argument in _HABITS:
            if command in self.commands and (match := re.fullmatch(pattern, text)):
                hint = f"a command starts with a colon: `:{command}{match.expand(argument)}`"
                raise Error(f"`{text}` is not a name or a command", hint=hint)

    def _evaluate(self, text: str) -> str:
        shown = self.interactive.run(self.interactive.read(text))
        if shown is None or (self.plain and shown.name):
            return ""
        return shown.plain() if self.plain else shown.typed()

    def do_type(self, expression: str) -> str:
        return _type(self.interactive.preview(expression))

    def do_doc(self, name: str) -> str:
        if name in RESERVED:
            raise Error(f"`{name}` is a keyword", hint="docs/language.md describes each")
        # A method's name alone is no expression.
        word, library = name.removeprefix("."), self.interactive.library
        if word != name or not (word in self.interactive.module.names or word in library.names):
            for members in map(library.get, ("_methods", "_properties")):
                if word in members.names:
                    return documentation(members.get(word))
        return documentation(self.interactive.preview(name))

    def do_show(self, text: str) -> str:
        return self.view(text)[1]

    def view(self, text: str) -> tuple[str, str]:
        """The form and the text of a function, given what follows `:show`."""
        from tensorlang.views import show

        expression, options, inputs = _show_options(text)
        value = single(self.interactive.preview(f"simplify[{expression}]" if "simplify" in options else expression))
        if not isinstance(value, Function):
            raise Error(f"`:show` takes a function, not {describe(value)}", hint="as in `:show grad[f]`")
        form = options.get("as", "tensorlang")
        return form, show(self.interactive.runtime.session, value, form, inputs, "all-values" in options).rstrip("\n")

    def do_time(self, entry: str) -> str:
        start = perf_counter()
        text = self._evaluate(entry)
        seconds = perf_counter() - start
        return f"{text}\ntook {f'{seconds:.2f} s' if seconds >= 1 else f'{1000 * seconds:.1f} ms'}".lstrip("\n")

    def do_load(self, path: str) -> str:
        names = self.interactive.load(as_path(path.strip('"')))
        return "" if self.plain else f"loaded {', '.join(names) or 'no names'}"

    def do_names(self) -> str:
        module = self.interactive.module
        names = {name: module.get(name) for name in list(module.names) if name.isidentifier()}
        width = max(map(len, names), default=0)
        return "\n".join(f"{name:{width}}  {_type(value)}" for name, value in names.items())

    def do_help(self) -> str:
        usages = {f":{name} {takes}": does for name, (takes, does) in self.commands.items()}
        lines = [f"{usage:{max(map(len, usages))}}  {does}" for usage, does in usages.items()]
        return "\n".join(["An entry runs at once. `^` is the last value, and Tab completes a name.", "", *lines])

    def do_quit(self) -> str:
        raise Leave


def _show_options(text: str) -> tuple[str, dict[str, str], dict[str, str]]:
    """The expression, the options, and the type of each input. There is no shell here, so quotes are optional."""
    expression, *parts = _OPTION.split(text)
    options, inputs = {}, {}
    for option, given in zip(parts[::2], (part.strip().strip("\"'") for part in parts[1::2])):
        if option != "input":
            if bool(given) != (option == "as"):
                raise Error(f"`--{option}` takes {'no' if given else 'a'} value", hint="as in `:show f --as ir`")
            options[option] = given
        elif match := re.fullmatch(r"(\w+) *=(.+)", given):
            inputs[match[1]] = match[2]
        else:
            raise Error("`--input` takes a name and a type", hint='as in `:show f --input "x=float32<3, 4>"`')
    return expression.strip(), options, inputs


def _type(value: Value) -> str:
    value = unwrapped(value)
    return str(numbers.type_of(value)) if numbers.is_tensor(value) else headline(value)
