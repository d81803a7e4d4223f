"""Exporting a loaded program's entry points, each compiled for its annotated inputs with named sizes left open."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from os import PathLike, fspath

from tensorlang.api.modules import Module
from tensorlang.backends.entries import LIBRARY_TARGETS, Entry, variables_of
from tensorlang.diagnostics import CompileError
from tensorlang.elaborate import Session, calls, numbers
from tensorlang.elaborate.annotations import _unbound, belongs
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.effects import text_of
from tensorlang.elaborate.values import Bundle, Closure, Family, Function, Value, single, unwrapped
from tensorlang.host.checkpoints import RANDOM_STREAM, read_safetensors, restorer
from tensorlang.host.files import as_path
from tensorlang.host.printing import printer
from tensorlang.ir import DType, Node, Program, Size, TensorType, Variable, at, param, refuse
from tensorlang.ir.ops.effects import host_call
from tensorlang.ir.sizes import named_size
from tensorlang.ir.types import float32, int32, type_of
from tensorlang.syntax import tree as t

TARGETS = dict.fromkeys(("metagraph", "savedmodel", "litert"), "tensorflow") | {"stablehlo": "xla", "onnx": "onnx"}
"""For each target, the back end whose `files` module has a function of that name."""


class NamedSizes:
    """The numbers that some named sizes are fixed to. The others are left open, or if `closed`, refused."""

    def __init__(self, fixed: Mapping[str, int] | None = None, closed: bool = False) -> None:
        self._fixed, self._closed = dict(fixed or {}), closed
        self._met: dict[str, None] = {}

    def named(self, name: str) -> Size:
        self._met[name] = None
        if self._closed and name not in self._fixed:
            option = shlex.quote(f"{name}=1")
            refuse(f"a library needs a number for the size `{name}`", f"give one, as with `--size {option}`")
        return self._fixed.get(name, named_size(name))

    def require_all_used(self) -> None:
        for name in self._fixed:
            if name not in self._met:
                hint = f"the named sizes are {', '.join(self._met)}" if self._met else None
                raise CompileError(f"no input has a size named `{name}`", hint=hint)


def export(
    module: Module,
    target: str,
    path: str | PathLike[str],
    restore: str | None = None,
    *,
    sizes: Mapping[str, int] | None = None,
    cpu: str | None = None,
    executable: bool = False,
) -> list[str]:
    """Write every entry point but `Main` and the tests, with the variables' present values. Gives any warnings.

    `restore` is a checkpoint from which the variables that those entry points use are read first, and `sizes` fixes
    named sizes. For the `LIBRARY_TARGETS`, `path` is a folder, and an `executable` is a program that runs `Main`.
    """
    if target not in (*TARGETS, *LIBRARY_TARGETS):
        raise ValueError(f"there is no target {target!r}; choose {' or '.join((*TARGETS, *LIBRARY_TARGETS))}")
    if target in TARGETS and (cpu or executable):
        raise ValueError(f"`cpu` and `executable` are for {', '.join(LIBRARY_TARGETS)}, not for {target}")
    session, chosen = module._runtime.session, NamedSizes(sizes, closed=target in LIBRARY_TARGETS)
    entries = {"Main": _main(module)} if executable else _entries(module, chosen)
    chosen.require_all_used()
    if restore is not None:
        _restore(session.cx, variables_of(entries), restore)
    if target in LIBRARY_TARGETS:
        from tensorlang.backends.native.shipping.files import ship

        stem, threads = module._namespace.name, module._runtime.options.threads
        return ship(entries, as_path(fspath(path)), stem, target, cpu=cpu, threads=threads, executable=executable)
    files = import_module(f"tensorlang.backends.{TARGETS[target]}.files")
    warnings: list[str] = getattr(files, target)(entries, as_path(fspath(path)))
    return warnings


def _entries(module: Module, sizes: NamedSizes) -> dict[str, Entry]:
    names = [name for name in module.entry_points() if name != "Main" and not name.startswith("Test")]
    if not names:
        hint = "write a capitalised function other than `Main` and `Test...`, such as `func Predict(x float32<n, 4>)`"
        raise CompileError("the program has no entry point to export", hint=hint)
    session = module._runtime.session
    return {name: Entry(*specialise(session, single(module._namespace.get(name)), sizes)) for name in names}


def _main(module: Module) -> Entry:
    """`Main` on its defaults, and then a line for each of its outputs."""
    if "Main" not in module.entry_points():
        raise CompileError("the program has no `Main` for an executable to run")
    function = single(module._namespace.get("Main"))
    program, result = module._runtime.session.specialise(function, [], {})
    outputs = result.entries if isinstance(result := unwrapped(result), Bundle) else {0: result}
    token = program.effects
    for key, output in outputs.items():
        for label, value in _printed(
            output, key if isinstance(key, str) else "result" + f":{key}" * (len(outputs) > 1)
        ):
            text, nodes = (None, [value]) if isinstance(value, Node) else (text_of(value), [])
            with at(function.origin):
                (token,) = host_call(token, printer([label, "=", text]), nodes)
    return Entry(replace(program, outputs=(), effects=token), (), ())


def _printed(value: Value, label: str) -> Iterator[tuple[str, Value]]:
    """What is inside bundles and lists, labelled as `tensorlang run` does it."""
    if isinstance(value := unwrapped(value), Bundle):
        for key, entry in value.entries.items():
            yield from _printed(entry, f"{label}:{key}")
    elif isinstance(value, tuple):
        for position, entry in enumerate(value):
            yield from _printed(single(entry), f"{label}[{position}]")
    else:
        yield label, value


def specialise(
    session: Session, function: Function, sizes: NamedSizes | None = None
) -> tuple[Program, list[str], list[str]]:
    """The program of a function on its annotated inputs, with the names of those inputs and of its outputs."""
    if (like := function.inputs_like) is None:
        hint = "call it from a function with annotated inputs"
        raise CompileError(f"`{function.name}` does not say what its inputs are", function.origin, hint)
    with session._program(function.origin):
        inputs = _parameters(session.cx, like, sizes or NamedSizes())
    # A composed function or a trainer's step passes its inputs on by position.
    by_name = like is function or len(inputs) < len(like.tree.inputs or ())
    program, result = session.specialise(function, [] if by_name else [*inputs.values()], inputs if by_name else {})
    return program, list(inputs), list(_labels(unwrapped(result), ""))


def _parameters(cx: Context, closure: Closure, sizes: NamedSizes) -> dict[str, Node]:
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
                    shape = [_size(cx, size, f"{name}.shape[{i}]", sizes) for i, size in enumerate(annotation.sizes)]
                    inputs[name] = param(TensorType(_dtype(cx, annotation), numbers.shape(tuple(shape))), name)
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


def _size(cx: Context, size: t.Tree, anonymous: str, sizes: NamedSizes) -> Value:
    for name in _unbound(cx, size):
        if name == "?":
            return sizes.named(anonymous)
        cx.bind(name, sizes.named(name))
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
        variable.assign(arrays[name])
