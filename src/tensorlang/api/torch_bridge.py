"""A Tensorlang function as a PyTorch one, with its gradient. docs/pytorch.md describes it.

The backward pass is a second program, without effects, that starts again from the inputs and from the values that the
variables had. It is applied just as the first is, and so can be differentiated in turn.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlang.api.arguments import as_array
from tensorlang.backends import Options, compile_program
from tensorlang.diagnostics import CompileError
from tensorlang.elaborate.values import Bundle, Value, describe, single, unwrapped
from tensorlang.ir import Array, Executable, Node, Program, Variable, param, substitute, walk
from tensorlang.ir.ops.effects import HOST_CALL, start
from tensorlang.ir.types import bfloat16
from tensorlang.transforms import vjp
from tensorlang.transforms.flow import callee
from tensorlang.transforms.preparation import surviving

if TYPE_CHECKING:
    from tensorlang.api.functions import Function

try:
    torch: Any = import_module("torch")
except ImportError as error:
    raise CompileError(f"`to_torch` needs PyTorch ({error})", hint="run: pip install torch") from error


def to_torch(function: Function) -> Callable[..., Any]:
    """Inputs are tensors, or dictionaries of them for bundles. Several outputs come as a dictionary."""
    compiled: dict[Hashable, tuple[_Pass, Value]] = {}
    runtime = function._runtime

    def call(*args: Any, **keywords: Any) -> Any:
        sources: dict[int, Any] = {}
        args, keywords = tuple(_as_arrays(x, sources) for x in args), _as_arrays(keywords, sources)
        arrays: list[Array] = []
        if (key := (*function._forms(args, keywords, arrays), *keywords)) not in compiled:
            program, result = function.program(*args, **keywords)
            turn = runtime.environment.updating if runtime.session.cx.takes_turns(program) else nullcontext()
            compiled[key] = _Pass(program, function.options, turn), single(result)
        forward, result = compiled[key]
        tensors = [sources[id(array)] if id(array) in sources else _tensor(array.copy()) for array in arrays]
        return _rebuilt(result, iter(forward.apply(tensors, arrays)))

    return call


class _Pass:
    """A program, and the backward passes that have been asked of it."""

    def __init__(self, program: Program, options: Options, turn: AbstractContextManager[Any]) -> None:
        self.program, self._options, self.turn = program, options, turn
        self._backward: dict[Hashable, _Pass] = {}

    @cached_property
    def run(self) -> Executable:
        return compile_program(self.program, self._options)

    @cached_property
    def variables(self) -> list[Variable]:
        """Those that the outputs depend on, the random stream among them."""
        needed = set(walk(self.program.outputs))
        return [variable for variable, node in self.program.reads.items() if node in needed]

    def apply(self, tensors: Sequence[Any], arrays: Sequence[Array]) -> Sequence[Any]:
        """`arrays` are the tensors' data."""
        if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
            return tuple(_Apply.apply(self, arrays, *tensors))
        with self.turn:
            return self.outputs(arrays)

    def outputs(self, arrays: Sequence[Array]) -> tuple[Any, ...]:
        outputs = self.run(*arrays)
        assert outputs is not None
        return tuple(map(_tensor, outputs))

    def backward(self, wanted: tuple[bool, ...], given: tuple[bool, ...]) -> _Pass:
        """From the inputs, the variables and the `given` outputs' gradients, to the `wanted` inputs' gradients."""
        if (wanted, given) not in self._backward:
            inputs, reads = self.program.inputs, self.program.reads
            saved = {reads[variable]: param(variable.type) for variable in self.variables}
            outputs = substitute([y for y, has in zip(self.program.outputs, given) if has], saved)
            seeds = [param(y.type) for y in outputs]
            _, grads = vjp(outputs, {x: x for x, is_wanted in zip(inputs, wanted) if is_wanted}, seeds)
            if call := surviving(HOST_CALL, grads, 0):
                message = f"the gradient needs the result of {callee(call)}, which `to_torch` will not call twice"
                raise CompileError(message, call.origin, "call it in Python, and pass its result in as an input")
            program = Program((*inputs, *saved.values(), *seeds), tuple(grads), {}, {}, start())
            self._backward[wanted, given] = _Pass(program, self._options, nullcontext())
        return self._backward[wanted, given]


class _Apply(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, step: _Pass, arrays: Sequence[Array], *tensors: Any) -> tuple[Any, ...]:
        with step.turn:
            values = [_tensor(variable.storage.copy()) for variable in step.variables]
            outputs = step.outputs(arrays)
        context.step = step
        context.save_for_backward(*tensors, *values)
        context.set_materialize_grads(False)
        context.mark_non_differentiable(*(y for y in outputs if not y.is_floating_point()))
        return outputs

    @staticmethod
    def backward(context: Any, *seeds: Any) -> tuple[Any, ...]:
        wanted, given = tuple(context.needs_input_grad[2:]), tuple(seed is not None for seed in seeds)
        tensors = [*context.saved_tensors, *(seed for seed in seeds if seed is not None)]
        grads = iter(context.step.backward(wanted, given).apply(tensors, list(map(_array, tensors))))
        return None, None, *(next(grads) if is_wanted else None for is_wanted in wanted)


def _array(tensor: Any) -> Array:
    """The same memory, if it is contiguous."""
    return as_array(tensor.detach().resolve_neg(), "an input")


def _tensor(array: Array) -> Any:
    if array.dtype.name == bfloat16.name:  # which PyTorch does not take from NumPy
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _as_arrays(value: Any, sources: dict[int, Any]) -> Any:
    """An argument with an array for each tensor. `sources` leads back from the arrays' identities."""
    if isinstance(value, Mapping):
        return {key: _as_arrays(entry, sources) for key, entry in value.items()}
    if isinstance(value, list | tuple) and any(isinstance(entry, torch.Tensor) for entry in value):
        value = torch.stack([torch.as_tensor(entry) for entry in value])  # or the entries would lose their gradients
    if not isinstance(value, torch.Tensor):
        return value
    array = _array(value)
    sources[id(array)] = value
    return array


def _rebuilt(value: Value, tensors: Iterator[Any]) -> Any:
    """A result as dictionaries and lists, with the next of `tensors` for each of its nodes."""
    value = unwrapped(value)
    if isinstance(value, Bundle):
        return {str(key): _rebuilt(entry, tensors) for key, entry in value.entries.items()}
    if isinstance(value, tuple):
        return [_rebuilt(single(entry), tensors) for entry in value]
    if not isinstance(value, Node):
        raise CompileError(f"`to_torch` cannot give {describe(value)} to PyTorch")
    return next(tensors)
