"""Times imported ONNX models beside ONNX Runtime: python benchmarks/models.py [--threads N] [CASE...]

Each contender runs in a process of its own, with the same number of threads. Tensorlang starts with an empty cache.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tables import publish, table

CASES = ["minilm:16", "minilm:128", "resnet18:1", "resnet18:16"]
"""A model, and its number of tokens or of images."""


def model_file(name, folder):
    if name == "minilm":
        from huggingface_hub import hf_hub_download

        return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    from resnet18 import resnet18

    path = Path(folder, "resnet18.onnx")
    if not path.exists():
        path.write_bytes(resnet18().SerializeToString())
    return str(path)


def inputs(case):
    name, _, count = case.partition(":")
    draw = np.random.default_rng(0)
    if name == "minilm":
        ids = draw.integers(1000, 30000, (1, int(count)))
        return dict(input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=np.zeros_like(ids))
    return dict(images=draw.standard_normal((int(count), 3, 224, 224), np.float32))


def ours(path, given, threads):
    import tensorlang

    main, arrays = tensorlang.load(path, threads=threads).Main, list(given.values())
    return lambda: main(*arrays)


def theirs(path, given, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, given)[0]


def child(contender, case, path, threads, launched, out):
    step = {"ours": ours, "theirs": theirs}[contender](path, inputs(case), int(threads))
    first = np.array(step())
    start = time.time() - float(launched)
    from measure import seconds_a_call

    Path(out).write_bytes(pickle.dumps((seconds_a_call(step), start, first)))


def measure(contender, case, path, threads):
    """Seconds a call, seconds from the start of the process to its first result, and that result."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "result")
        command = [sys.executable, __file__, "--child", contender, case, path, str(threads), str(time.time()), out]
        subprocess.run(command, env=dict(os.environ, TENSORLANG_CACHE=folder), check=True)
        return pickle.loads(out.read_bytes())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="CASE", help=f"such as {', '.join(CASES)}")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for case in options.cases:
            path = model_file(case.partition(":")[0], folder)
            step, start, result = measure("ours", case, path, options.threads)
            peer_step, peer_start, expected = measure("theirs", case, path, options.threads)
            np.testing.assert_allclose(result, expected, rtol=0, atol=1e-4)
            speeds = f"{step * 1e3:.2f}", f"{peer_step * 1e3:.2f}", f"{peer_step / step:.2f}x"
            rows.append([case, *speeds, f"{start:.2f}", f"{peer_start:.2f}"])
    print(
        text := table(["model", "ms a call", "ONNX Runtime's", "speed-up", "first result, s", "ONNX Runtime's"], rows)
    )
    if not sys.argv[1:]:
        publish("onnx.md", "models", text)


if __name__ == "__main__":
    child(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main()
