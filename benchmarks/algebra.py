"""Time what `simplify` saves on a matrix chain, and how normalising scales.

python benchmarks/algebra.py                         rewrites the tables in docs/algebra.md
python benchmarks/algebra.py --size 50 --nodes 100   only print these
"""

import argparse
import gc
import os
import random
import time

import numpy as np
from llvmlite.binding import get_host_cpu_name
from measure import seconds_a_call
from tables import publish, table

import tensorlang
from tensorlang.algebra.forms import library_context
from tensorlang.elaborate.laws import Laws
from tensorlang.ir import TensorType, mark, param, walk
from tensorlang.ir.ops import elementwise as e
from tensorlang.ir.ops.products import dot
from tensorlang.ir.ops.reductions import reduce
from tensorlang.ir.ops.views import reshape
from tensorlang.ir.types import float32
from tensorlang.syntax.statements import deep_stack
from tensorlang.transforms.algebra import normal, written
from tensorlang.transforms.algebra.reading import Reader

VECTOR, MATRIX = TensorType(float32, (8,)), TensorType(float32, (8, 8))


def chain(count):
    """Each step uses the last: as deep as a graph can be."""
    x = y = param(VECTOR)
    for _ in range(count // 3):
        y = e.sin(e.add(e.mul(y, x), 1))
    return [y]


def matrix_products(count):
    x = y = param(MATRIX)
    for _ in range(count):
        y = dot(y, x, [(0, 1), (1, 2), (0, 2)])
    return [y]


def wide_sum(count):
    x = total = param(VECTOR)
    for _ in range(count // 3):
        x = e.sin(x)
        total = e.add(total, e.mul(x, 0.5))
    return [total]


def running_sums(count):
    """Every partial sum is used again, so flattening them all would take quadratic time."""
    total = param(VECTOR)
    for _ in range(count // 2):
        total = e.add(total, e.tanh(total))
    return [total]


def random_dag(count):
    chance, nodes = random.Random(0), [param(VECTOR) for _ in range(8)]
    while len(nodes) < count:
        op = chance.choice([e.add, e.add, e.sub, e.mul, e.mul, e.tanh])
        args = chance.sample(nodes[-50:], 1 if op is e.tanh else 2)
        nodes.append(op(*args))
    used = {arg for node in nodes for arg in node.args}
    return [node for node in dict.fromkeys(nodes) if node not in used]


def model(count):
    """Residual blocks, each a normalisation and two dense layers."""
    x, first = param(MATRIX), mark()

    def mean(y):
        return e.div(reshape(reduce(y, "add", [1]), (8, 1)), 8)

    def dense(y):
        return e.add(dot(y, param(MATRIX), [(0, 1), (1, 2), (0, 2)]), param(VECTOR))

    while mark() - first < count:
        centred = e.sub(x, mean(x))
        x = e.add(x, dense(e.tanh(dense(e.div(centred, e.sqrt(e.add(mean(e.mul(centred, centred)), 1e-5)))))))
    return [x]


GRAPHS = [chain, matrix_products, wide_sum, running_sums, random_dag, model]


def normalised(roots):
    """The normal form, and the reader that knows its unknowns."""
    reader = Reader([node for node in walk(roots) if node.op.name == "param"])
    return normal(reader.read(roots), Laws(library_context(), reader).library), reader


@deep_stack()
def seconds_to_normalise(roots):
    """To the normal form, and back to the IR, with the collector set as it is for any compilation."""
    gc.collect()
    start = time.perf_counter()
    terms, reader = normalised(roots)
    middle = time.perf_counter()
    written(terms, reader)
    return middle - start, time.perf_counter() - middle


def scaling(count):
    normalised(chain(10))  # which traces the laws
    rows = []
    for graph in GRAPHS:
        (small, back), (large, _) = (seconds_to_normalise(graph(nodes)) for nodes in (count, 10 * count))
        times = f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}x", f"{back:.2f}"
        rows.append([graph.__name__.replace("_", " "), *times])
    sizes = f"{count:,} nodes, s", f"{10 * count:,} nodes, s"
    return table(["normalising", *sizes, "ratio", f"{count:,} back to the IR, s"], rows)


def matrix_chain(size):
    m = tensorlang.compile("func plain(a, b, v) { emit a @ b @ v }\nsimplified = simplify[plain]")
    a, b, v = (
        np.random.default_rng(i).normal(size=(size,) * rank).astype(np.float32) for i, rank in enumerate((2, 2, 1))
    )
    np.testing.assert_allclose(m.simplified(a, b, v), m.plain(a, b, v), atol=1e-3 * size)
    plain, simplified = (seconds_a_call(lambda f=f: f(a, b, v)) for f in (m.plain, m.simplified))
    row = [f"`a @ b @ v` at {size:,}", f"{1e3 * plain:.3g}", f"{1e3 * simplified:.3g}", f"{plain / simplified:.0f}x"]
    return table(["running", "as written, ms", "simplified, ms", "ratio"], [row])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=int, help="of the matrices (default: 1000)")
    parser.add_argument("--nodes", type=int, help="in the smaller graphs (default: 10000)")
    args = parser.parse_args()
    machine = f"On {len(os.sched_getaffinity(0))} cores (`{get_host_cpu_name()}`), in `float32`:"
    text = "\n\n".join([machine, matrix_chain(args.size or 1000), scaling(args.nodes or 10_000)])
    print(text)
    if not (args.size or args.nodes):
        publish("algebra.md", "algebra", text)


if __name__ == "__main__":
    main()
