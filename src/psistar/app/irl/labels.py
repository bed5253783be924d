"""States and actions as the user's tables name them: any numbers, or words."""

import re
from collections.abc import Iterable
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from psistar.demos.guards import FileError
from psistar.demos.names import listing, natural
from psistar.demos.tables import Table
from psistar.demos.tables.columns import DECIMAL_COMMA
from psistar.errors import InputError

BLANK = -1
"""The index of an empty cell, where one is allowed."""
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "."}
"""How R, Stata, pandas and spreadsheets write one."""
WITH_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?")
_distinct: WeakKeyDictionary[Table, dict[str, tuple[list[str], np.ndarray]]] = WeakKeyDictionary()


def distinct(table: Table, column: str) -> tuple[list[str], np.ndarray]:
    """A column's spellings, and which of them each row has."""
    if column not in (known := _distinct.setdefault(table, {})):
        cells = table.text(column, allow_empty=True).tolist()
        places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
        known[column] = list(places), np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))
    return known[column]


def is_missing(spelling: str) -> bool:
    return spelling.casefold() in MISSING


def numbers_of(spellings: list[str]) -> np.ndarray | None:
    """NaN where one is missing. None if some are words."""
    comma = _has_decimal_commas(spellings)
    keys = [np.nan if is_missing(spelling) else _key(spelling, comma) for spelling in spellings]
    return None if any(isinstance(key, str) for key in keys) else np.array(keys)


class Labels:
    """Numbers in rising order, then words in their natural order. Letter case and 1.0 for 1 do not matter."""

    def __init__(self, kind: str, spellings: Iterable[object], origin: str) -> None:
        self.kind, self._origin = kind, origin
        given = list(filter(None, map(str, spellings)))
        self._decimal_comma = _has_decimal_commas(given)
        by_key: dict[float | str, str] = {}
        for spelling in given:
            by_key.setdefault(_key(spelling, self._decimal_comma), spelling)
        keys = sorted(by_key, key=lambda key: (1, natural(key)) if isinstance(key, str) else (0, key))
        self.names = [
            by_key[key] if isinstance(_plain_key(by_key[key]), str) else f"{key:.15g}" for key in keys
        ]
        self.numbers = None if any(isinstance(key, str) for key in keys) else np.array(keys)
        self._index = {key: index for index, key in enumerate(keys)}

    def __len__(self) -> int:
        return len(self.names)

    def index(self, spelling: str) -> int:
        if (found := self._find([spelling])[0]) is None:
            raise InputError(self._unknown(spelling, ""))
        return found

    def read(self, table: Table, column: str | None) -> np.ndarray:
        """The index of each cell of a column, or `BLANK`. A column that is None is all blank."""
        if column is None:
            return np.full(len(table), BLANK)
        spellings, rows = distinct(table, column)
        found = self._find(spellings)
        for at, spelling in enumerate(spellings):
            if found[at] is None and not is_missing(spelling):
                where = f" in {table.place(int(np.argmax(rows == at)))}"
                raise FileError(f"{table.path}: {self._unknown(spelling, where)}")
        return np.array([BLANK if index is None else index for index in found])[rows]

    def _find(self, spellings: list[str]) -> list[int | None]:
        return [self._index.get(_key(spelling, self._decimal_comma)) for spelling in spellings]

    def _unknown(self, spelling: str, where: str) -> str:
        return (
            f"The {self.kind} {spelling[:60]!r}{where} is not among the {self.kind}s of {self._origin}: "
            f"{listing(self.names, 8)}."
        )


class Bins(Labels):
    """Ranges of a continuous column. `edges` has one more than `centres`."""

    def __init__(
        self, kind: str, centres: np.ndarray, edges: np.ndarray, names: list[str], origin: str
    ) -> None:
        super().__init__(kind, (), origin)
        self.names, self.numbers, self._edges = names, centres, edges

    @classmethod
    def of_quantiles(cls, kind: str, values: np.ndarray, count: int, origin: str) -> Bins:
        """Each holds about as many of the values."""
        starts = np.unique(np.quantile(values, np.arange(count) / count, method="higher"))
        which, edges = np.searchsorted(starts, values, "right") - 1, np.append(starts, values.max())
        digits = next(n for n in range(3, 18) if len({f"{x:.{n}g}" for x in starts}) == len(starts))
        ends = [np.format_float_positional(x, digits, fractional=False, trim="-") for x in edges]
        names = [f"{low} to {high}" for low, high in pairwise(ends)]
        return cls(kind, np.bincount(which, values) / np.bincount(which), edges, names, origin)

    @classmethod
    def around(cls, listed: Labels) -> Bins:
        """Each value goes to the nearest that is listed, up to one spacing past the ends."""
        assert listed.numbers is not None
        grid = listed.numbers
        edges = np.r_[2 * grid[0] - grid[1], (grid[1:] + grid[:-1]) / 2, 2 * grid[-1] - grid[-2]]
        return cls(listed.kind, grid, edges, listed.names, listed._origin)

    def _find(self, spellings: list[str]) -> list[int | None]:
        if (values := numbers_of(spellings)) is None:
            return [None] if len(spellings) == 1 else [self._find([each])[0] for each in spellings]
        inside = (self._edges[0] <= values) & (values <= self._edges[-1])
        found = np.searchsorted(self._edges[1:-1], values, "right").astype(object)
        return np.where(inside, found, np.array(None)).tolist()


def _key(spelling: str, decimal_comma: bool) -> float | str:
    decimal = decimal_comma and WITH_COMMA.fullmatch(spelling.lower())
    return _plain_key(spelling.replace(",", ".") if decimal else spelling)


def _has_decimal_commas(spellings: list[str]) -> bool:
    """1,000 alone may be a thousand, and 1,1 beside 1,10 are two cells of a grid."""
    commas = {spelling.lower() for spelling in spellings if "," in spelling}
    commas = set(filter(WITH_COMMA.fullmatch, commas))
    values = {float(spelling.replace(",", ".")) for spelling in commas}
    return len(values) == len(commas) and any(map(DECIMAL_COMMA.fullmatch, commas))


def _plain_key(spelling: str) -> float | str:
    folded = " ".join(spelling.casefold().split())
    try:
        # A whole number may always have a decimal comma, but 1,000 is no more 1 than it is 1000.
        number = float({"false": "0", "true": "1"}.get(folded, folded.removesuffix(",0").removesuffix(",00")))
    except ValueError:
        return folded
    return number if abs(number) < 2**53 else folded
