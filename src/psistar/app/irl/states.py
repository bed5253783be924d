"""The states and actions that the user's tables speak of. A state may have several columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from psistar.app.irl.columns import Keys, Names
from psistar.app.irl.labels import BLANK, Bins, Labels, distinct, is_missing, numbers_of
from psistar.demos.guards import FileError
from psistar.demos.names import listing
from psistar.demos.tables import Table
from psistar.errors import InputError
from psistar.tabular.checks import DENSE_LIMIT, refuse_past, refuse_where

BINS, MOST_BINS = 10, 10_000
FEW_VALUES, RECURRENCE = 30, 5
"""A column with more values than the first, which on average recur less than the second, is continuous."""


@dataclass(frozen=True, eq=False)
class Space:
    """States, or actions."""

    parts: Sequence[Labels]
    members: np.ndarray
    """(S, parts): the index of each one's label in each part, in rising order."""

    @classmethod
    def of(cls, labels: Labels) -> Space:
        return cls([labels], np.arange(len(labels))[:, None])

    def __len__(self) -> int:
        return len(self.members)

    @cached_property
    def names(self) -> list[str]:
        return [self._name(member) for member in self.members.tolist()]

    @property
    def numbers(self) -> np.ndarray | None:
        return self.parts[0].numbers if len(self.parts) == 1 else None

    @property
    def grid(self) -> bool:
        """Whether two columns lay the states out as a map that is not mostly empty."""
        return len(self.parts) == 2 and len(self.parts[0]) * len(self.parts[1]) <= 10 * len(self)

    def index(self, spelling: str) -> int:
        """Of one that is typed, with commas between its parts."""
        words = spelling.split(",") if self.parts[1:] else [spelling]
        if len(words) == len(self.parts):
            codes = [part.index(word.strip()) for part, word in zip(self.parts, words, strict=True)]
            for found in np.flatnonzero((self.members == codes).all(axis=1)):
                return int(found)
        raise InputError(
            f"There is no state {spelling!r}. The states are {listing(map(repr, self.names), 6)}."
        )

    def codes(self, table: Table, columns: Names) -> np.ndarray:
        return np.column_stack([part.read(table, own) for part, own in zip(self.parts, columns, strict=True)])

    def read(self, table: Table, columns: Names) -> np.ndarray:
        """Each row's member, or `BLANK` where a part is missing."""
        codes = self.codes(table, columns)
        if len(self.parts) == 1:
            return codes[:, 0]
        whole, found = np.flatnonzero((codes != BLANK).all(axis=1)), np.full(len(codes), BLANK)
        rows, members = self._matches(table, codes, whole)
        found[rows] = members
        return found

    def spread(self, table: Table, columns: Names, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Places among `rows`, and the members that each stands for: a blank part matches any."""
        codes = self.codes(table, columns)
        blanks = (codes[rows] == BLANK) @ 2.0 ** np.arange(len(self.parts))
        found = []
        for pattern in np.unique(blanks):
            own = np.flatnonzero(blanks == pattern)
            places, members = self._matches(table, codes, rows[own], own)
            found.append((places, members))
        places, members = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(places, kind="stable")
        return places[order], members[order]

    def _matches(
        self, table: Table, codes: np.ndarray, rows: np.ndarray, places: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For rows that have the same parts blank."""
        sizes = [len(part) for part in self.parts]
        strides = np.cumprod([1, *sizes[:0:-1]])[::-1] * (codes[rows[:1]] != BLANK).all(axis=0)
        keys, wanted = self.members @ strides, codes[rows] @ strides
        order = np.argsort(keys, kind="stable")
        first, stop = (np.searchsorted(keys[order], wanted, side) for side in ("left", "right"))
        refuse_where(
            first == stop,
            lambda at: (
                f"{table.path}: The state {self._name(codes[rows[at]])} in {table.place(rows[at])} is not "
                "among those of the other tables. Add its row there."
            ),
            FileError,
        )
        copies = stop - first
        refuse_past(DENSE_LIMIT // 4, int(copies.sum()), f"The entries of {table.path}", "leave fewer blanks")
        within = np.arange(copies.sum()) + np.repeat(first + copies - np.cumsum(copies), copies)
        return np.repeat(rows if places is None else places, copies), order[within]

    def _name(self, codes: Sequence[int]) -> str:
        return ", ".join(
            "any" if at < 0 else part.names[at] for part, at in zip(self.parts, codes, strict=True)
        )


def actions_of(keys: Keys, tables: Sequence[Table]) -> Space:
    """`tables` are the features and the transitions, where given, and then the choices."""
    return Space.of(_labels("action", [(table, [keys.action(table)]) for table in tables]))


def states_of(keys: Keys, tables: Sequence[Table], bins: Sequence[int], notes: list[str]) -> Space:
    count = len(keys.state_names)
    if len(bins) not in (0, 1, count) or not all(2 <= each <= MOST_BINS for each in bins):
        raise InputError(f"--bins takes a number from 2 to {MOST_BINS:,}, or one for each column of --state.")
    held = [(table, keys.states(table), keys.next_states(table)) for table in tables]
    parts = []
    for at, wanted in enumerate(np.resize(bins or 0, count)):
        columns = [(table, [now[at], then[at]]) for table, now, then in held]
        parts.append(_part(keys.state_names[at] if count > 1 else "state", columns, int(wanted), notes))
    if count == 1:
        return Space.of(parts[0])
    refuse_past(2**62, int(np.prod([float(len(p)) for p in parts])), "The combinations", "use fewer columns")
    space, found = Space(parts, np.zeros((0, count), int)), []
    for table, now, then in held:
        own, following = space.codes(table, now), space.codes(table, then)
        found += [codes[(codes != BLANK).all(axis=1)] for codes in (own, following)]
        if (own != BLANK).all():
            break
    sizes = [len(part) for part in parts]
    members = np.unique(np.ravel_multi_index(tuple(np.vstack(found).T), sizes))
    return Space(parts, np.column_stack(np.unravel_index(members, sizes)))


def _part(kind: str, columns: list[tuple[Table, Names]], bins: int, notes: list[str]) -> Labels:
    """One column of the state. A continuous one is binned: as another table lists it, or by quantiles."""
    choices, recorded = columns[-1]
    name, listing_it = recorded[0], [table for table, own in columns[:-1] if own[0]]
    assert name
    spellings, rows = distinct(choices, name)
    many = len(spellings) > (bins or max(FEW_VALUES, len(rows) / RECURRENCE))
    if not many or numbers_of(spellings) is None:
        return _labels(kind, columns)
    if not listing_it:
        read = (distinct(choices, own) for own in recorded if own)
        values = np.concatenate([np.asarray(numbers_of(each), float).reshape(-1)[at] for each, at in read])
        found = Bins.of_quantiles(kind, values[np.isfinite(values)], bins or BINS, str(choices.path))
        notes.append(f"Put {name} into {len(found)} bins of about as many choices each (--bins sets others).")
        return found
    if bins:
        raise InputError(f"{listing_it[0].path} lists the values of {name}, so leave out --bins.")
    listed = _labels(kind, columns[:-1])
    # Rust's mileages hardly recur in a short record, yet each is a state that the features list.
    if listed.numbers is None or len(listed) < 2 or 2 * len(listed) > len(spellings):
        return _labels(kind, columns)
    notes.append(f"Took each {name} for the nearest of the {len(listed):,} that {listing_it[0].path} lists.")
    return Bins.around(listed)


def _labels(kind: str, columns: list[tuple[Table, Names]]) -> Labels:
    """Those of the first table. One with blanks, or without the column, speaks of more than it lists."""
    spellings: dict[str, None] = {}
    for table, (own, *others) in columns:
        listed = distinct(table, own)[0] if own else [""]
        # Among the words that features or transitions list, NA may be one: North America.
        if table is not columns[-1][0] and numbers_of(listed) is None:
            spellings |= dict.fromkeys(filter(None, listed))
        named = (each for column in filter(None, [own, *others]) for each in distinct(table, column)[0])
        spellings |= dict.fromkeys(each for each in named if not is_missing(each))
        if all(each in spellings for each in listed):
            break
    if not spellings:
        raise InputError(f"{table.path}: No row has a {kind}.")
    return Labels(kind, spellings, str(table.path))
