"""CSV, TSV and Parquet tables, read by DuckDB. Columns are scanned when they are asked for."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from psistar.demos.arrays import side_by_side
from psistar.demos.formats import Format, identify
from psistar.demos.guards import Budget, FileError, damage, naming
from psistar.demos.names import listing, plain
from psistar.demos.options import ReadOptions
from psistar.demos.tables.columns import Column, parquet_column, sql_path, sql_text, text_columns
from psistar.demos.tables.delimited import SAMPLE_ROWS, read_head, records
from psistar.errors import InputError

MAX_REJECTS = 10_000
STRING_BYTES = 64
"""About what a Python string in an array takes, besides its characters."""
MIXED_ENDS = "The file mixes LF and CRLF line ends. Save it with one kind, and no line break in the header."
REJECTS = {
    "MISSING COLUMNS": "has too few cells. Mend or remove it, unless the file was cut short there.",
    "TOO MANY COLUMNS": "has too many cells. Mend or remove it.",
    "UNQUOTED VALUE": "has a stray quotation mark. Mend or remove it.",
    "INVALID ENCODING": "is not UTF-8 text. Save the file as CSV in UTF-8.",
}


def read_table(path: str | os.PathLike[str], max_gb: float = ReadOptions.max_gb) -> "Table":
    """Open a table. A title above the header and empty rows are skipped; a ragged row is refused."""
    path = Path(path).expanduser()
    with naming(path):
        kind = identify(path)
        if kind not in (Format.TEXT, Format.PARQUET):
            raise InputError(f"This is {kind.value}, not a CSV, TSV or Parquet table.")
    return TextTable(path, max_gb) if kind is Format.TEXT else ParquetTable(path, [path], max_gb)


class Table:
    """Named columns. Names match whatever their case, and errors say where in the file the value is."""

    has_header = True
    notes: tuple[str, ...] = ()
    columns: dict[str, Column]
    """Those that the file does not name are called column_0, column_1, ..."""
    _rows: str
    """The SQL relation that holds the rows."""

    def __init__(self, path: Path, max_gb: float) -> None:
        import duckdb

        self.path, self._max_gb = path, max_gb
        offline: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}
        self._database = duckdb.connect(
            config={**offline, "memory_limit": f"{np.clip(2 * max_gb, 1, 1e6):.0f}GB"}
        )
        self._database.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")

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

    def place(self, row: int) -> str:
        """Where a row is, for a message: "line 12"."""
        return f"row {row + 1}"

    def text(self, name: str, *, allow_empty: bool = False) -> np.ndarray:
        """A column as an array of `str` objects, without surrounding spaces."""
        column = self.column(name)
        with self._reading():
            (values,) = self._scan([f"coalesce(trim({column.sql}::VARCHAR), '')"])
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

    def matrices(self, groups: Mapping[str, Sequence[str]]) -> dict[str, np.ndarray]:
        """Several matrices, which costs a text table only one pass."""
        cells = {
            group: [(column, sql) for column in map(self.column, names) for sql in column.numbers]
            for group, names in groups.items()
        }
        wanted = [cell for group in cells.values() for cell in group]
        with self._reading():
            arrays = self._scan([sql for _, sql in wanted])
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
        selected = ", ".join(f"{sql} AS v{index}" for index, sql in enumerate(expressions))
        return list(self._database.execute(f"SELECT {selected} FROM {self._rows}").fetchnumpy().values())

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with naming(self.path), damage("The table"):
            yield


class TextTable(Table):
    def __init__(self, path: Path, max_gb: float) -> None:
        super().__init__(path, max_gb)
        source = f"""{sql_path(path)}, quote='"', escape='"', compression='none', buffer_size=4194304"""
        # Without padding, one ragged row makes DuckDB settle on a single column.
        lenient = f"sample_size={SAMPLE_ROWS}, null_padding=true, ignore_errors=true, strict_mode=false"
        with self._reading():
            Budget(max_gb).claim("This table", path.stat().st_size)
            sniffed = self._database.execute(f"SELECT Delimiter FROM sniff_csv({source}, {lenient})")
            self._head = head = read_head(path, sniffed.fetchall()[0][0])
        self.has_header = head.header is not None
        self.notes = (f"Skipped {head.titles} lines of title above the table.",) if head.titles else ()
        self.columns = text_columns(head)
        # Every cell is read as text: a sniffed integer type would round a later 1.5 without a word.
        types = ", ".join(f"c{index}: 'VARCHAR'" for index in range(head.width))
        filled = " OR ".join(f"trim(c{index}) <> ''" for index in range(head.width))
        self._rows = (
            f"(FROM read_csv({source}, delim={sql_text(head.separator)}, skip={head.skip}, "
            f"columns={{{types}}}, auto_detect=false, header=false, hive_partitioning=false, "
            f"store_rejects=true, rejects_limit={MAX_REJECTS}) WHERE {filled})"
        )

    @cached_property
    def _length(self) -> int:
        # Not count(*), whose one row would hide from `_scan` that none was read.
        with self._reading():
            return len(self._scan(["true"])[0])

    def place(self, row: int) -> str:
        lines = (line for line, _ in records(self.path, self._head.separator) if line > self._head.skip)
        return f"line {next(islice(lines, row, None))}"

    def _scan(self, expressions: list[str]) -> list[np.ndarray]:
        try:
            arrays = super()._scan(expressions)
        except Exception as error:
            if "invalid state" in str(error):
                raise InputError(MIXED_ENDS) from error
            raise
        # A line of nothing but separators is an empty row, however many it has.
        rejects = self._database.execute(
            r"SELECT line, error_type::VARCHAR, regexp_full_match(csv_line, '[\s,;|\x1a]*') AS blank "
            "FROM reject_errors ORDER BY blank, line"
        ).fetchall()
        self._database.execute("DROP TABLE reject_errors; DROP TABLE reject_scans")
        if rejects and (not rejects[0][2] or len(rejects) >= MAX_REJECTS):
            line, kind, _ = rejects[0]
            fault = REJECTS.get(kind, f"cannot be read ({kind.lower()}). Mend or remove it.")
            raise InputError(f"The row in line {line} {fault}")
        # If the line ends are mixed above the first row, DuckDB finds no rows and reports nothing.
        if not len(arrays[0]):
            raise InputError(MIXED_ENDS)
        return arrays


class ParquetTable(Table):
    """One Parquet file, or the several that make up the data set at `path`."""

    def __init__(self, path: Path, files: Sequence[Path], max_gb: float) -> None:
        super().__init__(path, max_gb)
        self._rows = f"read_parquet([{', '.join(map(sql_path, files))}], hive_partitioning=false)"
        with self._reading():
            schema = self._database.execute(f"DESCRIBE FROM {self._rows}").fetchall()
            self.columns = {name: parquet_column(name, kind, self._first) for name, kind, *_ in schema}
            if not len(self):
                raise InputError("The table has no rows.")

    def _first(self, sql: str) -> Any:
        rows = self._database.execute(f"SELECT {sql} FROM {self._rows} LIMIT 1").fetchall()
        return rows[0][0] if rows else None

    def text(self, name: str, *, allow_empty: bool = False) -> np.ndarray:
        column, budget = self.column(name), Budget(self._max_gb)
        what = f"{len(self):,} rows of {column.name!r}"
        with self._reading():
            # The count is known at once, while the lengths take a pass over the rows.
            budget.claim(what, len(self) * STRING_BYTES)
            budget.claim(what, self._first(f"sum(strlen({column.sql}::VARCHAR))") or 0)
        return super().text(name, allow_empty=allow_empty)

    def matrices(self, groups: Mapping[str, Sequence[str]]) -> dict[str, np.ndarray]:
        widths = {group: sum(len(self.column(name).numbers) for name in groups[group]) for group in groups}
        width = sum(widths.values())
        with self._reading():
            Budget(self._max_gb).claim(f"{len(self):,} rows of {width:,} numbers", len(self) * width * 8)
        # Columns are stored apart, so a pass for each matrix takes no longer, and less memory.
        widest_first = sorted(groups, key=widths.__getitem__, reverse=True)
        return {group: Table.matrices(self, {group: groups[group]})[group] for group in widest_first}
