"""Importing the optional dependencies."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from tensorlang.diagnostics import CompileError


def require(module: str, extra: str, purpose: str) -> Any:
    """The module, or an error that names the extra which installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        hint = f'in a clone of Tensorlang, run: pip install ".[{extra}]"'
        raise CompileError(f"{purpose} needs the extra `{extra}` ({error})", hint=hint) from error
