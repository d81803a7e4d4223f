"""The `onnx` package, imported in one place."""

from importlib import import_module

from tensorlang.host.extras import require

onnx = require("onnx", "onnx", "reading an ONNX model")
DecodeError = import_module("google.protobuf.message").DecodeError
MALFORMED = (
    ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError,
    onnx.checker.ValidationError, onnx.defs.SchemaError, onnx.shape_inference.InferenceError,
)  # fmt: skip
"""What Python and the `onnx` package raise on a graph that breaks ONNX's rules."""
