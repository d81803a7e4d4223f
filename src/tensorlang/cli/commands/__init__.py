"""The commands: each module here defines the one of its own name, and imports the compiler only once it is run."""

from __future__ import annotations

from importlib import import_module
from pkgutil import iter_modules

import click

from tensorlang import __version__


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in iter_modules(__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        known = cmd_name in self.list_commands(ctx)
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name) if known else None


@click.group(cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="tensorlang %(version)s")
@click.pass_context
def tensorlang(context: click.Context) -> None:
    """A differentiable language for neural networks and simulations. Without a command, it opens the REPL."""
    if context.invoked_subcommand is None:
        context.exit(context.invoke(import_module(f"{__name__}.repl").repl))
