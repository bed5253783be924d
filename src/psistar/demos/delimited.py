"""Where the table is in a text file: its separator, its header, and the lines that its rows stand on."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from psistar.errors import InputError

SAMPLE_ROWS = 200
NUMBER = re.compile(r"[-+−]?(\d[\d,]*\.?\d*|[.,]\d+)([eE][-+]?\d+)?|[-+]?(nan|inf|infinity)", re.IGNORECASE)
SPACES = " "
"""As a separator, any run of spaces."""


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


def records(path: Path, separator: str, skip: int = 0) -> Iterator[tuple[int, int, list[str]]]:
    """(first line, last line, cells) of each row that is not empty, below the first `skip` lines."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        above = 0
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if any(cells) and above >= skip:
                yield above + 1, reader.line_num, cells
            above = reader.line_num


def read_head(path: Path, separator: str) -> Head:
    top = list(islice(records(path, separator), SAMPLE_ROWS))
    if not top:
        raise InputError("The table has no rows.")
    width = Counter(_extent(cells) for *_, cells in reversed(top)).most_common(1)[0][0]
    # DuckDB does not try spaces, which is how NumPy's savetxt parts columns.
    words = top[-1][2][0].split()
    if width == 1 and separator != SPACES and len(words) > 1 and sum(map(is_number, words)) > len(words) / 2:
        return read_head(path, SPACES)

    # With no header to go by, DuckDB takes the decimal commas of 1,5;2,5 for separators.
    for other in ";\t" if separator == "," else "":
        cells = ",".join(top[-1][2]).split(other)
        if len(cells) > 1 and all(is_number(cell.strip()) for cell in cells):
            return read_head(path, other)

    # A title is narrower than the table. A narrow row of numbers is no title, but ragged.
    titles = next(
        index for index, (*_, cells) in enumerate(top) if _extent(cells) >= width or _is_data(cells)
    )
    if separator == SPACES:
        # Words in a title may outnumber the columns, so the header is the last line of words.
        titles = max(0, next((i for i, (*_, cells) in enumerate(top) if is_number(cells[-1])), 0) - 1)
    first_line, last_line, cells = top[titles]
    if separator == SPACES and cells[0] == "#":
        cells = cells[1:]
    # pandas heads unnamed columns 0, 1, 2, ...
    numbered = [cell for cell in cells if cell]
    if _is_data(cells) and (
        len(numbered) < 2 or numbered != [str(i) for i in range(len(numbered))] or not _has_fractions(top)
    ):
        return Head(separator, None, width, first_line - 1, titles, [cells for *_, cells in top[titles:]])
    sample = [cells for *_, cells in top[titles + 1 :]]
    if not sample:
        raise InputError("The table has a header but no rows.")
    width = _extent(cells) if separator == SPACES else max(_extent(cells), min(len(cells), len(sample[0])))
    return Head(
        separator,
        [cell.removeprefix("#").strip() for cell in cells[:width]],
        width,
        last_line,
        titles,
        sample,
    )


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def _is_data(cells: list[str]) -> bool:
    return 2 * sum(map(is_number, cells)) > sum(map(bool, cells))


def _has_fractions(top: list[tuple[int, int, list[str]]]) -> bool:
    """Whether the first row stands out by being whole numbers."""
    return all(not cell.lstrip("-").isdigit() for cell in top[-1][2][1:])


def _extent(cells: list[str]) -> int:
    """How many cells there are, not counting empty ones at the end."""
    return max(index for index, cell in enumerate(cells) if cell) + 1
