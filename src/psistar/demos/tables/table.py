"""A table that DuckDB reads. Columns are scanned when they are asked for."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from psistar.demos.arrays import side_by_side
from psistar.demos.guards import FileError, damage, naming
from psistar.demos.names import listing, plain
from psistar.demos.tables.columns import Column
from psistar.errors import InputError

DAY = 86_400_000_000
"""Microseconds."""


class Table:
    """Named columns. Names match whatever their case, and errors say where in the file the value is."""

    has_header = True
    notes: tuple[str, ...] = ()
    columns: dict[str, Column]
    """Those that the file does not name are called column_0, column_1, ..."""
    parts: Sequence[str] = ()
    """The files or sheets that make it up."""
    unpacked: object = None
    """Keeps the files that were unpacked for it."""
    _rows: str
    """The SQL relation that holds the rows. With several parts, `file_index` says which each is from."""

    def __init__(self, path: Path, max_gb: float) -> None:
        import duckdb

        self.path, self._max_gb = path, max_gb
        self._scanned: dict[str, np.ndarray] = {}
        offline: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}
        self._database = duckdb.connect(
            config={**offline, "memory_limit": f"{np.clip(2 * max_gb, 1, 1e6):.0f}GB"}
        )
        self._database.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")
        self._database.execute("SET TimeZone = 'UTC'")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)

    def __len__(self) -> int:
        return self._length

    @cached_property
    def _length(self) -> int:
        with self._reading():
            return int(self._scan(["count(*)"])[0][0])

    def find(self, name: str) -> str | None:
        """The column with this name, whatever its case and punctuation; or None."""
        if name in self.columns:
            return name
        found = [column for column in self.columns if plain(column) == plain(name)]
        if len(found) > 1:
            raise FileError(f"{self.path}: {name!r} could mean any of the columns {listing(found)}.")
        return found[0] if found else None

    def column(self, name: str) -> Column:
        if (found := self.find(name)) is None:
            raise FileError(
                f"{self.path}: There is no column {name!r}. The columns are {listing(self.names, 30)}."
            )
        if self.columns[found].repeated:
            raise FileError(f"{self.path}: Two columns are called {found!r}. Rename one.")
        return self.columns[found]

    def is_numeric(self, name: str) -> bool:
        """Whether a column seems meant to hold numbers. `numbers` says if every row does."""
        return self.columns[self.find(name) or name].numeric

    @cached_property
    def origins(self) -> np.ndarray | None:
        """The part that each row is from, if there are several."""
        with self._reading():
            return self._scan(["file_index::BIGINT"])[0] if len(self.parts) > 1 else None

    def place(self, row: int) -> str:
        """Where a row is, for a message: "line 12"."""
        if self.origins is None:
            return self._place(0, row)
        part = int(self.origins[row])
        return f"{self._place(part, row - int(np.searchsorted(self.origins, part)))} of {self.parts[part]}"

    def _place(self, part: int, row: int) -> str:
        return f"row {row + 1}"

    def expect(self, names: Iterable[str]) -> None:
        """Say which columns may be asked for, where one pass over all of them is faster than several."""

    def values(self, name: str) -> np.ndarray | None:
        """A column as what it holds: dates, numbers or text. None if it holds lists."""
        column = self.column(name)
        if column.moments:
            return self._moments(column)
        if len(column.numbers) > 1:
            return None
        if column.worded or not column.numeric:
            return self.text(name)
        numbers = self.matrices({"": [name]}, again=True)[""][:, 0]
        if not (column.integer and numbers.dtype.kind == "f" and abs(numbers).max() >= 2**53):
            return numbers
        with self._reading():  # nanoseconds and long labels, which a float would round
            (exact,) = self._scan([f"TRY_CAST({column.sql} AS BIGINT)"])
        return self.text(name) if np.ma.is_masked(exact) else np.asarray(exact)

    def _moments(self, column: Column) -> np.ndarray:
        """In the spelling that fits every row. Day and month may swap only if the order is the same."""
        with self._reading():
            readings = self._scan(list(column.moments))
            if not (whole := [np.asarray(each) for each in readings if not np.ma.is_masked(each)]):
                row = max(int(np.ma.getmaskarray(each).argmax()) for each in readings)
                raise InputError(f"Column {column.name!r} has no date in {self.place(row)}. Mend the value.")
            if len({np.argsort(each, kind="stable").tobytes() for each in whole}) > 1:
                raise InputError(
                    f"The dates in {column.name!r} could give the day or the month first. Write them as "
                    "2024-05-31."
                )
        moments = min(whole, key=lambda each: len(np.unique(np.diff(each[:1000]))))
        if column.daily:
            moments = np.unwrap(moments, period=DAY)
        return moments.astype("datetime64[us]")

    def text(self, name: str, *, allow_empty: bool = False) -> np.ndarray:
        """A column as an array of `str` objects, without surrounding spaces."""
        column = self.column(name)
        with self._reading():
            (values,) = self._scan([column.text])
            for row in () if allow_empty else np.flatnonzero(values == "")[:1]:
                raise InputError(
                    f"Column {column.name!r} is empty in {self.place(row)}. Fill it or remove the row."
                )
        return values

    def numbers(self, name: str) -> np.ndarray:
        """A column as finite float64 numbers."""
        values = self.matrix([name])
        if values.shape[1] != 1:
            raise FileError(f"{self.path}: Column {name!r} holds lists, where one number a row belongs.")
        return values[:, 0].astype(float, copy=False)

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """Columns side by side as finite numbers, (rows, width). A column of lists is spread out."""
        return self.matrices({"": names})[""]

    def matrices(self, groups: Mapping[str, Sequence[str]], again: bool = False) -> dict[str, np.ndarray]:
        """Several matrices. With `again`, their columns may be asked for once more."""
        cells = {
            group: [(column, sql) for column in map(self.column, names) for sql in column.numbers]
            for group, names in groups.items()
        }
        wanted = [cell for group in cells.values() for cell in group]
        with self._reading():
            arrays = self._scan([sql for _, sql in wanted])
            if not again:
                self._scanned.clear()
            for index, (column, _) in enumerate(wanted):
                self._require_finite(column, arrays[index])
            # Each matrix lets go of its columns before the next is built.
            return {
                group: side_by_side([arrays.pop(0) for _ in members], all(c.integer for c, _ in members))
                for group, members in cells.items()
            }

    def _require_finite(self, column: Column, values: np.ndarray) -> None:
        if not np.ma.is_masked(values) and (values.dtype.kind != "f" or np.isfinite(values).all()):
            return
        row = int(np.argmin(np.ma.filled(np.isfinite(values), False)))
        query = f"SELECT left(trim({column.sql}::VARCHAR), 60) FROM {self._rows} LIMIT 1 OFFSET {row}"
        ((cell,),) = self._database.execute(query).fetchall()
        where = f"in {self.place(row)}"
        if not cell:
            raise InputError(f"Column {column.name!r} is empty {where}. Fill it or remove the row.")
        if re.fullmatch(r"[-+]?\d{1,3}((,\d{3})+\.|(\.\d{3})+,)\d+", cell):
            fix = "It has a thousands mark: save the numbers without one."
        elif re.fullmatch(r"-?\d+([,.]\d+)+", cell):
            fix = "Its separators are ambiguous: write numbers with one decimal mark and no thousands mark."
        else:
            fix = "Mend the value, or remove the row."
        expected = (
            "a finite number" if len(column.numbers) == 1 else f"a list of {len(column.numbers)} numbers"
        )
        raise InputError(f"Column {column.name!r} has {cell!r} {where}, where {expected} belongs. {fix}")

    def _scan(self, expressions: list[str]) -> list[np.ndarray]:
        if all(sql in self._scanned for sql in expressions):
            return [self._scanned[sql] for sql in expressions]
        return self._query(expressions)

    def _query(self, expressions: list[str]) -> list[np.ndarray]:
        selected = ", ".join(f"{sql} AS v{index}" for index, sql in enumerate(expressions))
        return list(self._database.execute(f"SELECT {selected} FROM {self._rows}").fetchnumpy().values())

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with naming(self.path), damage("The table"):
            yield
