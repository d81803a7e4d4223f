"""`tensorlang check` and `tensorlang test`, which go on after a failure and give the exit status."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from tensorlang import api
from tensorlang.cli import report
from tensorlang.cli.running import labelled
from tensorlang.diagnostics import Error
from tensorlang.host.printing import write_line

_MENTIONS_A_TEST = re.compile(rb"\bfunc\s+Test|\bTest\w*\s*=")


def _programs(path: Path) -> list[Path]:
    """A file itself, or the programs under a folder that are not hidden."""
    if not path.is_dir():
        return [path]
    files = [file for file in sorted(path.rglob("*")) if file.suffix in (".tl", ".nao") and file.is_file()]
    if visible := [file for file in files if not any(part[0] == "." for part in file.relative_to(path).parts)]:
        return visible
    raise click.UsageError(f"there are no .tl files in {path}")


def check_files(paths: Sequence[Path], roots: Sequence[str]) -> int:
    failed = False
    for file in [file for path in paths for file in _programs(path)]:
        try:
            api.check(file, roots=roots)
        except Error as error:
            report(error)
            failed = True
    return int(failed)


def run_tests(paths: Sequence[Path], options: dict[str, Any]) -> int:
    # Loading a program runs it, so those in a folder that have no tests are left alone.
    files = [f for path in paths for f in _programs(path) if f == path or _MENTIONS_A_TEST.search(f.read_bytes())]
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
