"""Known values as source text that reads back the same."""

from __future__ import annotations

import json
from collections.abc import Iterable

import numpy as np

from tensorlang.ir import Array, Size
from tensorlang.ir.text import show
from tensorlang.views.source.layout import POSTFIX, UNARY, Phrase


def numbers(array: Array) -> str:
    """Weak numbers, to be given their type by what they meet."""
    if array.ndim:
        return f"[{', '.join(map(numbers, array))}]"
    text = show(np.asarray(array))
    return text if text == "-0.0" else text.removesuffix(".0")


def number(array: Array) -> Phrase:
    text = numbers(array)
    return Phrase([text], UNARY if text.startswith("-") else POSTFIX)


def string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def listed(entries: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, entries)) + "}"


def axes(entries: tuple[int, ...]) -> str:
    return str(entries[0]) if len(entries) == 1 else listed(entries)


def factor(size: Size) -> str:
    """A size that can stand beside any operator."""
    text = str(size)
    return f"({text})" if " " in text else text
