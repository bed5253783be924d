"""Tables in every format, behind one `Table`."""

import csv
import io
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from psistar.demos.formats import Format, identify
from psistar.demos.guards import Budget, damage, naming, require
from psistar.demos.names import listing, matching
from psistar.demos.options import ReadOptions
from psistar.demos.sources import Scratch, files_of
from psistar.demos.tables.table import Table
from psistar.demos.tables.text import TextTable
from psistar.demos.tables.typed import TypedTable
from psistar.errors import InputError
from psistar.files import read_text

__all__ = ["TABLES", "Table", "TypedTable", "open_table", "read_table"]

TABLES = (Format.TEXT, Format.PARQUET, Format.JSON, Format.WORKBOOK, Format.STATA)


def read_table(path: str | os.PathLike[str], max_gb: float = ReadOptions.max_gb) -> Table:
    """Open a table. A title above the header and empty rows are skipped; a ragged row is refused."""
    path, scratch = Path(path).expanduser(), Scratch(max_gb)
    with naming(path):
        files = files_of([path], scratch, [])
        if (kind := identify(next(iter(files.values())))) not in TABLES:
            raise InputError(f"This is {kind.value}, not a table.")
        table = open_table(path, files, kind, ReadOptions(max_gb=max_gb))
    table.unpacked = scratch
    return table


def open_table(path: Path, files: Mapping[str, Path], kind: Format, options: ReadOptions) -> Table:
    """Files of one format as one table, which goes by `path` in messages."""
    budget = Budget(options.max_gb)
    match kind:
        case Format.PARQUET:
            return TypedTable.of_parquet(path, files, options.max_gb)
        case Format.JSON:
            return TypedTable.of_json(path, files, options.max_gb)
    budget.claim("This table", sum(map(_stated_size, files.values())))
    if kind is Format.STATA:
        pandas = require("pandas", "stata")
        with damage("The table"):
            frames = [pandas.read_stata(file, convert_categoricals=False) for file in files.values()]
        parts = (frame.assign(file_index=part) for part, frame in enumerate(frames))
        table = TypedTable.of_frame(path, pandas.concat(parts) if frames[1:] else frames[0], options.max_gb)
        table.parts = list(files)
        return table
    if kind is Format.WORKBOOK:
        return TextTable(path, _sheets(files, options.sheet), options.max_gb)
    return TextTable(path, ((name, read_text(file)) for name, file in files.items()), options.max_gb)


def _stated_size(file: Path) -> int:
    if file.suffix.lower() in (".csv", ".tsv", ".txt") or not zipfile.is_zipfile(file):
        return file.stat().st_size
    with damage("The workbook"), zipfile.ZipFile(file) as archive:
        return sum(member.file_size for member in archive.infolist())


def _sheets(files: Mapping[str, Path], chosen: str | None) -> Iterator[tuple[str, str]]:
    """As the text that a spreadsheet would save, so that titles and empty rows are treated alike."""
    calamine, found = require("python_calamine", "excel"), False
    for name, file in files.items():
        with file.open("rb") as stream:
            workbook = calamine.CalamineWorkbook.from_filelike(stream)
        if not (sheets := matching(chosen, workbook.sheet_names) if chosen else workbook.sheet_names):
            raise InputError(f"--sheet names {chosen!r}, but the sheets are {listing(workbook.sheet_names)}.")
        for sheet in sheets:
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows(
                workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(False)
            )
            if text.tell():
                found = True
                label = sheet if len(files) == 1 else f"{name}, {sheet}" if len(sheets) > 1 else name
                yield label, re.sub(r"\.0(?=[,\n])", "", text.getvalue())  # a workbook holds 3 as 3.0
    if not found:
        raise InputError("The workbook has no rows.")
