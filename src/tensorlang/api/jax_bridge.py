"""A Tensorlang function as a JAX one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorlang.api.arguments import as_array, is_typed
from tensorlang.api.results import rebuilt
from tensorlang.backends.xla.embedding import Embedded
from tensorlang.backends.xla.library import Tensor, jax, jnp
from tensorlang.diagnostics import CompileError
from tensorlang.elaborate.callbacks import require_free
from tensorlang.elaborate.values import Value, single
from tensorlang.ir import DTYPES, Program, TensorType, Variable, walk
from tensorlang.ir.graph import nested
from tensorlang.ir.ops.effects import HOST_CALL

if TYPE_CHECKING:
    from tensorlang.api.functions import Function


class _Compiled(NamedTuple):
    embedded: Embedded
    variables: list[Variable]
    result: Value


def to_jax(function: Function) -> Callable[..., Any]:
    """Inputs are arrays, or dictionaries of them for bundles. Variables are read at each call, or when JAX traces."""
    compiled: dict[Hashable, _Compiled] = {}

    def call(*args: Any, **keywords: Any) -> Any:
        tensors: list[Tensor] = []
        forms = [_form(function, *item, tensors) for item in enumerate(args)], _form(function, "", keywords, tensors)
        if (key := repr(forms)) not in compiled:
            program, result = function.program(*forms[0], **forms[1])
            compiled[key] = _Compiled(Embedded(_pure(program), function.options.precision), list(program.reads), result)
        embedded, variables, result = compiled[key]
        require_free(reads=variables)
        outputs = embedded.function(*tensors, *(variable.storage.copy() for variable in variables))
        return rebuilt(single(result), iter(outputs), "to_jax")

    return call


def _form(function: Function, key: int | str, value: Any, tensors: list[Tensor]) -> Any:
    """An argument with a type in place of each tensor, which is added to `tensors`."""
    if isinstance(value, Mapping):
        return {name: _form(function, name, entry, tensors) for name, entry in value.items()}
    if isinstance(value, str | np.dtype | type):
        return value
    if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value)):
        x = jnp.asarray(value)
    elif isinstance(value, int | float | list | tuple) and not is_typed(value):
        return function._form(key, value, tensors)  # which gives it the type that the input declares
    else:
        x = jnp.asarray(as_array(value, "an input"))
    if x.dtype.name not in DTYPES:
        raise CompileError(f"an input has the element type {x.dtype}, which Tensorlang lacks")
    tensors.append(x)
    return TensorType(DTYPES[x.dtype.name], x.shape)


def _pure(program: Program) -> Program:
    """The program with its variables as further inputs, if JAX can take it."""
    for variable, value in program.writes.items():
        hint = "JAX's functions are pure: pass values in and emit them, and make random draws outside"
        raise CompileError(f"`to_jax` cannot take a function that updates `{variable.name}`", value.origin, hint)
    for node in nested(walk(program.roots)):
        if node.op is HOST_CALL:
            raise CompileError("`to_jax` cannot take a function that prints or calls Python", node.origin)
    inputs = (*program.inputs, *program.reads.values())
    for node in (*inputs, *program.outputs):
        if jax.dtypes.canonicalize_dtype(node.dtype.numpy) != node.dtype.numpy:
            hint = 'convert it, or call `jax.config.update("jax_enable_x64", True)`'
            raise CompileError(
                f"JAX would truncate an input, an output or a variable of {node.type}", node.origin, hint
            )
    return Program(inputs, program.outputs, {}, {}, program.effects)
