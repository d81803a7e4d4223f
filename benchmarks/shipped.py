"""Times a built library at batch 1 beside `run`, LiteRT and ONNX Runtime: python benchmarks/shipped.py

All four are called from Python. Each peer converts its own model, and gets the better of one thread and all.
With no options, it rewrites the table in docs/deployment.md.
"""

import argparse
import ctypes
import io
import os
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import contenders
import numpy as np
import workloads
from tables import publish, table

import tensorlang
from tensorlang.api.export import export

THREADS = sorted({1, len(os.sched_getaffinity(0))})

PERCEPTRON = "nn.relu(x @ w1 + b1)\nnn.relu(^ @ w2 + b2)\nemit nn.softmax(^ @ w3 + b3)"
LENET = """
nn.conv2d(x, k1) + c1 -> nn.relu -> nn.maxPool
nn.conv2d(^, k2) + c2 -> nn.relu -> nn.maxPool -> nn.flatten
nn.relu(^ @ w1 + b1)
emit nn.softmax(^ @ w2 + b2)
"""


def lenet():
    def model(o, p, x):
        x = o.pool(o.relu(o.conv(x, p["k1"], p["c1"])))
        x = o.reshape(o.pool(o.relu(o.conv(x, p["k2"], p["c2"]))), (1, -1))
        return o.softmax(o.relu(x @ p["w1"] + p["b1"]) @ p["w2"] + p["b2"])

    work = workloads.lenet(B=1)
    return replace(work, model=model, inputs=work.inputs[:1], trains=False)


def compiled(name, body, work):
    def declared(name, array):
        return f"{name} float32<{', '.join(map(str, array.shape))}>"

    lines = [f"var {declared(*weight)} = 0" for weight in work.weights.items()]
    module = tensorlang.compile(
        "\n".join([*lines, f"func Predict({declared('x', *work.inputs)}) {{", body, "}"]), path=name
    )
    for key, array in work.weights.items():
        module.variables[key] = array
    return module


def library(file, name, x):
    loaded, result = ctypes.CDLL(str(file)), np.empty((1, 10), np.float32)
    (create := loaded[f"{name}_create"]).restype = ctypes.c_void_p
    call = partial(loaded[f"{name}_Predict"], *map(ctypes.c_void_p, (create(), x.ctypes.data, result.ctypes.data)))
    return lambda: call() or result


def litert(work):
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    (x,), function = work.inputs, contenders.tensorflow("", work).step.func
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function(tf.constant(x))])
    model = converter.convert()
    for threads in THREADS:
        interpreter = Interpreter(model_content=model, num_threads=threads)
        interpreter.allocate_tensors()
        # Its input stays in place and its output is not read, so only the model is timed.
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
        interpreter.invoke()
        yield interpreter.invoke, interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def onnxruntime(work):
    import onnxruntime
    import torch

    model, _, inputs = contenders.torch_model(work, trains=False)
    net, file = type("Net", (torch.nn.Module,), {"forward": lambda self, x: model(x)})(), io.BytesIO()
    torch.onnx.export(net, tuple(inputs), file, input_names=["x"], opset_version=20, dynamo=False)
    for threads in THREADS:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        call = partial(onnxruntime.InferenceSession(file.getvalue(), options).run, None, {"x": work.inputs[0]})
        yield call, call()[0]


def microseconds(call, seconds):
    """The median of seven samples, after a pause in which another contender's threads stop spinning."""
    time.sleep(seconds)
    samples = []
    for _ in range(7):
        calls, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            for _ in range(20):
                call()
            calls += 20
        samples.append(1e6 * elapsed / calls)
    return statistics.median(samples)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.2, help="of each sample")
    seconds = parser.parse_args().seconds
    rows = []
    for name, body, work in ("perceptron", PERCEPTRON, workloads.infer()), ("lenet", LENET, lenet()):
        module, (x,) = compiled(name, body, work), work.inputs
        with tempfile.TemporaryDirectory() as folder:
            export(module, "native", folder)
            file = Path(folder, f"lib{name}.so")
            beyond = file.stat().st_size - sum(weight.nbytes for weight in work.weights.values())
            ours = [[(call, call())] for call in (library(file, name, x), partial(module.Predict, x))]
        times = []
        for ways in *ours, list(litert(work)), list(onnxruntime(work)):
            for _, result in ways:
                np.testing.assert_allclose(result, module.Predict(x), atol=1e-5)
            times.append(min(microseconds(call, seconds) for call, _ in ways))
        others = (f"{other:.1f} ({other / times[0]:.2f}x)" for other in times[1:])
        rows.append([name, f"{beyond / 1000:.0f}", f"{times[0]:.1f}", *others])
    columns = ["model", "KB beyond the weights", "library, µs", "`run`, µs", "LiteRT, µs", "ONNX Runtime, µs"]
    print(text := table(columns, rows))
    if len(sys.argv) == 1:
        publish("deployment.md", "shipped", text)


if __name__ == "__main__":
    main()
