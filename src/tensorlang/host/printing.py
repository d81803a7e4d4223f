"""Tensors as text, and the host function behind `print`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlang.diagnostics import RunError
from tensorlang.host.terminal import status
from tensorlang.ir.types import Array

_MOST_ELEMENTS = 1000
_EDGE = 3
_WIDTH = 120


class Printer:
    """Writes `parts`, joined by spaces, to the `sys.stdout` of the moment. None stands for the next argument.

    Exports, which have no Python, know it by its class and write the same parts in their own way.
    """

    def __init__(self, parts: Sequence[str | None]) -> None:
        self.parts = parts

    def __call__(self, *arrays: Array) -> tuple[()]:
        remaining = iter(arrays)
        line = ""
        for position, part in enumerate(self.parts):
            line += " " if position else ""
            line += part if part is not None else show(next(remaining), indent=len(line) - line.rfind("\n") - 1)
        write_line(line)
        return ()


def write_line(line: str) -> None:
    """Write to standard output at once, so that a log shows it while the program still runs."""
    status.erase()
    try:
        print(line, file=sys.stdout, flush=True)
    except BrokenPipeError:
        raise
    except (OSError, UnicodeEncodeError) as error:
        raise RunError(f"cannot print: {error}") from error


def show(array: Array, indent: int = 0) -> str:
    """The elements as a literal, in the fewest digits that read back the same. Large tensors lose their middle.

    `indent` is the column at which the text starts, for lining up its later lines.
    """
    array = np.asarray(array)
    if array.ndim == 0:
        return _element(array[()])
    return np.array2string(
        array,
        max_line_width=max(_WIDTH, indent + _WIDTH // 2),
        separator=", ",
        prefix=" " * indent,
        formatter={"all": _element},
        threshold=_MOST_ELEMENTS,
        edgeitems=_EDGE,
    )


def _element(value: Any) -> str:
    if isinstance(value, int):  # a weak tensor holds Python's exact integers
        return str(value)
    if value.dtype.kind == "b":
        return "true" if value else "false"
    if value.dtype.kind in "iu":
        return str(int(value))
    if value.dtype.kind == "f" and value.dtype.name != "bfloat16":
        return repr(float(np.format_float_scientific(value, unique=True)))
    # NumPy has no shortest form for bfloat16, whose eight bits need at most four digits.
    rounded = (float(f"{float(value):.{digits}g}") for digits in (1, 2, 3))
    with np.errstate(over="ignore"):
        return repr(next((x for x in rounded if value.dtype.type(x) == value), float(f"{float(value):.4g}")))
