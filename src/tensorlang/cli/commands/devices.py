"""`tensorlang devices`."""

from __future__ import annotations

import click

from tensorlang.cli.options import DEVICE, look_only_for
from tensorlang.diagnostics import Error


@click.command()
@click.option("--device", type=DEVICE, help="List only these. TPUs are listed only so.")
def devices(device: str | None) -> int:
    """List the devices that XLA can use on this machine."""
    look_only_for(device or "gpu")
    from tensorlang.backends.xla.devices import find

    for kind in [device] if device else ["cpu", "gpu"]:
        try:
            found = find(kind)
        except Error as error:
            if device or kind == "cpu":
                raise
            click.echo(f"no {kind.upper()}; {error.hint}")
            continue
        for number, one in enumerate(found):
            limit = (one.memory_stats() or {}).get("bytes_limit")
            click.echo(f"{kind}:{number}  {one.device_kind}" + (f"  {limit / 2**30:.1f} GiB" if limit else ""))
    return 0
