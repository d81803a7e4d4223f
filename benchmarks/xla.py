"""Time the back end `xla` beside hand-written JAX, and check that they agree.

    python benchmarks/xla.py                      the nine workloads; rewrites the table in docs/scaling.md
    python benchmarks/xla.py lstm:H=96 gpt        only print these

A Tensorlang call takes arrays from the host and gives its result there, so JAX is timed twice: called in the same way,
and with its inputs left on the device and its calls queued. Run nothing else meanwhile.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import contenders
import numpy as np
import workloads
from measure import seconds_a_call
from tables import publish, table

MAIN = ["mlp", "lenet", "lstm", "gpt", "nbody", "pendulum", "rows", "infer", "matmul"]


def ours(name, work, device):
    import tensorlang

    with mock.patch.object(tensorlang, "compile", partial(tensorlang.compile, device=device)):
        return contenders.tensorlang(name, work)


def jax_queued(name, work, device):
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    jax.config.update("jax_default_device", jax.devices(device)[0])
    return contenders.jax(name, work)


def jax_from_the_host(name, work, device):
    import jax

    put = jax.device_put
    with mock.patch.object(jax, "device_put", lambda both: (put(both[0]), both[1])):  # the weights, but not the inputs
        step, weight, *_ = jax_queued(name, work, device)
    return contenders.Runner(lambda: np.asarray(step()), weight)


def torch_compiled(name, work, device):
    import torch

    torch.set_default_device("cuda" if device == "gpu" else "cpu")
    torch.backends.cudnn.allow_tf32 = False
    # It would unroll these loops, so they run eagerly.
    step, *_ = contenders.torch(name, work, compiled=name not in ("lstm", "nbody", "pendulum"))
    return contenders.Runner(step, wait=lambda result: result.cpu().numpy())


CONTENDERS = {"Tensorlang": ours, "JAX": jax_from_the_host, "JAX, queued": jax_queued, "torch.compile": torch_compiled}


def child(contender, spec, device, out):
    name, work = workloads.parse(spec)
    step, weight, wait, _ = CONTENDERS[contender](name, work, device)
    values = {"result": np.array(wait(step()))}
    if work.trains and weight:
        values |= {key: np.asarray(weight(key)) - before for key, before in work.weights.items()}
    Path(out).write_bytes(pickle.dumps((seconds_a_call(step, wait), values)))


def measure(contender, spec, device):
    """Each runs in a process of its own, on one device."""
    env = {"JAX_PLATFORMS": "cuda,cpu" if device == "gpu" else "cpu", "CUDA_VISIBLE_DEVICES": "0"} | dict(os.environ)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "result")
        command = [sys.executable, __file__, "--child", contender, spec, device, out]
        if (done := subprocess.run(command, env=env, capture_output=True, text=True)).returncode:
            sys.exit(f"{done.stderr[-2000:]}\n{contender} failed on {spec}")
        return pickle.loads(out.read_bytes())


def comparison(specs, device="cpu", peers=("JAX", "JAX, queued")):
    rows = []
    for spec in specs:
        results = {name: measure(name, spec, device) for name in ("Tensorlang", *peers)}
        # A short call's time depends on how soon XLA's threads wake, which differs from one process to the next.
        for name in list(results) * (3 if results["Tensorlang"][0] < 1e-3 else 1):
            results[name] = min(results[name], measure(name, spec, device), key=lambda result: result[0])
        for name, (seconds, values) in results.items():
            print(f"{spec:34}{name:15}{seconds * 1e3:11.4f} ms a step", flush=True)
            for key, got in values.items():
                want = results["JAX"][1][key]
                if not (error := np.linalg.norm(got - want) / np.linalg.norm(want)) < (
                    1e-4 if key == "result" else 1e-2
                ):
                    sys.exit(f"{name} disagrees with JAX on {key} of {spec}: relative error {error:.1e}")
        own = results.pop("Tensorlang")[0]
        rows.append([spec, f"{own * 1e3:.3g}", *(f"{t * 1e3:.3g} ({t / own:.2f}x)" for t, _ in results.values())])
    return table(["workload", "Tensorlang, ms", *(f"{peer}, ms" for peer in peers)], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("specs", nargs="*", metavar="WORKLOAD[:SIZE=N,...][,float64]")
    specs = parser.parse_args().specs
    print(text := comparison(specs or MAIN))
    if not specs:
        publish("scaling.md", "xla", text)


if __name__ == "__main__":
    child(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main()
