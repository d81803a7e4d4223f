"""The `onnx` package, imported in one place."""

from importlib import import_module

from tensorlang.host.extras import require

onnx = require("onnx", "onnx", "reading an ONNX model")
DecodeError = import_module("google.protobuf.message").DecodeError
