"""The one reader of tables and matrices, as text or .npy."""

import array
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from ...arrays import Array
from ...errors import InputError, blaming
from .cells import NUMBER, Decimals, cells_of, content_of, is_row_of_numbers, separator_of, split
from .headers import Header, find_header, header_of_numbers, is_header_of_numbers

MAX_CELLS = 25_000**2  # the covariance of the largest survey: 5 GB
MAX_ROWS = 1_000_000  # a window for each multipole up to the highest


Columns = Callable[[list[str]], Collection[str]]
Words = Mapping[str, Callable[[str], str]]
Lines = Iterator[tuple[int, str]]


@dataclass(frozen=True)
class Table:
    """The numbers of a file, rows by columns, and what the file says about them."""

    names: list[str] | None  # of the columns, if it has a header
    values: Array
    row_labels: list[str] | None = None  # a pandas index, say. It is not among the columns.
    unread: Sequence[str] = ()  # the names of the columns that were left out
    above: Sequence[str] = ()  # the lines of text above the numbers

    def __contains__(self, name: str) -> bool:
        return name in (self.names or ())

    def __getitem__(self, name: str) -> Array:
        return self.values[:, (self.names or []).index(name)]

    def get(self, name: str) -> Array | None:
        """The column of that name, if there is one."""
        return self[name] if name in (self.names or ()) else None


def read_table(
    path: Path,
    anchor: str | None = None,
    columns: Columns | None = None,
    max_rows: int = MAX_ROWS,
    words: Words | None = None,
) -> Table:
    """Read finite numbers separated by commas, semicolons, tabs or spaces.

    `anchor` is a regular expression for a name that marks a line as the header; see `find_header`.
    Names come back in lower case with underscores. `columns` picks from them the ones to read.
    `words` has, for each column that may hold words, what turns a cell of it into a number.
    """
    with blaming(path.absolute()):
        try:
            if path.suffix.lower() == ".npy":
                return Table(None, _read_npy(path, max_rows))
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return _read_text(enumerate(file, 1), anchor, columns, max_rows, words or {})
        except OSError as error:
            raise InputError(f"cannot read it: {error.strerror}") from None


def counts_rows(column: Array) -> bool:
    """Whether a column holds 0, 1, 2, ... or 1, 2, 3, ..., in any order."""
    return column.min() in (0, 1) and bool((np.diff(np.sort(column)) == 1).all())


def _read_npy(path: Path, max_rows: int) -> Array:
    try:
        mapped = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(f"not a .npy array of numbers ({error})") from None
    if mapped.dtype.kind not in "fiu" or mapped.ndim > 2 or not mapped.size:
        raise InputError(f"expected a table of numbers, not {mapped.dtype} of shape {mapped.shape}")
    rows, columns = np.atleast_2d(mapped).shape
    _check_size(rows, columns, max_rows)
    values = np.array(mapped, dtype=float, ndmin=2)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(f"row {row + 1}, column {column + 1} is {values[row, column]}")
    return values


def _check_size(rows: int, columns: int, max_rows: int) -> None:
    if rows > max_rows:
        raise InputError(f"it has more than {max_rows:,} rows, which is the limit here")
    if rows * columns > MAX_CELLS:
        raise InputError(f"it has more than {MAX_CELLS:,} numbers, which is the limit")


def _read_text(
    lines: Lines, anchor: str | None, columns: Columns | None, max_rows: int, words: Words
) -> Table:
    above, first = _skip_to_numbers(lines)
    filled = ((number, content) for number, line in lines if (content := content_of(line)))
    start = [(first[0], content_of(first[1])), *islice(filled, 1)]
    if len(start) == 2 and is_header_of_numbers(first[1], start[1][1], anchor):
        start = start[1:]
        width = len(cells_of(start[0][1]))
        header: Header | None = header_of_numbers(first[1], width)
    else:
        width = len(cells_of(first[1]))
        header = find_header(above, anchor, width)
    separator = separator_of(start[0][1])
    names, skipped = (header.names, header.label_columns) if header else ([], 0)
    chosen = set(columns(names) if columns else names)
    read = [name for name in names if name in chosen]
    if anchor and len(set(read)) < len(read):
        raise InputError(f"two columns are named {max(read, key=read.count)!r}")
    wanted = [skipped + i for i, name in enumerate(names) if name in chosen]
    worded = {skipped + names.index(name): words[name] for name in read if name in words}

    numbers, decimals, labels, rows = array.array("d"), Decimals(), [], 0
    for rows, (number, content) in enumerate(chain(start, filled), 1):
        with blaming(f"line {number}"):
            cells = split(content, separator)
            if len(cells) != width:
                raise InputError(f"{len(cells)} cells, where line {start[0][0]} has {width}")
            if skipped:
                labels.append(cells[skipped - 1].strip())
            for i, as_number in worded.items():
                cells[i] = as_number(cells[i].strip().lower())
            if header and len(wanted) < width:
                cells = [cells[i] for i in wanted]
            numbers.frombytes(decimals.parse(cells).tobytes())
        _check_size(rows, width, max_rows)
    decimals.check()
    if header and header.is_short and not _are_row_labels(labels):
        raise InputError(
            f"the header names {width - 1} columns, but the first row has {width} cells"
        )
    values = np.frombuffer(numbers).reshape(rows, len(numbers) // rows)
    unread = [name for name in names if name not in chosen]
    return Table(read if header else None, values, labels or None, unread, above)


def _are_row_labels(cells: list[str]) -> bool:
    if all(cell.isdecimal() for cell in cells):
        return counts_rows(np.array(cells, dtype=float))
    return not any(NUMBER.fullmatch(cell) for cell in cells)


def _skip_to_numbers(lines: Lines) -> tuple[list[str], tuple[int, str]]:
    """The lines above the first row of numbers, and that row with its line number."""
    above: list[str] = []
    for number, line in lines:
        if "\0" in line:
            raise InputError("it is not text in UTF-8. Save it as that.")
        if is_row_of_numbers(cells_of(line)):
            return above, (number, line)
        above.append(line)
    raise InputError("it has no rows of numbers")
