"""`tensorlang test`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from tensorlang.cli.options import PROGRAMS, loading_options


@click.command()
@PROGRAMS
@loading_options
def test(paths: tuple[Path, ...], **options: Any) -> int:
    """Call each function named Test... in files or folders."""
    from tensorlang.cli.checking import run_tests

    return run_tests(paths, options)
