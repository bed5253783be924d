"""The record of what an expert did."""

import copy
import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from psistar.demos.arrays import (
    StoredObservations,
    as_column,
    as_flags,
    as_observations,
    as_rows,
    count,
    each,
    leaves,
    shapes,
    take,
)
from psistar.demos.episodes import End, Episodes, find_episodes
from psistar.demos.joining import join_episodes
from psistar.errors import InputError

ROW_CHECKS: dict[str, Callable[[str, Any], StoredObservations]] = {
    "observations": as_observations,
    "actions": as_rows,
    "next_observations": as_observations,
    "rewards": as_column,
    "terminals": as_flags,
    "timeouts": as_flags,
    "has_next": as_flags,
    "timesteps": as_column,
    "successes": as_flags,
}
"""The fields that hold one row per step, each with the check that normalises it."""


@dataclass(frozen=True, eq=False, repr=False)
class Demos:
    """One row per step, under D4RL's names. Rows without ends or successors are independent pairs.

    Construction checks everything and derives `episodes`. Lists become arrays, and nested dicts and tuples
    of observations become one dict keyed by path. Arrays are not copied.
    """

    observations: StoredObservations
    actions: np.ndarray | None = None
    next_observations: StoredObservations | None = None
    """Read these through `successors`, which also knows that a row follows the one before it."""
    rewards: np.ndarray | None = None
    terminals: np.ndarray | None = None
    timeouts: np.ndarray | None = None
    episodes: Episodes | None = None
    env_id: str | None = None
    """The task, where the file names one."""
    notes: tuple[str, ...] = ()
    """Every guess and adjustment made on the way in."""
    has_next: np.ndarray | None = None
    """Which rows of `next_observations` are real, where only some are."""
    timesteps: np.ndarray | None = None
    """Each row's step within its episode, where the episodes are thinned."""
    columns: tuple[str, ...] = ()
    """The name of each column of flat observations, where the file gives them."""
    action_columns: tuple[str, ...] = ()
    """Likewise for the actions."""
    labels: np.ndarray | None = None
    """What the file calls each episode, if not by its place."""
    successes: np.ndarray | None = None
    """Marks of success, on their way from a reader to `--success-column`."""
    vouched: bool = False
    """Whether the rows are known to be true steps, so that `load_demos` suspects nothing of them."""
    maybe_shifted: bool = False
    """There are signs that each state was recorded after its action. Only the task can tell."""

    def __post_init__(self) -> None:
        self._check_rows()
        guesses: list[str] = []
        if self.episodes is None:
            successors = self.next_observations if self.has_next is None else None
            found, guesses = find_episodes(self.observations, successors, self.terminals, self.timeouts)
            self._set("episodes", found)
        else:
            self._check_episodes(self.episodes)
        episodes = self.episodes
        if episodes and episodes.returns is None and self.rewards is not None and not episodes.thinned:
            returns = np.add.reduceat(self.rewards, episodes.first_rows, dtype=float)
            self._set("episodes", replace(episodes, returns=returns))
        if self.labels is not None and len(self.labels) != len(episodes or ()):  # they were cut anew
            self._set("labels", None)
        self._set("notes", tuple(dict.fromkeys([*self.notes, *guesses])))

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _check_rows(self) -> None:
        for name, check in ROW_CHECKS.items():
            if name == "observations" or getattr(self, name) is not None:
                self._set(name, check(name, getattr(self, name)))
                if (rows := count(getattr(self, name))) != len(self):
                    raise InputError(
                        f"observations has {len(self):,} rows but {name} has {rows:,}: each needs one row "
                        "per step. (Demos.from_episodes takes episodes that hold a final observation.)"
                    )
        if self.next_observations is not None and shapes(self.next_observations) != shapes(self.observations):
            raise InputError(
                f"A row of observations has shape {shapes(self.observations)}, but a row of "
                f"next_observations has {shapes(self.next_observations)}."
            )
        if self.has_next is not None and (self.next_observations is None or self.has_next.all()):
            self._set("has_next", None)
        if self.columns and (shapes(self.observations) or (1,)) != (len(self.columns),):
            self._set("columns", ())
        if self.actions is None or self.actions[0].size != len(self.action_columns):
            self._set("action_columns", ())

    def _check_episodes(self, episodes: Episodes) -> None:
        """Hold given episodes to the rows, and flag each known end whose step is held."""
        if episodes.rows.sum() != len(self):
            raise InputError(f"The episodes add up to {episodes.rows.sum():,} rows, not {len(self):,}.")
        final = episodes.last_rows
        held = episodes.rows == episodes.steps
        if self.timesteps is not None:
            held = self.timesteps[final] == episodes.steps - 1
        terminals, timeouts = np.zeros((2, len(self)), bool)
        terminals[final] = held & (episodes.ends == End.TERMINATED)
        timeouts[final] = held & (episodes.ends == End.TRUNCATED)
        if self.terminals is None and self.timeouts is None:
            self._set("terminals", terminals)
            self._set("timeouts", timeouts)
        elif (self.terminals is not None and (self.terminals != terminals).any()) or (
            self.timeouts is not None and ((self.timeouts & ~terminals) != timeouts).any()
        ):
            raise InputError("terminals and timeouts disagree with `episodes`: give one or the other.")

    @classmethod
    def from_episodes(cls, episodes: Iterable[Any], *, env_id: str | None = None) -> Demos:
        """Join episodes, each with T actions and T or T + 1 observations.

        An episode is a dict or object with the usual names (`observations`, `actions`, `rewards`,
        `terminated`, `truncated`), a pair (observations, actions), or a list of (observation, action) steps.
        """
        return cls(**join_episodes(episodes), env_id=env_id)

    def __len__(self) -> int:
        return count(self.observations)

    def __repr__(self) -> str:
        grouping = f"in {len(self.episodes):,} episodes" if self.episodes else "independent"
        actions = None if self.actions is None else shapes(self.actions)
        held = f"observations {shapes(self.observations)}, actions {actions}"
        return f"Demos({len(self):,} rows {grouping}, {held})"

    @property
    def nbytes(self) -> int:
        held = (getattr(self, name) for name in ROW_CHECKS)
        return sum(leaf.nbytes for each in held if each is not None for leaf in leaves(each).values())

    @property
    def recorded_return(self) -> float | None:
        returns = self.episodes.returns if self.episodes else None
        return None if returns is None else float(returns.mean())

    @property
    def names(self) -> np.ndarray:
        """Each episode's label as text, or its place in the file from 0."""
        return (np.arange(len(self.episodes or ())) if self.labels is None else self.labels).astype(str)

    def only(self, kept: np.ndarray) -> Demos:
        """The episodes for which `kept` is true. They keep their names."""
        if self.episodes is None or kept.all():
            return self
        fields = self.at(np.flatnonzero(np.repeat(kept, self.episodes.rows)))
        return replace(self, **fields, episodes=self.episodes.only(kept), labels=self.names[kept])

    def each_episode(
        self, which: Any = slice(None)
    ) -> Iterator[tuple[StoredObservations, np.ndarray | None]]:
        """The observations, with the final one where it is known, and the actions."""
        rows = self.episodes.rows if self.episodes else np.array([len(self)])
        for stop, held in zip(np.cumsum(rows)[which], rows[which], strict=True):
            own = slice(stop - held, stop)
            observations = take(self.observations, own)
            if self.next_observations is not None and (self.has_next is None or self.has_next[stop - 1]):
                final = take(self.next_observations, slice(stop - 1, stop))
                observations = each(lambda *parts: np.concatenate(parts), observations, final)
            yield observations, None if self.actions is None else self.actions[own]

    def stretch(self, start: int, stop: int) -> Demos:
        """Some rows of one episode, or of independent pairs, as observations and actions alone."""
        rows = np.array([stop - start])
        successive = Episodes(rows, rows, rows * 0) if self.episodes and not self.episodes.thinned else None
        fields: dict[str, Any] = dict.fromkeys(ROW_CHECKS) | {"episodes": successive, "labels": None}
        for name in ("observations", "actions"):
            fields[name] = None if (held := getattr(self, name)) is None else take(held, slice(start, stop))
        return replace(self, **fields)

    def at(self, rows: np.ndarray) -> dict[str, Any]:
        return {name: take(held, rows) for name in ROW_CHECKS if (held := getattr(self, name)) is not None}

    def noting(self, *notes: str) -> Demos:
        """The same record with more notes. Nothing is checked twice."""
        noted = copy.copy(self)
        noted._set("notes", tuple(dict.fromkeys([*self.notes, *notes])))
        return noted

    def vouched_for(self) -> Demos:
        vouched = copy.copy(self)
        vouched._set("vouched", True)
        return vouched

    @property
    def timed(self) -> Episodes | None:
        """The episodes, if their rows are successive steps."""
        return self.episodes if self.episodes and not self.episodes.thinned else None

    def successors(self) -> tuple[np.ndarray, StoredObservations]:
        """The rows whose next observation is known, and those observations."""
        known, source, offset = self.successor_source()
        if known.all():
            return np.arange(len(self)), source
        rows = np.flatnonzero(known)
        return rows, take(source, rows + offset)

    def successor_source(self) -> tuple[np.ndarray, StoredObservations, int]:
        """(known, source, offset): where known[i], the successor of row i is source[i + offset]."""
        if self.next_observations is not None:
            known = np.ones(len(self), bool) if self.has_next is None else self.has_next
            return known, self.next_observations, 0
        known = np.zeros(len(self), bool)
        if episodes := self.timed:
            known[:] = True
            known[episodes.last_rows] = False
        return known, self.observations, 1

    def thin(self, episodes: int | None = None, stride: int = 1, seed: int = 0) -> Demos:
        """The first `episodes` episodes, and of each every `stride`th step from a random offset.

        This is the subsampling of Ho & Ermon (2016). Kept rows keep their successors, and episodes keep
        their lengths, ends and returns.
        """
        self._check_thinning(episodes, stride, seed)
        if episodes is not None:
            return self.only(np.arange(len(self.episodes or ())) < episodes).thin(None, stride, seed)
        if stride == 1:
            return self
        held = self.episodes.rows if self.episodes else np.array([len(self)])
        first_rows = np.cumsum(held) - held
        stride = min(stride, int(held.max()))
        offsets = np.random.default_rng(seed).integers(np.minimum(stride, held))
        kept = [np.arange(offset, rows, stride) for offset, rows in zip(offsets, held, strict=True)]
        counts, steps = np.array([len(each) for each in kept]), np.concatenate(kept)
        rows = np.repeat(first_rows, counts) + steps

        fields = self.at(rows)
        if self.episodes and stride > 1:
            fields["episodes"] = replace(self.episodes, rows=counts)
            fields.setdefault("timesteps", steps)
            known, source, offset = self.successor_source()
            fields["has_next"] = known[rows]
            fields["next_observations"] = take(source, rows + offset * known[rows])
        return replace(self, **fields)

    def _check_thinning(self, episodes: int | None, stride: int, seed: int) -> None:
        if seed < 0:
            raise InputError("--seed must be 0 or more.")
        if stride < 1 or (episodes is not None and episodes < 1):
            raise InputError("--episodes and --stride must be 1 or more.")
        if episodes is not None and self.episodes is None:
            raise InputError("These are independent pairs with no episodes marked: leave out --episodes.")
        if episodes is not None and self.episodes and episodes > len(self.episodes):
            raise InputError(f"Asked for {episodes:,} episodes, but there are only {len(self.episodes):,}.")

    def digest(self) -> str:
        """The SHA-256 of all that is learned from. Rewards and notes are left out."""
        rows, successors = self.successors()
        parts = leaves({"observations": self.observations, "next": successors, "next_rows": rows})
        if self.actions is not None:
            parts["actions"] = self.actions
        if self.episodes:
            parts["episodes"] = np.stack([self.episodes.rows, self.episodes.steps, self.episodes.ends])
        digest = hashlib.sha256()
        for name, array in parts.items():
            digest.update(f"{name} {array.dtype} {array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
