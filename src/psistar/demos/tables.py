"""CSV, TSV and Parquet tables, read by DuckDB. Columns are scanned when they are asked for."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from psistar.demos.arrays import side_by_side
from psistar.demos.columns import Column, parquet_column, sql_path, sql_text, text_columns
from psistar.demos.delimited import SAMPLE_ROWS, SPACES, Head, read_head, records
from psistar.demos.formats import Format, identify
from psistar.demos.guards import Budget, FileError, damage, naming
from psistar.demos.names import listing, matching, plain
from psistar.demos.options import ReadOptions
from psistar.errors import InputError

MOST_REJECTS = 10_000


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
        found = [column for column in matching(name, self.names) if plain(column) == plain(name)]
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
        with self._reading():
            Budget(max_gb).claim("This table", path.stat().st_size)
            self._head = head = read_head(path, self._sniff_separator())
        self.has_header = head.header is not None
        self.notes = (f"Skipped {head.titles} lines of title above the table.",) if head.titles else ()
        self.columns = text_columns(head)
        self._rows = self._relation(head, path)
        self._scratch: tempfile.TemporaryDirectory[str] | None = None

    def _sniff_separator(self) -> str:
        # Without padding, one ragged row makes DuckDB settle on a single column.
        lenient = "null_padding=true, ignore_errors=true, strict_mode=false"
        dialect = f"""sniff_csv({sql_path(self.path)}, quote='"', sample_size={SAMPLE_ROWS}, {lenient})"""
        return self._database.execute(f"SELECT Delimiter FROM {dialect}").fetchall()[0][0]

    def _relation(self, head: Head, path: Path) -> str:
        """Every cell is read as text: a sniffed integer type would round a later 1.5 without a word."""
        cells = [f"c{index}" for index in range(head.width)]

        def read(names: list[str], separator: str) -> str:
            types = ", ".join(f"{name}: 'VARCHAR'" for name in names)
            return (
                f"""read_csv({sql_path(path)}, auto_detect=false, header=false, quote='"', escape='"', """
                f"delim={sql_text(separator)}, skip={head.skip}, columns={{{types}}}, "
                "hive_partitioning=false, "
                f"compression='none', buffer_size=4194304, store_rejects=true, rejects_limit={MOST_REJECTS})"
            )

        if head.separator != SPACES or self._is_evenly_spaced(head):
            filled = " OR ".join(f"trim({cell}) <> ''" for cell in cells)
            return f"(FROM {read(cells, head.separator)} WHERE {filled})"
        words = f"SELECT regexp_extract_all(line, '\\S+') AS words FROM {read(['line'], '|')}"
        spread = ", ".join(f"words[{index + 1}] AS {cell}" for index, cell in enumerate(cells))
        even = f"CASE len(words) WHEN 0 THEN false WHEN {head.width} THEN true ELSE error('ragged') END"
        return f"(SELECT {spread} FROM ({words} WHERE line IS NOT NULL) WHERE {even})"

    def _is_evenly_spaced(self, head: Head) -> bool:
        with self.path.open("rb") as file:
            lines = islice(file, head.skip, head.skip + SAMPLE_ROWS)
            return not any(b"  " in line or line.startswith(b" ") for line in lines)

    @cached_property
    def _length(self) -> int:
        # Not count(*), whose one row would hide from `_scan` that none was read.
        with self._reading():
            return len(self._scan(["true"])[0])

    def place(self, row: int) -> str:
        line, *_ = next(islice(records(self.path, self._head.separator, self._head.skip), row, None))
        return f"line {line}"

    def _scan(self, expressions: list[str]) -> list[np.ndarray]:
        try:
            arrays = super()._scan(expressions)
        except Exception:
            self._refuse_ragged()
            if self._scratch:
                raise
            arrays = []
        if not self._scratch and not (arrays and len(arrays[0])):
            self._even_out_line_ends()
            return self._scan(expressions)
        # A line of nothing but separators is an empty row, however many it has.
        rejects = self._database.execute(
            r"SELECT line, error_type::VARCHAR, regexp_full_match(csv_line, '[\s,;|\x1a]*') AS blank "
            "FROM reject_errors ORDER BY blank, line"
        ).fetchall()
        self._database.execute("DROP TABLE reject_errors; DROP TABLE reject_scans")
        if rejects and (not rejects[0][2] or len(rejects) >= MOST_REJECTS):
            line, kind, _ = rejects[0]
            if "ENCODING" in kind or "UNICODE" in kind:
                raise InputError(f"Line {line} is not UTF-8 text. Save the file as CSV in UTF-8.")
            self._refuse_ragged()
            raise InputError(f"Line {line} cannot be read as a row ({kind.lower()}). Mend or remove it.")
        return arrays

    def _even_out_line_ends(self) -> None:
        """DuckDB refuses mixed line ends among the rows, and finds no rows if they are mixed above them."""
        self._scratch = tempfile.TemporaryDirectory()
        copy = Path(self._scratch.name) / "table.csv"
        with self.path.open(encoding="latin-1") as mixed, copy.open("w", encoding="latin-1") as even:
            shutil.copyfileobj(mixed, even)
        self._rows = self._relation(self._head, copy)

    def _refuse_ragged(self) -> None:
        width = self._head.width
        for line, _, cells in records(self.path, self._head.separator, self._head.skip):
            if len(cells) < width or any(cells[width:]):
                raise InputError(
                    f"The row in line {line} has {len(cells)} cells, but the table has {width} columns. "
                    "Mend or remove it; if it is the last, the file may have been cut short."
                )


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

    def matrices(self, groups: Mapping[str, Sequence[str]]) -> dict[str, np.ndarray]:
        widths = {group: sum(len(self.column(name).numbers) for name in groups[group]) for group in groups}
        width = sum(widths.values())
        with self._reading():
            Budget(self._max_gb).claim(f"{len(self):,} rows of {width:,} numbers", len(self) * width * 8)
        # Columns are stored apart, so a pass for each matrix takes no longer, and less memory.
        widest_first = sorted(groups, key=widths.__getitem__, reverse=True)
        return {group: Table.matrices(self, {group: groups[group]})[group] for group in widest_first}
