"""MDPs from Gymnasium tasks: read from a toy-text task's own table, or measured on a grid."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from psistar.errors import InputError
from psistar.tabular import graphs
from psistar.tabular.checks import finite_array, refuse_past, refuse_where, require_count
from psistar.tabular.mdp import MDP

MAX_PROBES = 20_000_000


def from_gymnasium(env: str | gymnasium.Env, discount: float, *, horizon: int | None = None) -> MDP:
    """The MDP of a task that lists its transitions in `P`, as FrozenLake, Taxi and CliffWalking do."""
    task = _unwrapped(env)
    if not hasattr(task, "P") or not hasattr(task, "initial_state_distrib"):
        raise InputError(f"{task} does not list its transitions as toy-text tasks do: try `discretise`.")
    n_states, n_actions = int(task.observation_space.n), int(task.action_space.n)
    outcomes = [
        (s, a, *outcome) for s, row in task.P.items() for a in row for outcome in row[a] if outcome[0]
    ]
    states, actions, odds, successors, rewards, ends = map(np.array, zip(*outcomes, strict=True))
    pairs = states * n_actions + actions

    # These tasks flag the move that ends an episode. Only moves that can happen say which states do.
    going_on = sparse.csr_array((odds[~ends], (states[~ends], successors[~ends])), (n_states, n_states))
    live = graphs.reachable(going_on, task.initial_state_distrib > 0)
    terminal = np.bincount(successors[ends & live[states]], minlength=n_states) > 0
    refuse_where(terminal & live, lambda state: f"State {state} ends some episodes and not others.")
    reward = np.bincount(pairs, odds * rewards * ~terminal[states], n_states * n_actions)
    layout = getattr(task, "shape", None) or np.shape(getattr(task, "desc", ()))
    return MDP(
        sparse.csr_array((odds, (pairs, successors)), (n_states * n_actions, n_states)),
        task.initial_state_distrib,
        discount,
        horizon=horizon,
        terminal=terminal,
        reward=reward.reshape(n_states, n_actions),
        grid=layout if len(layout) == 2 and np.prod(layout) == n_states else None,
    )


@dataclass(frozen=True, eq=False)
class Cells:
    """Equal boxes between `low` and `high`, numbered with the last dimension running fastest."""

    low: np.ndarray
    high: np.ndarray
    bins: tuple[int, ...]

    def __len__(self) -> int:
        return int(np.prod(self.bins, dtype=object))

    def index(self, points: ArrayLike) -> np.ndarray:
        """The cell of each point. A point outside belongs to the nearest."""
        places = (finite_array("points", points) - self.low) / (self.high - self.low) * self.bins
        return np.ravel_multi_index(tuple(np.moveaxis(places.astype(int), -1, 0)), self.bins, mode="clip")

    def points(self, within: ArrayLike = 0.5) -> np.ndarray:
        """A point in each cell, by default its centre: (cells, dimensions)."""
        corners = np.indices(self.bins).reshape(len(self.bins), -1).T
        return self.low + (corners + np.asarray(within)) / self.bins * (self.high - self.low)


def discretise(
    env: str | gymnasium.Env,
    bins: int | tuple[int, ...],
    discount: float,
    *,
    bounds: tuple[ArrayLike, ArrayLike] | None = None,
    samples: int = 8,
    seed: int = 0,
) -> tuple[MDP, Cells]:
    """The MDP of a task that keeps its state in `state`, as MountainCar, CartPole and Acrobot do.

    Each action is tried from `samples` points in each cell. The states are the cells, and then one terminal
    state. `bounds` are the lowest and highest `state`, by default those of the observations.
    """
    task = _unwrapped(env)
    task.reset(seed=seed)
    if getattr(task, "state", None) is None or not isinstance(task.action_space, gymnasium.spaces.Discrete):
        raise InputError(f"To be discretised, {task} needs discrete actions and a `state` that can be set.")
    cells, n_actions = _cells(task, bins, bounds), int(task.action_space.n)
    require_count("samples", samples)
    probes = len(cells) * n_actions * samples
    refuse_past(MAX_PROBES, probes, "Cells × actions × samples", "use fewer bins or samples")

    # One point in each slice of each dimension spreads a few samples better than independent draws.
    rng = np.random.default_rng(seed)
    slices = rng.permuted(np.tile(np.arange(samples), (len(cells.bins), 1)), axis=1).T
    points = np.stack([cells.points((each + 0.5) / samples) for each in slices], axis=1)
    outcomes = np.empty((len(cells), n_actions, samples, len(cells.bins) + 2))
    for cell, action, sample in np.ndindex(outcomes.shape[:3]):
        task.state = points[cell, sample].copy()
        _, reward, terminated, _, _ = task.step(action + task.action_space.start)
        outcomes[cell, action, sample] = *task.state, reward, terminated
        if terminated:
            task.reset()

    n_states = len(cells) + 1
    successors = np.where(outcomes[..., -1], len(cells), cells.index(outcomes[..., :-2])).ravel()
    entries = np.full(probes, 1 / samples), (np.arange(probes) // samples, successors)
    starts = cells.index([_first_state(task) for _ in range(1000)])
    mdp = MDP(
        sparse.csr_array(entries, (n_states * n_actions, n_states)),
        np.bincount(starts, minlength=n_states) / len(starts),
        discount,
        terminal=[len(cells)],
        reward=np.vstack([outcomes[..., -2].mean(axis=2), np.zeros(n_actions)]),
        grid=(cells.bins[0], cells.bins[1]) if len(cells.bins) == 2 else None,
    )
    return mdp, cells


def _cells(task: Any, bins: int | tuple[int, ...], bounds: tuple[ArrayLike, ArrayLike] | None) -> Cells:
    low, high = np.array(bounds or (task.observation_space.low, task.observation_space.high), dtype=float)
    if low.shape != np.shape(task.state):
        raise InputError(f"The state of {task} has {len(task.state)} dimensions: give `bounds` for each.")
    refuse_where(
        ~((low < high) & (high - low < 1e30)),
        lambda at: f"Dimension {at} runs from {low[at]:g} to {high[at]:g}: give finite `bounds`.",
    )
    counts = bins if isinstance(bins, tuple) else (bins,) * len(low)
    if len(counts) != len(low):
        raise InputError(f"The state has {len(low)} dimensions, but there are bins for {len(counts)}.")
    for count in counts:
        require_count("bins", count)
    return Cells(low, high, counts)


def _first_state(task: Any) -> np.ndarray:
    task.reset()
    return np.array(task.state)


def _unwrapped(env: str | gymnasium.Env) -> Any:
    try:
        return (gymnasium.make(env) if isinstance(env, str) else env).unwrapped
    except gymnasium.error.Error as error:
        raise InputError(str(error)) from None
    except ImportError as error:
        raise InputError(f"{env} cannot be made: {error}. Check the name, or install the module.") from None
