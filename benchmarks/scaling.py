"""Time LeNet on one process and on two, with one core each, and model the same job on more devices.

    python benchmarks/scaling.py                  rewrites the tables in docs/scaling.md
    python benchmarks/scaling.py --batch 512      only print them

Run nothing else meanwhile.
"""

import argparse
import math
import re
import statistics
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from tables import publish, table

EXAMPLE = Path(__file__).parent.parent / "examples" / "mnist.tl"
PROGRAM = """
import "mnist"
import "clock"
digits = data.mnistSample()
learn = train.SGD[loss: mnist.loss, rate: 0.01]

func Main[batch, steps]() {
  print("weights", train.norm(for name, w in variables[mnist.loss] { yield ones(w.shape, float64) }) ** 2)
  for i in 0..steps {
    at = random.integers(<batch>, below: digits:trainLabels.shape[0])
    clock.note(learn(digits:trainImages[at], digits:trainLabels[at]))
  }
}
"""
CLOCK = "import time\ndef note(loss) -> None: print('step', time.perf_counter(), float(loss))"
LINKS = {"10 Gbit/s, 50 µs": (1.25e9, 50e-6), "100 Gbit/s, 5 µs": (12.5e9, 5e-6)}
"""Assumed, not measured: bytes a second, and the seconds that one message takes."""
SPEED_UPS = (1, 100)
"""How many times quicker a modelled device is than the measured core."""


def run(processes, batch, steps):
    """The median seconds of a step, the last loss, and the bytes of the gradients."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "clock.py").write_text(CLOCK)
        Path(folder, "job.tl").write_text(PROGRAM)
        options = f"--processes {processes} --threads 1 --set batch={batch} --set steps={steps}".split()
        command = [sys.executable, "-m", "tensorlang", "launch", "job.tl", "--root", EXAMPLE.parent, *options]
        out = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
    notes = [tuple(map(float, note)) for note in re.findall(r"step (\S+) (\S+)", out)]
    seconds = statistics.median(b[0] - a[0] for a, b in pairwise(notes))
    return seconds, notes[-1][1], 4 * round(float(re.search(r"weights (\S+)", out)[1]))


def model(compute, size):
    """Each device keeps its batch, and a ring adds up the gradients with no overlap: 2 (n - 1) messages of size / n."""
    cases = [(factor, link) for factor in SPEED_UPS for link in LINKS]
    rows = []
    for n in (2**k for k in range(3, 9)):
        exchanges = {link: 2 * (n - 1) * (delay + size / n / rate) for link, (rate, delay) in LINKS.items()}
        rows.append([str(n), *(f"{n / (1 + exchanges[link] * factor / compute):.1f}x" for factor, link in cases)])
    columns = ["devices (a model)", *(f"{factor} core{'s' * (factor > 1)} each; {link}" for factor, link in cases)]
    return table(columns, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--batch", type=int, default=2048)
    parser.add_argument("--steps", type=int, default=20)
    args = parser.parse_args()
    (one, loss, size), (two, other, _) = (run(processes, args.batch, args.steps) for processes in (1, 2))
    if not math.isclose(loss, other, abs_tol=1e-4):
        sys.exit(f"one process comes to the loss {loss}, and two to {other}")
    rows = [[str(n), f"{t * 1e3:.0f}", f"{one / t:.2f}x", f"{x:.6f}"] for n, t, x in ((1, one, loss), (2, two, other))]
    tables = {
        "scaling": table(["processes", f"ms for {args.batch} digits", "speed", f"loss after {args.steps} steps"], rows),
        "model": f"A model, not a measurement: {args.batch // 2} digits on each device, which take one core "
        f"{one / 2 * 1e3:.0f} ms, and {size / 1e6:.1f} MB of gradients.\n\n{model(one / 2, size)}",
    }
    for name, text in tables.items():
        print(f"{text}\n")
        if len(sys.argv) == 1:
            publish("scaling.md", name, text)


if __name__ == "__main__":
    main()
