"""Checks of the compile-time arguments that readers take."""

from __future__ import annotations

from collections.abc import Sequence

from tensorlang.diagnostics import CompileError


def require(holds: bool, name: str, wanted: str, given: object) -> None:
    if not holds:
        shown = f'"{given}"' if isinstance(given, str) else str(given).lower() if isinstance(given, bool) else given
        raise CompileError(f"`{name}` must be {wanted}, not {shown}")


def require_class_names(names: Sequence[str]) -> None:
    listed = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    require(listed and len(set(names)) == len(names), "classes", "a list of distinct names", names)
