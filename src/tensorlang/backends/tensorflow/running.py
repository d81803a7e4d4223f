"""Runs a program in a session. Variables are fed from their storage and written back, so it stays the one truth."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

import numpy as np

from tensorlang.backends import Options
from tensorlang.backends.tensorflow.library import tf, v1
from tensorlang.backends.tensorflow.lowering import Lowering, Target
from tensorlang.backends.tensorflow.operations import Tensor, data_type, identity, ints, op, operation, placeholder
from tensorlang.backends.tensorflow.protos import GraphWriter
from tensorlang.diagnostics import RunError
from tensorlang.ir import CONSTANT, TOKEN, Array, Executable, Program, TensorType, known, walk
from tensorlang.ir.graph import nested
from tensorlang.ir.node import SMALL_CONSTANT
from tensorlang.ir.ops.control import LOOP, WHILE
from tensorlang.ir.ops.effects import HOST_CALL, HostFunction
from tensorlang.ir.types import bfloat16, int16, int32, int64, uint32, uint64

_STAND_INS = {bfloat16: int16, uint32: int32, uint64: int64}
"""`PyFunc` cannot give these types, so their bits travel as others."""


class _Python:
    """The calls that one graph makes into Python. They share one callback, and say which they are."""

    def __init__(self) -> None:
        self._functions: list[tuple[HostFunction, Sequence[TensorType]]] = []
        self._failures: dict[str, BaseException] = {}
        self._token = tf.numpy_function(self._dispatch, [], tf.bool).op.get_attr("token")

    def call(self, function: HostFunction, args: Sequence[Tensor], gives: Sequence[TensorType]) -> list[Tensor]:
        self._functions.append((function, gives))
        carried = [data_type(_STAND_INS.get(type.dtype, type.dtype)) for type in (TOKEN, *gives)]
        made = operation("PyFunc", [ints(len(self._functions) - 1), *args], token=self._token, Tout=carried)
        return [
            op("Bitcast", x, type=data_type(type.dtype)) if type.dtype in _STAND_INS else x
            for x, type in zip(made.outputs, (TOKEN, *gives))
        ]

    def _dispatch(self, number: int, *arrays: Array) -> list[Array]:
        function, gives = self._functions[number]
        try:
            results = function(*(np.array(array, order="C") for array in arrays))
        except BaseException as error:  # TensorFlow keeps only an exception's text
            key = f"<failure {id(error)}>"
            self._failures[key] = error
            raise RuntimeError(key) from None
        views = (np.array(x, order="C").view(_STAND_INS.get(t.dtype, t.dtype).numpy) for x, t in zip(results, gives))
        return [np.array(False), *views]

    def cause(self, message: str) -> BaseException:
        for key in list(self._failures):
            if key in message:
                return self._failures.pop(key)
        return RunError(f"TensorFlow failed: {message}")


def _configuration(options: Options, calls_python: bool) -> Any:
    """Most of TensorFlow's graph optimisers use real-number algebra, which the language does not allow."""
    config = v1.ConfigProto(intra_op_parallelism_threads=options.threads or 0, allow_soft_placement=True)
    if calls_python:
        # On the caller's thread, a callback knows which calls wait for it, and nested ones cannot use up a pool.
        config.inter_op_parallelism_threads = -1
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


class _Runner:
    def __init__(self, program: Program, options: Options) -> None:
        self._program = program
        nodes = walk(program.roots)
        functions = (node.attrs["function"] for node in nested(nodes) if node.op is HOST_CALL)
        self._config = _configuration(options, any(hasattr(function, "runs_python") for function in functions))
        large = [node for node in nodes if node.op is CONSTANT and node.attrs["value"].size > SMALL_CONSTANT]
        self._fixed = [*(variable.storage for variable in program.reads), *(node.attrs["value"] for node in large)]
        self._loops = any(node.op in (LOOP, WHILE) for node in nested(nodes))
        fed = (*program.inputs, *program.reads.values(), *large)
        feeds = [placeholder(data_type(node.dtype), known(node.shape)) for node in fed]
        self._graph = tf.Graph()
        with self._graph.as_default():
            self._python = _Python()
            lower = Lowering(Target(self._python.call), dict(zip(fed, feeds)), dict[str, Tensor]().__getitem__)
            fetches = list(map(identity, lower.all(program.roots)))
            definition = v1.GraphDef()
            writer = GraphWriter(definition, (x.operation for x in (*feeds, *fetches)))
            tf.graph_util.import_graph_def(definition, name="program")
        self._feeds, self._fetches = (
            [self._graph.get_tensor_by_name(f"program/{writer.name_of(x)}") for x in side] for side in (feeds, fetches)
        )
        self._session = v1.Session(graph=self._graph, config=self._config)

    def __call__(self, *args: object) -> tuple[Array, ...] | None:
        inputs = self._program.inputs
        if len(args) != len(inputs) or not all(_is_exactly(arg, node.type) for arg, node in zip(args, inputs)):
            return None
        try:
            results = self._run(dict(zip(self._feeds, (*args, *self._fixed))))
        except tf.errors.OpError as error:
            failure = self._python.cause(error.message)
        else:
            # A result may share its memory with something that was fed.
            copies = [np.array(result, order="C") for result in results]
            count = len(self._program.outputs)
            for variable, value in zip(self._program.writes, copies[count:]):
                variable.assign(value)
            return tuple(copies[:count])
        raise failure

    def _run(self, feeds: dict[Any, object]) -> Any:
        if not self._loops:
            return self._session.run(self._fetches, feeds)
        # Python sees Ctrl-C only on a main thread that is not inside TensorFlow. Closing a session stops its loops.
        with ThreadPoolExecutor(1) as worker:
            try:
                return worker.submit(copy_context().run, self._session.run, self._fetches, feeds).result()
            except KeyboardInterrupt:
                self._session.close()
                self._session = v1.Session(graph=self._graph, config=self._config)
                raise


def _is_exactly(array: object, type: TensorType) -> bool:
    laid_out = isinstance(array, np.ndarray) and array.flags.c_contiguous and array.flags.aligned
    return laid_out and isinstance(array, np.ndarray) and (array.dtype, array.shape) == (type.dtype.numpy, type.shape)


def compile_program(program: Program, options: Options) -> Executable:
    return _Runner(program, options)
