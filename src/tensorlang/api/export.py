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
from tensorlang.elaborate.context import Context
from tensorlang.elaborate.effects import text_of
from tensorlang.elaborate.signatures import annotated_program, output_names
from tensorlang.elaborate.values import Bundle, Value, single, unwrapped
from tensorlang.host.checkpoints import RANDOM_STREAM, read_safetensors, restorer
from tensorlang.host.files import as_path
from tensorlang.host.printing import Printer
from tensorlang.ir import Node, Size, Variable, at, refuse
from tensorlang.ir.ops.effects import host_call
from tensorlang.ir.sizes import named_size
from tensorlang.ir.types import type_of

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
    options = module._runtime.options
    warnings = ["what is built does not check for NaN; only the file's own statements were checked"] * options.check_nan
    if target in LIBRARY_TARGETS:
        from tensorlang.backends.native.shipping.files import ship

        folder, stem = as_path(fspath(path)), module._namespace.name
        return warnings + ship(entries, folder, stem, target, cpu=cpu, threads=options.threads, executable=executable)
    files = import_module(f"tensorlang.backends.{TARGETS[target]}.files")
    warnings += getattr(files, target)(entries, as_path(fspath(path)))
    return warnings


def _entries(module: Module, sizes: NamedSizes) -> dict[str, Entry]:
    names = [name for name in module.entry_points() if name != "Main" and not name.startswith("Test")]
    if not names:
        hint = "write a capitalised function other than `Main` and `Test...`, such as `func Predict(x float32<n, 4>)`"
        raise CompileError("the program has no entry point to export", hint=hint)
    entries = {}
    for name in names:
        function = single(module._namespace.get(name))
        program, inputs, result = annotated_program(module._runtime.session, function, size_of=sizes.named)
        entries[name] = Entry(program, inputs, list(output_names(result)))
    return entries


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
                (token,) = host_call(token, Printer([label, "=", text]), nodes)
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


def _restore(cx: Context, variables: Sequence[Variable], path: str) -> None:
    """What else the checkpoint holds, such as a trainer's state, is no part of the export."""
    wanted = {RANDOM_STREAM if variable is cx.stream else variable.name: variable for variable in variables}
    types = {name: type_of(array) for name, array in read_safetensors(path, CompileError)[0].items()}
    types |= {name: variable.type for name, variable in wanted.items()}
    arrays = dict(zip(types, restorer(path, list(types), list(types.values()))(cx.stream.storage)))
    for name, variable in wanted.items():
        variable.assign(arrays[name])
