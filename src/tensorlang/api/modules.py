"""Loading and checking programs, and the loaded program as a Python object."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from os import PathLike
from typing import Any, TypeAlias, Unpack

import numpy as np

from tensorlang.api.arguments import as_array
from tensorlang.api.environment import Environment
from tensorlang.api.functions import Function, exported
from tensorlang.api.settings import Settings, chosen_options
from tensorlang.api.specialising import Specialising
from tensorlang.api.tensor import Tensor, wrap
from tensorlang.backends import Options
from tensorlang.diagnostics import CompileError, Source
from tensorlang.elaborate import values
from tensorlang.elaborate.callbacks import require_free
from tensorlang.elaborate.debugging import Stop
from tensorlang.elaborate.entries import EntrySession
from tensorlang.elaborate.models import is_model
from tensorlang.elaborate.values import Namespace, Value, nearest, single
from tensorlang.host.failures import HandingOver
from tensorlang.ir import Variable
from tensorlang.ir.types import type_of

Path: TypeAlias = str | PathLike[str]


class Runtime:
    """What the modules and functions of one loaded program share."""

    def __init__(
        self, options: Options, seed: int = 0, roots: Sequence[Path] = (), runs: bool = True, debug: bool = False
    ) -> None:
        """With `debug`, code is compiled to keep the frame in which it fails."""
        if not isinstance(seed, int | np.integer):
            raise TypeError(f"seed is an integer, not {seed!r}")
        self.options = options
        self.environment = Environment(self.options, _listed(roots), runs)
        self.session = _watching(self.environment) if debug else _session(self.environment)
        self.environment.debugger = self.debug
        self.session.cx.stream.assign(int(seed) % 2**64)
        self._wrappers: dict[Value, Function | Module] = {}

    def load(self, source: Source) -> Module:
        with HandingOver():
            return Module(self, self.session.run(source))

    def open(self, path: Path) -> Module:
        """Run a file's statements, or read a model."""
        if is_model(path):
            return Module(self, self.session.load_model(path))
        return self.load(self.environment.source(path))

    def debug(self, stop: Stop) -> None:
        """Open the REPL at a breakpoint. As with Python's own, the debugger is not imported until then."""
        import_module("tensorlang.repl.debugger").pause(self, stop)

    def export(self, value: Value) -> Any:
        """A top-level value, for Python. A program that was only checked has functions, and nothing else."""
        if not self.environment.runs:
            value = self.session.cx.present(single(value))
            return self.wrapper(value) if isinstance(value, values.Function) else None
        value, arrays = self.session.arrays(value)
        return exported(self, value, iter(arrays))

    def wrapper(self, value: Value) -> Any:
        """The one Python object for a function or a module. Anything else is itself."""
        if isinstance(value, values.Function | Namespace) and value not in self._wrappers:
            self._wrappers[value] = Module(self, value) if isinstance(value, Namespace) else Specialising(self, value)
        return self._wrappers.get(value, value)


def _session(environment: Environment) -> EntrySession:
    if not environment.options.check_nan:
        return EntrySession(environment)
    from tensorlang.elaborate.folded_nans import NanContext

    return EntrySession(environment, NanContext)


def _watching(environment: Environment) -> EntrySession:
    from tensorlang.elaborate.watching import WatchingSession, lowered

    environment.lowered = lowered
    return WatchingSession(environment, environment.options.check_nan)


class Variables(Mapping[str, Tensor]):
    """A program's variables by name. Reading gives a copy; assigning needs the variable's own type and shape."""

    def __init__(self, runtime: Runtime) -> None:
        self._registry = runtime.session.cx.variables
        self._environment = runtime.environment

    def _find(self, name: str) -> Variable:
        if (variable := self._registry.named.get(name)) is None:
            hint = nearest(str(name), self._registry.named)
            raise KeyError(f"there is no variable {name!r}" + (f"; {hint}" if hint else ""))
        return variable

    def __getitem__(self, name: str) -> Tensor:
        variable = self._find(name)
        require_free(reads=[variable])
        with self._environment.updating:  # compiled code updates in place
            return wrap(variable.storage.copy())

    def __setitem__(self, name: str, value: object) -> None:
        variable = self._find(name)
        array = as_array(value, f"the value for `{name}`", variable.type.dtype)
        fills = type(value) in (int, float, bool) and array.dtype == variable.type.dtype.numpy
        if type_of(array) != variable.type and not fills:
            raise CompileError(f"the variable `{name}` is {variable.type}, so it cannot be given {type_of(array)}")
        require_free(writes=[variable])
        with self._environment.updating:
            variable.assign(array)

    def __contains__(self, name: object) -> bool:
        return name in self._registry.named

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._registry.named))

    def __len__(self) -> int:
        return len(self._registry.named)

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{name!r}: {v.type}" for name, v in self._registry.named.items()) + "}"


class Module:
    """A loaded program. Its top-level names are attributes, and `module["name"]` too."""

    def __init__(self, runtime: Runtime, namespace: Namespace) -> None:
        self._runtime = runtime
        self._namespace = namespace
        self.variables = Variables(runtime)

    def entry_points(self) -> list[str]:
        """The names of the capitalised functions, in the file's order."""
        return _entry_points(self._namespace)

    def __getitem__(self, name: str) -> Any:
        if name not in self.__dir__():
            hint = "names that start with `_` are private" if name in self._namespace.names else None
            hint = hint or nearest(name, self._namespace.names)
            raise KeyError(f"the program has no `{name}`" + (f"; {hint}" if hint else ""))
        return self._runtime.export(self._namespace.get(name))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{name} is private")
        try:
            value = self[name]
        except KeyError as error:
            raise AttributeError(error.args[0]) from None
        if isinstance(value, Function):
            vars(self)[name] = value
        return value

    def __dir__(self) -> list[str]:
        return [name for name in self._namespace.names if name.isidentifier() and not name.startswith("_")]

    def __repr__(self) -> str:
        return f"<tensorlang.Module {self._namespace.name}>"


def _entry_points(namespace: Namespace) -> list[str]:
    named = {name: single(value) for name, value in namespace.names.items() if name[0].isupper()}
    functions = {name: f for name, f in named.items() if isinstance(f, values.Function) and not f.is_macro}
    return sorted(functions, key=lambda name: functions[name].serial)


def _listed(roots: Sequence[Path] | Path) -> Sequence[Path]:
    return [roots] if isinstance(roots, str | PathLike) else roots


def load(path: Path, *, seed: int = 0, roots: Sequence[Path] = (), **settings: Unpack[Settings]) -> Module:
    """Run a file's top-level statements, or read a model. Imports are looked up beside it, then in `roots`."""
    return Runtime(chosen_options(settings), seed, roots).open(path)


def compile(
    source: str, *, seed: int = 0, roots: Sequence[Path] = (), path: str = "<string>", **settings: Unpack[Settings]
) -> Module:
    """As `load`, from a program's text. Errors call it `path`."""
    if not isinstance(source, str):
        raise TypeError(f"compile takes a program's text, not {type(source).__name__}; `load` takes a path")
    return Runtime(chosen_options(settings), seed, roots).load(Source(path, source.removeprefix("\ufeff")))
