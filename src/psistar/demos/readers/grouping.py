"""Part rows into episodes as their layout says, and order them by time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from psistar.demos.arrays import as_flags, count, take
from psistar.demos.clocks import starts_over, steps_past_gaps
from psistar.demos.episodes import episodes_ending_at
from psistar.demos.layout import Layout
from psistar.demos.mending import ends_of_lasting_terminals, with_final_rows
from psistar.demos.names import flag, plain
from psistar.demos.options import ReadOptions
from psistar.demos.record import ROW_CHECKS, Demos
from psistar.errors import InputError

Fields = dict[str, Any]
"""Arguments of `Demos`, on their way there."""


def with_episodes(fields: Fields, last_rows: np.ndarray, notes: list[str], *, whole: bool = True) -> Fields:
    """Give `fields` the episodes that end at these rows. Its flags then only say how they ended."""
    flags = {name: as_flags(name, fields[name]) for name in ("terminals", "timeouts") if name in fields}
    for name, marks in flags.items():
        if inside := np.count_nonzero(marks) - np.count_nonzero(marks[last_rows]):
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
    layout: Layout,
    options: ReadOptions,
    notes: list[str],
    place: Callable[[int], str] = "row {}".format,
    terminals: str = "",
) -> Demos:
    """`terminals` is what the file calls those."""
    require_equal_rows(fields)
    if "done" in plain(terminals) and "timeouts" in fields:  # done is also true at a time limit
        fields["terminals"] = as_flags(terminals, fields["terminals"]) & ~as_flags(
            "timeouts", fields["timeouts"]
        )
    rows, times = count(fields["observations"]), layout.times
    marked = bool(fields.keys() & {"terminals", "timeouts", "next_observations"})
    if layout.last_rows is not None:
        return _between_marks(fields, layout, notes)
    if layout.key is None and times is None:
        _part_at_flags(fields, np.arange(rows) == rows - 1, options, notes, lone=True)
        return Demos(**fields, notes=tuple(notes))

    key, order, restarts = in_order(layout, rows, notes, place)
    if order is not None:
        notes.append("Sorted the rows by episode and time.")
        fields |= {name: take(fields[name], order) for name in fields.keys() & ROW_CHECKS.keys()}
        times = None if times is None else times[order]
    last = np.append(key[1:] != key[:-1], True)
    last[restarts - 1] = True
    if layout.ids is not None or len(restarts) or not marked:
        if not last[:-1].any() and layout.ids is None:
            notes.append("Time never restarts and no episodes are marked, so took the rows for one episode.")
        whole = layout.key is not None or bool(len(restarts))
        fields = with_episodes(fields, np.flatnonzero(last), notes, whole=whole)
    else:
        _part_at_flags(fields, last, options, notes, lone=layout.key is None)
    if "episodes" in fields:
        last_rows = fields["episodes"].last_rows
        fields["labels"] = _labels(layout.labels, last_rows if order is None else order[last_rows])
        if times is not None:
            _mind_gaps(fields, times, layout.counts_steps, notes)
    return Demos(**fields, notes=tuple(notes))


def _between_marks(fields: Fields, layout: Layout, notes: list[str]) -> Demos:
    assert layout.last_rows is not None
    flagged = "episode_ends" in layout.roles or "is_last" in map(plain, layout.unmeasured)
    if layout.streams is not None:
        layout.last_rows = np.union1d(layout.last_rows, np.flatnonzero(np.diff(layout.streams)))
    if flagged and "terminals" in fields and "timeouts" not in fields:  # the other ends are then cuts
        fields["timeouts"] = np.isin(np.arange(count(fields["observations"])), layout.last_rows)
    fields = with_episodes(fields, layout.last_rows, notes)
    if layout.times is not None:
        _mind_gaps(fields, layout.times, layout.counts_steps, notes)
    demos = Demos(**fields, notes=tuple(notes))
    if {"is_first", "is_last"} <= set(map(plain, layout.unmeasured)) and "next_observations" not in fields:
        note = "As in RLDS, the rows marked is_last hold final observations, so their actions were left out."
        return with_final_rows(demos, layout.last_rows).noting(note)
    return demos


def in_order(
    layout: Layout,
    rows: int,
    notes: list[str],
    place: Callable[[int], str],
    flag: Callable[[str], str] = flag,
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """The key in order, that order if it is new, and the rows at which the clock restarts within a stream."""
    key, times = np.zeros(rows, np.int8) if layout.key is None else layout.key, layout.times
    if layout.ids is None:
        order = np.argsort(key, kind="stable") if _apart(key).size else None
        own: Any = slice(None) if order is None else order
        if times is None:
            return key[own], order, np.zeros(0, int)
        back = np.flatnonzero((key[own][1:] == key[own][:-1]) & (np.diff(times[own]) <= 0)) + 1
        if starts_over(times[own], back):
            notes.append(f"Began a new episode at each of the {len(back):,} rows where time restarts.")
            return key[own], order, back
    order = _order(key, times, place, flag)
    return key if order is None else key[order], order, np.zeros(0, int)


def _part_at_flags(
    fields: Fields, last: np.ndarray, options: ReadOptions, notes: list[str], lone: bool
) -> None:
    """Within streams that end where `last` is true. `Demos` parts a `lone` one, and sees breaks too."""
    if (ends := ends_of_lasting_terminals(fields, options.terminals_stay_on, notes)) is not None:
        last = last | ends
    elif lone:
        return
    for name in fields.keys() & {"terminals", "timeouts"}:
        last = last | as_flags(name, fields[name])
    parted = with_episodes(fields, np.flatnonzero(last), notes)
    fields.clear()
    fields |= parted


def _labels(columns: list[np.ndarray], last_rows: np.ndarray) -> np.ndarray | None:
    """The fewest columns that tell the episodes apart, if they do."""
    for own in [*([column] for column in columns), columns] if columns else ():
        labels = np.array(
            ["/".join(map(str, each)) for each in zip(*(c[last_rows] for c in own), strict=True)]
        )
        if len(np.unique(labels)) == len(labels):
            return own[0][last_rows] if len(own) == 1 else labels
    return None


def _apart(ids: np.ndarray) -> np.ndarray:
    """The rows at which an id comes back after another."""
    first_rows = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))
    return np.delete(first_rows, np.unique(ids[first_rows], return_index=True)[1])


def _order(
    ids: np.ndarray, times: np.ndarray | None, place: Callable[[int], str], flag: Callable[[str], str]
) -> np.ndarray | None:
    """The order that puts each episode's rows together and in time, or None if they are already."""
    apart = _apart(ids)
    if times is None:
        if not apart.size:
            return None
        row = apart[0]
        raise InputError(
            f"The episode of {place(row)} also has rows further up, and nothing says in which order they go. "
            f"Name the column that does with {flag('time')}, or give each episode an id of its own."
        )
    if not apart.size and not ((ids[1:] == ids[:-1]) & (times[1:] <= times[:-1])).any():
        return None
    order = np.lexsort((times, ids))
    ids, times = ids[order], times[order]
    for tie in np.flatnonzero((ids[1:] == ids[:-1]) & (times[1:] == times[:-1]))[:1]:
        raise InputError(
            f"{place(order[tie]).capitalize()} and {place(order[tie + 1])} have the same episode and time. "
            f"Remove one, or name the right columns with {flag('episode')} and {flag('time')}."
        )
    return order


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
