"""`tensorlang build`: a program's entry points as a file that runs without Tensorlang."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from tensorlang.cli.options import loading_options


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option("--target", required=True, type=click.Choice(["metagraph", "savedmodel", "litert", "stablehlo", "onnx"]))
@click.option("--output", required=True, metavar="PATH", help="A metagraph is text if this ends in .pbtxt.")
@click.option("--restore", type=click.Path(exists=True, dir_okay=False), help="Take the variables from a checkpoint.")
@loading_options
def build(file: str, target: str, output: str, restore: str | None, **options: Any) -> int:
    """Run a file's statements, then export its entry points."""
    from tensorlang import api
    from tensorlang.api.export import export

    for source in filter(None, (file, restore)):
        if Path(output).exists() and Path(output).samefile(source):
            raise click.UsageError(f"--output would overwrite {source}")
    api.check(file, roots=options["roots"], entries=False)
    for warning in export(api.load(file, **options), target, output, restore):
        click.echo(f"warning: {warning}", err=True)
    return 0
