"""A Python module for the programs to import."""

import numpy as np

WIDTH = 3


def pairs(x: "float32<n>") -> "float32<n, 2>":  # noqa: F722
    return np.stack([x, -x], 1)


def total(x) -> np.float64:
    return x.sum()


def say(text, times=1) -> None:
    print(text * int(times))


def positive(x):
    return x[x > 0]


def described(x):
    return {"twice": 2 * x, "title": "digits"}
