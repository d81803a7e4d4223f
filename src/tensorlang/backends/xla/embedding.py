"""A graph as a function inside someone else's JAX program, with Tensorlang's own derivatives.

To JAX it is one primitive. So its insides may use 64-bit types when the host program has not turned them on.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from tensorlang import transforms
from tensorlang.backends.xla.host import to_words, unpacked
from tensorlang.backends.xla.library import Tensor, jax, jnp, lax
from tensorlang.backends.xla.lowering import Lowering, Target
from tensorlang.backends.xla.status import Checks
from tensorlang.diagnostics import RunError
from tensorlang.ir import Node, Program, known, param, substitute, walk
from tensorlang.ir.graph import nested
from tensorlang.ir.ops.effects import start

_CALL: Any = Primitive("tensorlang")
"""Gives a program's outputs, its status code, and the details of a failure as words."""
_CALL.multiple_results = True


class Embedded:
    """Takes a tensor for each input of a program that has no variables and calls no Python, and gives a list."""

    def __init__(self, program: Program, precision: str) -> None:
        self._program, self._precision = program, precision
        self._prepared = transforms.prepare(program)
        self._checks = Checks(nested(walk(self._prepared.roots)))
        self._backward = cache(self._transposed)
        self._jitted = jax.jit(partial(_CALL.bind, embedded=self))

    def __repr__(self) -> str:
        return "..."

    def lowered(self, lanes: Sequence[tuple[int | None, ...]], *args: Tensor) -> list[Tensor]:
        """`lanes` has the operands' mapped axes for each `jax.vmap` around the call, outermost first."""
        if lanes:
            return jax.vmap(partial(self.lowered, lanes[1:]), lanes[0])(*args)  # type: ignore[no-any-return]
        target = Target(self._checks, precision=self._precision)
        # What came from a Python number is weakly typed, and would widen to 64 bits here.
        values = {x: lax.convert_element_type(arg, x.dtype.numpy) for x, arg in zip(self._prepared.inputs, args)}
        lower = Lowering(target, self._checks.start(), values)
        *outputs, _ = lower.all(self._prepared.roots)
        code, details = lower.status
        outputs = [jnp.where(code == 0, x, np.nan if _is_float(x) else x.dtype.type(0)) for x in outputs]
        return [*outputs, code, *map(to_words, details)]

    def _error(self, code: Any, *words: Any) -> RunError:
        details = [unpacked(x, known(type.shape), type.dtype.numpy) for x, type in zip(words, self._checks.types)]
        return self._checks.error(int(code), details)

    def _report(self, code: Any, *words: Any) -> None:
        if code:
            print(self._error(code, *words), file=sys.stderr)

    def _run(self, *args: Tensor) -> list[Tensor]:
        results, count = self._jitted(*args), len(self._program.outputs)
        code = results[count]
        if self._checks.nodes and isinstance(code, jax.core.Tracer):  # compiled code cannot raise
            lax.cond(code != 0, partial(jax.debug.callback, self._report), lambda *_: None, *results[count:])
        elif self._checks.nodes and code:
            raise self._error(*results[count:])
        return list(results[:count])

    def _transposed(self, wanted: tuple[int, ...], given: tuple[int, ...]) -> Embedded:
        """From the inputs and the cotangents of the outputs `given`, the gradients by the inputs `wanted`."""
        inputs, outputs = self._program.inputs, [self._program.outputs[i] for i in given]
        seeds: list[Node] = [param(x.type) for x in outputs]
        bindings = {param(inputs[i].type): inputs[i] for i in wanted}
        roots = substitute(outputs, {x: fresh for fresh, x in bindings.items()})
        grads = transforms.vjp(roots, bindings, seeds)[1]
        return Embedded(Program((*inputs, *seeds), tuple(grads), {}, {}, start()), self._precision)

    @cached_property
    def function(self) -> Any:
        def forward(*primals: Any) -> tuple[Any, Any]:
            args = [x.value for x in primals]
            wanted = [i for i, x in enumerate(primals) if x.perturbed and _is_float(x.value)]
            return function(*args), (args, dict.fromkeys(wanted))  # as keys, which JAX does not make into arrays

        def backward(kept: Any, cotangents: Sequence[Tensor]) -> tuple[Tensor, ...]:
            args, wanted = kept
            zero = jax.custom_derivatives.SymbolicZero
            given = {i: g for i, g in enumerate(cotangents) if not isinstance(g, zero) and _is_float(g)}
            grads = self._backward(tuple(wanted), tuple(given)).function(*args, *given.values())
            return tuple(map(dict(zip(wanted, grads)).get, range(len(args))))

        function = jax.custom_vjp(lambda *args: self._run(*args))
        function.defvjp(forward, backward, symbolic_zeros=True)
        return function


def _is_float(x: Tensor) -> bool:
    return bool(jnp.issubdtype(x.dtype, np.floating))


def _types(*args: Any, embedded: Embedded, lanes: Any = ()) -> list[Any]:
    forms = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in args]
    with jax.enable_x64(True):
        results = jax.eval_shape(partial(embedded.lowered, lanes), *forms)
    return [jax.core.ShapedArray(x.shape, x.dtype) for x in results]


def _lower(context: Any, *args: Any, embedded: Embedded, lanes: Any = ()) -> Any:
    with jax.enable_x64(True):
        return mlir.lower_fun(partial(embedded.lowered, lanes), multiple_results=True)(context, *args)


def _evaluate(*args: Any, embedded: Embedded, lanes: Any = ()) -> list[Tensor]:
    """For `jax.disable_jit` and `jax.debug_nans`."""
    with jax.enable_x64(True):
        return embedded.lowered(lanes, *args)


def _batch(args: Any, axes: Any, embedded: Embedded, lanes: Any = ()) -> tuple[Any, list[int]]:
    results = _CALL.bind(*args, embedded=embedded, lanes=(tuple(axes), *lanes))
    return results, [0] * len(results)


_CALL.def_impl(_evaluate)
_CALL.def_abstract_eval(_types)
mlir.register_lowering(_CALL, _lower)
batching.primitive_batchers[_CALL] = _batch
