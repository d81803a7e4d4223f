"""The arguments and options that several commands share."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

import click

PROGRAMS = click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
DEVICE = click.Choice(["cpu", "gpu", "tpu"])
ROOTS = click.option(
    "--root",
    "roots",
    multiple=True,
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    help="Also look for imported modules here. May be repeated.",
)


def look_only_for(device: str) -> None:
    """Left alone, JAX probes for a TPU and claims most of every GPU's memory."""
    from tensorlang.backends import DEVICES

    os.environ.setdefault("JAX_PLATFORMS", DEVICES[device])


def _device(_context: click.Context, _option: click.Parameter, device: str | None) -> str | None:
    if device:
        look_only_for(device)
    return device


def _precision(context: click.Context, _option: click.Parameter, precision: str | None) -> None:
    if precision:
        context.params["precision"] = precision


def _backend(context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    if name is None:
        return None  # without the import, which would delay the REPL's prompt
    from tensorlang.backends import BACKENDS

    if name not in BACKENDS:
        raise click.BadParameter(f"there is no back end {name!r}; choose {' or '.join(BACKENDS)}")
    if name != "xla" and (device := context.params.get("device")) in ("gpu", "tpu"):
        raise click.BadParameter(f"only xla can use --device {device}")
    if name == "xla":
        look_only_for("cpu")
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
        click.option("--device", type=DEVICE, callback=_device, is_eager=True, help="Run on these, through XLA."),
        click.option(
            "--precision",
            type=click.Choice(["full", "fast"]),
            callback=_precision,
            expose_value=False,
            help="With fast, a GPU may round the factors of float32 products. Default: full.",
        ),
        click.option("--check-nan", is_flag=True, help="Stop at the operation that first makes a NaN."),
        click.option("--threads", type=click.IntRange(min=1), metavar="N", help="Default: one for each core."),
    )
    for option in reversed(options):
        command = option(command)
    return command
