"""The commands and the Python interface, each beside the nearest thing that a peer has."""

import subprocess
import sys
from functools import partial

import numpy as np
import torch

import tensorlang

PROGRAM = """\
var w float32<100> = 1
func add(x, y) { emit x + y }
func Main() { emit w.sum() }
func Scaled(x float32<100>) { emit w * x }
func TestSum() { assert(Main() == 100, "the sum is wrong") }
"""
SCRIPT = """\
import numpy

w = numpy.ones(100, numpy.float32)
print(w.sum())


def test_sum() -> None:
    assert w.sum() == 100
"""


def python(*words):
    return partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)


def entries(folder):
    """By label: our call, then the name and the call of a peer, if there is one."""
    file, script = folder / "tiny.tl", folder / "test_tiny.py"
    file.write_text(PROGRAM)
    script.write_text(SCRIPT)
    command = partial(python, "-m", "tensorlang")
    m = tensorlang.load(file)
    x = np.ones(100, np.float32)
    ours, theirs, weight = tensorlang.Tensor(x), torch.ones(100), torch.ones(100)
    add = m.add
    return {
        "import tensorlang": (python("-c", "import tensorlang"), "NumPy", python("-c", "import numpy")),
        "load": (lambda: tensorlang.load(file),),
        "compile": (lambda: tensorlang.compile(PROGRAM),),
        "check, from Python": (lambda: tensorlang.check(file),),
        "a call with arrays": (lambda: add(x, x), "NumPy", lambda: np.add(x, x)),
        "a call with tensors": (lambda: add(ours, ours), "PyTorch", lambda: torch.add(theirs, theirs)),
        "a call with scalars": (lambda: add(1.0, 2.0), "NumPy", lambda: np.add(1.0, 2.0)),
        "a call with keywords": (lambda: add(x=x, y=x), "PyTorch", lambda: torch.add(input=theirs, other=theirs)),
        "a call through the module": (lambda: m.add(x, x), "NumPy", lambda: np.add(x, x)),
        "reading a variable": (lambda: m.variables["w"], "PyTorch", lambda: weight.detach().clone()),
        "writing a variable": (partial(m.variables.__setitem__, "w", x), "PyTorch", lambda: weight.data.copy_(theirs)),
        "Tensor(array)": (lambda: tensorlang.Tensor(x), "PyTorch", lambda: torch.from_numpy(x)),
        "numpy.asarray(t)": (lambda: np.asarray(ours), "PyTorch", lambda: np.asarray(theirs)),
        "t + t": (lambda: ours + ours, "PyTorch", lambda: theirs + theirs),
        "t.sum()": (lambda: ours.sum(), "PyTorch", lambda: theirs.sum()),
        "t[2:5]": (lambda: ours[2:5], "PyTorch", lambda: theirs[2:5]),
        "float(t[0])": (lambda: float(ours[0]), "PyTorch", lambda: float(theirs[0])),
        "tensorlang run": (command("run", file), "NumPy", python(script)),
        "tensorlang check": (command("check", file), "mypy", python("-m", "mypy", "--cache-dir", folder, script)),
        "tensorlang test": (command("test", file), "pytest", python("-m", "pytest", script)),
        "tensorlang fmt": (command("fmt", file), "ruff", python("-m", "ruff", "format", "--no-cache", script)),
        "tensorlang show": (command("show", file, "Scaled"),),
        "tensorlang build": (command("build", file, "--target", "native", "--output", folder / "built"),),
        "tensorlang devices": (command("devices"), "JAX", python("-c", "import jax; print(jax.devices())")),
    }
