"""How many threads to run on."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tensorlang.diagnostics import Error

MOST_THREADS = 1024


def thread_count(requested: int | None = None) -> int:
    """The request, else `TENSORLANG_THREADS`, else the number of cores that this process may use."""
    if requested is not None:
        return _checked(str(requested), "the number of threads")
    if setting := os.environ.get("TENSORLANG_THREADS", "").strip():
        return _checked(setting, "TENSORLANG_THREADS")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_THREADS, *cgroup_quotas(Path("/")))


def _checked(text: str, what: str) -> int:
    with suppress(ValueError):
        if 1 <= int(text) <= MOST_THREADS:
            return int(text)
    raise Error(f"{what} must be a whole number from 1 to {MOST_THREADS}, but is {text!r}")


@functools.cache
def cgroup_quotas(root: Path) -> tuple[int, ...]:
    """The cores, rounded up, that this process's control groups and their ancestors allow it."""
    quotas = []
    for files in _quota_files(root):
        with suppress(OSError, ValueError):  # no limit is no file, or `max`, or -1
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            if quota > 0:
                quotas.append(math.ceil(quota / period))
    return tuple(quotas)


def _quota_files(root: Path) -> Iterator[tuple[Path, ...]]:
    try:
        lines = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for ancestor in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / ancestor
            if not controllers:
                yield (folder / "cpu.max",)
            elif "cpu" in controllers.split(","):
                yield folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"
