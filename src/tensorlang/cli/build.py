"""`tensorlang build`: a program's entry points as a file that runs without Tensorlang."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click


def build_file(file: str, target: str, output: str, restore: str | None, options: dict[str, Any]) -> None:
    from tensorlang import api
    from tensorlang.api.export import export

    for source in filter(None, (file, restore)):
        if Path(output).exists() and Path(output).samefile(source):
            raise click.UsageError(f"--output would overwrite {source}")
    api.check(file, roots=options["roots"], entries=False)
    for warning in export(api.load(file, **options), target, output, restore):
        click.echo(f"warning: {warning}", err=True)
