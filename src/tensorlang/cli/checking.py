"""`tensorlang check` and `tensorlang test`, which go on after a failure and give the exit status."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from tensorlang import api
from tensorlang.api.checking import analyse
from tensorlang.api.environment import read_source
from tensorlang.cli import report
from tensorlang.cli.programs import programs
from tensorlang.cli.running import labelled
from tensorlang.diagnostics import Error, Span
from tensorlang.host.printing import write_line

_MENTIONS_A_TEST = re.compile(rb"\bfunc\s+Test|\bTest\w*\s*=")


def check_files(paths: Sequence[Path], roots: Sequence[str], as_json: bool = False) -> int:
    """Report every error and warning. Only errors make the status 1."""
    found: dict[object, tuple[Path, Error]] = {}
    for file in [file for path in paths for file in programs(path)]:
        for error in _diagnostics(file, roots):
            # An error in a module is reported once, however many of the files import it.
            place = error.span and (os.path.realpath(error.span.source.path), error.span.start)
            found.setdefault((place, error.message), (file, error))
    if as_json:
        write_line(json.dumps([_record(*entry) for entry in found.values()], indent=2))
    else:
        for position, (_, error) in enumerate(found.values()):
            click.echo(err=True, nl=position > 0)
            report(error)
    return int(any(error.severity == "error" for _, error in found.values()))


def _diagnostics(file: Path, roots: Sequence[str]) -> list[Error]:
    try:
        source = read_source(file)
    except Error as error:
        return [error]
    analysis = analyse(source, roots)
    return [*analysis.errors, *analysis.warnings]


def _record(file: Path, error: Error) -> dict[str, object]:
    span = error.span
    end = span and Span(span.source, span.end, span.end)
    return {
        "severity": error.severity,
        "kind": error.kind,
        "message": error.message,
        "hint": error.hint,
        "file": span.source.path if span else str(file),
        "line": span and span.line,
        "column": span and span.column,
        "end_line": end and end.line,
        "end_column": end and end.column,
        "frames": [frame._asdict() for frame in error.frames],
    }


def run_tests(paths: Sequence[Path], options: dict[str, Any]) -> int:
    # Loading a program runs it, so those in a folder that have no tests are left alone.
    files = [f for path in paths for f in programs(path) if f == path or _MENTIONS_A_TEST.search(f.read_bytes())]
    outcomes = [passed for file in files for passed in _test_file(file, options)]
    if not outcomes:
        raise Error("there are no tests here", hint="a test is a function whose name starts with `Test`")
    write_line(f"{outcomes.count(True)} passed, {outcomes.count(False)} failed")
    return int(not all(outcomes))


def _test_file(file: Path, options: dict[str, Any]) -> list[bool]:
    try:
        api.check(file, roots=options["roots"], entries=False)  # an error inside one test fails only that test
        module = api.load(file, **options)
    except Error as error:
        return [_failure(str(file), error)]
    return [_test(f"{file}: {name}", module[name]) for name in module.entry_points() if name.startswith("Test")]


def _test(title: str, function: api.Function) -> bool:
    try:
        for label, value in labelled(function.named_outputs()):
            if isinstance(value, api.Bool) and not value.numpy().all():
                raise Error(f"the test's output `{label}` is {value}")
    except Error as error:
        return _failure(title, error)
    write_line(f"ok    {title}")
    return True


def _failure(title: str, error: Error) -> bool:
    write_line(f"FAIL  {title}\n{error}")
    return False
