"""Exporting a loaded program's entry points, each compiled for its annotated inputs with named sizes left open."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from importlib import import_module
from os import PathLike, fspath

from tensorlang.api.modules import Module
from tensorlang.backends.entries import Entry, variables_of
from tensorlang.diagnostics import CompileError
from tensorlang.elaborate import Session, calls, numbers
from tensorlang.elaborate.annotations import _unbound, belongs
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.values import Bundle, Closure, Family, Function, Value, single, unwrapped
from tensorlang.host.checkpoints import RANDOM_STREAM, read_safetensors, restorer
from tensorlang.host.files import as_path
from tensorlang.ir import DType, Node, Program, TensorType, Variable, param, refuse
from tensorlang.ir.sizes import named_size
from tensorlang.ir.types import float32, int32, type_of
from tensorlang.syntax import tree as t

TARGETS = dict.fromkeys(("metagraph", "savedmodel", "litert"), "tensorflow") | {"stablehlo": "xla", "onnx": "onnx"}
"""For each target, the back end whose `files` module has a function of that name."""


def export(module: Module, target: str, path: str | PathLike[str], restore: str | None = None) -> list[str]:
    """Write every entry point but `Main` and the tests, with the variables' present values. Gives any warnings.

    `restore` is a checkpoint from which the variables that those entry points use are read first.
    """
    if target not in TARGETS:
        raise ValueError(f"there is no target {target!r}; choose {' or '.join(TARGETS)}")
    names = [name for name in module.entry_points() if name != "Main" and not name.startswith("Test")]
    if not names:
        hint = "write a capitalised function other than `Main` and `Test...`, such as `func Predict(x float32<n, 4>)`"
        raise CompileError("the program has no entry point to export", hint=hint)
    session = module._runtime.session
    compiled = {name: specialise(session, single(module._namespace.get(name))) for name in names}
    files = import_module(f"tensorlang.backends.{TARGETS[target]}.files")
    entries = {name: Entry(*parts) for name, parts in compiled.items()}
    if restore is not None:
        _restore(session.cx, variables_of(entries), restore)
    warnings: list[str] = getattr(files, target)(entries, as_path(fspath(path)))
    return warnings


def specialise(session: Session, function: Function) -> tuple[Program, list[str], list[str]]:
    """The program of a function on its annotated inputs, with the names of those inputs and of its outputs."""
    if (like := function.inputs_like) is None:
        hint = "call it from a function with annotated inputs"
        raise CompileError(f"`{function.name}` does not say what its inputs are", function.origin, hint)
    with session._program(function.origin):
        inputs = _parameters(session.cx, like)
    # A composed function or a trainer's step passes its inputs on by position.
    by_name = like is function or len(inputs) < len(like.tree.inputs or ())
    program, result = session.specialise(function, [] if by_name else [*inputs.values()], inputs if by_name else {})
    return program, list(inputs), list(_labels(unwrapped(result), ""))


def _parameters(cx: Context, closure: Closure) -> dict[str, Node]:
    """An input that has a default and no shape keeps the default."""
    inputs = {}
    with cx.using(frame=calls._frame(cx, closure)):
        if all(attribute.default or attribute.name in closure.attributes for attribute in closure.tree.attributes):
            calls._bind_attributes(cx, closure)
        else:
            refuse(f"`{closure.name}` cannot be exported until it has its attributes", "export `Name = f[...]`")
        for parameter in closure.tree.inputs or ():
            name, annotation = parameter.name, parameter.annotation
            with cx.at(parameter):
                if annotation and annotation.sizes is not None and not parameter.collects:
                    sizes = [_size(cx, size, f"{name}.shape[{i}]") for i, size in enumerate(annotation.sizes)]
                    inputs[name] = param(TensorType(_dtype(cx, annotation), numbers.shape(tuple(sizes))), name)
                elif not parameter.default:
                    hint = f"write it like `{name} float32<n, 10>`, or `{name} float32<>` for a scalar"
                    refuse(f"to be exported, the input `{name}` needs a type and a shape", hint)
    return inputs


def _dtype(cx: Context, annotation: t.Annotation) -> DType:
    """A family stands for the type that its literals have on their own."""
    declared = cx.operand(annotation.type) if annotation.type else float32
    if isinstance(declared, Family):
        return float32 if belongs(float32, declared) else int32
    return declared if isinstance(declared, DType) else refuse("expected a type such as `float32`")


def _size(cx: Context, size: t.Tree, anonymous: str) -> Value:
    for name in _unbound(cx, size):
        if name == "?":
            return named_size(anonymous)
        cx.bind(name, named_size(name))
    return cx.operand(size)


def _labels(value: Value, label: str) -> Iterator[str]:
    """A name for each tensor: `result` for a lone unnamed one, and a path with dots inside bundles and lists."""
    if isinstance(value, Node):
        yield label or "result"
    elif isinstance(value, Bundle) or type(value) is tuple:
        for key, entry in value.entries.items() if isinstance(value, Bundle) else enumerate(value):
            outer = label or "result" * isinstance(key, int)
            yield from _labels(unwrapped(entry), f"{outer}.{key}" if outer else str(key))


def _restore(cx: Context, variables: Sequence[Variable], path: str) -> None:
    """What else the checkpoint holds, such as a trainer's state, is no part of the export."""
    wanted = {RANDOM_STREAM if variable is cx.stream else variable.name: variable for variable in variables}
    types = {name: type_of(array) for name, array in read_safetensors(path, CompileError)[0].items()}
    types |= {name: variable.type for name, variable in wanted.items()}
    arrays = dict(zip(types, restorer(path, list(types), list(types.values()))(cx.stream.storage)))
    for name, variable in wanted.items():
        variable.storage[...] = arrays[name]
