"""The `ops` command: TensorFlow's ops as Tensorlang sees them."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tensorlang.diagnostics import Error

if TYPE_CHECKING:
    from tensorlang.interop.tensorflow.registry import Binding


def _binding(name: str) -> Binding:
    from tensorlang.elaborate.values import nearest
    from tensorlang.interop.tensorflow.registry import bindings, spelt_like

    if (op := spelt_like(name.strip().removeprefix("tf."), bindings())) is None:
        raise Error(f"TensorFlow has no op `{name}`", hint=nearest(name, bindings()))
    return bindings()[op]


@click.group()
def ops() -> None:
    """List and describe the ops of the installed TensorFlow."""


@ops.command("list")
def list_ops() -> None:
    """Print each op, where it runs and whether it is an effect, or why it is not bound."""
    from tensorlang.interop.tensorflow import listing, registry

    every = registry.bindings().values()
    for binding in every:
        print(f"{binding.name:<40} {listing.status(binding)}")
    bound = sum(not binding.obstacle for binding in every)
    print(f"{bound} of {len(every)} ops are bound ({bound / len(every):.1%})")


@ops.command()
@click.argument("name")
def show(name: str) -> None:
    """Print one op's documentation and signature."""
    from tensorlang.interop.tensorflow import listing

    print(listing.declaration(_binding(name)), end="")


@ops.command()
@click.option("--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The module to write.")
@click.option("--prefix", default="", metavar="P", help="Start each function's name with this.")
@click.option("--exclude", default="", metavar="A,B", help="Leave these ops out.")
def gen(output: Path, prefix: str, exclude: str) -> None:
    """Write a module with every op's documentation and signature, sorted by name."""
    from tensorlang.host.files import replace_atomically
    from tensorlang.interop.tensorflow import listing, registry

    if not re.fullmatch(r"([A-Za-z_]\w*)?", prefix, re.ASCII):
        raise click.BadParameter(f"{prefix!r} cannot start a name", param_hint="--prefix")
    excluded = {_binding(name).name for name in exclude.split(",") if name.strip()}
    text = listing.module((binding for name, binding in registry.bindings().items() if name not in excluded), prefix)
    replace_atomically(output, text.encode())
