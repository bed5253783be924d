"""The clocks that panels have and recordings do not: waves, ages, quarters, and dates in several columns."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from psistar.app.irl.labels import distinct
from psistar.demos.clocks import Course, course, usual_rise
from psistar.demos.layout import NUMBER
from psistar.demos.names import plain
from psistar.demos.tables import Table
from psistar.errors import InputError

PERIOD = rf"(year|quarter|month|week|day|wave|round|visit|age|period|trial|session|year_?month|ym){NUMBER}"
SPELLED = re.compile(r"(\d{4})(?:[-/ ]?q([1-4])|[-/m](0?[1-9]|1[0-2]))", re.IGNORECASE)
"""2020Q1, 2020-01 and 2020m1."""


def times_in(table: Table, name: str) -> np.ndarray | None:
    """A column's values, with months and quarters as dates."""
    values = table.values(name)
    if values is not None and values.dtype.kind == "O" and SPELLED.fullmatch(values[0]):
        spellings, rows = distinct(table, name)
        found = [each for spelling in spellings if (each := SPELLED.fullmatch(spelling))]
        if len(found) == len(spellings):
            years, months = np.array([(int(m[1]), int(m[3] or 3 * int(m[2]) - 2)) for m in found]).T
            return _dates(years, months)[rows]
    if values is not None and values.dtype.kind in "iuf" and _within(values, 180001, 220012):
        years, months = np.divmod(values, 100)
        if np.ptp(years) and _within(months, 1, 12):
            return _dates(years, months)
    return values


def named_clock(
    table: Table, names: Sequence[str], periods: Sequence[str], key: np.ndarray
) -> tuple[list[str], np.ndarray] | None:
    """Columns that are named like a period, and never repeat within a `key`; and the times that they give."""
    named = [name for name in names if re.fullmatch(PERIOD, plain(name))]
    columns = dict(_whole(table, [*named, *periods]))
    for own, times in [*_calendar(columns), *(([name], values) for name, values in columns.items())]:
        if course(times.astype(np.int64), key, restarts=False) not in (None, Course.COARSE, Course.CONSTANT):
            return own, times
    return None


def refuse_other_clocks(table: Table, names: Sequence[str], key: np.ndarray, horizon: int | None) -> None:
    """Where rows are to be taken as they stand, no column may count through them in another way."""
    for name, values in _whole(table, names):
        dated, times = values.dtype.kind == "M", values.astype(np.int64)
        seen = course(times, key, restarts=False)
        # Numbers that no two subjects share only label the rows.
        if seen not in (Course.EVEN, Course.SHUFFLED) or not (dated or len(np.unique(times)) < len(times)):
            continue
        order = np.lexsort((times, key))
        first = np.append(True, np.diff(key[order]) != 0)
        rises = np.diff(times[order])[~first[1:]]
        skips, late = rises.max() > 1.5 * rises.min(), horizon and np.ptp(times[order][first])
        if (dated or usual_rise(rises) == 1) and (seen is Course.SHUFFLED or skips or late):
            word = shlex.quote(name)
            raise InputError(
                f"{name!r} runs like a time, and disagrees with the rows as they stand. Pass --time {word} "
                f"if it is, or --ignore {word} to leave it out."
            )


def _whole(table: Table, names: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
    """The columns of dates or of whole numbers."""
    for name in names:
        with suppress(InputError):  # one with empty cells is no clock
            values = times_in(table, name)
            if values is not None and (values.dtype.kind == "M" or _within(values, -(2**53), 2**53)):
                yield name, values


def _calendar(columns: dict[str, np.ndarray]) -> Iterator[tuple[list[str], np.ndarray]]:
    limits = {"year": (1000, 9999), "quarter": (1, 4), "month": (1, 12), "day": (1, 31)}
    names = {plain(n): n for n in columns if plain(n) in limits and _within(columns[n], *limits[plain(n)])}
    for parts in (("year", "month", "day"), ("year", "month"), ("year", "quarter")):
        if names.keys() >= set(parts):
            years, within, *days = (columns[names[part]] for part in parts)
            months = 3 * within - 2 if "quarter" in parts else within
            yield [names[part] for part in parts], _dates(years, months, *days)


def _within(values: np.ndarray, low: int, high: int) -> bool:
    """Whether they are whole numbers in this range."""
    return (
        values.dtype.kind in "iuf" and low <= values.min() <= values.max() <= high and not (values % 1).any()
    )


def _dates(years: np.ndarray, months: np.ndarray, days: np.ndarray | int = 1) -> np.ndarray:
    firsts = (12 * (years.astype(np.int64) - 1970) + months.astype(np.int64) - 1).astype("datetime64[M]")
    return firsts.astype("datetime64[us]") + (np.asarray(days, np.int64) - 1).astype("timedelta64[D]")
