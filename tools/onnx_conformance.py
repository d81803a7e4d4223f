"""Runs the ONNX package's own node tests: python tools/onnx_conformance.py [--backend NAME] [--verbose] [PATTERN]

Prints how many pass, how many are refused and why, and each that gives a wrong value or crashes. The status is 1 if
there are any of those.
"""

import argparse
import re
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import tensorlang
from tensorlang.interop.onnx.tensors import CODES

NOISY = {"test_dft_inverse": 3e-7, "test_dft_inverse_opset19": 3e-7}
"""Absolute tolerances for tests that expect 1.9e-7, the rounding error of a float32 FFT, where the answer is 0."""


class Outcome(NamedTuple):
    kind: str
    """One of "passed", "refused", "wrong" and "crashed"."""
    detail: str = ""


def node_tests() -> list:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # making the expected values overflows on purpose
        return sorted(load_model_tests(kind="node"), key=lambda test: test.name)


def in_scope(test) -> bool:
    """Whether all inputs and outputs are tensors of Tensorlang's element types."""
    values = [*test.model.graph.input, *test.model.graph.output]
    return all(value.type.tensor_type.elem_type in CODES.values() for value in values)


def _array(value) -> np.ndarray:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def _difference(got: np.ndarray, expected: np.ndarray, test) -> str:
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"{got.dtype}{got.shape} is not {expected.dtype}{expected.shape}"
    if got.dtype.kind in "biu":
        close = got == expected
    else:
        # ONNX's own runner allows bfloat16 two units in the last place.
        rtol = max(test.rtol, 2**-6) if got.dtype.name == "bfloat16" else test.rtol
        atol = NOISY.get(test.name, test.atol)
        close = np.isclose(got.astype(float), expected.astype(float), rtol, atol, equal_nan=True)
    return "" if close.all() else f"{got[~close][:4]} is not {expected[~close][:4]} ({(~close).sum()} of {close.size})"


def run(test, folder: Path, backend: str) -> Outcome:
    path = folder / "model.onnx"
    path.write_bytes(test.model.SerializeToString())
    try:
        main = tensorlang.load(path, backend=backend).Main
        for inputs, outputs in test.data_sets:
            results = main.named_outputs(*map(_array, inputs)).values()
            for got, expected in zip(results, outputs, strict=True):
                if difference := _difference(np.asarray(got), _array(expected), test):
                    return Outcome("wrong", difference)
    except tensorlang.Error as error:
        return Outcome("refused", error.message.replace(str(path), "the model"))
    except Exception as error:
        return Outcome("crashed", repr(error))
    return Outcome("passed")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the tests whose names match")
    parser.add_argument("--backend", default="native")
    parser.add_argument("--verbose", action="store_true", help="name each test that is refused")
    options = parser.parse_args()
    counts, reasons = {True: Counter(), False: Counter()}, Counter()
    with tempfile.TemporaryDirectory() as folder:
        for test in node_tests():
            if re.search(options.pattern, test.name):
                kind, detail = run(test, Path(folder), options.backend)
                counts[in_scope(test)][kind] += 1
                is_gap = kind == "refused" and in_scope(test)
                reasons[detail] += is_gap
                if kind in ("wrong", "crashed") or (is_gap and options.verbose):
                    print(f"{test.name} {kind}: {detail}", flush=True)
    print(f"onnx {onnx.__version__}, {options.backend} back end")
    for scope, title in ((True, "tensors of our element types"), (False, "other types")):
        shown = ", ".join(f"{count} {kind}" for kind, count in counts[scope].most_common())
        print(f"{counts[scope].total()} tests with {title}: {shown}")
    for reason, count in (+reasons).most_common():
        print(f"{count:5} {reason}")
    return int(any(count["wrong"] or count["crashed"] for count in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
