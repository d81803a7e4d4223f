"""A Tensorlang function as a Python callable, compiled once for each set of input types."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from types import BuiltinFunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tensorlang.api.arguments import as_array
from tensorlang.api.containers import TensorList, TensorMap
from tensorlang.api.environment import Busy, Environment
from tensorlang.api.recalling import Recall
from tensorlang.api.tensor import ARRAY_OFFSET, CLASSES, Tensor, wrap
from tensorlang.backends import Options, compile_program
from tensorlang.diagnostics import CompileError
from tensorlang.elaborate import values
from tensorlang.elaborate.callbacks import RUNNING, require_free
from tensorlang.elaborate.python_calls import from_python
from tensorlang.elaborate.tracing import declared_dtype
from tensorlang.elaborate.values import Bundle, Value, single
from tensorlang.host.failures import HandingOver, hand_over
from tensorlang.ir import Array, DType, Executable, Node, Program, TensorType, Variable, param
from tensorlang.ir.types import float32, type_of

if TYPE_CHECKING:
    from tensorlang.api.modules import Runtime


class _Compiled(NamedTuple):
    run: Executable
    result: Value
    """The form of the result, with a node for each output."""
    is_one_tensor: bool
    uses: tuple[Collection[Variable], Collection[Variable]] = ((), ())
    """The variables that it reads, and those that it writes."""
    shortcut: Callable[..., Any] | None = None
    """What takes the calls while this is the last program used."""


_NOTHING_YET = _Compiled(lambda *_: None, None, False)


class _AnyArguments:
    """The signature of a `Function`, which `inspect` cannot find from a `__call__` that is a slot."""

    def __get__(self, function: Function | None, _owner: type) -> inspect.Signature | None:
        return None if function is None else inspect.signature(function._call)


class Function:
    """A function or macro of a loaded program. One output comes back as itself, several as a `TensorMap`."""

    __slots__ = ("__call__", "_compiled", "_function", "_last", "_recall", "_runtime")
    __call__: Callable[..., Any]
    __signature__ = _AnyArguments()

    def __init__(self, runtime: Runtime, function: values.Function) -> None:
        self._runtime = runtime
        self._function = function
        self._compiled: dict[Hashable, _Compiled] = {}
        self._last, self._recall = _NOTHING_YET, Recall[_Compiled]()
        self.__call__ = self._call

    def _call(self, /, *args: Any, **keywords: Any) -> Any:
        run, result, is_one_tensor, _, _ = self._last
        try:
            if keywords or RUNNING or (outputs := run(*args)) is None:
                (_, result, is_one_tensor, _, _), outputs = self._find_and_run(args, keywords)
        except BaseException as error:
            hand_over(error)
            raise
        return wrap(outputs[0]) if is_one_tensor else exported(self._runtime, result, iter(outputs))

    def _find_and_run(self, args: Sequence[Any], keywords: dict[str, Any]) -> tuple[_Compiled, tuple[Array, ...]]:
        if not RUNNING and (found := self._recall.find(args, keywords)):
            compiled, arrays = found
            if (outputs := compiled.run(*arrays)) is not None:
                if compiled is not self._last and not keywords:
                    self._expect(compiled)
                return compiled, outputs
        return self._convert_and_run(args, keywords)

    def _expect(self, compiled: _Compiled) -> None:
        """Let this program try the next call first."""
        self._last, self.__call__ = compiled, compiled.shortcut or self._call

    def _forms(self, args: Sequence[Any], keywords: dict[str, Any], arrays: list[Array]) -> list[Hashable]:
        forms = [self._form(position, value, arrays) for position, value in enumerate(args)]
        return forms + [self._form(name, value, arrays) for name, value in keywords.items()]

    def _specialise(self, forms: list[Hashable], keywords: Collection[str]) -> tuple[Program, Value]:
        inputs, count = list(map(_parameters, forms)), len(forms) - len(keywords)
        call = self._function, inputs[:count], dict(zip(keywords, inputs[count:]))
        try:
            return self._runtime.session.specialise(*call)
        except Busy:
            with self._runtime.environment.updating:
                return self._runtime.session.specialise(*call)

    def _compile(self, program: Program, result: Value) -> _Compiled:
        runtime, is_one_tensor = self._runtime, isinstance(single(result), Node)
        run = compile_program(program, runtime.options)
        is_native = isinstance(run, BuiltinFunctionType)
        if runtime.session.cx.takes_turns(program):
            run = _one_at_a_time(run, runtime.environment)
        compiled = _Compiled(run, result, is_one_tensor, (tuple(program.reads), tuple(program.writes)))
        if not is_native:
            return compiled
        from tensorlang.backends.native.runtime.shortcut import Route, shortcut

        kind = CLASSES[program.outputs[0].dtype.numpy] if is_one_tensor else None
        route = Route(run, self._call, RUNNING, Tensor, ARRAY_OFFSET, kind, _finisher(runtime, result), hand_over)
        return compiled._replace(shortcut=shortcut(route))

    def _convert_and_run(self, args: Sequence[Any], keywords: dict[str, Any]) -> tuple[_Compiled, tuple[Array, ...]]:
        arrays: list[Array] = []
        forms = self._forms(args, keywords, arrays)
        signature = (*forms, *keywords)
        if (compiled := self._compiled.get(signature)) is None:
            compiled = self._compiled[signature] = self._compile(*self._specialise(forms, keywords))
        require_free(*compiled.uses)
        if all(isinstance(form, TensorType) for form in forms):
            self._recall.remember(args, keywords, arrays, compiled)
            if not keywords:
                self._expect(compiled)
        outputs = compiled.run(*arrays)
        assert outputs is not None
        return compiled, outputs

    def _form(self, key: int | str, value: Any, arrays: list[Array]) -> Hashable:
        """What compiled code needs to know of an argument. Its tensors are added to `arrays`."""
        if isinstance(value, TensorType):
            return value
        if isinstance(value, Mapping):
            return Bundle, *((name, self._form(name, entry, arrays)) for name, entry in value.items())
        if isinstance(value, TensorList):
            return tuple, *((i, self._form(key, entry, arrays)) for i, entry in enumerate(value))
        if isinstance(value, str | np.dtype | type) and (known := from_python(value)) is not None:
            return known  # type: ignore[no-any-return]
        name = self._function.name
        what = f"input {key + 1} of `{name}`" if isinstance(key, int) else f"the input `{key}` of `{name}`"
        if isinstance(value, Function):
            raise CompileError(f"{what} is a function", self._function.origin, "pass it as an attribute, with `bind`")
        cx = self._runtime.session.cx
        declared = None if hasattr(value, "dtype") else declared_dtype(cx, self._function, key, float32)
        try:
            arrays.append(as_array(value, what, declared))
        except CompileError as error:
            error.origin = self._function.origin
            raise
        return type_of(arrays[-1])

    def bind(self, /, **attributes: Any) -> Any:
        """This function with attributes given. For a macro whose attributes are then complete, what it emits."""
        given = {name: self._attribute(name, value) for name, value in attributes.items()}
        with self._runtime.environment.updating if self._function.is_macro else nullcontext(), HandingOver():
            return self._runtime.export(self._runtime.session.give(self._function, given))

    def _attribute(self, name: str, value: Any) -> Value:
        if isinstance(value, Function):
            if value._runtime is not self._runtime:
                raise CompileError(f"the attribute `{name}` is a function of another loaded program")
            return value._function
        if isinstance(value, list | tuple):
            return tuple(self._attribute(name, entry) for entry in value)
        if isinstance(value, Mapping):
            return Bundle({key: self._attribute(name, entry) for key, entry in value.items()})
        known = from_python(value)
        return from_python(as_array(value, f"the attribute `{name}`")) if known is None else known

    @property
    def options(self) -> Options:
        """How it is run."""
        return self._runtime.options

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs."""
        like = self._function.inputs_like
        return [parameter.name for parameter in like.tree.inputs or ()] if like else []

    @property
    def attributes(self) -> list[str]:
        """The names of the attributes that may still be given."""
        return [name for name in self._function.wanted if name not in self._function.attributes]

    @property
    def required(self) -> list[str]:
        """The names of the attributes and inputs that are still to be given and have no default."""
        like = self._function.inputs_like
        inputs = [p.name for p in like.tree.inputs or () if not p.default and not p.collects] if like else []
        return [name for name in self.attributes if self._function.wanted[name]] + inputs

    def check(self, /, *args: Any, **keywords: Any) -> None:
        """Raise the `CompileError` that this call would, without making it."""
        self._specialise(self._forms(args, keywords, []), keywords)

    def program(self, /, *args: Any, **keywords: Any) -> tuple[Program, Value]:
        """What this call would compile, and the form of its result. A `TensorType` may stand for an argument."""
        return self._specialise(self._forms(args, keywords, []), keywords)

    def blames_arguments(self, error: CompileError) -> bool:
        """Whether an error says that an input or an attribute does not match its annotation."""
        like = self._function.inputs_like
        parameters = [*like.tree.attributes, *(like.tree.inputs or ())] if like else []
        return any(p.annotation and error.origin and p.annotation.span == error.origin.span for p in parameters)

    def named_outputs(self, /, *args: Any, **keywords: Any) -> dict[str, Any]:
        """Call, and give the outputs by name even if there is just one. An unnamed one goes by its position."""
        with HandingOver():
            compiled, outputs = self._convert_and_run(args, keywords)
        result, arrays = values.unwrapped(compiled.result), iter(outputs)
        entries = result.entries if isinstance(result, Bundle) else {0: result}
        return {str(key): exported(self._runtime, entry, arrays, False) for key, entry in entries.items()}

    def to_jax(self) -> Callable[..., Any]:
        """This function on JAX arrays, usable under `jax.jit` and `jax.grad`."""
        from tensorlang.api.jax_bridge import to_jax

        return to_jax(self)

    def to_torch(self) -> Callable[..., Any]:
        """This function on PyTorch tensors, with its gradient."""
        from tensorlang.api.torch_bridge import to_torch

        return to_torch(self)

    def __repr__(self) -> str:
        return f"<tensorlang.Function {self._function.name}>"


def _one_at_a_time(run: Executable, environment: Environment) -> Executable:
    def locked(*arrays: Array) -> tuple[Array, ...] | None:
        with environment.updating:
            return run(*arrays)

    return locked


def _parameters(form: Any) -> Value:
    if isinstance(form, TensorType):
        return param(form)
    if not isinstance(form, tuple):
        return form
    entries = {key: _parameters(entry) for key, entry in form[1:]}
    return Bundle(entries) if form[0] is Bundle else tuple(entries.values())


def _finisher(runtime: Runtime, result: Value) -> Callable[[tuple[Array, ...]], Any]:
    """`exported`, made quicker for the usual several outputs."""
    bundle = single(result)
    entries = bundle.entries if isinstance(bundle, Bundle) else {}
    if entries and all(isinstance(values.unwrapped(entry), Node) for entry in entries.values()):
        names = list(map(str, entries))
        return lambda outputs: TensorMap.holding(dict(zip(names, map(wrap, outputs))))
    return lambda outputs: exported(runtime, result, iter(outputs))


def exported(runtime: Runtime, value: Value, arrays: Iterator[Array], outermost: bool = True) -> Any:
    """A value for Python, with the next of `arrays` for each of its nodes."""
    value = single(value) if outermost else values.unwrapped(value)
    if isinstance(value, Node):
        return wrap(next(arrays))
    if isinstance(value, values.Opaque):
        return value.to_python(next(arrays))
    if isinstance(value, Bundle):
        entries = {str(key): exported(runtime, entry, arrays, False) for key, entry in value.entries.items()}
        return TensorMap.holding(entries) if entries or not outermost else None
    if isinstance(value, tuple):
        return TensorList([exported(runtime, entry, arrays) for entry in value])
    return value.numpy if isinstance(value, DType) else runtime.wrapper(value)
