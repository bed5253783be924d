"""Tables of text. Each is decoded into a scratch file in one dialect, and DuckDB scans those together."""

import csv
import io
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from psistar.demos.guards import Budget
from psistar.demos.names import listing, plain
from psistar.demos.tables.columns import sql_path, sql_text, text_columns
from psistar.demos.tables.delimited import SAMPLE_ROWS, Head, read_head, records
from psistar.demos.tables.table import Table
from psistar.errors import InputError

MAX_REJECTS = 10_000
REJECTS = {
    "MISSING COLUMNS": "has too few cells. Mend or remove it, unless the file was cut short there.",
    "TOO MANY COLUMNS": "has too many cells. Mend or remove it.",
    "UNQUOTED VALUE": "has a stray quotation mark. Mend or remove it.",
}
DIALECT = """quote='"', escape='"', compression='none', buffer_size=4194304"""


class TextTable(Table):
    def __init__(self, path: Path, texts: Iterable[tuple[str, str]], max_gb: float) -> None:
        """`texts` holds the name and the text of each part."""
        super().__init__(path, max_gb)
        self._scratch, budget = tempfile.TemporaryDirectory(prefix="psistar-"), Budget(max_gb)
        self.parts: list[str] = []
        self._shifts: list[int] = []
        with self._reading():
            for name, text in texts:
                budget.claim("This table", len(text))
                self.parts.append(name)
                self._write(self._like_the_first(text) if self._shifts else self._first(text))
        head = self._head
        self.has_header = head.header is not None
        self.notes = (
            (f"Skipped {head.titles} lines of title or units above the rows.",) if head.titles else ()
        )
        self.columns = text_columns(head)
        # Every cell is read as text: a sniffed integer type would round a later 1.5 without a word.
        types = ", ".join(f"c{index}: 'VARCHAR'" for index in range(head.width))
        filled = " OR ".join(f"trim(c{index}) <> ''" for index in range(head.width))
        files = ", ".join(sql_path(self._file(part)) for part in range(len(self.parts)))
        self._rows = (
            f"(SELECT *, file_index FROM read_csv([{files}], {DIALECT}, delim={sql_text(head.separator)}, "
            f"skip={head.skip}, columns={{{types}}}, auto_detect=false, header=false, "
            f"hive_partitioning=false, store_rejects=true, rejects_limit={MAX_REJECTS}) WHERE {filled})"
        )

    def _file(self, part: int) -> Path:
        return Path(self._scratch.name) / str(part)

    def _write(self, text: str) -> None:
        text = _single_spaced(text) if self._head.separator == " " else text
        self._file(len(self.parts) - 1).write_text(text, "utf-8", newline="")

    def _head_of(self, text: str) -> Head:
        if stated := re.match(r'"?sep=(.)"?[,;\t]*\n', text):  # Excel's own hint
            return read_head(text, stated[1])
        sample = self._file(-1)
        sample.write_text(
            "\n".join(text[:2_000_000].split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS]), "utf-8", newline=""
        )
        # Without padding, one ragged row makes DuckDB settle on a single column.
        lenient = "null_padding=true, ignore_errors=true, strict_mode=false"
        sniffed = self._database.execute(
            f"SELECT Delimiter FROM sniff_csv({sql_path(sample)}, {DIALECT}, {lenient})"
        )
        return read_head(text, sniffed.fetchall()[0][0])

    def _first(self, text: str) -> str:
        self._head = head = self._head_of(text)
        self._top = "".join(f"{line}\n" for line in text[:2_000_000].split("\n", head.skip)[: head.skip])
        self._shifts.append(0)
        return text

    def _like_the_first(self, text: str) -> str:
        if text.startswith(self._top):
            self._shifts.append(0)
            return text
        own = None
        with suppress(InputError):
            own = read_head(text, self._head.separator)
        if own is None or own.width != self._head.width:
            own = self._head_of(text)
        wanted, held = ([plain(name) for name in head.header or ()] for head in (self._head, own))
        if sorted(wanted) != sorted(held):
            raise InputError(
                f"{self.parts[-1]} has the columns {listing(own.header or ())}, but {self.parts[0]} has "
                f"{listing(self._head.header or ())}. Name the files with a pattern, or one sheet with "
                "--sheet."
            )
        order, out, written = [held.index(name) for name in wanted], io.StringIO(), own.skip
        writer = csv.writer(out, delimiter=self._head.separator, lineterminator="\n")
        for line, cells in records(text, own.separator):
            if line > own.skip:
                out.write("\n" * (line - written - 1))
                writer.writerow([cells[at] for at in order] if len(cells) == len(order) else cells)
                written = line
        self._shifts.append(own.skip - self._head.skip)
        return "\n" * self._head.skip + out.getvalue()

    @cached_property
    def _length(self) -> int:
        with self._reading():
            return len(self._scan(["true"])[0])

    def _place(self, part: int, row: int) -> str:
        rows = records(self._file(part).read_text("utf-8"), self._head.separator)
        lines = (line for line, _ in rows if line > self._head.skip)
        return f"line {next(islice(lines, row, None)) + self._shifts[part]}"

    def expect(self, names: Iterable[str]) -> None:
        wanted = [sql for name in names for sql in self.columns[name].expressions]
        wanted = list(dict.fromkeys([*wanted, "true", *["file_index::BIGINT"] * (len(self.parts) > 1)]))
        with self._reading():
            self._scanned = dict(zip(wanted, self._query(wanted), strict=True))

    def _query(self, expressions: list[str]) -> list[np.ndarray]:
        arrays = super()._query(expressions)
        # A line of nothing but separators is an empty row, however many it has.
        rejects = self._database.execute(
            r"SELECT line, error_type::VARCHAR, regexp_full_match(csv_line, '[\s,;|\x1a]*') AS blank, "
            r"file_path FROM reject_errors JOIN reject_scans USING (scan_id, file_id) ORDER BY blank, "
            r"file_id, line"
        ).fetchall()
        self._database.execute("DROP TABLE reject_errors; DROP TABLE reject_scans")
        if rejects and (not rejects[0][2] or len(rejects) >= MAX_REJECTS):
            line, kind, _, file = rejects[0]
            part = int(Path(file).name)
            where = f"line {line + self._shifts[part]}" + (
                f" of {self.parts[part]}" if len(self.parts) > 1 else ""
            )
            fault = REJECTS.get(kind, f"cannot be read ({kind.lower()}). Mend or remove it.")
            raise InputError(f"The row in {where} {fault}")
        if not len(arrays[0]):
            raise InputError("The table has no rows.")
        return arrays


def _single_spaced(text: str) -> str:
    while "  " in text:
        text = text.replace("    ", " ").replace("  ", " ")
    return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")
