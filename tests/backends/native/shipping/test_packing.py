"""A context keeps packed copies of weights, and they follow every change that an entry point makes."""

import re

import numpy as np
from backends.native.shipping.machines import build, results

from tensorlang.ir import TensorType
from tensorlang.ir.types import type_of

SIDE, ROWS = 256, 16
MODEL = """
var w float32<256, 256> = data.npy("FOLDER/w.npy")
frozen = data.npy("FOLDER/frozen.npy")
var small int8<67, 67> = 1

func Predict(x float32<16, 256>) { emit x @ w @ frozen }
func Back(x float32<1, 256>) { emit x @ w.transposed() }
func loss(x float32<16, 256>) { emit ((x @ w) ** 2).sum() / 2 }
Learn = train.SGD[loss: loss, rate: 0.002]
func Set(to float32<256, 256>, really bool<>) { if really { w = to } }

func Count(x int8<3, 67>) { emit x @ small.transposed() }
func Raise() { small = small + 1 }
"""


def test_predictions_follow_training_and_assignment(target, tmp_path):
    random = np.random.default_rng(0)
    w, frozen, other = (random.normal(size=(3, SIDE, SIDE)) / 16).astype(np.float32)
    x, bits = random.normal(size=(ROWS, SIDE)).astype(np.float32), np.eye(3, 67, dtype=np.int8)
    np.save(tmp_path / "w.npy", w)
    np.save(tmp_path / "frozen.npy", frozen)
    build(tmp_path, MODEL.replace("FOLDER", tmp_path.as_posix()), target)
    packed = int(re.search(r"([\d,]+) for packed", (tmp_path / "model.h").read_text())[1].replace(",", ""))
    assert packed > 3 * w.nbytes  # `w` in two ways, and `frozen`

    calls, expected = [], []

    def expect(name, inputs, *outputs):
        calls.append((name, inputs, [TensorType(type_of((*inputs, x)[0]).dtype, np.shape(y)) for y in outputs]))
        expected.append(outputs)

    def predict(w):
        for _ in range(2):  # the first packs, and the second does not
            expect("Predict", [x], x @ w @ frozen)
            expect("Back", [x[:1]], x[:1] @ w.T)

    predict(w := w.astype(np.float64))
    for steps in 1, 2:
        for _ in range(steps):
            expect("Learn", [x], ((x @ w) ** 2).sum() / 2)
            w = w - 0.002 * x.T @ (x @ w)
        predict(w)
    for really in False, True:
        expect("Set", [other, np.array(really)])
        predict(other.astype(np.float64) if really else w)
    for level in 1, 2:
        expect("Count", [bits], np.full((3, 67), level))
        expect("Raise", [])

    for (name, *_), found, wanted in zip(calls, results(target, tmp_path, calls), expected, strict=True):
        for a, b in zip(found, wanted, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4, err_msg=name)
