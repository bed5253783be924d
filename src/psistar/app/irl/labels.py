"""States and actions as the user's tables name them: any numbers, or words."""

import re
from collections.abc import Iterable

import numpy as np

from psistar.demos.names import listing, natural
from psistar.demos.tables import Table
from psistar.demos.tables.columns import DECIMAL_COMMA
from psistar.errors import InputError

BLANK = -1
"""The index of an empty cell, where one is allowed."""
WITH_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?")


class Labels:
    """Numbers in rising order, then words in their natural order. Letter case and 1.0 for 1 do not matter."""

    def __init__(self, kind: str, spellings: Iterable[object], origin: str) -> None:
        self.kind, self._origin = kind, origin
        given = list(filter(None, map(str, spellings)))
        self._decimal_comma = _has_decimal_commas(given)
        by_key: dict[float | str, str] = {}
        for spelling in given:
            by_key.setdefault(self._key(spelling), spelling)
        keys = sorted(by_key, key=lambda key: (1, natural(key)) if isinstance(key, str) else (0, key))
        self.names = [
            by_key[key] if isinstance(_plain_key(by_key[key]), str) else f"{key:.15g}" for key in keys
        ]
        self.numbers = None if any(isinstance(key, str) for key in keys) else np.array(keys)
        self._index = {key: index for index, key in enumerate(keys)}

    def __len__(self) -> int:
        return len(self.names)

    def index(self, spelling: str) -> int:
        if self._key(spelling) not in self._index:
            raise InputError(self._unknown(spelling, ""))
        return self._index[self._key(spelling)]

    def read(self, table: Table, column: str | None, *, allow_empty: bool = False) -> np.ndarray:
        """The index of each cell of a column. A column that is None is all blank."""
        if column is None:
            return np.full(len(table), BLANK)
        cells = table.text(column, allow_empty=allow_empty).tolist()
        known = {cell: self._index.get(self._key(cell)) if cell else BLANK for cell in dict.fromkeys(cells)}
        for cell, index in known.items():
            if index is None:
                raise InputError(
                    f"{table.path}: {self._unknown(cell, f' in {table.place(cells.index(cell))}')}"
                )
        return np.array([known[cell] for cell in cells], dtype=np.intp)

    def _key(self, spelling: str) -> float | str:
        decimal = self._decimal_comma and WITH_COMMA.fullmatch(spelling.lower())
        return _plain_key(spelling.replace(",", ".") if decimal else spelling)

    def _unknown(self, spelling: str, where: str) -> str:
        return (
            f"The {self.kind} {spelling[:60]!r}{where} is not among the {self.kind}s of {self._origin}: "
            f"{listing(self.names, 8)}."
        )


def _has_decimal_commas(spellings: list[str]) -> bool:
    """1,000 alone may be a thousand, and 1,1 beside 1,10 are two cells of a grid."""
    commas = {spelling.lower() for spelling in spellings if WITH_COMMA.fullmatch(spelling.lower())}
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
