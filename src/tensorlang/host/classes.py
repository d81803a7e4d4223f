"""The numbers that readers give to classes, which must mean the same in all the files of one program."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from tensorlang.diagnostics import CompileError


class Numbering(NamedTuple):
    """The classes of a CSV file's column, or with no column of a folder, in the order of their numbers."""

    path: str
    column: str | None
    names: Sequence[str]
    is_listed: bool
    """Whether the program gave the names, and so chose the numbers."""


def folded(name: str) -> str:
    """What the spellings of one class have in common."""
    return " ".join(name.split()).casefold().rstrip(".")


class Numberings:
    """Those of one program."""

    def __init__(self) -> None:
        self._seen: dict[str | None, dict[str, Numbering]] = {}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        before = _present.set(self)
        try:
            yield
        finally:
            _present.reset(before)

    def add(self, new: Numbering) -> None:
        seen, place = self._seen.setdefault(new.column and new.column.casefold(), {}), os.path.realpath(new.path)
        for other, old in seen.items():
            if other != place and not (old.is_listed and new.is_listed):
                _require_agreement(old, new)
        seen[place] = new


_present: ContextVar[Numberings | None] = ContextVar("numberings", default=None)


def record(numbering: Numbering) -> None:
    """An error if it contradicts what the program has read before."""
    if numberings := _present.get():
        numberings.add(numbering)


def _require_agreement(old: Numbering, new: Numbering) -> None:
    known = set(map(folded, old.names))
    if known.isdisjoint(map(folded, new.names)):  # unrelated data
        return
    for number, (before, now) in enumerate(zip(old.names, new.names)):
        if folded(before) != folded(now):
            names = [*old.names, *(name for name in new.names if folded(name) not in known)]
            listed = _listed(names) if len(names) <= 20 else _listed(names[:3])[:-1] + ", ...}"
            argument = listed if new.column is None else f'{{{{"{new.column}", {listed}}}}}'
            raise CompileError(
                f'class {number} is "{now}" in {new.path}, but "{before}" in {old.path}',
                hint=f"give both the same list, as in classes: {argument}",
            )


def _listed(names: Sequence[str]) -> str:
    return "{" + ", ".join(f'"{name}"' for name in names) + "}"
