"""Running a policy on the host: rounds of exploration to learn from, and whole episodes to judge by."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import jax
import numpy as np

from psistar.deep.data.buffer import Transitions
from psistar.deep.envs.vector import Envs, Observations, as_stored, new_seeds
from psistar.deep.policies.policy import Policy
from psistar.demos import Demos
from psistar.demos.guards import registered
from psistar.errors import TrainingError


class Collector:
    """Keeps episodes going from one round to the next."""

    def __init__(self, envs: Envs, rng: np.random.Generator) -> None:
        self.envs, self.rng = envs, rng
        self.first = np.ones(envs.count, bool)
        self.needs_reset = True

    def collect(self, policy: Policy, length: int) -> Transitions:
        """`length` real transitions from each environment."""
        envs = self.envs
        if self.needs_reset:
            envs.reset(new_seeds(self.rng, envs.count), reseed=self.rng)
            self.first, self.needs_reset = np.ones(envs.count, bool), False
        rows, real, counts = [], [], np.zeros(envs.count, int)
        while counts.min() < length:
            before = envs.observations
            draw, action = policy.explore(before, self.rng)
            step = envs.step(policy.actions.decode(action))
            rows.append(
                Transitions(before, action, step.observation, step.terminated, self.first, draw, step.reward)
            )
            real.append(step.real)
            counts += step.real
            self.first = step.ended | ~step.real
        # An env that spent fewer calls on resetting has steps to spare, and what follows them starts afresh.
        self.first |= counts > length
        kept = np.argsort(~np.array(real), axis=0, kind="stable")[:length], np.arange(envs.count)
        return jax.tree.map(lambda *column: single_precision(np.stack(column)[kept]), *rows)


class Episode(NamedTuple):
    observations: Observations
    actions: np.ndarray
    next_observations: Observations
    rewards: np.ndarray
    terminated: bool

    def cut(self, steps: int) -> "Episode":
        columns = jax.tree.map(lambda column: column[:steps], self[:4])
        return Episode._make((*columns, self.terminated and len(self.actions) <= steps))


def play(
    act: Callable[[Observations], np.ndarray], envs: Envs, seeds: Sequence[int], horizon: int
) -> list[Episode]:
    """One episode per seed, each of at most `horizon` steps."""
    episodes = []
    for start in range(0, len(seeds), envs.count):
        wave = seeds[start : start + envs.count]
        envs.reset(wave)
        playing, lengths = np.arange(envs.count) < len(wave), np.zeros(envs.count, int)
        rows: list[Any] = []
        while playing.any() and len(rows) < horizon:
            before = envs.observations
            actions = act(before)
            step = envs.step(actions)
            rows.append((before, actions, step.observation, step.reward, step.terminated))
            lengths += playing
            playing &= ~step.ended
        *columns, terminated = jax.tree.map(lambda *column: np.stack(column), *rows)
        for env, length in enumerate(lengths[: len(wave)]):
            own = jax.tree.map(lambda column: column[:length, env], columns)  # noqa: B023
            episodes.append(Episode._make((*own, bool(terminated[length - 1, env]))))
    return episodes


def as_demos(episodes: Sequence[Episode], env_id: str | None = None, rewards: bool = True) -> Demos:
    """Whole episodes under D4RL's keys. Rewards are left out if the task's are not all finite."""
    columns = jax.tree.map(
        lambda *parts: single_precision(np.concatenate(parts)), *(each[:4] for each in episodes)
    )
    before, actions, after, paid = columns
    terminals, timeouts = np.zeros((2, len(actions)), bool)
    last_rows = np.cumsum([len(episode.actions) for episode in episodes]) - 1
    terminals[last_rows] = [episode.terminated for episode in episodes]
    timeouts[last_rows] = ~terminals[last_rows]
    paid = paid if rewards and np.isfinite(paid).all() else None
    return Demos(
        as_stored(before), actions, as_stored(after), paid, terminals, timeouts, env_id=registered(env_id)
    )


def checked_action(act: Callable[[Any], Any], observation: Any, space: gym.Space, who: str) -> np.ndarray:
    """What a user's function answers, as an action that the task can take."""
    try:
        answer = act(observation)
        action = np.array(answer, dtype=float)
    except Exception as error:
        raise TrainingError(f"{who} failed with {type(error).__name__}: {error}") from error
    shape = space.shape or ()
    if action.shape != shape and not action.size == math.prod(shape) == 1:
        raise TrainingError(
            f"{who} returned shape {action.shape}, and the task's actions have shape {shape}."
        )
    action = action.reshape(shape)
    if np.isfinite(action).all():
        if isinstance(space, gym.spaces.Box):
            return np.asarray(np.clip(action, space.low, space.high), space.dtype)
        if (action % 1 == 0).all() and space.contains(action.astype(space.dtype)):
            return action.astype(space.dtype)
    raise TrainingError(f"{who} returned {answer!r}, which is not an action of {space}.")


def single_precision(array: np.ndarray) -> np.ndarray:
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
