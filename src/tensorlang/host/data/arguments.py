"""Checks of the compile-time arguments that readers take."""

from __future__ import annotations

from tensorlang.diagnostics import CompileError


def require(holds: bool, name: str, wanted: str, given: object) -> None:
    if not holds:
        shown = f'"{given}"' if isinstance(given, str) else str(given).lower() if isinstance(given, bool) else given
        raise CompileError(f"`{name}` must be {wanted}, not {shown}")
