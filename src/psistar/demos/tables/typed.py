"""Tables whose columns have types: Parquet, JSON, and the data frames of pandas and Polars."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from psistar.demos.guards import Budget
from psistar.demos.tables.columns import Column, sql_name, sql_path, typed_columns
from psistar.demos.tables.table import Table
from psistar.errors import InputError
from psistar.files import read_text

STRING_BYTES = 64
"""About what a Python string in an array takes, besides its characters."""
LONGEST_OBJECT = 2**30


class TypedTable(Table):
    @classmethod
    def of_parquet(cls, path: Path, files: Mapping[str, Path], max_gb: float) -> Self:
        listed = ", ".join(map(sql_path, files.values()))
        rows = f"read_parquet([{listed}], hive_partitioning=false, union_by_name=true)"
        return cls(path, max_gb)._holding(rows, list(files))

    @classmethod
    def of_json(cls, path: Path, files: Mapping[str, Path], max_gb: float) -> Self:
        table, budget = cls(path, max_gb), Budget(max_gb)
        with table._reading(), tempfile.TemporaryDirectory(prefix="psistar-") as scratch:
            copies, longest = [Path(scratch) / str(part) for part in range(len(files))], 1 << 24
            for file, copy in zip(files.values(), copies, strict=True):
                budget.claim("This table", file.stat().st_size)
                size = copy.write_text(text := read_text(file), "utf-8", newline="")
                longest = max(longest, 0 if text.lstrip()[: 1 << 24].count("}\n{") else size)
            # Types that were sniffed from a sample would round a later 1.5 without a word.
            table._database.execute(
                "CREATE TABLE steps AS SELECT *, file_index FROM "
                f"read_json([{', '.join(map(sql_path, copies))}], sample_size=-1, maximum_sample_files=-1, "
                "hive_partitioning=false, map_inference_threshold=-1, dateformat='iso', "
                f"timestampformat='iso', maximum_object_size={min(longest, LONGEST_OBJECT)})"
            )
        return table._holding("steps", list(files))

    @classmethod
    def of_frame(cls, path: Path, frame: Any, max_gb: float) -> Self:
        table = cls(path, max_gb)
        with table._reading():
            if hasattr(frame, "reset_index") and any(frame.index.names):  # pandas may keep episodes there
                frame = frame.reset_index(allow_duplicates=True)
            if hasattr(frame, "select_dtypes"):  # DuckDB knows no period, so each stands for its start
                periods = [name for name, kind in frame.dtypes.items() if kind.name.startswith("period")]
                frame = frame.assign(**{name: frame[name].dt.to_timestamp() for name in periods})
            table._database.register("steps", frame)
        return table._holding("steps", [])

    def _holding(self, rows: str, parts: list[str]) -> Self:
        self._rows, self.parts = rows, parts
        with self._reading():
            relation = self._database.sql(f"FROM {rows}")
            self.types = dict(zip(relation.columns, relation.types, strict=True))
            if not len(self):
                raise InputError("The table has no rows.")
        return self

    @cached_property
    def columns(self) -> dict[str, Column]:  # type: ignore[override]
        with self._reading():
            return {
                column.name: column
                for name, kind in self.types.items()
                if name != "file_index"
                for column in typed_columns(name, sql_name(name), kind, self._top)
            }

    def first(self, sql: str) -> Any:
        return self._top(sql, 1)[0]

    def _top(self, sql: str, rows: int) -> list[Any]:
        return [
            row[0]
            for row in self._database.execute(f"SELECT {sql} FROM {self._rows} LIMIT {rows}").fetchall()
        ]

    def each_row(self) -> Iterator[dict[str, Any]]:
        """Each cell as Python's own lists and numbers. Struct fields are paths."""
        cells = {name.replace(".", "/"): column.sql for name, column in self.columns.items()}
        with self._reading():
            size = self.first(" + ".join(f"sum(strlen({sql}::VARCHAR))" for sql in cells.values()))
            Budget(self._max_gb).claim("This table", size or 0)
            rows = self._database.execute(f"SELECT {', '.join(cells.values())} FROM {self._rows}").fetchall()
        return (
            {name: cell for name, cell in zip(cells, row, strict=True) if cell is not None} for row in rows
        )

    def text(self, name: str, *, allow_empty: bool = False) -> np.ndarray:
        column, budget = self.column(name), Budget(self._max_gb)
        what = f"{len(self):,} rows of {column.name!r}"
        with self._reading():
            # The count is known at once, while the lengths take a pass over the rows.
            budget.claim(what, len(self) * STRING_BYTES)
            budget.claim(what, self.first(f"sum(strlen({column.sql}::VARCHAR))") or 0)
        return super().text(name, allow_empty=allow_empty)

    def matrices(self, groups: Mapping[str, Sequence[str]], again: bool = False) -> dict[str, np.ndarray]:
        widths = {group: sum(len(self.column(name).numbers) for name in groups[group]) for group in groups}
        width = sum(widths.values())
        with self._reading():
            Budget(self._max_gb).claim(f"{len(self):,} rows of {width:,} numbers", len(self) * width * 8)
        # Columns are stored apart, so a pass for each matrix takes no longer, and less memory.
        widest_first = sorted(groups, key=widths.__getitem__, reverse=True)
        return {group: Table.matrices(self, {group: groups[group]})[group] for group in widest_first}
