"""`tensorlang lsp`."""

from __future__ import annotations

import click

from tensorlang.cli.options import ROOTS
from tensorlang.host.extras import require


@click.command()
@ROOTS
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some clients always pass it
def lsp(roots: tuple[str, ...]) -> int:
    """Serve an editor on standard input and output."""
    require("pygls", "lsp", "the language server")
    from tensorlang.editors.server import serve

    return serve(roots)
