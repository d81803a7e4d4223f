"""The formatter. It changes white space and separators, and nothing else."""

from __future__ import annotations

import re
from contextlib import suppress

from tensorlang.diagnostics import CompileError, Error, Source, Span
from tensorlang.formatting.layout import laid_out
from tensorlang.formatting.pieces import read_pieces
from tensorlang.syntax import parse
from tensorlang.syntax import tree as t
from tensorlang.syntax.walking import subtrees

__all__ = ["formatted"]

_LINE_END = re.compile(r"\r\n?|\n")
_OFF = re.compile(r"^// fmt: off\b", re.MULTILINE)
_BOM = "\ufeff"


def formatted(source: Source) -> str:
    """A file's text in the one style, with its byte order mark and kind of line end. Raises its syntax error."""
    text = _LINE_END.sub("\n", source.text.removeprefix(_BOM))
    if _OFF.search(text):
        return source.text
    before = parse(Source(source.path, text))
    result = laid_out(read_pieces(before))
    if result != text and not _means(result, before):
        raise Error(
            f"{source.path} is left as it is: formatting would change its meaning",
            hint="this is a fault in Tensorlang itself",
        )
    first_end = _LINE_END.search(source.text)
    return _BOM * source.text.startswith(_BOM) + result.replace("\n", first_end.group() if first_end else "\n")


def _means(text: str, file: t.File) -> bool:
    with suppress(CompileError):
        return _meaning(parse(Source("", text))) == _meaning(file)
    return False


def _meaning(file: t.File) -> list[object]:
    """Every node in order, without its place, and every comment."""

    def plain(part: object) -> object:
        if isinstance(part, list | t.Argument):
            return [plain(entry) for entry in part]
        return type(part) if isinstance(part, t.Tree | Span) else (type(part), part)

    nodes = [(type(tree), plain([*vars(tree).values()])) for tree in subtrees(file)]
    return [*nodes, *(source.text[start:end].rstrip() for source, start, end in file.comments)]
