"""`tensorlang run`: from the words of the command line to a call of the entry, and its outputs as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import click

from tensorlang import api
from tensorlang.api.arguments import as_array
from tensorlang.api.checking import outline
from tensorlang.api.modules import Runtime
from tensorlang.api.settings import chosen_options
from tensorlang.cli.literals import parse_literal
from tensorlang.diagnostics import CompileError, Error, RunError
from tensorlang.elaborate.values import Unknowable
from tensorlang.host.printing import write_line
from tensorlang.host.terminal import status
from tensorlang.ir.text import show
from tensorlang.ir.types import float64


def run_file(
    file: str, entry: str | None, inputs: Mapping[str, str], attributes: Mapping[str, str], options: dict[str, Any]
) -> int:
    try:
        given = {name: _input(name, text) for name, text in inputs.items()}
        bound = {name: _attribute(name, text) for name, text in attributes.items()}
    except Error as error:
        raise click.UsageError(str(error).removeprefix("error: ")) from error
    # Entries are checked with their default attributes, which may not work for someone who replaces them.
    unrun, wanted = outline(file, options["roots"], entries=not bound), bool(entry or given or bound)
    if wanted or "Main" in unrun.entry_points():
        with suppress(Unknowable):
            _check_call(_entry(unrun, entry or "Main", given, bound), given)
    settings: Any = dict(options)
    seed, roots, debug = settings.pop("seed"), settings.pop("roots"), settings.pop("debug", False)
    runtime = Runtime(chosen_options(settings), seed, roots, debug=debug)
    try:
        module = runtime.open(file)
        if wanted or "Main" in module.entry_points():
            _print(_entry(module, entry or "Main", given, bound).named_outputs(**given))
    except RunError as error:
        if not debug:
            raise
        from tensorlang.repl.debugger import examine

        examine(runtime, error)
        return 1
    if options["profile"]:
        from tensorlang.backends.profile import report

        status.keep()
        click.echo(report(), err=True)
    return 0


def _entry(module: api.Module, name: str, inputs: dict[str, object], attributes: dict[str, object]) -> api.Function:
    """The function to call, with its attributes, if the command line gives just what it takes."""
    function = module[name] if name in dir(module) else None
    if not isinstance(function, api.Function):
        raise click.UsageError(f"the program has no function {name}; {_choices('entries', module.entry_points())}")
    _require_known(name, "attribute", attributes, function.attributes)
    _require_given(name, "--set", attributes, [key for key in function.attributes if key in function.required])
    if attributes:
        function = function.bind(**attributes)
        if not isinstance(function, api.Function):
            raise click.UsageError(f"{name} is a macro that does not give a function, so it cannot be an entry")
    _require_known(name, "input", inputs, function.inputs)
    _require_given(name, "--input", inputs, function.required)
    return function


def _check_call(function: api.Function, inputs: dict[str, object]) -> None:
    try:
        function.check(**inputs)
    except CompileError as error:
        if function.blames_arguments(error):
            raise click.UsageError(error.message) from error
        raise


def _print(outputs: Mapping[str, Any]) -> None:
    for label, value in labelled(outputs):
        status.keep()
        text = show(value.numpy(), indent=len(label) + 3) if isinstance(value, api.Tensor) else value
        write_line(f"{label} = {text}")


def _require_known(entry: str, kind: str, given: Mapping[str, object], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise click.UsageError(f"{entry} has no {kind} {name}; {_choices(f'{kind}s', known)}")


def _require_given(entry: str, option: str, given: Mapping[str, object], required: Sequence[str]) -> None:
    if missing := [name for name in required if name not in given]:
        raise click.UsageError(f"{entry} needs {' '.join(f'{option} {name}=VALUE' for name in missing)}")


def _choices(kind: str, names: Sequence[str]) -> str:
    return f"its {kind} are {', '.join(names)}" if names else f"it has no {kind}"


def labelled(outputs: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each output, with those inside bundles and lists labelled as a program reads them. Unnamed ones are `result`."""
    for name, value in outputs.items():
        yield from _leaves(name if not name.isdigit() else "result" if len(outputs) == 1 else f"result:{name}", value)


def _leaves(label: str, value: object) -> Iterator[tuple[str, Any]]:
    if isinstance(value, api.TensorMap):
        for name, entry in value.items():
            yield from _leaves(label if len(value) == 1 else f"{label}:{name}", entry)  # one stands for its bundle
    elif isinstance(value, api.TensorList):
        for position, entry in enumerate(value):
            yield from _leaves(f"{label}[{position}]", entry)
    elif value is not None:
        yield label, value


def _input(name: str, text: str) -> object:
    if (literal := parse_literal(text)) is not None:
        if isinstance(literal, list | tuple):
            as_array(literal, f"--input {name}", float64)  # refuses one that is ragged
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
