"""Where the table begins in a text file, and the lines that its rows stand on.

DuckDB's sniffer is not asked for the header or the lines to skip. It takes all that stands above a row
with a cell too many for a title, and a first row with one mistyped number for a header.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from psistar.errors import InputError

SAMPLE_ROWS = 200
NUMBER = re.compile(r"[-+−]?(\d[\d,]*(\.\d*)?|[.,]\d+)([eE][-+]?\d+)?|[-+]?(nan|inf|infinity)", re.IGNORECASE)


@dataclass(frozen=True)
class Head:
    """The top of a text table."""

    separator: str
    header: list[str] | None
    width: int
    skip: int
    """How many lines stand above the first row."""
    titles: int
    sample: list[list[str]]


def records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The line and cells of each row that is not empty. As in DuckDB, a quoted line break starts no line."""
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    for line, raw in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1):
        if any(cells := [cell.strip() for cell in raw]):
            yield line, cells


def read_head(text: str, separator: str) -> Head:
    top = dict(islice(records(text, separator), SAMPLE_ROWS))
    rows = list(top.values())
    if not rows:
        raise InputError("The table has no rows.")
    # DuckDB never tries spaces, and with no header it parts 1,5;2,5 at the commas.
    last = ",".join(rows[-1])
    if len(rows[-1]) == 1 and separator != " " and " " in last and any(map(is_number, last.split())):
        return read_head(text, " ")
    if separator == "," and (parted := re.fullmatch(r"[-+−\d,eE ]+([;\t])[-+−\d,eE ;\t]+", last)):
        return read_head(text, parted[1])

    # A title is narrower than the table. A narrow row of numbers is no title, but ragged.
    width = Counter(map(_extent, reversed(rows))).most_common(1)[0][0]
    titles = next(index for index, cells in enumerate(rows) if _extent(cells) >= width or _is_data(cells))
    line, (first, *sample) = list(top)[titles], rows[titles:]
    if _is_data(first) and not _numbers_the_columns(first, rows[-1]):
        if titles:
            raise InputError(
                f"Line {list(top)[titles - 1]} has fewer cells than the rows below it. "
                "If it is the header, name every column; if it is a title, add a header or remove it."
            )
        return Head(separator, None, width, line - 1, 0, rows)
    if not sample:
        raise InputError("The table has a header but no rows.")
    if _gives_units(sample[0], sample[1:]):
        line, titles, sample = list(top)[titles + 1], titles + 1, sample[1:]
    # NumPy's savetxt begins a header with "# ".
    header = first[1:] if separator == " " and first[0] == "#" else first
    width = max(_extent(header), min(len(header), len(sample[0])))
    return Head(separator, [name.removeprefix("#").strip() for name in header], width, line, titles, sample)


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def _is_data(cells: list[str]) -> bool:
    return 2 * sum(map(is_number, cells)) > sum(map(bool, cells))


def _gives_units(cells: list[str], below: list[list[str]]) -> bool:
    """A line under the header with no number, though several columns hold nothing else."""
    numeric = sum(all(map(is_number, column)) for column in zip(*below, strict=False))
    return numeric > 1 and not any(
        re.match(r"[-+−(.]?\d(?!/)|n/?a$|nan$|null$", cell, re.IGNORECASE) for cell in cells
    )


def _numbers_the_columns(first: list[str], last: list[str]) -> bool:
    """pandas heads unnamed columns 0, 1, 2, ..., which stands out above fractions, or beside a name."""
    names = list(filter(is_number, first))
    whole = any(cell.lstrip("-").isdigit() for cell in last[1:])
    worded = any(
        cell and not is_number(cell) and is_number(below) for cell, below in zip(first, last, strict=False)
    )
    return len(names) > 1 and names == [str(index) for index in range(len(names))] and (worded or not whole)


def _extent(cells: list[str]) -> int:
    """How many cells there are, not counting empty ones at the end."""
    return max(index for index, cell in enumerate(cells) if cell) + 1
