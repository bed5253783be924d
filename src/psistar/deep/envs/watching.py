"""How a task's episodes end, found by watching a few before a run. A spec can be wrong, and a file silent."""

import copy
import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from psistar.deep.core.geometry import distances
from psistar.deep.envs.alignment import require_alignment
from psistar.deep.envs.masks import MASK, allowed
from psistar.deep.envs.task import Task
from psistar.deep.envs.vector import Envs, Observations
from psistar.demos import Demos, End, conform, leaves
from psistar.demos.columns import as_columns, spread_rows

ENOUGH_STEPS, MAX_STEPS, MAX_EPISODES = 1000, 30_000, 10
CONFIRMATIONS = 3
"""Episodes that show an undeclared limit, since a task may also truncate for other causes."""
MAX_ROWS, MAX_VALUES, NEIGHBOURS = 2000, 2_000_000, 3
UNLIKE = 0.15
"""An energy distance. Episodes that end at the expert's goal lie well under it, and falls well over."""
CLOSING = 0.1
"""The share of an episode's steps that count as its end."""


class Endings(NamedTuple):
    """What was seen. A run records it, and never watches twice."""

    step_limit: int | None
    terminates_there: bool = False
    """The task terminates at states like the demonstrations' last ones."""
    falls: bool = False
    """It terminates, in episodes that are unlike the demonstrations."""
    steps: int = 0

    def settle(self, demos: Demos, task: Task, declared: bool = False) -> Demos:
        """The demonstrations fitted to the task, with their ends settled unless the user `declared` them."""
        task.step_limit = self.step_limit
        if declared:
            return conform(demos, task.observation_space, task.action_space, None)
        demos = task.conform(demos)
        episodes = demos.episodes
        if episodes is None or not (unsaid := (episodes.ends == End.UNKNOWN) & episodes.whole).any():
            return demos
        which = f"{unsaid.sum():,} of {len(unsaid):,} episodes do not say how they end, and were taken as"
        if not self.terminates_there:
            why = "the task was not seen to terminate where they do"
            return demos.noting(f"{which} stopped by hand: {why} (--ends says otherwise).")
        episodes = replace(episodes, ends=np.where(unsaid, End.TERMINATED, episodes.ends))
        settled = replace(demos, episodes=episodes, terminals=None, timeouts=None)
        return settled.noting(f"{which} terminated: the task terminates there (--ends says otherwise).")


class Trial(NamedTuple):
    """One watched episode."""

    states: np.ndarray
    end: End


def watch(task: Task, demos: Demos, steps: float = math.inf, seconds: float = math.inf) -> Endings:
    """Within a budget. Where the demonstrations may be out of step, the task settles that first."""
    spent = (
        require_alignment(task, demos, steps / 2) if demos.maybe_shifted and demos.actions is not None else 0
    )
    endings = _watched(task, demos, steps - spent, seconds)
    return endings._replace(steps=endings.steps + spent)


def _watched(task: Task, demos: Demos, steps: float, seconds: float) -> Endings:
    """Play the action of a nearest demonstrated state, or with no actions a random one."""
    if demos.episodes and (demos.episodes.ends == End.TRUNCATED).all():
        return Endings(task.step_limit)
    demos = conform(demos, task.observation_space, task.action_space, None)
    observed = leaves(demos.observations)
    width = sum(leaf[0].size for leaf in observed.values())
    rows = spread_rows(len(demos), min(MAX_ROWS, 1 + MAX_VALUES // width))
    raw = as_columns(observed, observed, rows)
    mean, scale = raw.mean(axis=0), np.where(np.ptp(raw, axis=0) > 0, raw.std(axis=0), np.inf)

    def standard(observations: Observations, rows: Any = slice(None)) -> np.ndarray:
        return ((as_columns(observations, observed, rows) - mean) / scale).astype(np.float32)

    shown = standard(observed, rows)
    act = at_random(task.action_space) if demos.actions is None else _nearest(shown, demos.actions[rows])
    longest = int(demos.episodes.steps.max()) if demos.episodes else 0
    length = min(max(task.step_limit or ENOUGH_STEPS, longest) + 1, MAX_STEPS // CONFIRMATIONS)
    envs, deadline, trials = task.trial_envs(length + 1), time.monotonic() + seconds, []

    def in_budget() -> bool:
        return envs.steps + envs.count <= steps and time.monotonic() < deadline

    for wave in _waves(envs, task.action_space, standard, act, length, in_budget):
        trials += wave
        sure = _limit(trials, task.step_limit)[1]
        if len(trials) >= MAX_EPISODES or (sure and envs.steps >= ENOUGH_STEPS):
            break
    limit = _limit(trials, task.step_limit)[0]
    never_ended = all(trial.end != End.TERMINATED for trial in trials)
    if never_ended and demos.episodes is None and demos.actions is not None:
        # Bare pairs say nothing of ends. A beginner's falls, if none is seen here, may pass for arrivals.
        clumsy = at_random(task.action_space)
        trials += next(_waves(envs, task.action_space, standard, clumsy, length, in_budget), [])
    if not (terminated := [trial.states for trial in trials if trial.end == End.TERMINATED]):
        return Endings(limit, steps=envs.steps)
    demos = conform(demos, task.observation_space, task.action_space, limit)
    there = _terminates_there(demos, rows, lambda rows: standard(observed, rows), trials)
    return Endings(limit, there, not there and _unlike(np.concatenate(terminated), shown), envs.steps)


def _waves(
    envs: Envs,
    space: gym.Space,
    standard: Callable[[Observations], np.ndarray],
    act: Callable[[np.ndarray], np.ndarray],
    length: int,
    in_budget: Callable[[], bool],
) -> Iterator[list[Trial]]:
    """An episode of each environment, again and again. Those that are broken off have no known end."""
    for seed in itertools.takewhile(lambda _: in_budget(), itertools.count()):
        envs.reset([seed])
        states: list[np.ndarray] = []
        ends, lengths = np.full(envs.count, End.UNKNOWN), np.zeros(envs.count, int)
        while (playing := ends == End.UNKNOWN).any() and len(states) < length and (not states or in_budget()):
            states.append(standard(envs.observations))
            step = envs.step(allowed(act(states[-1]), envs.observations.get(MASK), space))
            lengths += playing
            ends = np.where(
                playing & step.ended, np.where(step.terminated, End.TERMINATED, End.TRUNCATED), ends
            )
        seen = np.stack(states, axis=1)
        yield [Trial(seen[env, :length], ends[env]) for env, length in enumerate(lengths)]


def _limit(trials: list[Trial], declared: int | None) -> tuple[int | None, bool]:
    """The step limit, and whether more episodes would add nothing."""
    longest = max((len(trial.states) for trial in trials), default=0)
    cuts = [len(trial.states) for trial in trials if trial.end == End.TRUNCATED]
    if cuts and set(cuts) == {longest} and longest != declared:
        confirmed = len(cuts) >= CONFIRMATIONS
        return longest if confirmed else declared, confirmed
    return declared if declared and longest <= declared else None, True


def _terminates_there(
    demos: Demos, rows: np.ndarray, states_at: Callable[[np.ndarray], np.ndarray], trials: list[Trial]
) -> bool:
    """A nearest-neighbour vote: are the last states most like the steps before a termination, or others?"""
    if (episodes := demos.episodes) is None or not (
        ended := np.flatnonzero(episodes.whole & (episodes.ends != End.TRUNCATED))[:100]
    ).size:
        return False
    owner = np.searchsorted(episodes.last_rows, rows)
    early = episodes.last_rows[owner] - rows > CLOSING * episodes.rows[owner]
    closing = np.concatenate(
        [(np.linspace(1, 0, len(t.states)) <= CLOSING) & (t.end == End.TERMINATED) for t in trials]
    )
    lasts = states_at(episodes.last_rows[ended])
    watched = distances(lasts, np.concatenate([trial.states for trial in trials]))
    # An episode's own earlier steps are near to its last one, however it ended.
    others = np.where(early & (owner != ended[:, None]), distances(lasts, states_at(rows)), np.inf)
    going_on = np.minimum(others.min(axis=1), watched[:, ~closing].min(axis=1, initial=np.inf))
    return bool((watched[:, closing].min(axis=1, initial=np.inf) < going_on).mean() >= 0.5)


def _unlike(states: np.ndarray, shown: np.ndarray) -> bool:
    """By the energy distance, in units of the mean distance between two demonstrated states."""
    x, y = (points[:: 1 + len(points) // 500] for points in (states, shown))
    across, within, unit = (distances(*pair).mean() for pair in ((x, y), (x, x), (y, y)))
    return bool(2 * across - within - unit > UNLIKE * unit)


def _nearest(states: np.ndarray, actions: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    rng, squares = np.random.default_rng(0), (states**2).sum(axis=1)

    def act(seen: np.ndarray) -> np.ndarray:
        rank = rng.integers(min(NEIGHBOURS, len(states)))  # so that episodes differ where the starts do not
        return actions[np.argpartition(squares - 2 * seen @ states.T, rank, axis=1)[:, rank]]

    return act


def at_random(space: gym.Space) -> Callable[[np.ndarray], np.ndarray]:
    if isinstance(space := copy.deepcopy(space), gym.spaces.Box):  # loose bounds must not wreck a simulator
        middle = np.clip(0, space.low, space.high).astype(float)
        low, high = np.maximum(space.low, middle - 1), np.minimum(space.high, middle + 1)
        space = gym.spaces.Box(
            low.astype(space.dtype), high.astype(space.dtype), dtype=np.dtype(space.dtype).type
        )
    space.seed(0)
    return lambda seen: np.array([space.sample() for _ in seen])
