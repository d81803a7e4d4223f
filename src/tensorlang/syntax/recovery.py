"""Where the parser goes on after a statement that it cannot read, and what that statement may have declared."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence

from tensorlang.diagnostics import Source
from tensorlang.syntax.lexer import Token

_DECLARING = frozenset({"--", "func", "let", "var", "state", "def", "class", "fn", "function", "const"})
_CONTINUING = frozenset({")", "]", "else", "elif", "->"})


def indentation(source: Source, token: Token) -> int:
    """That of the token's line."""
    line = source.text[source.text.rfind("\n", 0, token.start) + 1 : token.start]
    return len(line) - len(line.lstrip())


def closing_braces(tokens: Sequence[Token]) -> dict[int, int]:
    """The character at which each `{` is closed. Tokens' positions would move, since the parser splits some."""
    closers, opened = {}, []
    for token in tokens:
        if token.kind == "{":
            opened.append(token.start)
        elif token.kind == "}" and opened:
            closers[opened.pop()] = token.start
    return closers


def statement_end(
    source: Source, tokens: Sequence[Token], closers: Mapping[int, int], first: int, fault: int, in_block: bool
) -> int:
    """The position after the statement that starts at `first`, and has an error at the character `fault`.

    Other brackets may be what is wrong, so only braces and indentation are trusted.
    """
    margin, position = indentation(source, tokens[first]), first
    while (token := tokens[position]).kind != "end":
        if position > first and token.start >= fault:
            if token.kind == "}" and in_block:
                break
            if token.starts_line and token.text not in _CONTINUING and indentation(source, token) <= margin:
                break
        if token.start in closers:
            position = bisect_left(tokens, closers[token.start], key=lambda token: token.start)
        position += 1
    return position


def declared_names(tokens: Sequence[Token]) -> list[str]:
    """The names that the tokens of a broken statement may be meant to bind."""
    if tokens[0].text in ("import", "from"):
        return [word for token in tokens for word in re.findall(r"\w+", token.text)]
    names, depth, assigns = [], 0, False
    for position in reversed(range(len(tokens))):
        token = tokens[position]
        depth += (token.kind in (")", "]", "}")) - (token.kind in ("(", "[", "{"))
        if token.kind == "name" and (assigns or (position and tokens[position - 1].text in _DECLARING)):
            names.append(token.text)
        assigns = (assigns or (token.kind == "=" and depth <= 0)) and not token.starts_line
    return names
