"""The table of choices: who chose what, where, when and how often."""

import re
import shlex
from dataclasses import dataclass, field

import numpy as np

from psistar.app.irl.clocks import named_clock, refuse_other_clocks, times_in
from psistar.app.irl.columns import Keys
from psistar.app.irl.labels import BLANK, Labels, distinct, is_missing, numbers_of
from psistar.app.irl.states import Space
from psistar.app.irl.tables import refuse_thousands
from psistar.app.irl.timing import Timing, as_labels, flag, timing_of, with_late_entry
from psistar.demos import End, Episodes
from psistar.demos.guards import naming
from psistar.demos.layout import SUBJECT, Layout, Search, suggested
from psistar.demos.names import listing, plain, recognise
from psistar.demos.tables import Table
from psistar.errors import InputError
from psistar.tabular import Choices
from psistar.tabular.checks import refuse_where

COUNT = r"counts?|freq(uency)?|(n|num|number)_(of_)?(obs|observations|choices|times)"


@dataclass
class Reading:
    """Of one table of choices."""

    table: Table
    keys: Keys
    states: Space
    actions: Space
    notes: list[str]
    counting: bool = False
    """Whether the transitions are to be counted from it."""
    roles: dict[str, list[str]] = field(default_factory=dict)
    arrivals: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    """The states that episodes were terminated in, and that no choice was made in."""
    _times: dict[str, np.ndarray] = field(default_factory=dict)
    """Of a clock that may span several columns, under the name of the first."""

    def choices(self, available: np.ndarray, horizon: int | None, first_period: str | None) -> Choices:
        with naming(self.table.path):
            return self._choices(available, horizon, first_period)

    def _choices(self, available: np.ndarray, horizon: int | None, first_period: str | None) -> Choices:
        table, given, following = self.table, self.keys.given, self.keys.next_states(self.table)
        self.roles = {"state": self.keys.state_names, "action": [self.keys.action_name]}
        self.roles |= {"next state": list(filter(None, following))}
        for role in ("subject", "period", "count"):
            self.roles[role] = [table.column(name).name] if (name := getattr(given, role)) else []
        state = self.states.read(table, self.keys.states(table))
        action = self.actions.read(table, [self.keys.action_name])
        successor, known = self.states.read(table, following), (state != BLANK) & (action != BLANK)
        subjects, terminated = self._subjects(), self._flags("terminals")
        ends = terminated | self._flags("timeouts")
        layout = self._layout(subjects)
        counts = self._counts(layout, np.column_stack([state, action, successor]))
        self.arrivals = np.setdiff1d(successor[terminated], np.append(state, BLANK))
        refuse_where(
            known & (counts is None or counts > 0) & ~available[state, action],
            lambda row: (
                f"The choice in {table.place(row)} is {self.actions.names[action[row]]} in state "
                f"{self.states.names[state[row]]}, where that action is unavailable."
            ),
        )

        periods, clock = self._periods(), self._clock(layout)
        by_order = horizon is not None or (self.counting and not any(following))
        if by_order and clock is None and counts is None and _groups(layout.key):
            refuse_other_clocks(table, self._free, np.asarray(layout.key), horizon)
        remarks: list[str] = []
        timing = Timing(np.arange(len(table)))
        if counts is None or _is_sequence(layout):
            timing = timing_of(table, layout, ends, remarks)
        if horizon is not None and clock is not None:
            timing = with_late_entry(timing, clock, horizon, first_period, remarks)
        elif first_period is not None:
            raise InputError("--first-period needs a --horizon, and a column of times (--time).")
        order, steps = timing.order, timing.steps
        successor = successor[order]
        if timing.episodes is not None and steps is not None:
            followed = np.append((np.diff(steps) == 1) & (np.diff(timing.episodes) == 0), False)
            successor = np.where((successor == BLANK) & followed, np.roll(state[order], -1), successor)
        if not known.all():
            remarks.append(f"Left out {np.count_nonzero(~known):,} rows whose state or action is missing.")
        self._say(remarks)

        kept = (known & (counts is None or counts > 0))[order]
        if not kept.any():
            raise InputError("No row has both a state and an action.")
        rows = order[kept]
        self._require_steps(horizon, steps, order)
        periods = clock if periods is None else periods
        others = {"subjects": self._names(subjects), "periods": periods, "counts": counts}
        return Choices(
            state[rows],
            action[rows],
            successor[kept],
            None if steps is None else steps[kept],
            episodes=_episodes(timing, kept),
            **{name: values[rows] for name, values in others.items() if values is not None},
        )

    @property
    def _free(self) -> list[str]:
        """The columns that have no role yet."""
        taken = [*self.keys.ignored, *(name for names in self.roles.values() for name in names)]
        return [name for name, column in self.table.columns.items() if column.named and name not in taken]

    def _subjects(self) -> np.ndarray | None:
        """A bare "id" is the last resort. It is no subject if it only numbers the rows."""
        given = self.keys.given
        clock = given.time and self.table.column(given.time).name
        named = [name for name in self._free if re.fullmatch(SUBJECT, plain(name))]
        found = []
        named = [name for name in named if plain(name) == "subject"] or named
        for name in self.roles["subject"] or sorted(named, key=lambda name: plain(name) == "id"):
            spellings, rows = distinct(self.table, name)
            values = numbers_of(spellings)
            fractions = values is not None and (values % 1 > 0).any()
            if given.subject or not (fractions or len(spellings) == len(rows) or name == clock):
                found.append(name)
        for name in found[:1]:
            spellings, rows = distinct(self.table, name)
            for at in (at for at, spelling in enumerate(spellings) if is_missing(spelling)):
                place = self.table.place(int(np.argmax(rows == at)))
                raise InputError(f"Column {name!r} names no subject in {place}. Fill it or remove the row.")
            for other in found[1:]:
                self._refuse_crossed(name, other)
            self.roles["subject"], self._people = [name], Labels("subject", spellings, "")
            return self._people.read(self.table, name)
        return None

    def _refuse_crossed(self, *names: str) -> None:
        """Workers move between firms, and the members of a household may be numbered within it."""
        (first, outer), (second, inner) = (distinct(self.table, name) for name in names)
        if len(np.unique(outer * len(second) + inner)) > max(len(first), len(second)):
            one, other = map(shlex.quote, names)
            raise InputError(
                f"Either {names[0]!r} or {names[1]!r} could say who chose. Pass --subject {one} or --subject "
                f"{other}, and --ignore the other unless it tells that subject's records apart."
            )

    def _names(self, subjects: np.ndarray | None) -> np.ndarray | None:
        """Whole numbers stay numbers, so that they sort as such."""
        if subjects is None:
            return None
        whole = self._people.numbers is not None and not (self._people.numbers % 1).any()
        return (np.array(self._people.numbers, int) if whole else np.array(self._people.names))[subjects]

    def _flags(self, role: str) -> np.ndarray:
        name = recognise(role, self._free)
        values = numbers_of(distinct(self.table, name)[0]) if name else None
        if name is None or values is None or not np.isin(values, (0, 1)).all():
            return np.zeros(len(self.table), bool)
        self.roles.setdefault("ends", []).append(name)
        return values.astype(bool)[distinct(self.table, name)[1]]

    def _layout(self, subjects: np.ndarray | None) -> Layout:
        table, streams = self.table, self.table.origins
        if subjects is not None:
            streams = subjects if streams is None else subjects * len(table.parts) + streams
        given = {
            role: table.column(name).name
            for role in ("episode", "time")
            if (name := getattr(self.keys.given, role))
        }
        names = [*self._free, *self.roles["period"]]
        layout = Search(names, self._values, len(table), given, flag=flag).layout(streams)
        # A trial or a session that holds one row is no episode, but may be the time.
        key = layout.key if "episode" in given or _groups(layout.key) else streams
        if layout.times is None and key is not None and _groups(key):
            free = [name for name in self._free if name not in given.values()]
            if clock := named_clock(table, free, self.roles["period"], key):
                own, self._times[own[0]] = clock
                others = [name for name in names if name not in own]
                layout = Search(others, self._values, len(table), given | {"time": own[0]}, flag=flag).layout(
                    streams
                )
                layout.roles["time"] = own
        self.roles |= {role.replace("_", " "): names for role, names in layout.roles.items()}
        return layout

    def _values(self, name: str) -> np.ndarray | None:
        return self._times[name] if name in self._times else times_in(self.table, name)

    def _counts(self, layout: Layout, choices: np.ndarray) -> np.ndarray | None:
        """In a table with a row for each choice, a column called count may be anything that was counted."""
        table = self.table
        named = [name for name in self._free if re.fullmatch(rf"{COUNT}|n", plain(name))]
        for name in (self.roles["count"] or named)[:1]:
            if not self.roles["count"] and _lists_each_choice(layout, choices):
                if plain(name) == "n":
                    return None
                raise InputError(
                    f"{name!r} is named like a count of choices, but the rows seem to be single ones. Pass "
                    f"--count {shlex.quote(name)} if it is, or --ignore {shlex.quote(name)} to leave it out."
                )
            counts, self.roles["count"] = table.numbers(name), [name]
            refuse_where(counts < 0, lambda row: f"The count in {table.place(row)} is negative.")
            refuse_thousands(table, name, counts)
            return counts
        return None

    def _clock(self, layout: Layout) -> np.ndarray | None:
        """One that orders no rows, as in a table of counts, still says when they were."""
        dating = [name for name in self._free if suggested(name) in ("counter", "time", "date")]
        for name in (layout.roles.get("time") or dating)[:1]:
            if (times := self._values(name)) is not None and times.dtype.kind in "iufM":
                self.roles.setdefault("time", [name])
                return as_labels(times)
        return None

    def _periods(self) -> np.ndarray | None:
        for name in self.roles["period"]:
            if (values := times_in(self.table, name)) is None or values.dtype.kind not in "biufM":
                raise InputError(f"{name!r} holds neither numbers nor dates, so its periods have no order.")
            return as_labels(values)
        return None

    def _require_steps(self, horizon: int | None, steps: np.ndarray | None, order: np.ndarray) -> None:
        if horizon is not None and steps is not None:
            refuse_where(
                steps >= horizon,
                lambda at: (
                    f"The choice in {self.table.place(order[at])} is step {steps[at] + 1} of its episode, "
                    f"past the horizon of {horizon}. Raise --horizon."
                ),
            )
        elif horizon not in (None, 1):
            raise InputError("With a horizon, a choice depends on its step. Pass --episode or --time.")

    def _say(self, remarks: list[str]) -> None:
        played = [f"{role} from {listing(names)}" for role, names in self.roles.items() if names]
        left = [f"Did not use the columns {listing(self._free, 60)}."] if self._free else []
        self.notes += [f"Took the {'; '.join(played)}.", *left, *self.table.notes, *remarks]


def _groups(key: np.ndarray | None) -> bool:
    """Whether some rows share it."""
    return key is not None and len(np.unique(key)) < len(key)


def _is_sequence(layout: Layout) -> bool:
    """Whether each row has its own time within an episode."""
    if layout.key is None or layout.times is None:
        return False
    order = np.lexsort((layout.times, layout.key))
    return bool(((np.diff(layout.key[order]) != 0) | (np.diff(layout.times[order]) != 0)).all())


def _lists_each_choice(layout: Layout, choices: np.ndarray) -> bool:
    if layout.key is None:
        return layout.times is not None and len(np.unique(layout.times)) == len(choices)
    return _is_sequence(layout) or len(np.unique(np.column_stack([layout.key, choices]), axis=0)) < len(
        choices
    )


def _episodes(timing: Timing, kept: np.ndarray) -> Episodes | None:
    if timing.episodes is None or timing.steps is None:
        return None
    last = np.flatnonzero(np.diff(timing.episodes[kept], append=-1))
    return Episodes(np.diff(last, prepend=-1), timing.steps[kept][last] + 1, np.full(len(last), End.UNKNOWN))
