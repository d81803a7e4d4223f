"""One process of a job: it joins the others, runs the program, and tells its supervisor how it is doing."""

from __future__ import annotations

import os
import re
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from threading import Lock, Thread
from typing import Any

from tensorlang.cluster.jobs import Job
from tensorlang.host.membership import EffectFailed, membership

BEAT_SECONDS = 0.5
_NETWORK = re.compile("Gloo|NCCL|[Cc]oordination ?[Ss]ervice")


@dataclass(frozen=True)
class Work:
    run: Callable[[], object]
    explain: Callable[[Exception], tuple[str, int]]
    """What to say of an exception, and the exit status for it."""
    device: str = "cpu"
    cores: int | None = None
    """For each process. By default they share the machine's equally."""
    patience: int = 10
    """The seconds of silence after which a process is taken for lost."""


def main(job: Job, process: int, work: Work, supervisor: Connection, log: str) -> None:
    """Sends None while it lives, and then the text and the exit status if the program fails."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the supervisor ends the job
    _divert_output(process, log)
    sending = Lock()

    def send(message: tuple[str, int] | None) -> None:
        try:
            with sending:
                supervisor.send(message)
        except OSError:
            os._exit(1)  # the supervisor is gone

    def beat() -> None:
        while True:
            send(None)
            time.sleep(BEAT_SECONDS)

    _take_cores(job, process, work.cores)
    Thread(target=beat, daemon=True).start()
    status = 0
    try:
        _run(job, process, work)
    except Exception as error:
        # If this only follows from another process's trouble, let the news of that come first.
        if isinstance(error, EffectFailed):
            time.sleep(work.patience / 4)
        elif job.processes > 1 and _NETWORK.search(str(error)):
            time.sleep(work.patience * 2)
        _finish_output()
        text, status = work.explain(error)
        send((text, status))
    os._exit(status)  # on a normal exit JAX would wait for the others


def _divert_output(process: int, log: str) -> None:
    """Only process 0 prints. What XLA's own libraries write goes to the log, for the supervisor to read."""
    noise = os.open(log, os.O_WRONLY | os.O_APPEND)
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if process == 0:
            setattr(sys, name, os.fdopen(os.dup(stream.fileno()), "w", 1, stream.encoding, stream.errors))
        os.dup2(noise, stream.fileno())


def _finish_output() -> None:
    from tensorlang.host import summary, terminal

    terminal.status.keep()
    summary.close()
    with suppress(OSError):
        sys.stdout.flush()


def _take_cores(job: Job, process: int, count: int | None) -> None:
    """XLA starts a thread for each core that it may use."""
    if sys.platform == "linux":
        cores = sorted(os.sched_getaffinity(0))
        count = min(len(cores), count or len(cores) // len(job.here) or len(cores))
        first = list(job.here).index(process) * count
        os.sched_setaffinity(0, [cores[(first + k) % len(cores)] for k in range(count)])


def _run(job: Job, process: int, work: Work) -> None:
    os.environ["no_grpc_proxy"] = job.host  # noqa: SIM112 - or the job's traffic would go to the user's web proxy
    if job.is_local:
        os.environ |= {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "TPU_SKIP_MDS_QUERY": "1"}
    from tensorlang.backends.xla.devices import devices_of
    from tensorlang.backends.xla.library import jax

    if job.processes > 1:
        _join(jax, job, process, work)
    devices = devices_of(work.device)
    devices.meet()  # now, since making the connections has a time limit that a long compilation would pass
    work.run()
    _finish_output()
    devices.meet()
    jax.distributed.shutdown()


def _join(jax: Any, job: Job, process: int, work: Work) -> None:
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    jax.config.update("jax_check_proxy_envs", False)
    jax.distributed.initialize(
        job.coordinator,
        job.processes,
        process,
        local_device_ids=job.here[process] if work.device == "gpu" else None,
        cluster_detection_method="deactivate",
        coordinator_bind_address=job.coordinator,
        heartbeat_timeout_seconds=work.patience,
        shutdown_timeout_seconds=work.patience,
    )
    # Left alone, gloo listens at whatever the host's name resolves to, and JAX has no public option for that.
    from jax._src import distributed, xla_bridge
    from jaxlib import _jax

    def cpu_client() -> Any:
        client: Any = distributed.global_state.client
        return xla_bridge.make_cpu_client(_jax.make_gloo_tcp_collectives(client, hostname=job.listen))

    xla_bridge.register_backend_factory("cpu", cpu_client, fail_quietly=False)
    membership.process, membership.processes = process, job.processes
