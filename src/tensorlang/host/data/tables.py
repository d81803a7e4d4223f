"""Readers for CSV files: from the cells that `grid` finds to numbers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

import numpy as np

from tensorlang.diagnostics import CompileError
from tensorlang.host.classes import Numbering, folded, record
from tensorlang.host.data.arguments import require, require_class_names
from tensorlang.host.data.grid import Grid, Row, fault, find_grid, tidy
from tensorlang.host.files import read_text
from tensorlang.ir.types import Array, DType, float32

_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-", "?"}
_WORDS = {"true": "1", "false": "0"} | {s + w: s + w for s in ("", "+", "-") for w in ("inf", "infinity", "nan")}
_SPACES = " \u00a0\u202f'\u2019"


def _number_pattern(point: str, groupers: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<grouper>[{groupers}])\d{{3}}(?:(?P=grouper)\d{{3}})*"
    digits = rf"(?:{grouped}|\d+)(?:[{point}]\d*)?|[{point}]\d+"
    return re.compile(
        rf"(?P<sign>[-+]?)[$€£]?\s?(?P<digits>{digits})(?P<power>e[-+]?\d{{1,4}})?\s?(?P<unit>[%€]?)", re.I
    )


_NUMBERS = {".": _number_pattern(".", "," + _SPACES), ",": _number_pattern(",", "." + _SPACES)}


def csv(
    path: str,
    columns: Sequence[str] | None = None,
    classes: Sequence[Any] = (),
    dtype: DType | None = None,
    missing: float | None = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    skip: int = 0,
    encoding: str = "utf-8",
) -> dict[str, Array]:
    """A CSV file as a bundle with one vector for each column, by the names in its header.

    Without a header the names are `column0`, `column1` and so on. `columns: {"t", "x"}` reads only those, in that
    order. Numbers take the type `dtype`. Without one they are `float32`, and it is an error if that would change a
    whole number. An empty cell is an error unless `missing` gives its value.

    A column of words must be left out or named in `classes`, which numbers its distinct words from 0 in alphabetical
    order, as `int32`. `classes: {{"kind", {"cat", "dog"}}}` gives the order instead, which two files need if their
    numbers would disagree.

    The separator, the decimal mark and the header are recognised, and titles and empty rows are passed over.
    Where a file can be read in two ways, the error asks for `separator`, `decimal` or `header`. `skip` passes over
    that many lines at the top.
    """
    require(dtype is None or (isinstance(dtype, DType) and dtype.kind != "bool"), "dtype", "a type of number", dtype)
    require(missing is None or isinstance(missing, int | float), "missing", "a number", missing)
    require(header is None or isinstance(header, bool), "header", "true or false", header)
    single = isinstance(separator, str) and len(separator) == 1 and separator not in '"\r\n'
    require(separator is None or single, "separator", "one character", separator)
    require(decimal in (None, ".", ","), "decimal", '"." or ","', decimal)
    require(isinstance(skip, int) and skip >= 0, "skip", "a count of lines", skip)

    grid = find_grid(path, read_text(path, str(encoding)), separator, header, skip)
    worded = _worded(grid, classes)
    chosen = range(len(grid.names)) if columns is None else _positions(grid, columns, "columns")
    decimal = decimal or _decimal_mark(grid, [i for i in chosen if i not in worded])
    return {
        grid.names[i]: _classes(grid, i, worded[i]) if i in worded else _numbers(grid, i, decimal, dtype, missing)
        for i in chosen
    }


def csv_matrix(path: str, **options: Any) -> Array:
    """A CSV file as one matrix, `<rows, columns>`. It takes the same arguments as `csv`."""
    unknown = [name for name in options if name not in csv.__annotations__ or name == "return"]
    if unknown:
        raise CompileError(f"data.csvMatrix has no input named {unknown[0]}")
    vectors = csv(path, **options).values()
    require(bool(vectors), "columns", "at least one name", "{}")
    return np.stack([vector.astype(options.get("dtype", float32).numpy) for vector in vectors], axis=1)


def _positions(grid: Grid, names: Sequence[str], argument: str) -> list[int]:
    names = [names] if isinstance(names, str) else names
    require(isinstance(names, Sequence) and all(isinstance(n, str) for n in names), argument, "a list of names", names)
    lowered = [name.casefold() for name in grid.names]
    positions = []
    for name in map(tidy, names):
        if name in grid.names:
            positions.append(grid.names.index(name))
        elif lowered.count(name.casefold()) == 1:
            positions.append(lowered.index(name.casefold()))
        else:
            near = get_close_matches(name, grid.names, n=1)
            hint = f'did you mean "{near[0]}"?' if near else f"its columns are: {', '.join(grid.names)}"
            raise CompileError(f'{grid.path} has no column "{name}"', hint=hint)
    return positions


def _worded(grid: Grid, classes: Sequence[Any]) -> dict[int, Sequence[str] | None]:
    """The positions of the columns of words, each with its classes if the program lists them."""
    worded: dict[int, Sequence[str] | None] = {}
    for entry in classes if isinstance(classes, list | tuple) else [classes]:
        name, listed = entry if isinstance(entry, list | tuple) and len(entry) == 2 else (entry, None)
        wanted = 'a list of columns\' names, or of pairs such as {"kind", {"cat", "dog"}}'
        require(isinstance(name, str) and not isinstance(listed, str), "classes", wanted, entry)
        worded[_positions(grid, name, "classes")[0]] = listed
    return worded


def _plain(cell: str, decimal: str) -> str | None:
    """The number in a cell as Python writes it, or None if it holds none."""
    cell = cell.replace("\u2212", "-")
    if cell.startswith("(") and cell.endswith(")"):  # a negative number in accounts
        cell = f"-{cell[1:-1]}"
    if not (number := _NUMBERS[decimal].fullmatch(cell)):
        return _WORDS.get(cell.lower())
    digits = number["digits"].replace(number["grouper"] or " ", "").replace(decimal, ".")
    plain = number["sign"] + digits + (number["power"] or "")
    return str(Decimal(plain).scaleb(-2)) if number["unit"] == "%" else plain


def _decimal_mark(grid: Grid, positions: list[int]) -> str:
    """The mark of the first number that can be read in only one way. 1,234 alone could be either."""
    doubtful = None
    for row in grid.rows:
        for cell in (row.cells[i] for i in positions):
            if "." not in cell and "," not in cell:
                continue
            marks = [mark for mark in ".," if _plain(cell, mark) is not None]
            # Where the comma is the decimal mark, spreadsheets separate cells with something else.
            if len(marks) == 1 or (marks and grid.separator == "," and "." in cell):
                return marks[0]
            if marks:
                doubtful = doubtful or (row.line, cell)
    if doubtful:
        line, cell = doubtful
        message = f'"{cell}" may have a decimal mark or a thousands separator'
        raise fault(grid.path, line, message, 'name the decimal mark: decimal: "." or decimal: ","')
    return "."


def _numbers(grid: Grid, position: int, decimal: str, chosen: DType | None, missing: float | None) -> Array:
    dtype = chosen or float32
    values: Sequence[float] | None = None
    if dtype.is_float and decimal == ".":
        with suppress(ValueError):  # most columns hold only what Python reads as it stands
            values = [float(row.cells[position]) for row in grid.rows]
    values = values or [_number(grid, row, position, decimal, dtype, missing) for row in grid.rows]
    with np.errstate(over="ignore"):
        vector = np.array(values, dtype.numpy)
    for row in (grid.rows[i] for i in np.flatnonzero(np.isinf(vector))):
        if any(character.isdigit() for character in row.cells[position]):
            raise _bad_cell(grid, row, position, f"does not fit {dtype}")
    if chosen is None:
        _require_units_kept(grid, position, np.array(values, np.float64), vector)
    return vector


def _require_units_kept(grid: Grid, position: int, exact: Array, rounded: Array) -> None:
    """Times and identifiers need every digit. A number such as 6.02e23 does not, unless it falls on another."""
    with np.errstate(invalid="ignore"):
        changed = np.flatnonzero(abs(rounded - exact) >= 1)
    large = abs(exact) >= 2**24
    merges = len(np.unique(rounded[large])) < len(np.unique(exact[large]))
    for i in changed:
        cell = grid.rows[i].cells[position].lower()
        if cell not in _MISSING and (merges or "e" not in cell):
            hint = "keep its digits with dtype: float64 or dtype: int64, or have it rounded with dtype: float32"
            raise _bad_cell(grid, grid.rows[i], position, f"would become {rounded[i]:.0f} in float32", hint)


def _number(grid: Grid, row: Row, position: int, decimal: str, dtype: DType, missing: float | None) -> float:
    cell = row.cells[position]
    plain = _plain(cell, decimal)
    if plain is None and cell.lower() in _MISSING:
        if missing is None:
            raise _bad_cell(grid, row, position, "has no value", "give such cells one, as in missing: nan")
        plain = str(missing + 0)
    if plain is None:
        raise _bad_cell(grid, row, position, "is not a number", _advice(grid, cell, position, decimal))
    if dtype.is_float:
        return float(plain)
    exact, (least, greatest) = Decimal(plain), dtype.limits
    if not (exact.is_finite() and least <= exact <= greatest and exact == int(exact)):
        raise _bad_cell(grid, row, position, f"does not fit {dtype}")
    return int(exact)


def _bad_cell(grid: Grid, row: Row, position: int, problem: str, hint: str | None = None) -> CompileError:
    cell = f'"{row.cells[position][:60]}"' if row.cells[position] else "the cell"
    return fault(grid.path, row.line, f'{cell} in the column "{grid.names[position]}" {problem}', hint)


def _advice(grid: Grid, cell: str, position: int, decimal: str) -> str:
    if _plain(cell, "," if decimal == "." else ".") is not None:
        return f'the decimal mark of this file is "{decimal}"'
    if any(_plain(row.cells[position], decimal) for row in grid.rows):
        return "other cells of this column are numbers, so correct this one"
    name = grid.names[position]
    return f'choose the columns to read with columns: {{...}}, or number its words with classes: {{"{name}"}}'


def _classes(grid: Grid, position: int, listed: Sequence[str] | None) -> Array:
    spellings: dict[str, str] = {}
    keys = []
    for row in grid.rows:
        word = " ".join(row.cells[position].split())
        if not word:
            raise _bad_cell(grid, row, position, "has no value")
        keys.append(folded(word))
        if (earlier := spellings.setdefault(keys[-1], word)) != word:
            raise _bad_cell(grid, row, position, f'is almost the same as "{earlier}"', "spell each class one way")
    names = [spellings[key] for key in sorted(spellings)] if listed is None else listed
    require_class_names(names)
    numbers = {folded(name): number for number, name in enumerate(names)}
    require(len(numbers) == len(names), "classes", "names that differ in more than their spelling", names)
    for row, key in zip(grid.rows, keys):
        if key not in numbers:
            raise _bad_cell(grid, row, position, "is not among `classes`")
    record(Numbering(grid.path, grid.names[position], names, listed is not None))
    return np.array([numbers[key] for key in keys], np.int32)
