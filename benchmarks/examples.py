"""Times each example's own step beside the same model in JAX and PyTorch, each in a process of its own.

    python benchmarks/examples.py [NAME...]            print the table
    python benchmarks/examples.py --check [NAME...]    only check that the contenders agree

The peers start from Tensorlang's weights, and must give the same results over the first steps.
"""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import example_peers
import numpy as np
from measure import Measurement, seconds_a_call
from tables import speeds

FOLDER = Path(__file__).parent.parent / "examples"


class Example(NamedTuple):
    program: str  # binds `model` and `step`, at the example's default sizes
    inputs: tuple
    peers: tuple
    tolerance: float = 1e-3
    compared: int = 10  # steps


def _examples():
    rng = np.random.default_rng(0)
    table = np.loadtxt(FOLDER / "populations.csv", delimiter=",", skiprows=1)
    return {
        "resnet": Example(
            """model = resnet.ResNet[width: 16]
            learn = resnet.Trainer[net: model, rate: 0.1, steps: 448]
            func step(images, labels) { emit learn(images, labels):loss }""",
            (rng.integers(256, size=(64, 28, 28, 1), dtype=np.uint8), rng.integers(10, size=64, dtype=np.int32)),
            ("jax", "torch"),
        ),
        "transformer": Example(
            """model = transformer.Transformer[letters: 76, width: 64, heads: 4, layers: 2, context: 64]
            step = transformer.Trainer[model: model, rate: 0.005, steps: 1000]""",
            (rng.integers(76, size=(16, 65), dtype=np.int32),),
            ("jax", "torch"),
        ),
        # The next two draw their own random numbers, so their results agree only on average.
        "gan": Example(
            """model = gan.GAN[width: 64, rate: train.cosine[from: 0.002, steps: 5000]]
            func step(real) { r = model:learn(real); emit r:criticLoss + r:generatorLoss }""",
            (rng.normal(size=(256, 2)).astype(np.float32),),
            ("jax", "jax-scan"),
            tolerance=0.05,
        ),
        "hmc": Example(
            """model = vmap[hmc.transition[stride: 0.3, leaps: 20]]
            func step(x) { moved = model(x); emit moved:accepted.mean() + moved:position.squared().mean() }""",
            (rng.normal(size=(256, 10)).astype(np.float32),),
            ("jax", "jax-scan"),
            tolerance=0.03,
            compared=100,
        ),
        "ode": Example(
            f"""model = ode.Model[guess: [1, 0.5, 0.3, 1], start: float64({table[0, 1:].tolist()}), tolerance: 1e-6]
            step = ode.Trainer[model: model, rate: 0.05, steps: 500]""",
            (table[:, 0].copy(), table[:, 1:].copy()),
            ("jax",),
        ),
    }


def _ours(name, example):
    import tensorlang

    text = f'import "{name}"\n{example.program}\ntrained = variables[step]'
    module = tensorlang.compile(text, roots=[FOLDER])
    weights = {key.removeprefix("model."): np.array(w) for key, w in (module.trained or {}).items()}
    return partial(module.step, *example.inputs), weights


def _child(contender, name, weights, timed):
    """The seconds a step, the results of the first steps, and the first weights."""
    example, steps = _examples()[name], 10 if contender == "jax-scan" else 1
    if contender == "tensorlang":
        step, weights = _ours(name, example)
    elif contender == "torch":
        step = example_peers.TORCH[name](weights, *example.inputs)
    else:
        step = example_peers.jax_step(name, weights, example.inputs, steps)
    results = np.concatenate([np.array(step()).ravel() for _ in range(example.compared // steps)])
    return seconds_a_call(step) / steps if timed else np.nan, results, weights


def _apart(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_child, *arguments).result()


def compare(name, timed=True):
    """Our measurement and the peers', once all agree."""
    example = _examples()[name]
    seconds, ours, weights = _apart("tensorlang", name, None, timed)
    peers = {}
    for peer in example.peers:
        theirs, results, _ = _apart(peer, name, weights, timed)
        pair = (ours.mean(), results.mean()) if name in ("gan", "hmc") else (ours, results)
        if not (error := np.max(abs(pair[0] / pair[1] - 1))) < example.tolerance:
            sys.exit(f"{peer} disagrees with Tensorlang on {name}: {results} against {ours}")
        count = sum(w.size for w in weights.values())
        print(f"{name:14}{peer:10}{count:8} parameters, relative difference {error:.1e}", flush=True)
        peers[peer] = Measurement(theirs, np.nan, np.nan, {})
    return Measurement(seconds, np.nan, np.nan, {}), peers


def examples_table(names=()) -> str:
    return speeds({name: compare(name) for name in names or _examples()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--check", action="store_true")
    args = parser.parse_args()
    if unknown := set(args.names) - set(_examples()):
        parser.error(f"there is no example {unknown.pop()}; choose from {', '.join(_examples())}")
    if args.check:
        for name in args.names or _examples():
            compare(name, timed=False)
    else:
        print(examples_table(args.names))
