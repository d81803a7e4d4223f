"""`tensorlang fmt`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from tensorlang.cli import report
from tensorlang.cli.programs import programs
from tensorlang.diagnostics import Error, Source
from tensorlang.host.files import reading, replace_atomically


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, allow_dash=True))
@click.option("--check", is_flag=True, help="Change nothing, and fail if any file would change.")
def fmt(paths: tuple[str, ...], check: bool) -> int:
    """Lay out files or folders in the one style.

    With -, it formats standard input to standard output.
    """
    failed = False
    for file in [file for path in paths for file in ([None] if path == "-" else programs(Path(path)))]:
        try:
            failed |= _format(file, check)
        except Error as error:
            report(error)
            failed = True
    return int(failed)


def _format(file: Path | None, check: bool) -> bool:
    """Whether the check fails. Bytes are read and written, so that line ends stay as they are."""
    from tensorlang.formatting import formatted

    name = str(file or "<stdin>")
    if file:
        with reading(file.absolute()):
            before = file.read_bytes()
    else:
        before = sys.stdin.buffer.read()
    try:
        after = formatted(Source(name, before.decode("utf-8"))).encode("utf-8")
    except UnicodeDecodeError as error:
        line = before.count(b"\n", 0, error.start) + 1
        raise Error(f"{name}, line {line}: this is not UTF-8 text", hint="save it as UTF-8") from None
    if not (file or check):
        sys.stdout.buffer.write(after)
    elif after != before:
        if file and not check:
            replace_atomically(file.absolute(), after)
        click.echo(f"{'would format' if check else 'formatted'} {name}")
    return check and after != before
