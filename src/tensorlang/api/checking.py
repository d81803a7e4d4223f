"""Finding a program's errors without running it."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar, cast

from tensorlang.api.environment import Environment, read_source
from tensorlang.api.modules import Module, Path, Runtime
from tensorlang.backends import Options
from tensorlang.diagnostics import Error, Source, Span
from tensorlang.elaborate.values import Bundle, Closure, Namespace, Unknowable, Value, describe, single
from tensorlang.syntax.statements import deep_stack

_T = TypeVar("_T")
_MOST_SEEN = 200  # of the values at one name: an unrolled loop gives more than anyone would read


@dataclass
class Analysis:
    """All that can be known of a file without running it. Errors and warnings are in the order of its lines."""

    errors: list[Error]
    """One may lie in an imported file; the last of its `spans` is then in this one."""
    warnings: list[Error]
    values: dict[Span, list[Value]]
    """The distinct values seen for each name that is used, bound or a parameter, by the span of that name."""
    definitions: dict[Span, Span]
    """From a name that is used to the name in its declaration. A library source's path starts with `std/`."""
    names: dict[str, Value]
    """The top-level names. One whose value cannot be known is `Invalid`."""
    library: Namespace


class _Reader(Environment):
    """A host that only reads local files: it downloads nothing and runs no Python module."""

    def __init__(self, source: Source, roots: Sequence[Path]) -> None:
        super().__init__(Options(), [roots] if isinstance(roots, str | os.PathLike) else roots, runs=False)
        self._source = source

    def find(self, path: str, beside: Source) -> Source | str:
        found = super().find(path, beside)
        unsaved = isinstance(found, Source) and os.path.realpath(found.path) == os.path.realpath(self._source.path)
        return self._source if unsaved else found

    def perform(self, action: Callable[..., _T], /, *args: Any, **keywords: Any) -> _T:
        from tensorlang.host.data import READERS

        paths = [value for value in (*args, *keywords.values()) if isinstance(value, str) and os.path.exists(value)]
        # Reading a pipe or a terminal would take its content away, and `mnist` downloads what its folder lacks.
        streams = not all(os.path.isfile(path) or os.path.isdir(path) for path in paths) or "/dev/stdin" in paths
        if streams or action is READERS["mnist"] or action not in READERS.values():
            raise Unknowable
        if action is READERS["mnistSample"]:
            return cast(_T, super().perform(_once, action))
        return super().perform(action, *args, **keywords)


@cache
def _once(read: Callable[[], Any]) -> Any:
    """Data that ships with Tensorlang never changes, and takes longer to unpack than a file does to check."""
    return read()


def analyse(source: Source, roots: Sequence[Path] = ()) -> Analysis:
    """Check a text, which need not be saved. It never raises for a faulty program, and runs no effects."""
    from tensorlang.elaborate import findings
    from tensorlang.elaborate.checker import CheckingSession
    from tensorlang.elaborate.uncalled import check_functions

    session = CheckingSession(_Reader(source, roots), source)
    cx = session.cx
    with deep_stack():
        module = session.run(source)
        # Two calls can be wrong in two ways at one place. What is found without a call adds only new places.
        found = list({(fault.error.span, fault.error.message): fault.error for fault in cx.faults[::-1]}.values())[::-1]
        found = _with_new_places(found, check_functions(session, module))
        found = _with_new_places(found, findings.unknown_names(cx))
        found += [*findings.unused_values(cx), *findings.floor_divisions(cx, session.files[source])]
        found.sort(key=lambda error: next((span.start for span in error.spans if span.source is source), 0))
        return Analysis(
            errors=[error for error in found if error.severity == "error"],
            warnings=[error for error in found if error.severity == "warning"],
            values={span: _distinct(values) for span, values in cx.seen.items()},
            definitions=findings.definitions(session),
            names={name: value for name, value in module.names.items() if name.isidentifier()},
            library=cx.library,
        )


def _with_new_places(errors: list[Error], others: Iterable[Error]) -> list[Error]:
    places = {error.span for error in errors}
    return errors + list({other.span: other for other in list(others)[::-1] if other.span not in places}.values())


def _distinct(values: list[Value]) -> list[Value]:
    return values if len(values) == 1 else list({_form(value): value for value in values[:_MOST_SEEN]}.values())


def _form(value: Value) -> Hashable:
    if isinstance(value, Bundle):
        return Bundle, *((key, _form(entry)) for key, entry in value.entries.items())
    return tuple(map(_form, value)) if type(value) is tuple else describe(value)


def check(path: Path, *, roots: Sequence[Path] = (), entries: bool = True) -> None:
    """Raise a file's first `CompileError`, as far as shapes can be known without running any of it.

    Without `entries`, functions are checked only where the file's own statements call them.
    """
    if not entries:
        outline(path, roots, entries)
    elif errors := analyse(read_source(path), roots).errors:
        raise errors[0]


def outline(path: Path, roots: Sequence[Path], entries: bool) -> Module:
    """The check before a run: it stops at the first error, and loads what the program imports.

    Gives a module whose functions can be bound and checked, which may raise `Unknowable`. With `entries`, the entry
    points that need no inputs or attributes are checked as well.
    """
    runtime = Runtime(Options(), roots=roots, runs=False)
    module = runtime.load(runtime.environment.source(path))
    for name in module.entry_points() if entries else ():
        entry = single(module._namespace.names[name])
        if isinstance(entry, Closure) and not entry.open and not module[name].required:
            with suppress(Unknowable):
                module[name].check()
    return module
