"""TensorFlow itself, imported without the chatter that it writes to standard error."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from tensorlang.host.extras import require


@contextmanager
def silenced() -> Iterator[None]:
    """Discard standard error, also as TensorFlow's C++ sees it, unless the user has chosen its log level."""
    if _USER_WANTS_LOGS:
        yield
        return
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)


_USER_WANTS_LOGS = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3"
with silenced():
    tf = require("tensorflow", "tensorflow", "working with TensorFlow")
v1 = tf.compat.v1
op_registry = import_module("tensorflow.python.framework.op_def_registry")
saved_model_pb2 = import_module("tensorflow.core.protobuf.saved_model_pb2")
variable_pb2 = import_module("tensorflow.core.framework.variable_pb2")
