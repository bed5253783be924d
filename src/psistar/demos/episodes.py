"""Where episodes begin, and how they ended."""

from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from psistar.demos.arrays import StoredObservations, as_column, as_flags, as_matrix, count, leaves, refuse
from psistar.errors import InputError


class End(IntEnum):
    """How an episode ended."""

    UNKNOWN = 0
    TERMINATED = 1
    TRUNCATED = 2


@dataclass(frozen=True, eq=False)
class Episodes:
    """The episodes that the rows come from, in row order. Thinning changes only `rows`."""

    rows: np.ndarray
    """How many rows of each episode are held."""
    steps: np.ndarray
    """How many steps each episode had."""
    ends: np.ndarray
    """An `End` for each."""
    returns: np.ndarray | None = None
    """The recorded return of each. It is shown, and never learned from."""
    whole: np.ndarray = field(default_factory=lambda: np.ones(1, bool))
    """Whether each was recorded to its end. Only an unknown end can be a recording that broke off."""

    def __post_init__(self) -> None:
        for name in ("rows", "steps", "ends"):
            values = as_column(f"episodes/{name}", getattr(self, name))
            refuse(f"episodes/{name}", values, (values % 1 != 0) | (values > 2**40), "it must be a count")
            object.__setattr__(self, name, values.astype(np.int64))
        if self.returns is not None:
            object.__setattr__(self, "returns", as_column("episodes/returns", self.returns).astype(float))
        whole = as_flags("episodes/whole", self.whole)
        lengths = {
            len(values) for values in (self.rows, self.steps, self.ends, self.returns) if values is not None
        }
        if len(lengths) > 1 or len(whole) not in (1, len(self)):
            raise InputError("The rows, steps, ends and returns of the episodes differ in length.")
        impossible = (self.rows < 1) | (self.rows > self.steps)
        refuse("episodes/rows", self.rows, impossible, "an episode holds from one row to all its steps")
        refuse("episodes/ends", self.ends, ~np.isin(self.ends, list(End)), "an end is 0, 1 or 2")
        object.__setattr__(self, "whole", whole | (self.ends != End.UNKNOWN))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def first_rows(self) -> np.ndarray:
        return np.cumsum(self.rows) - self.rows

    @property
    def last_rows(self) -> np.ndarray:
        return np.cumsum(self.rows) - 1

    @property
    def positions(self) -> np.ndarray:
        """Each row's place in its episode, from 0. Unless they are thinned, that is its step."""
        return np.arange(self.rows.sum()) - np.repeat(self.first_rows, self.rows)

    @property
    def mostly_terminated(self) -> bool:
        return bool((self.ends == End.TERMINATED).mean() > 0.5)

    @property
    def thinned(self) -> bool:
        return bool((self.rows < self.steps).any())

    def only(self, kept: np.ndarray) -> Episodes:
        return replace(self, **{name: held[kept] for name, held in vars(self).items() if held is not None})


def episodes_ending_at(
    last_rows: np.ndarray, terminals: np.ndarray | None, timeouts: np.ndarray | None, *, whole: bool = True
) -> Episodes:
    """Episodes with known bounds, ended as their last rows' flags say. Termination outranks a timeout."""
    rows = np.diff(last_rows, prepend=-1)
    ends = np.full(len(rows), End.UNKNOWN)
    if timeouts is not None:
        ends[timeouts[last_rows]] = End.TRUNCATED
    if terminals is not None:
        ends[terminals[last_rows]] = End.TERMINATED
    # An episode that `terminals` leaves unmarked did not terminate, so it must not be taken for whole.
    return Episodes(rows, rows, ends, whole=np.array([whole and terminals is None]))


def find_episodes(
    observations: StoredObservations,
    next_observations: StoredObservations | None,
    terminals: np.ndarray | None,
    timeouts: np.ndarray | None,
) -> tuple[Episodes | None, list[str]]:
    """The episodes that flags and successors show, or None for independent rows; and the guesses made."""
    flags = [flag for flag in (terminals, timeouts) if flag is not None]
    if not flags and next_observations is None:
        return None, []
    last = np.zeros(count(observations), bool)
    for flag in flags:
        last |= flag
    notes = []
    if next_observations is not None:
        unmarked = _jumps(observations, next_observations) & ~last[:-1]
        jumps = np.count_nonzero(unmarked)
        if 2 * jumps <= len(last) - 1 - np.count_nonzero(last[:-1]):
            last[:-1] |= unmarked
            if jumps:
                notes.append(f"Took {jumps:,} unmarked breaks in next_observations for ends of episodes.")
        elif not last[-1]:
            return None, ["Most rows do not follow from the row before, so they are independent transitions."]
    last[-1] = True
    return episodes_ending_at(np.flatnonzero(last), terminals, timeouts, whole=False), notes


def _jumps(observations: StoredObservations, next_observations: StoredObservations) -> np.ndarray:
    """For each row but the last, whether the following row is something other than its successor."""
    jumps = np.zeros(count(observations) - 1, bool)
    for now, then in zip(leaves(observations).values(), leaves(next_observations).values(), strict=True):
        following, successors = as_matrix(now)[1:], as_matrix(then)[:-1]
        width = following.shape[1]
        # Blocks keep the temporaries in cache. Two precisions of one number count as equal.
        block = max(1, 2**18 // width)
        for start in range(0, len(jumps), block):
            a, b = following[start : start + block], successors[start : start + block]
            differ = a != b if a.dtype == b.dtype else ~np.isclose(a, b, rtol=1e-6, atol=0)
            jumps[start + np.flatnonzero(differ) // width] = True
    return jumps
