"""`tensorlang build`: a program's entry points as files that run without Tensorlang."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from tensorlang.cli.options import assignments, loading_options

# Spelt out, so that `--help` need not import the compiler.
_LIBRARIES = "native linux-x86_64 linux-aarch64 macos-arm64 windows-x86_64 android-arm64 ios-arm64 wasm32"
_GRAPHS = "metagraph savedmodel litert stablehlo onnx"


def _sizes(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, int]:
    given = assignments(context, option, texts)
    return {name: click.IntRange(min=0)(text, option, context) for name, text in given.items()}


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option(
    "--target", required=True, type=click.Choice(f"{_LIBRARIES} {_GRAPHS}".split()), metavar="TARGET",
    help=f"A library: {_LIBRARIES.replace(' ', ', ')}. Or a graph: {_GRAPHS.replace(' ', ', ')}.",
)  # fmt: skip
@click.option(
    "--output", required=True, metavar="PATH",
    help="For a library, a folder. A metagraph is text if this ends in .pbtxt.",
)  # fmt: skip
@click.option("--restore", type=click.Path(exists=True, dir_okay=False), help="Take the variables from a checkpoint.")
@click.option(
    "--size", "sizes", multiple=True, callback=_sizes, metavar="NAME=N", help="Fix a named size of the inputs."
)
@click.option("--cpu", metavar="NAME", help="The processor that a library is for, such as x86-64-v4 or cortex-a76.")
@click.option("--executable", is_flag=True, help="In place of a library, write a program that runs Main.")
@loading_options
def build(
    file: str,
    target: str,
    output: str,
    restore: str | None,
    sizes: dict[str, int],
    cpu: str | None,
    executable: bool,
    **options: Any,
) -> int:
    """Run a file's statements, then export its entry points."""
    from tensorlang import api
    from tensorlang.api.export import export

    if target in _GRAPHS.split() and (cpu or executable):
        raise click.UsageError(f"{'--cpu' if cpu else '--executable'} is for a library's target, not for {target}")
    written = Path(output, Path(file).stem) if executable else Path(output)
    for source in filter(None, (file, restore)):
        if written.exists() and written.samefile(source):
            raise click.UsageError(f"--output would overwrite {source}")
    api.check(file, roots=options["roots"], entries=False)
    module = api.load(file, **options)
    for warning in export(module, target, output, restore, sizes=sizes, cpu=cpu, executable=executable):
        click.echo(f"warning: {warning}", err=True)
    return 0
