"""Finding a program's errors without running it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from tensorlang.api.modules import Module, Path, Runtime
from tensorlang.backends import Options
from tensorlang.elaborate.values import Closure, Unknowable, single


def check(path: Path, *, roots: Sequence[Path] = (), entries: bool = True) -> None:
    """Raise a file's first `CompileError`, as far as shapes can be known without running any of it.

    With `entries`, the entry points that need no inputs or attributes are checked as well.
    """
    outline(path, roots, entries)


def outline(path: Path, roots: Sequence[Path], entries: bool) -> Module:
    """As `check`. Gives a module whose functions can be bound and checked, which may raise `Unknowable`."""
    runtime = Runtime(Options(), roots=roots, runs=False)
    module = runtime.load(runtime.environment.source(path))
    for name in module.entry_points() if entries else ():
        entry = single(module._namespace.names[name])
        if isinstance(entry, Closure) and not entry.open and not module[name].required:
            with suppress(Unknowable):
                module[name].check()
    return module
