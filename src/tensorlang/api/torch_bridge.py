"""A Tensorlang function as a PyTorch one, with its gradient. docs/pytorch.md describes it.

The backward pass is a second program, without effects, that starts again from the inputs and from the values that the
variables had. It is applied just as the first is, and so can be differentiated in turn.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlang.api.arguments import as_array
from tensorlang.api.results import rebuilt
from tensorlang.backends import Options, compile_program
from tensorlang.diagnostics import CompileError
from tensorlang.elaborate.callbacks import require_free
from tensorlang.elaborate.values import Value, single
from tensorlang.ir import Array, Executable, Program, Variable, param, substitute, walk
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
        # `torch.compile` cannot look inside, and compiles the code around a call. Disabling it at once would import it.
        return (torch.compiler.disable(run) if torch.compiler.is_compiling() else run)(*args, **keywords)

    def run(*args: Any, **keywords: Any) -> Any:
        if torch.jit.is_tracing():
            hint = "export the Tensorlang function with `build --target onnx`"
            raise CompileError("PyTorch cannot trace this call: it would keep the results as constants", hint=hint)
        sources: dict[int, Any] = {}
        args, keywords = tuple(_as_arrays(x, sources) for x in args), _as_arrays(keywords, sources)
        arrays: list[Array] = []
        if (key := (*function._forms(args, keywords, arrays), *keywords)) not in compiled:
            program, result = function.program(*args, **keywords)
            arrays.clear()  # an input that has turned out to decide a shape is now part of the key
            key = *function._forms(args, keywords, arrays), *keywords
            in_turn = runtime.session.cx.takes_turns(program)
            turn = (lambda: runtime.environment.updating) if in_turn else nullcontext  # a callback has its own lock
            compiled[key] = _Pass(program, function.options, turn), single(result)
        forward, result = compiled[key]
        require_free(forward.program.reads, forward.program.writes)
        tensors = [sources[id(array)] if id(array) in sources else _tensor(array.copy()) for array in arrays]
        return rebuilt(result, iter(forward.apply(tensors, arrays)), "to_torch")

    return call


class _Pass:
    """A program, and the backward passes that have been asked of it."""

    def __init__(self, program: Program, options: Options, turn: Callable[[], AbstractContextManager[Any]]) -> None:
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
        with self.turn():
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
            self._backward[wanted, given] = _Pass(program, self._options, nullcontext)
        return self._backward[wanted, given]


class _Apply(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, step: _Pass, arrays: Sequence[Array], *tensors: Any) -> tuple[Any, ...]:
        with step.turn():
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
    if isinstance(value, Mapping | torch.nn.ParameterDict):
        return {key: _as_arrays(entry, sources) for key, entry in value.items()}
    if not isinstance(value := _stacked(value), torch.Tensor):
        return value
    if torch._C._functorch.is_functorch_wrapped_tensor(value):
        hint = "use `torch.autograd`, or apply `grad`, `jvp` or `vmap` in Tensorlang"
        raise CompileError("`torch.func` cannot transform a Tensorlang function", hint=hint)
    if torch.autograd.forward_ad.unpack_dual(value).tangent is not None:
        raise CompileError("an input has a tangent, and `to_torch` has no forward mode", hint="use `jvp` in Tensorlang")
    array = _array(value)
    sources[id(array)] = value
    return array


def _stacked(value: Any) -> Any:
    """Lists with tensors in them are joined by PyTorch, or the entries would lose their gradients."""
    if not isinstance(value, list | tuple | torch.nn.ParameterList):
        return value
    entries = list(map(_stacked, value))
    if not any(isinstance(entry, torch.Tensor) for entry in entries):
        return value
    try:
        return torch.stack(list(map(torch.as_tensor, entries)))
    except (RuntimeError, TypeError, ValueError) as error:
        hint = "a list is one tensor, so pass tensors of different shapes in a dictionary"
        raise CompileError(f"an input cannot be a tensor: {error}", hint=hint) from None
