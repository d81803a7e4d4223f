"""`tensorlang run`."""

from __future__ import annotations

from typing import Any

import click

from tensorlang.cli.options import assignments, loading_options


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option("--entry", metavar="NAME", help="The function to call. Default: Main, if there is one.")
@click.option(
    "--input", "inputs", multiple=True, callback=assignments, metavar="NAME=VALUE",
    help="An input of the entry: a .npy file or a literal.",
)  # fmt: skip
@click.option(
    "--set", "attributes", multiple=True, callback=assignments, metavar="NAME=VALUE",
    help="An attribute of the entry: a literal, or else a string.",
)  # fmt: skip
@loading_options
@click.option("--profile", is_flag=True, help="Afterwards, show the time spent on each source line.")
@click.option("--debug", is_flag=True, help="At a run-time error, open the REPL in the frame that failed.")
def run(file: str, entry: str | None, inputs: dict[str, str], attributes: dict[str, str], **options: Any) -> int:
    """Run a file's statements, then its entry, and print the outputs."""
    from tensorlang.cli.running import run_file

    return run_file(file, entry, inputs, attributes, options)
