"""`tensorlang launch`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from tensorlang.cli.commands.run import run
from tensorlang.cli.options import look_only_for
from tensorlang.diagnostics import Error

if TYPE_CHECKING:
    from tensorlang.cluster.jobs import Job

_NOT_FOR_JOBS = ("backend", "profile", "debug")
_POSITIVE = click.IntRange(min=1)


@click.command(params=[parameter for parameter in run.params if parameter.name not in _NOT_FOR_JOBS])
@click.option("--processes", type=_POSITIVE, metavar="N", help="How many the whole job has.")
@click.option("--coordinator", metavar="HOST:PORT", help="Join a cluster, whose process 0 listens here.")
@click.option("--process-id", type=int, metavar="K", help="Which process of the cluster this is, from 0.")
@click.option("--cluster", type=click.Choice(["slurm", "mpi"]), help="Take the job's layout from srun or mpirun.")
@click.option("--listen", metavar="HOST", help="This machine's address. Default: the one facing the coordinator.")
@click.option("--restarts", default=0, type=click.IntRange(min=0), metavar="N", help="How often to survive a loss.")
@click.option(
    "--patience", default=10, type=_POSITIVE, metavar="S", help="Silence that is a hang. Default: 10 seconds."
)
def launch(
    processes: int | None,
    coordinator: str | None,
    process_id: int | None,
    cluster: str | None,
    listen: str | None,
    restarts: int,
    patience: int,
    **options: Any,
) -> int:
    """Run a file as `run` does, on several processes of this machine or of a cluster."""
    from tensorlang.cluster import supervisor
    from tensorlang.cluster.worker import Work

    try:
        job = _job(processes, coordinator, process_id, cluster, listen)
    except Error as error:
        raise click.UsageError(error.message) from None
    look_only_for(device := options["device"] or "cpu")
    work = Work(partial(_run, options), _explain, device, options["threads"], patience)
    return supervisor.launch(job, work, restarts)


def _job(
    processes: int | None, coordinator: str | None, id: int | None, cluster: str | None, listen: str | None
) -> Job:
    from tensorlang.cluster import jobs

    if cluster:
        if processes or id is not None:
            raise Error("--cluster finds --processes and --process-id by itself")
        return jobs.scheduled_job(cluster, coordinator, listen)
    if not processes:
        raise Error("give --processes N, or --cluster")
    if coordinator is None and id is None and listen is None:
        return jobs.local_job(processes)
    if coordinator is None or id is None:
        raise Error("joining a cluster takes both --coordinator and --process-id")
    return jobs.joined_job(coordinator, processes, id, listen)


def _run(options: dict[str, Any]) -> None:
    click.Context(run).invoke(run, **options, backend="xla")


def _explain(error: Exception) -> tuple[str, int]:
    if isinstance(error, click.ClickException):
        return f"Error: {error.format_message()}", error.exit_code
    return str(error if isinstance(error, Error) else Error(f"{type(error).__name__}: {error}")), 1
