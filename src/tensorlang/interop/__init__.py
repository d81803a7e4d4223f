"""Other systems' operations and models as Tensorlang functions. Each system is imported on first use."""

from __future__ import annotations

import re
from collections.abc import Iterable

from tensorlang.diagnostics import CompileError
from tensorlang.ir import DTYPES, Node, current_origin
from tensorlang.syntax.lexer import RESERVED


class NeedsValues(CompileError):
    """A shape depends on the values of `params`. A caller that has those may try again with them as constants."""

    def __init__(self, message: str, params: Iterable[Node], hint: str | None = None) -> None:
        super().__init__(message, current_origin(), hint, "run-time-value")
        self.params = frozenset(params)


def identifiers(names: Iterable[str]) -> list[str]:
    """Distinct names that a program can write, as near to these as possible."""
    found: dict[str, None] = {}
    for name in names:
        name = re.sub(r"\W", "_", name, flags=re.ASCII)
        name = name if name[:1].isalpha() and name not in DTYPES else f"x{name}"
        while name in found or name in RESERVED:
            name += "_"
        found[name] = None
    return list(found)
