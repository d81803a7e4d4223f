"""Tensors as text."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorlang.ir.types import Array

_MOST_ELEMENTS = 1000
_EDGE = 3
_WIDTH = 120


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
