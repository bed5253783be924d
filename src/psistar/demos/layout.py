"""Which columns or keys part the rows into episodes and order them, for every reader.

A name only suggests a role, and the values must bear it out. What is neither clear nor confirmed is refused.
"""

import re
import shlex
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

import numpy as np

from psistar.demos.clocks import Course, course
from psistar.demos.names import flag, natural_ranks, plain
from psistar.errors import InputError

NUMBER = r"(_?(ids?|index|idx|number|num|no|nr|name))?"
UNIT = r"(_(s|secs?|seconds|ms|millis|[uμn]s|min|h|utc|local))?"
SUBJECT = (
    r"(subj(ect)?|participant|individual|person|respondent|user|animal|agent|operator|vehicle|robot|household"
    rf"|firm|customer|worker|patient|player|mouse|rat|monkey){NUMBER}|((car|bus|drone)_)?id"
)
SUGGESTIONS = {
    "episode": rf"(episodes?|eps?|traj|trajectory|rollout|demo|demonstration){NUMBER}",
    "trial": rf"(trial|run|take|game|trip|attempt|recording|sequence|flight|lap|experiment){NUMBER}",
    "owner": rf"{SUBJECT}|(env|environment|session|seed){NUMBER}|(track|drive|match|test)_id",
    "counter": rf"((time|episode)_?)?step{NUMBER}|timesteps|frame_(index|idx)",
    "time": (
        rf"((sim|wall|unix|ros|system|elapsed)_)?(time(_?stamp)?s?|stamp|date_?time|elapsed){UNIT}|t_(s|sec|ms)"
    ),
    "date": "date",
    "tick": rf"[tkn]|sample|counter|epoch|year|(frame|tick|period|iteration){NUMBER}",
    "index": r"unnamed_\d+|(.*_)?(index|idx|ids?|[ug]uid|hash)|row|level_\d+|index_level_\d+",
    "timely": r"(.*_)?(time|(time)?stamp|clock|steps?|frames?|ticks?|n?sec(ond)?s?|millis|seq)(_.*)?",
    "episode_starts": (
        r"(episode|ep|traj)_(starts?|begins?|offsets|boundaries)(_idxs?|_indices)?|start_indices|is_first"
        r"|new_episode"
    ),
    "episode_ends": r"(episode|ep|traj)_(ends?|terminals|done)(_idxs?|_indices)?|is_last|end_of_episode",
    "episode_lengths": r"(episode|ep|traj|trajectory|path|seq)_(lengths?|lens?)",
    "mark": r"first|starts|last|ends|lengths",
}
"""What a name may stand for. Earlier kinds outrank later ones."""
SURE = ("episode", "counter", "time", "date", "episode_starts", "episode_ends", "episode_lengths")
"""These name nothing that is measured."""
MARKS = {
    "episode_starts": ("first", "starts"),
    "episode_ends": ("last", "ends"),
    "episode_lengths": ("lengths",),
}
ROLES = ("episode", "time", *MARKS)


def suggested(name: str) -> str | None:
    return next((kind for kind, pattern in SUGGESTIONS.items() if re.fullmatch(pattern, plain(name))), None)


@dataclass
class Layout:
    ids: np.ndarray | None = None
    """Each row's episode."""
    streams: np.ndarray | None = None
    """Each row's subject, environment or file, which may hold several episodes."""
    labels: list[np.ndarray] = field(default_factory=list)
    """The columns that make up those, as the file spells them."""
    times: np.ndarray | None = None
    counts_steps: bool = False
    last_rows: np.ndarray | None = None
    roles: dict[str, list[str]] = field(default_factory=dict)
    """The names that play each role."""
    unmeasured: set[str] = field(default_factory=set)
    """Ids, clocks and indices, whether or not they play one."""

    @property
    def key(self) -> np.ndarray | None:
        return self.streams if self.ids is None else self.ids


@dataclass
class Search:
    """For a layout, among `names`."""

    names: Iterable[str]
    read: Callable[[str], np.ndarray | None]
    """A name's values, or None if they are not one-dimensional."""
    rows: int
    given: dict[str, str]
    """The name that the user gave for a role."""
    observable: Collection[str] = ()
    """Those that become observations unless they have another role."""
    flag: Callable[[str], str] = flag

    def layout(self, files: np.ndarray | None = None) -> Layout:
        self.found = Layout(streams=files)
        self.kinds = {name: kind for name in self.names if (kind := suggested(name))}
        self.kinds |= {name: role for role, name in self.given.items()}
        self.values = {name: values for name in self.kinds if (values := self._values(name)) is not None}
        self._find_ids()
        self._find_clock()
        self._find_marks()
        for name in self._called("index", "owner", "trial"):
            self._leave_out_if_an_id(name)
        return self.found

    def _values(self, name: str) -> np.ndarray | None:
        try:
            values = self.read(name)
        except InputError:
            if self.kinds[name] in (*SURE, "tick"):
                raise
            return None
        if values is not None and (len(values) == self.rows or self.kinds[name] in (*MARKS, "mark")):
            return values
        if name in self.given.values():
            raise InputError(f"{name!r} must hold one value for each of the {self.rows:,} rows.")
        return None

    def _called(self, *kinds: str) -> list[str]:
        """The names of these kinds that have no role yet."""
        free = [name for name in self.values if name not in self.found.unmeasured]
        return [name for kind in kinds for name in free if self.kinds[name] == kind]

    def _take(self, role: str, name: str) -> None:
        self.found.roles.setdefault(role, []).append(name)
        self.found.unmeasured.add(name)

    def _doubt(self, name: str, role: str, doubt: str) -> InputError:
        word = shlex.quote(name)
        fixes = f"Pass {self.flag(role)} {word} if it is, or --ignore {word} to leave it out"
        if name in self.observable:
            measured = (each for each in self.observable if each not in self.found.unmeasured)
            fixes += f"; if it is measured, pass --observations {shlex.join(measured)[:400]}"
        return InputError(f"{name!r} {doubt}. {fixes}.")

    def _find_ids(self) -> None:
        if "episode" in self.given:
            self._join(self.given["episode"])
            return
        for name in self._called("episode")[:1]:
            if not _can_label(self.values[name]):
                raise self._doubt(name, "episode", "is named like an episode's id, but holds fractions")
            self._join(name)
        self.found.unmeasured.update(self._called("episode"))
        doubtful = [name for name in self._called("owner", "trial") if _can_label(self.values[name])]
        in_runs = [name for name in doubtful if 2 * len(_runs(self.values[name])) <= self.rows]
        if in_runs and not _recurs(_combined(self.found.key, *(self.values[name] for name in in_runs))):
            for name in in_runs:
                self._join(name)
        # Rows may be interleaved or shuffled. Then an id is what tells rows of the same time apart.
        doubtful = [name for name in doubtful if name not in self.found.unmeasured]
        for clock in self._called("counter", "time", "date", "tick", "trial")[:1] if doubtful else ():
            others = [name for name in doubtful if name != clock]
            for count in range(len(others) + 1):
                parts = (self.values[name] for name in (clock, *others[:count]))
                if len(np.unique(_combined(self.found.key, *parts))) == self.rows:
                    for name in others[:count]:
                        self._join(name)
                    return
        for name in doubtful:
            if self.kinds[name] == "owner" and _takes_turns(self.values[name]):
                self._join(name)

    def _join(self, name: str) -> None:
        found, owner = self.found, self.kinds[name] == "owner"
        if owner and len(_runs(self.values[name])) == 1:
            found.unmeasured.add(name)
            return
        key = _combined(found.key, self.values[name])
        found.streams, found.ids = (key, None) if owner and found.ids is None else (None, key)
        found.labels.append(self.values[name])
        self._take("episode", name)

    def _find_clock(self) -> None:
        found, clocks = self.found, []
        for name in self._called("counter", "time", "date", "tick", "trial", "timely"):
            times, sure = self.values[name], self.kinds[name] in SURE
            readable = times.dtype.kind in "iufmM"
            seen = course(_ticks(times), found.key, restarts=found.ids is None) if readable else None
            if name == self.given.get("time"):
                if not readable:
                    raise InputError(
                        f"{name!r} holds neither numbers nor dates. Mend it, or leave out the flag."
                    )
                clocks = [(name, seen)]
            elif self._is_clock(name, seen):
                found.unmeasured.add(name)
                orders = seen and seen not in (Course.COARSE, Course.CONSTANT)
                if orders and "time" not in self.given and (sure or seen is not Course.DISTINCT):
                    clocks.append((name, seen))
            elif sure and "time" not in self.given and (name in self.observable or found.key is not None):
                doubt = "does not rise within episodes" if readable else "holds neither numbers nor dates"
                raise self._doubt(name, "time", f"is named like the time, but {doubt}")
            elif seen in (Course.RISING, Course.COARSE) and name in self.observable and not clocks:
                raise self._doubt(name, "time", "only rises, but unevenly, so it may or may not be the time")
        # One that restarts also shows where episodes begin. The fraction of a second restarts too.
        clocks.sort(key=lambda clock: self.kinds[clock[0]] == "timely" or clock[1] is not Course.RESTARTING)
        for name, _ in clocks[:1]:
            found.times = _ticks(self.values[name])
            found.counts_steps = self.kinds[name] == "counter" and found.times.dtype.kind == "i"
            self._take("time", name)

    def _is_clock(self, name: str, seen: Course | None) -> bool:
        kind = self.kinds[name]
        if kind in SURE or self.values[name].dtype.kind in "mM":
            return seen is not None and (seen is not Course.DISTINCT or self.values[name].dtype.kind in "mM")
        if kind == "timely":
            rising = seen in (Course.RISING, Course.COARSE) and re.fullmatch(rf".*_time{UNIT}", plain(name))
            return seen in (Course.EVEN, Course.RESTARTING) or bool(rising) or "stamp" in plain(name)
        harmless = seen is Course.RISING and name not in self.observable
        return harmless or seen in (Course.EVEN, Course.RESTARTING, Course.SHUFFLED)

    def _find_marks(self) -> None:
        found = self.found
        named = [name for role, name in self.given.items() if role in MARKS]
        for name in named or self._called(*MARKS, "mark"):
            kind = self.kinds[name]
            role = kind if kind in MARKS else next(each for each in MARKS if plain(name) in MARKS[each])
            last_rows = marked_rows(role, self.values[name], self.rows)
            parted = found.last_rows is not None or (found.ids is not None and not named)
            if last_rows is not None and not parted:
                found.last_rows = last_rows
                self._take(role, name)
            elif last_rows is not None or (kind in SURE and parted):
                found.unmeasured.add(name)
            elif kind in SURE:
                raise InputError(
                    f"{name!r} is named like the {role.replace('_', ' ')}, but does not fit the "
                    f"{self.rows:,} rows. Mend it, or pass --ignore {shlex.quote(name)} to leave it out."
                )

    def _leave_out_if_an_id(self, name: str) -> None:
        """A refractive index is no index. A column called run may be an id, or say that a motor is on."""
        values = self.values[name]
        if not _can_label(values) and not plain(name).startswith("unnamed"):
            return
        numbering = re.fullmatch(SUGGESTIONS["index"], plain(name)) or len(np.unique(values)) in (
            1,
            self.rows,
        )
        if name in self.observable and not numbering:
            raise self._doubt(name, "episode", "is named like an episode's id, but its values come and go")
        self.found.unmeasured.add(name)


def marked_rows(role: str, marks: np.ndarray, rows: int) -> np.ndarray | None:
    """The last row of each episode, from flags, indices or lengths. None if they do not fit the rows."""
    if marks.dtype.kind not in "biuf" or not len(marks) or (marks % 1 != 0).any():
        return None
    if marks.min() < 0 or marks.max() > rows:
        return None
    marks = marks.astype(np.int64)
    if role == "episode_lengths":
        stops = np.cumsum(marks)
    elif len(marks) == rows and marks.max() <= 1:
        stops = np.union1d(np.flatnonzero(marks[1:] if role == "episode_starts" else marks) + 1, [rows])
    elif role == "episode_starts":
        marks -= marks[0] == 1  # as MATLAB counts
        stops = np.append(marks[int(marks[0] == 0) : len(marks) - int(marks[-1] == rows)], rows)
    else:
        stops = marks[int(marks[0] == 0 and marks[-1] == rows) :] + (marks[-1] == rows - 1)
    return stops - 1 if len(stops) and stops[-1] == rows and (np.diff(stops, prepend=0) > 0).all() else None


def _can_label(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool((np.rint(values) == values).all())


def _ticks(times: np.ndarray) -> np.ndarray:
    return times if times.dtype.kind == "f" else times.astype(np.int64, copy=False)


def _runs(values: np.ndarray) -> np.ndarray:
    """The value of each run of equal ones."""
    return values[np.append(True, values[1:] != values[:-1])]


def _recurs(key: np.ndarray) -> bool:
    return len(np.unique(runs := _runs(key))) < len(runs)


def _takes_turns(values: np.ndarray) -> bool:
    turn = len(np.unique(values))
    return 2 * turn <= len(values) and bool((values[turn:] == values[:-turn]).all())


def _combined(key: np.ndarray | None, *columns: np.ndarray) -> np.ndarray:
    """One number for each combination of values, in their natural order."""
    for column in columns:
        column = natural_ranks(column) if column.dtype.kind in "OSU" else column
        if key is not None:
            outer, inner = (np.unique(each, return_inverse=True)[1] for each in (key, column))
            column = outer * (inner.max() + 1) + inner
        key = column
    assert key is not None
    return key
