"""`tensorlang check`."""

from __future__ import annotations

from pathlib import Path

import click

from tensorlang.cli.options import PROGRAMS, ROOTS


@click.command()
@PROGRAMS
@ROOTS
@click.option("--json", "as_json", is_flag=True, help="Print the errors and warnings as a JSON array.")
def check(paths: tuple[Path, ...], roots: tuple[str, ...], as_json: bool) -> int:
    """Find errors in files or folders without running them."""
    from tensorlang.cli.checking import check_files

    return check_files(paths, roots, as_json)
