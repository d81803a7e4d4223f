"""Finding the table in a CSV file: its separator, its header and its rows, each with its line number."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from tensorlang.diagnostics import CompileError

_SEPARATORS = ("\t", ";", ",", "|")
_SAMPLED_ROWS = 200
_LOOKALIKES = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | {0x200B: None, 0xFEFF: None}
"""Full-width forms of ASCII, and spaces of no width."""
_NUMERIC = re.compile(r"[-+\u2212($€£]*\s*[.,]?\d[\d\s.,'\u2019]*(e[-+]?\d+)?\s*[%)€]?|[-+]?(inf|nan)|true|false", re.I)
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?|average:?|mean:?", re.I)


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass
class Grid:
    path: str
    separator: str
    names: list[str]
    rows: list[Row]
    """Each has one cell for each name."""


def fault(path: str, line: int, message: str, hint: str | None = None) -> CompileError:
    return CompileError(f"{path}, line {line}: {message}", hint=hint)


def tidy(cell: str) -> str:
    """Text without the differences that a spreadsheet does not show."""
    return (cell if cell.isascii() else unicodedata.normalize("NFC", cell).translate(_LOOKALIKES)).strip()


def find_grid(path: str, text: str, separator: str | None, header: bool | None, skip: int) -> Grid:
    lines = text.split("\n")
    lines[:skip] = [""] * len(lines[:skip])
    if declared := re.fullmatch(r'"?sep=(.)"?', lines[0].strip(" "), re.I):  # Excel's own marker
        separator, lines[0] = separator or declared[1], ""
    text = "\n".join(lines).removesuffix("\x1a")
    separator = separator or _likeliest_separator(text)
    rows = _without_titles(list(_rows(path, text, separator)))
    if not rows:
        raise CompileError(f"{path} holds no rows")
    if header is None:
        header = _is_header(path, rows)
    head, body = rows[0], rows[1:] if header else rows
    if not body:
        raise fault(path, head.line, "there are no rows below this header")
    _check_rows(path, head, body, separator)
    kept = [i for i, name in enumerate(head.cells) if name or any(row.cells[i] for row in body)]
    names = [" ".join(head.cells[i].split()) if header else "" for i in kept]
    names = [name or f"column{position}" for position, name in enumerate(names)]
    for name, count in Counter(names).items():
        if count > 1:
            raise fault(path, head.line, f'{count} columns are named "{name}"', "give each a name of its own")
    return Grid(path, separator, names, [Row(row.line, [row.cells[i] for i in kept]) for row in body])


def _rows(path: str, text: str, separator: str) -> Iterator[Row]:
    """The rows that hold anything."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cells := [tidy(cell) for cell in cells]):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise fault(path, line, f"a quoted cell does not end as it should ({error})") from error


def _likeliest_separator(text: str) -> str:
    """The one that splits the most rows alike. Commas lose ties, since they also occur inside numbers."""

    def agreement(separator: str) -> int:
        reader = csv.reader(io.StringIO(text[: 1 << 20]), delimiter=separator, skipinitialspace=True)
        try:
            widths = Counter(len(cells) for cells in islice(reader, _SAMPLED_ROWS) if len(cells) > 1)
        except csv.Error:
            return 0
        return max(widths.values(), default=0)

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) else ","


def _filled(row: Row) -> list[str]:
    return [cell for cell in row.cells if cell]


def _without_titles(rows: list[Row]) -> list[Row]:
    """Drop lone cells of text above a wider table's header, and comments."""
    start = 0
    while start < len(rows) and rows[start].cells[0].startswith("# "):
        start += 1
    for position in range(start, len(rows)):
        cells = _filled(rows[position])
        if len(cells) > 1:
            # A lone cell straight above numbers may be all that there is of a header.
            touching = position > start and rows[position - 1].line == rows[position].line - 1
            return rows[position - (touching and any(map(_NUMERIC.fullmatch, cells))) :]
        if _NUMERIC.fullmatch(cells[0]):
            break
    return rows[start:]


def _is_header(path: str, rows: list[Row]) -> bool:
    """A header has no numbers. A row of data has numbers wherever the rows below it have."""
    first = [bool(_NUMERIC.fullmatch(cell)) for cell in rows[0].cells]
    if not any(first):
        return True
    below = rows[1 : 1 + _SAMPLED_ROWS]
    hint = "say which with header: true or header: false"
    if _counts_up(rows[0]) and below and not _counts_up(below[0]):
        raise fault(path, rows[0].line, "this row counts up, so it may be a header or data", hint)
    for i, cell in enumerate(rows[0].cells):
        if not first[i] and any(i < len(row.cells) and _NUMERIC.fullmatch(row.cells[i]) for row in below):
            message = f'this row has both numbers and "{cell}", so it may be a header or data'
            raise fault(path, rows[0].line, message, hint)
    return False


def _counts_up(row: Row) -> bool:
    """Like the column numbers that pandas writes for a header, or a run of years."""
    cells = _filled(row)
    if not re.fullmatch(r"0|(19|20)\d\d", cells[0]):
        return False
    return len(cells) > 1 and cells == [str(int(cells[0]) + i) for i in range(len(cells))]


def _check_rows(path: str, head: Row, body: list[Row], separator: str) -> None:
    """Give every row the first one's width, where that adds or drops only empty cells at the edge of the sheet."""
    width = len(head.cells)
    while not head.cells[width - 1]:
        width -= 1
    for row in body:
        if len(row.cells) < width or any(row.cells[len(head.cells) :]):
            hint = "skip: passes over lines above the table"
            if separator == "," and len(row.cells) > width:
                hint = f'put a number that has a comma in quotes, or give separator: ";" for one column; {hint}'
            counts = f"{len(row.cells)} cell{'s' * (len(row.cells) != 1)}, but line {head.line} has {width}"
            raise fault(path, row.line, f"this row has {counts}", hint)
        row.cells.extend([""] * (len(head.cells) - len(row.cells)))
    label = _filled(body[-1])[0]
    if len(body) > 1 and _TOTAL.fullmatch(label) and not any(label in row.cells for row in body[:-1]):
        raise fault(path, body[-1].line, f'the row "{label}" sums up the others and is not data', "delete that row")
