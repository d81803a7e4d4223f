"""`tensorlang check`."""

from __future__ import annotations

from pathlib import Path

import click

from tensorlang.cli.options import PROGRAMS, ROOTS


@click.command()
@PROGRAMS
@ROOTS
def check(paths: tuple[Path, ...], roots: tuple[str, ...]) -> int:
    """Find errors in files or folders without running them."""
    from tensorlang.cli.checking import check_files

    return check_files(paths, roots)
