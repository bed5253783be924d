"""The order of recorded choices: their episodes, and how many steps into its episode each one is."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from psistar.demos import End, Episodes
from psistar.demos.clocks import EVEN, steps_past_gaps, usual_rise
from psistar.demos.layout import Layout
from psistar.demos.readers.grouping import in_order
from psistar.demos.tables import Table
from psistar.errors import InputError

OWN = "own"
flag = "--{}".format


@dataclass(frozen=True, eq=False)
class Timing:
    """The other fields are in this `order` of the table's rows."""

    order: np.ndarray
    episodes: np.ndarray | None = None
    """The number of each row's episode. None for independent rows."""
    steps: np.ndarray | None = None
    unit: float | None = None
    """How long a step takes, if the clock is even."""


def timing_of(table: Table, layout: Layout, ends: np.ndarray, notes: list[str]) -> Timing:
    """`ends` flags rows after which another episode begins, where no column numbers them."""
    rows, times = len(table), layout.times
    ends = ends & (layout.ids is None)
    ends[[] if layout.last_rows is None else layout.last_rows] = True
    if layout.key is None and times is None and not ends.any():
        return Timing(np.arange(rows))
    key = np.zeros(rows, int) if layout.key is None else layout.key
    order, restarts = np.argsort(key, kind="stable"), np.zeros(0, int)
    if times is not None and not ends.any():
        _, by_time, restarts = in_order(layout, rows, notes, table.place, flag)
        order = np.arange(rows) if by_time is None else by_time
    last = np.append(key[order][1:] != key[order][:-1], True) | ends[order]
    last[restarts - 1] = True
    lengths = np.diff(np.flatnonzero(last), prepend=-1)
    episodes = Episodes(lengths, lengths, np.full(len(lengths), End.UNKNOWN))
    found = Timing(order, np.cumsum(last) - last, episodes.positions)
    rises = np.zeros(0) if times is None else np.diff(times[order])[~last[:-1]]
    # Only an even clock shows a missing row: choices may also be made whenever the chooser likes.
    if (
        times is None
        or not len(rises)
        or np.isclose(rises, usual_rise(rises), rtol=EVEN, atol=0).mean() < 0.5
    ):
        return found
    steps = steps_past_gaps(times[order], episodes, notes)
    return replace(found, steps=found.steps if steps is None else steps, unit=usual_rise(rises))


def with_late_entry(
    timing: Timing, clock: np.ndarray, horizon: int, first_period: str | None, notes: list[str]
) -> Timing:
    """With a horizon, it matters whether a record that begins later has fewer steps left."""
    times = clock[timing.order].astype(float if clock.dtype.kind != "M" else np.int64)
    own = np.zeros(len(times), int) if timing.steps is None else timing.steps
    entries = times[own == 0][np.cumsum(own == 0) - 1]
    rises = np.diff(np.unique(times))
    unit = timing.unit or (None if own.any() else usual_rise(rises) if len(rises) else 1)
    if first_period == OWN or (first_period is None and (unit is None or not np.ptp(entries))):
        if first_period is None and not np.isin(entries, (0, 1)).all():
            notes.append("Took each record's first row for its first step (--first-period says otherwise).")
        return replace(timing, steps=own)
    if unit is None:
        raise InputError("--first-period needs a time that rises evenly. Number the steps in a column.")
    origin = times.min() if first_period is None else _moment(first_period, clock)
    steps = own + np.rint((entries - origin) / unit).astype(int)
    earliest = as_labels(clock).min()
    if first_period is None:
        if steps.max() >= horizon and timing.episodes is not None:
            notes.append("The records span more than the horizon, so each one begins at its own first step.")
            return timing
        if origin not in (0, 1) and timing.episodes is not None:
            raise InputError(
                f"Some records begin later than others. Pass --first-period {earliest} if all face the same "
                f"end, or --first-period {OWN} if each has the whole horizon before it."
            )
        notes.append(f"Took time {earliest} for everyone's first step (--first-period says otherwise).")
    if steps.min() < 0:
        raise InputError(f"--first-period is {first_period}, but a choice was made before, at {earliest}.")
    return replace(timing, steps=steps)


def as_labels(times: np.ndarray) -> np.ndarray:
    """Whole days are shown as dates."""
    whole = times.dtype.kind == "M" and (times == times.astype("datetime64[D]")).all()
    return times.astype("datetime64[D]") if whole else times


def _moment(spelling: str, clock: np.ndarray) -> Any:
    dated = clock.dtype.kind == "M"
    try:
        moment = np.datetime64(spelling, "us").astype(np.int64) if dated else float(spelling)
    except ValueError:
        moment = np.nan
    if not np.isfinite(moment):
        expected = "a date such as 2024-05-31" if dated else "a number"
        raise InputError(f"--first-period takes {expected}, or the word {OWN}, and not {spelling!r}.")
    return moment
