"""`tensorlang repl`, which is also the bare command."""

from __future__ import annotations

from typing import Any

import click

from tensorlang.cli.options import loading_options


@click.command()
@loading_options
def repl(**options: Any) -> int:
    """Run entries one by one, and show their values."""
    from tensorlang.repl.loop import run_repl

    return run_repl(options)
