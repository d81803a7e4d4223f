"""Times one contender on one workload, in a process of its own."""

import math
import os
import pickle
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import contenders
import numpy as np
import workloads


class Measurement(NamedTuple):
    step: float  # seconds
    start: float  # seconds from the start of the process to its first result
    megabytes: float  # the most that the whole process held
    values: dict  # the first result, and what the first step added to each weight


def seconds_a_call(step, wait=np.asarray):
    """The median of seven samples of about 0.2 s each."""

    def sample(calls):
        start = time.perf_counter()
        for _ in range(calls):
            result = step()
        wait(result)
        return (time.perf_counter() - start) / calls

    calls = math.ceil(0.2 / sample(3))
    return statistics.median(sample(calls) for _ in range(7))


def child(contender, spec, launched, out):
    name, work = workloads.parse(spec)
    step, weight, wait, steps = contenders.ALL[contender](name, work)
    first = np.array(wait(step()))
    start = time.time() - float(launched)
    values = {"result": first[0] if steps > 1 else first}
    if work.trains and steps == 1:
        values |= {key: np.asarray(weight(key)) - before for key, before in work.weights.items()}
    seconds = seconds_a_call(step, wait) / steps
    # Unlike `ru_maxrss`, this does not count what the parent held when it started the child.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    Path(out).write_bytes(pickle.dumps((seconds, start, peak, values)))


def measure(contender, spec, cache=None, threads=None):
    """Run a child. Without a `cache` folder, Tensorlang starts with an empty one."""
    with tempfile.TemporaryDirectory() as folder:
        env = dict(os.environ, TENSORLANG_CACHE=cache or folder)
        if threads:
            env["TENSORLANG_THREADS"] = str(threads)
        out = Path(folder, "result")
        command = [sys.executable, __file__, contender, spec, str(time.time()), out]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{done.stderr[-2000:]}\n{contender} failed on {spec}")
        return Measurement(*pickle.loads(out.read_bytes()))


if __name__ == "__main__":
    child(*sys.argv[1:])
