"""A harness for tables of library functions: values against a peer, and derivatives against the peer's differences.

A `Case` is an expression in the inputs `a`, `b`, `c`, ..., a NumPy function of the same inputs, and some sets of
inputs. `check` compiles all of the cases that it is given as one program.
"""

import re
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np
import pytest

import tensorlang
from tensorlang.elaborate import library

STEP = 1e-4
on_both = pytest.mark.parametrize("backend", ["reference", "native"])


@dataclass
class Case:
    text: str
    peer: object
    inputs: list
    """Each entry is an array or a tuple of arrays. Derivatives are taken by those of `float64`."""
    order: int = 1
    """0 checks values, 1 also the gradient, and 2 also `jvp` and the second derivative, on the last set of inputs."""


def draw(*shape, low=-2.0, high=2.0, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).uniform(low, high, shape))


def uncovered(folders, cases):
    """The public names of some folders of the library that no case uses."""
    text = " ".join(case.text for case in cases)
    before = {"functions": r"(?<![.\w])", "methods": r"\.", "properties": r"\."}
    return [
        name
        for folder in folders
        for name in library.declarations(folder)
        if not name.startswith("_") and not re.search(before.get(folder, folder + r"\.") + name + r"\b", text)
    ]


def _slope(f, step):
    """The derivative at 0, by a central difference of the fourth order."""
    return (8 * (f(step) - f(-step)) - (f(2 * step) - f(-2 * step))) / (12 * step)


class _Program:
    """A function `run` under construction, with its inputs and what each output should be."""

    def __init__(self):
        self.lines, self.inputs, self.expected = [], [], []

    def given(self, array):
        self.inputs.append(np.asarray(array))
        return f"x{len(self.inputs) - 1}"

    def emit(self, text, label, wanted, tolerance):
        self.lines.append(f"emit y{len(self.expected)} = {text}")
        self.expected.append((label, np.asarray(wanted), tolerance))

    def add(self, case, arrays, order):
        letters, names = ascii_lowercase[: len(arrays)], [self.given(x) for x in arrays]
        label = f"{case.text} of {[(x.dtype.name, x.shape) for x in arrays]}"
        value = np.asarray(case.peer(*arrays))
        self.lines.append(f"f = func({', '.join(letters)}) {{ emit {case.text} }}")
        self.emit(f"f({', '.join(names)})", label, value, 1e-11 if value.dtype == np.float64 else 1e-6)
        if not order or value.dtype != np.float64:
            return
        weights = draw(*value.shape, seed=100)
        weighted = self.given(weights)
        moving = {i: draw(*x.shape, low=-1, high=1, seed=101 + i) for i, x in enumerate(arrays) if x.dtype == float}
        directions = {i: self.given(direction) for i, direction in moving.items()}

        def along(t):
            return np.asarray(case.peer(*(x + t * moving[i] if i in moving else x for i, x in enumerate(arrays))))

        # The inputs move along one random line, so a gradient is checked through its product with that direction.
        moved = [f"{name} + t * {directions[i]}" if i in moving else name for i, name in enumerate(names)]
        self.lines.append(f"line = func(t) {{ emit f({', '.join(moved)}) }}")
        self.lines.append(f"loss = func(t) {{ emit (line(t) * {weighted}).sum() }}")
        self.emit("grad[loss](zero)", f"the gradient of {label}", (_slope(along, STEP) * weights).sum(), 1e-7)
        if order > 1:
            self.emit("jvp[line](zero, 1):tangent", f"jvp of {label}", _slope(along, STEP), 1e-7)
            curvature = _slope(lambda s: _slope(lambda t: along(s + t), 5 * STEP), 5 * STEP)
            self.emit("grad[grad[loss]](zero)", f"the second derivative of {label}", (curvature * weights).sum(), 1e-5)


def check(cases, backend, prelude=""):
    """Assert the type, shape, value and derivatives of every case."""
    program = _Program()
    with np.errstate(all="ignore"):
        for case in cases:
            for entry in case.inputs:
                arrays = tuple(map(np.asarray, entry if isinstance(entry, tuple) else (entry,)))
                program.add(case, arrays, case.order if entry is case.inputs[-1] else min(case.order, 1))
    names = "".join(f", x{i}" for i in range(len(program.inputs)))
    module = tensorlang.compile("\n".join([prelude, f"func run(zero{names}) {{", *program.lines, "}"]), backend=backend)
    results = module.run.named_outputs(np.float64(0), *program.inputs)
    wrong = []
    for result, (label, wanted, tolerance) in zip(results.values(), program.expected, strict=True):
        found = np.asarray(result)
        alike = (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        if alike and wanted.dtype.kind in "biu":
            alike = np.array_equal(found, wanted)
        elif alike:
            alike = np.allclose(found.astype(float), wanted.astype(float), tolerance, tolerance, equal_nan=True)
        if not alike:
            wrong.append(f"{label}\n  gave {found!r}\n  not  {wanted!r}")
    assert not wrong, "\n".join(wrong)
