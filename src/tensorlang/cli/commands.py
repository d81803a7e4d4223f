"""The commands and their options. The compiler is imported only once a command needs it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from tensorlang import __version__
from tensorlang.cli.ops import ops

_PROGRAMS = click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
_ROOTS = click.option(
    "--root",
    "roots",
    multiple=True,
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    help="Also look for imported modules here. May be repeated.",
)


def _backend(_context: click.Context, _option: click.Parameter, name: str) -> str:
    from tensorlang.backends import BACKENDS

    if name not in BACKENDS:
        raise click.BadParameter(f"there is no back end {name!r}; choose {' or '.join(BACKENDS)}")
    return name


def _assignments(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    given: dict[str, str] = {}
    for name, equals, value in (text.partition("=") for text in texts):
        if not equals or not (name := name.strip()):
            raise click.BadParameter(f"write NAME=VALUE, not {name + equals + value!r}")
        if name in given:
            raise click.BadParameter(f"{name} is given twice")
        given[name] = value
    return given


def _loading_options(command: Callable[..., int]) -> Callable[..., int]:
    """The options that are passed on to `tensorlang.load`."""
    options = (
        click.option("--seed", default=0, metavar="N", help="The start of the random stream. Default: 0."),
        _ROOTS,
        click.option("--backend", default="native", callback=_backend, metavar="NAME", help="Default: native."),
        click.option("--threads", type=click.IntRange(min=1), metavar="N", help="Default: one for each core."),
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="tensorlang %(version)s")
def tensorlang() -> None:
    """A differentiable language for neural networks and simulations."""


tensorlang.add_command(ops)


@tensorlang.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option("--entry", metavar="NAME", help="The function to call. Default: Main, if there is one.")
@click.option(
    "--input", "inputs", multiple=True, callback=_assignments, metavar="NAME=VALUE",
    help="An input of the entry: a .npy file or a literal.",
)  # fmt: skip
@click.option(
    "--set", "attributes", multiple=True, callback=_assignments, metavar="NAME=VALUE",
    help="An attribute of the entry: a literal, or else a string.",
)  # fmt: skip
@_loading_options
@click.option("--profile", is_flag=True, help="Afterwards, show the time spent on each source line.")
def run(file: str, entry: str | None, inputs: dict[str, str], attributes: dict[str, str], **options: Any) -> int:
    """Run a file's statements, then its entry, and print the outputs."""
    from tensorlang.cli.running import run_file

    run_file(file, entry, inputs, attributes, options)
    return 0


@tensorlang.command()
@_PROGRAMS
@_ROOTS
def check(paths: tuple[Path, ...], roots: tuple[str, ...]) -> int:
    """Find errors in files or folders without running them."""
    from tensorlang.cli.checking import check_files

    return check_files(paths, roots)


@tensorlang.command()
@_PROGRAMS
@_loading_options
def test(paths: tuple[Path, ...], **options: Any) -> int:
    """Call each function named Test... in files or folders."""
    from tensorlang.cli.checking import run_tests

    return run_tests(paths, options)


@tensorlang.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option("--target", required=True, type=click.Choice(["metagraph", "savedmodel", "litert"]))
@click.option("--output", required=True, metavar="PATH", help="A metagraph is text if this ends in .pbtxt.")
@click.option("--restore", type=click.Path(exists=True, dir_okay=False), help="Take the variables from a checkpoint.")
@_loading_options
def build(file: str, target: str, output: str, restore: str | None, **options: Any) -> int:
    """Run a file's statements, then export its entry points to TensorFlow."""
    from tensorlang.cli.build import build_file

    build_file(file, target, output, restore, options)
    return 0
