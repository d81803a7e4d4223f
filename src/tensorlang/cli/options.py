"""The arguments and options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import click

PROGRAMS = click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
ROOTS = click.option(
    "--root",
    "roots",
    multiple=True,
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    help="Also look for imported modules here. May be repeated.",
)


def _backend(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    from tensorlang.backends import BACKENDS

    if name is not None and name not in BACKENDS:
        raise click.BadParameter(f"there is no back end {name!r}; choose {' or '.join(BACKENDS)}")
    return name


def assignments(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    given: dict[str, str] = {}
    for name, equals, value in (text.partition("=") for text in texts):
        if not equals or not (name := name.strip()):
            raise click.BadParameter(f"write NAME=VALUE, not {name + equals + value!r}")
        if name in given:
            raise click.BadParameter(f"{name} is given twice")
        given[name] = value
    return given


def loading_options(command: Callable[..., int]) -> Callable[..., int]:
    """The options that are passed on to `tensorlang.load`."""
    options = (
        click.option("--seed", default=0, metavar="N", help="The start of the random stream. Default: 0."),
        ROOTS,
        click.option("--backend", callback=_backend, metavar="NAME", help="Default: native, or xla with --device."),
        click.option("--device", type=click.Choice(["cpu", "gpu", "tpu"]), help="Run on these, through XLA."),
        click.option("--check-nan", is_flag=True, help="Stop at the operation that first makes a NaN."),
        click.option("--threads", type=click.IntRange(min=1), metavar="N", help="Default: one for each core."),
    )
    for option in reversed(options):
        command = option(command)
    return command
