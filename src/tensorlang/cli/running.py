"""`tensorlang run`: from the words of the command line to a call of the entry, and its outputs as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from tensorlang import api
from tensorlang.api.arguments import as_array
from tensorlang.cli.literals import parse_literal
from tensorlang.diagnostics import Error
from tensorlang.host.printing import show, write_line
from tensorlang.host.terminal import status


def run_file(
    file: str, entry: str | None, inputs: Mapping[str, str], attributes: Mapping[str, str], options: dict[str, Any]
) -> None:
    try:
        given = {name: _input(name, text) for name, text in inputs.items()}
        bound = {name: _attribute(name, text) for name, text in attributes.items()}
    except Error as error:
        raise click.UsageError(str(error).removeprefix("error: ")) from error
    # Entries are checked with their default attributes, which may not work for someone who replaces them.
    api.check(file, roots=options["roots"], entries=not bound)
    module = api.load(file, **options)
    if entry or given or bound or "Main" in module.entry_points():
        _call(module, entry or "Main", given, bound)
    if options["profile"]:
        from tensorlang.backends.profile import report

        status.keep()
        click.echo(report(), err=True)


def _call(module: api.Module, name: str, inputs: dict[str, object], attributes: dict[str, object]) -> None:
    function = module[name] if name in dir(module) else None
    if not isinstance(function, api.Function):
        raise click.UsageError(f"the program has no function {name}; {_choices('entries', module.entry_points())}")
    _require_known(name, "attribute", attributes, function.attributes)
    if attributes:
        function = function.bind(**attributes)
        if not isinstance(function, api.Function):
            raise click.UsageError(f"{name} is a macro that does not give a function, so it cannot be an entry")
    _require_known(name, "input", inputs, function.inputs)
    for label, value in labelled(function.named_outputs(**inputs)):
        status.keep()
        text = show(value.numpy(), indent=len(label) + 3) if isinstance(value, api.Tensor) else value
        write_line(f"{label} = {text}")


def _require_known(entry: str, kind: str, given: Mapping[str, object], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise click.UsageError(f"{entry} has no {kind} {name}; {_choices(f'{kind}s', known)}")


def _choices(kind: str, names: Sequence[str]) -> str:
    return f"its {kind} are {', '.join(names)}" if names else f"it has no {kind}"


def labelled(outputs: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each output, with those inside bundles and lists labelled as a program reads them. Unnamed ones are `result`."""
    for name, value in outputs.items():
        yield from _leaves(name if not name.isdigit() else "result" if len(outputs) == 1 else f"result:{name}", value)


def _leaves(label: str, value: object) -> Iterator[tuple[str, Any]]:
    if isinstance(value, api.TensorMap):
        for name, entry in value.items():
            yield from _leaves(f"{label}:{name}", entry)
    elif isinstance(value, api.TensorList):
        for position, entry in enumerate(value):
            yield from _leaves(f"{label}[{position}]", entry)
    elif value is not None:
        yield label, value


def _input(name: str, text: str) -> object:
    if (literal := parse_literal(text)) is not None:
        return literal  # as plain Python data, which takes the input's declared type
    if not text.lower().endswith(".npy"):
        raise Error(f"--input {name} takes a .npy file or a literal such as 1.5 or [1, 2], not {text!r}")
    from tensorlang.host.data.arrays import npy

    return npy(text)


def _attribute(name: str, text: str) -> object:
    def with_tensors(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(with_tensors, value))
        return as_array(value, f"--set {name}") if isinstance(value, list) else value

    literal = parse_literal(text)
    return text if literal is None else with_tensors(literal)
