"""Measures how compile time and memory grow with a program, and what repetition leaks: python benchmarks/growth.py"""

import argparse
import gc
import json
import os
import platform
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tables import publish, table

import tensorlang
from tensorlang.backends.native.runtime import host_target

BLOCK = """
func Block[] {
  n1 = nn.LayerNorm[channels: 64]; n2 = nn.LayerNorm[channels: 64]
  q = nn.Dense[inputs: 64, outputs: 64]; k = nn.Dense[inputs: 64, outputs: 64]
  v = nn.Dense[inputs: 64, outputs: 64]; o = nn.Dense[inputs: 64, outputs: 64]
  up = nn.Dense[inputs: 64, outputs: 256]; down = nn.Dense[inputs: 256, outputs: 64]
  emit apply = func(x) {
    h = n1(x)
    x = x + o(nn.softmax(q(h) @ k(h).transposed(permutation: {0, 2, 1})) @ v(h))
    emit x + down(nn.gelu(up(n2(x))))
  }
}
"""


def chain(count):
    return "".join(f"v = tanh(v * {1 + i % 7}.5 + {i})\n" for i in range(count))


def mirrors(count):
    return "v = v + v.reversed(alongAxes: 0)\n" * count


def in_function(body):
    return f"func f(v) {{\n{body}emit v\n}}"


def at_top_level(body):
    return f"v = ones(<300>)\n{body}func f(x) {{ emit x + v }}"


def under_grad(body):
    return f"func g(v) {{\n{body}emit v.sum()\n}}\nf = grad[g]"


def under_vmap(body):
    return f"func g(v) {{\n{body}emit v\n}}\nfunc f(v) {{ emit vmap[g](v.reshaped(to: <3, 100>)) }}"


def named(count):
    return "v0 = 1.0\n" + "".join(f"v{i + 1} = v{i} + 1\n" for i in range(count)) + "func f(x) { emit x }"


def transformer(count):
    return f"""{BLOCK}
blocks = for i in indices({count}) {{ yield Block[] }}
func loss(x) {{ emit (for b in blocks; x = x {{ emit x = b(x) }}):x.squared().mean() }}
f = train.Adam[loss: loss, rate: 0.001]
"""


BOTH = ("reference", "native")
LONG, SHORT = (5000, 50000), {"native": (10, 40)}
PROGRAMS = {
    "chain in a function": (lambda n: in_function(chain(n)), dict.fromkeys(BOTH, LONG)),
    "chain at top level": (lambda n: at_top_level(chain(n)), {"native": LONG}),
    "chain under grad": (lambda n: under_grad(chain(n)), {"native": (500, 5000)}),
    "new names at top level": (named, {"native": LONG}),
    "mirrors in a function": (lambda n: in_function(mirrors(n)), SHORT),
    "mirrors at top level": (lambda n: at_top_level(mirrors(n)), SHORT),
    "mirrors under grad": (lambda n: under_grad(mirrors(n)), SHORT),
    "mirrors under vmap": (lambda n: under_vmap(mirrors(n)), SHORT),
    "transformer blocks, with Adam": (transformer, dict.fromkeys(BOTH, (12, 48))),
}
"""Each program of a size, which defines `f`, and the two sizes to compare on each back end."""
LEAKS = {"calls": 1_000_000, "recompilations": 1000}


def first_call(name, backend, size):
    x = np.ones((4, 32, 64) if PROGRAMS[name][0] is transformer else 300, np.float32)
    return tensorlang.compile(PROGRAMS[name][0](size), backend=backend).f(x)


def resident_mib():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def compiling(name, backend, size):
    """The seconds to the first result, and how far that raises the peak of memory."""
    tensorlang.compile(in_function(chain(1)), backend=backend).f(np.ones(3, np.float32))  # imports are not counted
    before, start = resident_mib(), time.process_time()
    first_call(name, backend, size)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024 - before


def leaking(name, backend, count):
    """The memory that `count` more repeats keep, after a tenth as many."""
    x, f = np.ones(100, np.float32), tensorlang.compile(in_function(chain(2)), backend=backend).f

    def repeat(numbers):
        for i in numbers:
            (f if name == "calls" else tensorlang.compile(in_function(f"v = v * {i}.5\n"), backend=backend).f)(x)
        return resident_mib()

    before = repeat(range(count, count + count // 10 + 1))
    return repeat(range(count)) - before


def apart(measure, *args):
    """A measurement in a new process with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, "--one", json.dumps([measure.__name__, *args])]
        return json.loads(subprocess.check_output(command, env=os.environ | {"TENSORLANG_CACHE": cache}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    parser.add_argument("--only", default="", help="a part of the names of the rows to measure")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        measure, *args = json.loads(options.one)
        return print(json.dumps(globals()[measure](*args)))
    rows = []
    for name, (_, sizes_on) in PROGRAMS.items():
        for backend, sizes in sizes_on.items() if options.only in name else ():
            sizes = [max(1, round(size * options.scale)) for size in sizes]
            seconds, memory = zip(*(apart(compiling, name, backend, size) for size in sizes))
            growth = seconds[1] / seconds[0] / (sizes[1] / sizes[0])
            pairs = ((sizes, ",d"), (seconds, ".2f"), (memory, ".0f"))
            rows.append([name, backend, *(f"{a:{form}} and {b:{form}}" for (a, b), form in pairs), f"{growth:.2f}"])
    text = table(["program", "back end", "sizes", "CPU seconds", "MiB", "time ratio over size ratio"], rows)
    counts = {name: round(count * options.scale) for name, count in LEAKS.items() if options.only in name}
    rows = [[name, f"{n:,}", f"{apart(leaking, name, 'native', n):.1f}"] for name, n in counts.items()]
    text += "\n\n" + table(["repeated, on native", "times", "MiB kept"], rows)
    text += f"\n\nMeasured on {host_target().cpu}, {os.cpu_count()} cores, Python {platform.python_version()}."
    print(text)
    if not sys.argv[1:]:
        publish("limits.md", "growth", text)


if __name__ == "__main__":
    main()
