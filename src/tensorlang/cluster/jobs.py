"""Who takes part in a job, and where they listen. Nothing here asks the network or a cloud about that."""

from __future__ import annotations

import ipaddress
import os
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass

from tensorlang.diagnostics import Error

LOOPBACK = "127.0.0.1"
_SCHEDULERS = {
    "slurm": ("srun", "SLURM_NTASKS", "SLURM_PROCID", "SLURM_LOCALID"),
    "mpi": ("Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"),
}
"""What starts a job, and the variables that give its size, a process's number, and its number on its machine."""


@dataclass(frozen=True)
class Job:
    processes: int
    here: Mapping[int, int | None]
    """The processes that this launch starts, each with its one GPU, or None to use all of the machine's."""
    host: str = LOOPBACK
    """The coordinator, which process 0 runs."""
    port: int | None = None
    """None in a local job, which takes any that is free."""
    listen: str = LOOPBACK
    """The address at which these processes exchange tensors with the others."""

    @property
    def is_local(self) -> bool:
        return self.port is None

    @property
    def coordinator(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def local_job(processes: int) -> Job:
    return Job(processes, {k: k if processes > 1 else None for k in range(processes)})


def joined_job(coordinator: str, processes: int, process: int, listen: str | None, gpu: int | None = None) -> Job:
    """One process of a job. Unless told, it listens at the address from which it reaches the coordinator."""
    name, _, port = coordinator.rpartition(":")
    if not name or not re.fullmatch("[0-9]{1,5}", port) or not 0 < int(port) < 65536:
        raise Error(f"the coordinator is HOST:PORT, such as 10.0.0.1:7000, not {coordinator!r}")
    if not 0 <= process < processes:
        raise Error(f"a job of {processes} has the processes 0 to {processes - 1}, and no process {process}")
    host = _address(name.strip("[]"))
    if process == 0:
        _bind(host, int(port))
    listen = _address(listen) if listen else host if process == 0 else _facing(host, int(port))
    _bind(listen, 0)
    return Job(processes, {process: gpu}, host, int(port), listen)


def scheduled_job(scheduler: str, coordinator: str | None, listen: str | None) -> Job:
    """This process's part of a job that Slurm or Open MPI started."""
    starter, *names = _SCHEDULERS[scheduler]

    def number(name: str) -> int:
        if not os.environ.get(name, "").isdecimal():
            raise Error(f"{name} is not set to a number: start this command with {starter}")
        return int(os.environ[name])

    processes, process, local = map(number, names)
    if scheduler == "slurm":
        shares_machine = processes > number("SLURM_STEP_NUM_NODES")
        # Of a list such as gpu[03-08,11],big1 the first is gpu03.
        nodes = re.sub(r"\[(\d+)[^\]]*\]", r"\1", os.environ.get("SLURM_STEP_NODELIST", ""))
        coordinator = coordinator or f"{nodes.partition(',')[0]}:{20000 + number('SLURM_JOB_ID') % 10000}"
    else:
        shares_machine = number("OMPI_COMM_WORLD_LOCAL_SIZE") > 1
    if coordinator is None:
        raise Error("--cluster mpi needs --coordinator HOST:PORT, on the machine of rank 0")
    return joined_job(coordinator, processes, process, listen, local if shares_machine else None)


def free_port() -> int:
    return _bind(LOOPBACK, 0)


def _address(name: str) -> str:
    try:
        address = str(socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)[0][4][0])
    except (OSError, UnicodeError) as error:
        raise Error(f"cannot find the host {name}: {error}") from None
    if ipaddress.ip_address(address).is_unspecified:
        raise Error(f"{name} stands for every address of a machine; name one")
    return address


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def _bind(address: str, port: int) -> int:
    try:
        with socket.create_server((address, port), family=_family(address)) as server:
            return int(server.getsockname()[1])
    except OSError as error:
        place = f"{address}, port {port}" if port else address
        raise Error(f"cannot listen at {place}: {os.strerror(error.errno or 0)}") from None


def _facing(host: str, port: int) -> str:
    try:
        with socket.socket(_family(host), socket.SOCK_DGRAM) as route:
            route.connect((host, port))  # which sends nothing
            return str(route.getsockname()[0])
    except OSError as error:
        raise Error(f"cannot reach the coordinator at {host}: {error.strerror}") from None
