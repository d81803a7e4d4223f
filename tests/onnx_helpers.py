"""Writes small ONNX models from text, and compares what they give here with what ONNX Runtime gives."""

import numpy as np
import onnx
import onnxruntime
import pytest

import tensorlang

onnxruntime.set_default_logger_severity(3)
_unreachable = []  # the client retries for half a minute, so one failure to connect stands for the rest


def model(text, opset=18, **stored):
    """`text` is a graph in ONNX's own syntax, without its name. Any functions follow it."""
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]> graph {text}')
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in stored.items())
    return proto


def saved(folder, proto, name="model.onnx"):
    path = folder / name
    path.write_bytes(proto.SerializeToString())
    return path


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def peer(path, *arrays):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {value.name: array for value, array in zip(session.get_inputs(), arrays, strict=True)})


def assert_agrees(main, path, *arrays, tolerance=1e-5):
    for got, expected in zip(main.named_outputs(*arrays).values(), peer(path, *arrays), strict=True):
        np.testing.assert_allclose(np.asarray(got), expected, tolerance, tolerance, strict=True)


def refusal(path):
    with pytest.raises(tensorlang.CompileError) as caught:
        tensorlang.load(path)
    return str(caught.value)


def hub_file(name, file):
    """The path of a published file. Skips the test if it cannot be had."""
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.hf_hub_download(name, file, local_files_only=bool(_unreachable))
    except OSError as error:
        if isinstance(error, hub.errors.LocalEntryNotFoundError):
            _unreachable.append(error)
        pytest.skip(f"cannot download {file} of {name}: {(_unreachable or [error])[0]}")
