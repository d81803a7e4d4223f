"""The values of `--set` and `--input`, written as they would be in a program."""

from __future__ import annotations

import math

from tensorlang.diagnostics import Error, Source
from tensorlang.syntax import parse
from tensorlang.syntax import tree as t

_PREDEFINED = {"true": True, "false": False, "inf": math.inf, "nan": math.nan, "pi": math.pi}


def parse_literal(text: str) -> object:
    """A number, boolean or string; a list for a tensor; a tuple for a list or a shape. None if `text` is no literal."""
    try:
        file = parse(Source("the command line", text))
        return _value(file.body[0]) if len(file.body) == 1 and not file.comments else None
    except (Error, ValueError):
        return None


def _value(tree: t.Tree) -> object:
    match tree:
        case t.Literal():
            return tree.value
        case t.Name() if tree.name in _PREDEFINED:
            return _PREDEFINED[tree.name]
        case t.Unary(operator="-"):
            operand = _value(tree.operand)
            if isinstance(operand, int | float) and not isinstance(operand, bool):
                return -operand
        case t.Collection():
            entries = [_value(entry) for entry in tree.entries]
            return entries if tree.bracket == "[" else tuple(entries)
    raise ValueError("not a literal")
