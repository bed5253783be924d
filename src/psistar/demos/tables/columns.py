"""What each column of a table holds, and the SQL that turns it into numbers."""

import glob
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from psistar.demos.tables.delimited import Head, is_number

LONGEST_LIST = 4096
TRUTHS = {"true", "false", "yes", "no"}
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
DECIMAL_COMMA = re.compile(r"[-+−]?(?![1-9]\d{0,2},\d{3}$)\d*,\d+([eE][-+]?\d+)?")
"""A comma that cannot be a thousands mark."""
QUANTITY = re.compile(r"(?!\d+([-/.:])\d+\1\d)[-+−(]?\d")
"""Meant for a number, as "12 m" and "(3.5)" are and a date is not: such a column is refused, not skipped."""
LIST_ITEM = r"[^\s,;\[\]()]+"


@dataclass(frozen=True)
class Column:
    name: str
    sql: str
    """The cell as it is stored."""
    numbers: tuple[str, ...]
    """One expression for each number in the cell. Each is NULL where the cell does not hold that."""
    numeric: bool = True
    integer: bool = False
    """Whether the first rows are written as whole numbers."""
    named: bool = True
    blank: bool = False
    repeated: bool = False


def text_columns(head: Head) -> dict[str, Column]:
    decimal_comma = any(DECIMAL_COMMA.fullmatch(cell) for row in head.sample for cell in row)
    columns: dict[str, Column] = {}
    for index in range(head.width):
        given = head.header[index] if head.header else ""
        name = given or f"column_{index}"
        cells = [row[index] for row in head.sample if index < len(row) and row[index]]
        column = _text_column(name, f"c{index}", cells, decimal_comma)
        columns[name] = replace(column, named=bool(given), blank=not cells, repeated=name in columns)
    return columns


def _text_column(name: str, sql: str, cells: list[str], decimal_comma: bool) -> Column:
    if cells and cells[0].casefold() in TRUTHS:
        return Column(name, sql, (f"TRY_CAST(trim({sql}) AS BOOLEAN)",))
    if cells and TIMESTAMP.fullmatch(cells[0]):
        return Column(name, sql, (f"epoch(TRY_CAST({sql} AS TIMESTAMP))",), numeric=False)
    if cells and re.match(r"\[|\(.*, ", cells[0]):
        items = re.findall(LIST_ITEM, cells[0])
        if 0 < len(items) <= LONGEST_LIST and all(map(is_number, items)):
            listed = f"TRY_CAST(regexp_extract_all({sql}, '{LIST_ITEM}') AS DOUBLE[])"
            return Column(name, sql, _items(listed, len(items)))
    spelled = f"replace({sql}, '−', '-')" if any("−" in cell for cell in cells) else sql
    if decimal_comma:
        # Beside decimal commas, a point would be a thousands mark: it is made unreadable, not misread.
        spelled = f"replace(replace({spelled}, '.', '?'), ',', '.')"
    integer = all(cell.lstrip("-+").isdigit() for cell in cells)
    numeric = any(is_number(cell) or QUANTITY.match(cell) for cell in cells)
    return Column(name, sql, (f"TRY_CAST({spelled} AS DOUBLE)",), numeric, integer)


def parquet_column(name: str, kind: str, first: Callable[[str], Any]) -> Column:
    """`first` evaluates an expression on the first row."""
    sql = '"' + name.replace('"', '""') + '"'
    native = r"BOOLEAN|FLOAT|DOUBLE|U?(TINYINT|SMALLINT|INTEGER|BIGINT)"
    if re.fullmatch(native, kind):
        return Column(name, sql, (sql,), integer=kind.endswith(("INT", "INTEGER")))
    if re.fullmatch(rf"({native})\[\d*\]", kind) and 0 < (width := first(f"len({sql})") or 0) <= LONGEST_LIST:
        return Column(name, sql, _items(sql, width))
    if kind.startswith(("TIME", "DATE", "INTERVAL")) and not kind.endswith("]"):
        return Column(name, sql, (f"epoch({sql})",), numeric=False)
    number = f"TRY_CAST({sql}::VARCHAR AS DOUBLE)"
    numeric = kind.startswith("DECIMAL") or (kind == "VARCHAR" and first(number) is not None)
    return Column(name, sql, (number,), numeric)


def _items(listed: str, width: int) -> tuple[str, ...]:
    checked = f"CASE WHEN len({listed}) = {width} THEN {listed}[1] END"
    return (checked, *(f"{listed}[{index + 1}]" for index in range(1, width)))


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def sql_path(path: Path) -> str:
    """A path as DuckDB takes it for one local file, whatever its name looks like."""
    return sql_text(glob.escape(str(path.resolve())))
