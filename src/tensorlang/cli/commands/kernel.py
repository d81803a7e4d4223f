"""`tensorlang kernel`."""

from __future__ import annotations

import click


@click.group()
def kernel() -> None:
    """The Jupyter kernel."""


@kernel.command()
@click.option("--prefix", type=click.Path(file_okay=False), metavar="DIR", help="Install in DIR/share/jupyter.")
def install(prefix: str | None) -> int:
    """Add the kernel to Jupyter, by default for this user."""
    from tensorlang.notebook.installing import install_kernel

    click.echo(f"installed the kernel in {install_kernel(prefix)}")
    return 0
