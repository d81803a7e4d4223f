"""Time Tensorlang beside its peers, check that they agree, and rewrite the tables in docs/performance.md.

    python benchmarks/run.py                      every table (needs the extra `benchmarks`)
    python benchmarks/run.py --table sizes        one table
    python benchmarks/run.py lstm:H=96,B=8 gpt    only print these

Run nothing else meanwhile: beside other work, a peer's thread pool can be a hundred times slower.
"""

import argparse
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from measure import measure
from tables import publish, speeds, table

from examples import examples_table

EXPORTED = Path(__file__).with_name("exported.py")
MAIN = ["mlp", "lenet", "lstm", "gpt", "nbody", "pendulum", "rows", "infer", "matmul"]
KINDS = ["embedding", "strided", "depthwise", "mlp:float64", "nbody:float64", "matmul:float64"]
SIZES = """
    mlp:B=37,H=101,K=53  mlp:B=8  mlp:B=128
    lenet:B=51,W=3,C=21,D=45,H=301  lenet:B=25  lenet:B=400
    lstm:T=77,B=11,D=29,H=53  lstm:H=16  lstm:H=256
    gpt:B=5,T=47,D=102,HEADS=3  gpt:D=32  gpt:T=256
    nbody:N=45,STEPS=151  nbody:N=8  nbody:N=128
    pendulum:N=23,STEPS=1501  pendulum:N=4  pendulum:N=64
    rows:B=1531,D=777  rows:D=256  rows:B=8192
    infer:B=3,H=101,K=53  infer:H=32,K=16  infer:H=512,K=256
    matmul:M=1001,K=777,N=913  matmul:M=256,K=256,N=256  matmul:M=4096
""".split()

# The peers that come close to the lead on each workload. The main table runs the rest too.
LEADERS = {
    "mlp": ["jax", "jax-scan", "torch"],
    **dict.fromkeys(("lenet", "embedding", "strided", "depthwise"), ("jax", "torch", "tf")),
    **dict.fromkeys(("lstm", "gpt"), ("jax", "torch", "tf-xla")),
    **dict.fromkeys(("nbody", "pendulum"), ("jax", "tf-xla")),
    **dict.fromkeys(("rows", "infer", "matmul"), ("jax", "torch", "onnxruntime")),
}


def peers_of(spec, everyone):
    name = spec.partition(":")[0]
    unrolled = name in ("lstm", "nbody", "pendulum")  # torch.compile unrolls these loops
    rest = ["torch", "tf", "tf-xla", *([] if unrolled else ["torch-compile"])]
    return dict.fromkeys([*LEADERS[name], *(rest if everyone else [])])


def compare(spec, everyone=False, cache=None):
    """Our measurement and the peers', once all agree with JAX."""
    results = {name: measure(name, spec, cache) for name in ("tensorlang", *peers_of(spec, everyone))}
    for name, result in results.items():
        print(f"{spec:34}{name:15}{result.step * 1e3:11.4f} ms a step{result.start:7.2f} s to first result", flush=True)
        for key, got in result.values.items():
            want = results["jax"].values[key]
            error = np.linalg.norm(got - want) / np.linalg.norm(want)
            if not error < (1e-4 if key == "result" else 1e-2):
                sys.exit(f"{name} disagrees with jax on {key} of {spec}: relative error {error:.1e}")
    return results.pop("tensorlang"), results


def main_tables():
    comparisons, rows, ratios = {}, [], []
    for spec in MAIN:
        with tempfile.TemporaryDirectory() as cache:
            ours, peers = comparisons[spec] = compare(spec, everyone=True, cache=cache)
            warm = measure("tensorlang", spec, cache)
        quickest = min(peer.start for peer in peers.values())
        ratios.append((quickest / ours.start, quickest / warm.start))
        times = (f"{seconds:.2f}" for seconds in (ours.start, warm.start, quickest))
        rows.append([spec, *times, f"{ours.megabytes:.0f}", f"{peers['torch'].megabytes:.0f}"])
    rows.append(["**ratio, geometric mean**", *(f"**{geometric_mean(r):.2f}x**" for r in zip(*ratios)), "", "", ""])
    columns = ["workload", "empty cache, s", "warm cache, s", "quickest peer, s", "peak MB", "PyTorch's peak MB"]
    return {"main": speeds(comparisons), "start": table(columns, rows)}


def threads_table():
    rows = []
    for spec in MAIN:
        one, two = (measure("tensorlang", spec, threads=threads).step for threads in (1, 2))
        with ThreadPoolExecutor() as pool:
            shared = max(result.step for result in pool.map(measure, ["tensorlang"] * 2, [spec] * 2))
        rows.append([spec, f"{one / two:.2f}x", f"{two / shared:.0%}"])
    return {"threads": table(["workload", "two threads over one", "speed kept beside a second copy"], rows)}


TABLES = {
    "main": main_tables,
    "sizes": lambda: {"sizes": speeds({spec: compare(spec) for spec in SIZES})},
    "kinds": lambda: {"kinds": speeds({spec: compare(spec) for spec in KINDS})},
    "threads": threads_table,
    "examples": lambda: {"examples": examples_table()},
    "exported": lambda: {"exported": subprocess.check_output([sys.executable, EXPORTED], text=True).strip()},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("specs", nargs="*", metavar="WORKLOAD[:SIZE=N,...][,float64]")
    parser.add_argument("--table", choices=TABLES, action="append")
    args = parser.parse_args()
    if args.specs:
        print(speeds({spec: compare(spec) for spec in args.specs}))
        return
    for chosen in args.table or TABLES:
        for name, text in TABLES[chosen]().items():
            print(f"\n{text}\n", flush=True)
            publish("performance.md", name, text)


if __name__ == "__main__":
    main()
