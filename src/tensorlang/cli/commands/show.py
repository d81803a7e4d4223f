"""`tensorlang show`: a function after inlining and differentiation."""

from __future__ import annotations

from pathlib import Path

import click

from tensorlang import views
from tensorlang.cli.options import ROOTS, assignments


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.argument("expression")
@click.option("--as", "form", type=click.Choice(views.FORMS), help="Default: tensorlang, or as --output ends.")
@click.option(
    "--input", "inputs", multiple=True, callback=assignments, metavar="NAME=TYPE",
    help='The type of an input, such as "x=float32<3, 4>". Default: its annotation, or a float32 scalar.',
)  # fmt: skip
@click.option("--simplify", is_flag=True, help="Show simplify[EXPRESSION].")
@click.option("--all-values", is_flag=True, help="Write out large variables and constants too.")
@click.option("--output", type=click.Path(dir_okay=False), help="Write to this file.")
@ROOTS
def show(
    file: str,
    expression: str,
    form: str | None,
    inputs: dict[str, str],
    simplify: bool,
    all_values: bool,
    output: str | None,
    roots: tuple[str, ...],
) -> int:
    """Print a function, such as `loss` or `grad[loss]`, as the compiler sees it."""
    from tensorlang.host.files import as_path, replace_atomically
    from tensorlang.views.definitions import Definitions

    if output and Path(output).exists() and Path(output).samefile(file):
        raise click.UsageError(f"--output would overwrite {file}")
    ending = Path(output or "").suffix[1:].lower()
    session = Definitions(roots)
    value = session.value(file, f"simplify[{expression}]" if simplify else expression)
    text = views.show(session, value, form or (ending if ending in views.FORMS else "tensorlang"), inputs, all_values)
    if output:
        replace_atomically(as_path(output), text.encode())
    else:
        click.echo(text, nl=False)
    return 0
