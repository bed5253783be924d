"""Group rows into episodes by an id, and order them by time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from psistar.demos.arrays import as_flags, count, take
from psistar.demos.episodes import Episodes, episodes_ending_at
from psistar.demos.record import ROW_CHECKS, Demos
from psistar.errors import InputError

Fields = dict[str, Any]
"""Arguments of `Demos`, on their way there."""
EVEN = 0.15
"""The share by which the steps of an even clock may differ."""


def with_episodes(fields: Fields, last_rows: np.ndarray, notes: list[str], *, whole: bool = True) -> Fields:
    """Give `fields` the episodes that end at these rows. Its flags then only say how they ended."""
    flags = {name: as_flags(name, fields[name]) for name in ("terminals", "timeouts") if name in fields}
    for name, flag in flags.items():
        if inside := np.count_nonzero(flag) - np.count_nonzero(flag[last_rows]):
            notes.append(f"Ignored {inside:,} {name} that are set before the last row of their episode.")
    episodes = episodes_ending_at(last_rows, flags.get("terminals"), flags.get("timeouts"), whole=whole)
    return {name: value for name, value in fields.items() if name not in flags} | {"episodes": episodes}


def require_equal_rows(arrays: Fields) -> None:
    rows = {
        name: count(value) for name, value in arrays.items() if value is not None and "columns" not in name
    }
    for name, held in rows.items():
        if held != rows["observations"]:
            raise InputError(
                f"observations has {rows['observations']:,} rows but {name} has {held:,}: each needs one "
                "row per step."
            )


def group_rows(
    fields: Fields,
    ids: np.ndarray | None,
    times: np.ndarray | None,
    notes: list[str],
    labels: np.ndarray | None = None,
    *,
    counts_steps: bool = False,
    place: Callable[[int], str] = "row {}".format,
) -> Demos:
    """Demonstrations from rows that carry an episode id, a time, both or neither.

    `labels` are the ids as the file spells them.
    `counts_steps` says that times rise by one each step; otherwise the usual rise is taken for a step.
    """
    require_equal_rows({**fields, "the episode column": ids, "the time column": times})
    marked = bool(fields.keys() & {"terminals", "timeouts", "next_observations"})
    whole = True
    if ids is None and times is not None:
        ids = _ids_from_clock(times, marked, notes)
        whole = ids is not None and bool(ids[-1])
        if marked and not whole and ids is not None:
            # One clock runs through the file: it orders the rows, and the flags part the episodes.
            _reorder(fields, _order(ids, times, place), notes)
            ids = None
    if ids is None:
        return Demos(**fields, notes=tuple(notes))

    if (order := _order(ids, times, place)) is not None:
        _reorder(fields, order, notes)
        ids, times = ids[order], None if times is None else times[order]
    last_rows = np.flatnonzero(np.append(ids[1:] != ids[:-1], True))
    fields = with_episodes(fields, last_rows, notes, whole=whole)
    if labels is not None:
        fields["labels"] = labels[last_rows if order is None else order[last_rows]]
    if times is not None:
        _mind_gaps(fields, times, counts_steps, notes)
    return Demos(**fields, notes=tuple(notes))


def _ids_from_clock(times: np.ndarray, marked: bool, notes: list[str]) -> np.ndarray | None:
    """Episode ids from a clock that restarts, all zero for one that never does, or None if it is neither."""
    restarts = np.flatnonzero(times[1:] <= times[:-1]) + 1
    if len(restarts) and len(restarts) < len(times) - 1 and _start_over(times, restarts):
        notes.append(f"Began a new episode at each of the {len(restarts):,} rows where time restarts.")
        ids = np.zeros(len(times), np.int64)
        ids[restarts] = 1
        return np.cumsum(ids)
    if not len(restarts) or len(np.unique(times)) == len(times):
        if not marked:
            notes.append("Time never restarts and no episodes are marked, so took the rows for one episode.")
        return np.zeros(len(times), np.int64)
    notes.append("Times repeat and no column says which episode a row is in, so time was not used.")
    return None


def _start_over(times: np.ndarray, restarts: np.ndarray) -> bool:
    """Whether the clock goes back to its start at these rows, as it does not among shuffled rows."""
    late = times[restarts] - times.min()
    if not late.any():
        return True
    # A real clock jitters. Shuffled rows can land near the start too, but fall no further than they rise.
    rises = np.diff(times)
    step = usual_rise(rises[rises > 0])
    return bool((late < step).all() and -np.median(rises[restarts - 1]) > 1.5 * step)


def _order(ids: np.ndarray, times: np.ndarray | None, place: Callable[[int], str]) -> np.ndarray | None:
    """The order that puts each episode's rows together and in time, or None if they are already."""
    same = ids[1:] == ids[:-1]
    first_rows = np.flatnonzero(np.append(True, ~same))
    _, earliest = np.unique(ids[first_rows], return_index=True)
    together = len(earliest) == len(first_rows)
    if times is None:
        if together:
            return None
        row = np.delete(first_rows, earliest)[0]
        raise InputError(
            f"The episode of {place(row)} also has rows further up, and nothing says in which order they go. "
            "Name the column that does with --time-column, or give each episode an id of its own."
        )
    if together and not (same & (times[1:] <= times[:-1])).any():
        return None
    order = np.lexsort((times, ids))
    ids, times = ids[order], times[order]
    for tie in np.flatnonzero((ids[1:] == ids[:-1]) & (times[1:] == times[:-1]))[:1]:
        raise InputError(
            f"{place(order[tie]).capitalize()} and {place(order[tie + 1])} have the same episode and time. "
            "Remove one, or name the right columns with --episode-column and --time-column."
        )
    return order


def _reorder(fields: Fields, order: np.ndarray | None, notes: list[str]) -> None:
    if order is not None:
        notes.append("Sorted the rows by episode and time.")
        for name in fields.keys() & ROW_CHECKS.keys():
            fields[name] = take(fields[name], order)


def usual_rise(rises: np.ndarray) -> float:
    """How long a step takes: the median, smoothed over the rises near it, since months differ in length."""
    sample = rises[:100_000]
    median = np.quantile(sample, 0.5, method="lower")
    return float(sample[np.isclose(sample, median, rtol=EVEN, atol=0)].mean())


def steps_past_gaps(
    times: np.ndarray, episodes: Episodes, notes: list[str], counts_steps: bool = False
) -> np.ndarray | None:
    """Each row's step within its episode, if the clock shows that some are missing; or None."""
    inside = np.ones(len(times), bool)
    inside[episodes.last_rows] = False
    if not inside.any():
        return None
    rises = np.diff(times, append=times[-1])
    unit = 1 if counts_steps else usual_rise(rises[inside])
    gaps = inside & (rises > 1.5 * unit)
    if not gaps.any():
        return None
    notes.append(
        f"Time skips steps after {gaps.sum():,} rows: the rows that follow are not their successors."
    )
    elapsed = np.where(gaps, np.rint(np.clip(rises / unit, 2, 1e9)), 1).astype(np.int64)
    clock = np.cumsum(elapsed) - elapsed
    return clock - np.repeat(clock[episodes.first_rows], episodes.rows)


def _mind_gaps(fields: Fields, times: np.ndarray, counts_steps: bool, notes: list[str]) -> None:
    """Where steps are missing, the row that follows is not the successor."""
    episodes = fields["episodes"]
    if (timesteps := steps_past_gaps(times, episodes, notes, counts_steps)) is None:
        return
    fields["timesteps"] = timesteps
    steps = timesteps[episodes.last_rows] + 1
    # With steps missing inside an episode, some may be missing at its end too.
    fields["episodes"] = replace(episodes, steps=steps, whole=episodes.whole & (steps == episodes.rows))
    if "next_observations" not in fields:
        fields["has_next"] = np.diff(timesteps, append=0) == 1
        fields["next_observations"] = take(fields["observations"], np.arange(len(times)) + fields["has_next"])
