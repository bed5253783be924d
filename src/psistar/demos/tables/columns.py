"""What each column of a table holds, and the SQL that turns it into numbers."""

import glob
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from psistar.demos.tables.delimited import SAMPLE_ROWS, Head, is_number

LONGEST_LIST = 4096
TRUTHS = {"true", "false", "yes", "no"}
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d?:\d\d.*)?")
TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?")
DATES = {
    r"\d{4}([/.])\d\d?\1\d\d?": ("%Y-%m-%d",),
    r"\d\d?\.\d\d?\.\d{4}": ("%d-%m-%Y",),
    r"\d\d?([/-])\d\d?\1\d{4}": ("%d-%m-%Y", "%m-%d-%Y"),
    r"\d\d?([/.-])\d\d?\1\d\d": ("%d-%m-%y", "%m-%d-%y"),
    r"\d\d?[ -][A-Za-z]{3,9}[ -]\d{4}": ("%d-%b-%Y", "%d-%B-%Y"),
    r"\d\d?[ -][A-Za-z]{3}[ -]\d\d": ("%d-%b-%y",),
    r"[A-Za-z]{3,9} \d\d?, \d{4}": ("%b-%d-%Y", "%B-%d-%Y"),
}
"""Other spellings, and what they may mean once each mark in them is a dash."""
HOURS = ("", "-%H:%M", "-%H:%M:%S", "-%H:%M:%S-%n", "-%I:%M-%p", "-%I:%M:%S-%p")
DECIMAL_COMMA = re.compile(r"[-+−]?(?![1-9]\d{0,2},\d{3}$)\d*,\d+([eE][-+]?\d+)?")
"""A comma that cannot be a thousands mark."""
QUANTITY = re.compile(r"(?!\d+([-/.:])\d+\1\d)[-+−(]?\d[\d.,' ]*+\D*+\d?$")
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
    worded: bool = False
    """Most of them are not numbers, though some may begin as one, as 3f2a does."""
    named: bool = True
    blank: bool = False
    repeated: bool = False
    moments: tuple[str, ...] = ()
    """For dates, an expression in microseconds for each way in which they may be meant."""
    daily: bool = False
    """Whether those are times of day."""
    depth: int = 0
    """How deeply lists are nested in a typed cell."""

    @property
    def text(self) -> str:
        return f"coalesce(nfc_normalize(trim(replace({self.sql}::VARCHAR, chr(160), ' '))), '')"

    @property
    def expressions(self) -> tuple[str, ...]:
        return self.moments or (self.numbers if self.numeric else (self.text,))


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
    if cells and (dates := _dates(f"trim({sql})", cells[0])):
        return _dated(name, sql, dates, bool(TIME_OF_DAY.fullmatch(cells[0])))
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
    worded = 2 * sum(map(is_number, set(cells))) < len(set(cells))
    numeric = any(map(is_number, cells)) or 2 * sum(bool(QUANTITY.match(cell)) for cell in cells) > len(cells)
    return Column(name, sql, (f"TRY_CAST({spelled} AS DOUBLE)",), numeric, integer, worded)


def _dates(sql: str, cell: str) -> list[str]:
    if TIMESTAMP.fullmatch(cell):
        return [f"TRY_CAST({sql} AS TIMESTAMPTZ)"]
    if TIME_OF_DAY.fullmatch(cell):
        return [f"TRY_CAST(replace({sql}, ',', '.') AS TIME)"]
    days = next((days for spelling, days in DATES.items() if re.fullmatch(rf"{spelling}(,? .*)?", cell)), ())
    dashed = f"regexp_replace({sql}, '[/., ]+', '-', 'g')"
    return [f"try_strptime({dashed}, {[day + hour for hour in HOURS]})" for day in days]


def _dated(name: str, sql: str, dates: list[str], daily: bool) -> Column:
    moments = tuple(f"epoch_us({each})" for each in dates)
    return Column(name, sql, (f"epoch({dates[0]})",), numeric=False, moments=moments, daily=daily)


def typed_columns(name: str, sql: str, kind: Any, top: Callable[[str, int], list[Any]]) -> Iterator[Column]:
    """Those of a column of DuckDB's type `kind`. `top` evaluates an expression on the first so many rows."""
    native, spelled = r"BOOLEAN|FLOAT|DOUBLE|U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)", str(kind)
    if kind.id == "struct":
        for field, inner in kind.children:
            yield from typed_columns(f"{name}.{field}", f"{sql}.{sql_name(field)}", inner, top)
    elif re.fullmatch(native, spelled):
        yield Column(name, sql, (sql,), integer=spelled.endswith(("INT", "INTEGER")))
    elif re.fullmatch(rf"({native})(\[\d*\])+", spelled):
        flat = "flatten(" * (spelled.count("[") - 1) + sql + ")" * (spelled.count("[") - 1)
        fits = 0 < (width := top(f"len({flat})", 1)[0] or 0) <= LONGEST_LIST
        yield Column(name, sql, _items(flat, width) if fits else ("NULL",), fits, depth=spelled.count("["))
    elif spelled.startswith(("TIME", "DATE", "INTERVAL")) and not spelled.endswith("]"):
        yield _dated(name, sql, [sql], kind.id == "time")
    elif kind.id in ("varchar", "enum", "decimal"):
        text = f"({sql} ->> '$')" if spelled == "JSON" else f"{sql}::VARCHAR"  # JSON's mark of mixed types
        cells = top(f"left(trim({text}), 100000)", SAMPLE_ROWS)
        yield _text_column(name, text, list(filter(None, cells)), False)
    else:
        yield Column(name, sql, (f"TRY_CAST({sql}::VARCHAR AS DOUBLE)",), False)


def _items(listed: str, width: int) -> tuple[str, ...]:
    checked = f"CASE WHEN len({listed}) = {width} THEN {listed}[1] END"
    return (checked, *(f"{listed}[{index + 1}]" for index in range(1, width)))


def sql_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def sql_path(path: Path) -> str:
    """A path as DuckDB takes it for one local file, whatever its name looks like."""
    return sql_text(glob.escape(str(path.resolve())))
