"""The record of what an expert did."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

Observations = np.ndarray | dict[str, np.ndarray]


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


@dataclass(frozen=True, eq=False)
class Demos:
    """One row per step, under D4RL's names. Rows without ends or successors are independent pairs."""

    observations: Observations
    actions: np.ndarray | None = None
    next_observations: Observations | None = None
    rewards: np.ndarray | None = None
    terminals: np.ndarray | None = None
    timeouts: np.ndarray | None = None
    episodes: Episodes | None = None
    env_id: str | None = None
    """The task, where the file names one."""
    notes: tuple[str, ...] = ()
    """Every guess and adjustment made on the way in."""
