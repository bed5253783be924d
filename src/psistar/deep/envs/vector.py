"""Several environments stepped together, with no autoreset: an ended episode shows its true last state."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np

from psistar.deep.envs.guard import calling_the_task
from psistar.deep.envs.pool import Calls, Verb
from psistar.demos.spaces import leaves
from psistar.errors import TrainingError

Observations = dict[str, Any]
"""A batch of observations: one array for each leaf of the space, by its path."""


class Step(NamedTuple):
    """What each environment answered. `observation` is the true successor, also where an episode ended."""

    observation: Observations
    reward: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray
    real: np.ndarray
    """False where the environment was idle or only resetting."""
    success: np.ndarray
    """By the task's own word, and NaN where it gives none."""
    bonus: np.ndarray | None = None
    """What is to be added to the adversary's reward."""


class Envs(Protocol):
    count: int
    observations: Observations
    """What the next actions will answer."""
    steps: int
    """Environment steps taken so far."""

    def reset(self, seeds: Sequence[int], reseed: np.random.Generator | None = None) -> None:
        """Start an episode per seed. With `reseed`, an episode that ends is followed by another."""

    def step(self, actions: np.ndarray) -> Step: ...

    def cut(self, which: np.ndarray) -> None:
        """Let the next step end these episodes as a time limit would, where that is possible."""
        return

    def snapshot(self) -> dict[str, np.ndarray]:
        return {}

    def restore(self, snapshot: dict[str, np.ndarray], reseed: np.random.Generator) -> bool:
        """Go on from a snapshot. False if that is impossible, and the environments must be reset."""
        return False


class EnvsWrapper(Envs):
    """It changes what other environments answer. What it has `carried` along is saved with theirs."""

    def __init__(self, envs: Envs) -> None:
        self.inner, self.count = envs, envs.count
        self.carried: dict[str, np.ndarray] = {}

    @property
    def observations(self) -> Observations:  # type: ignore[override]
        return self.inner.observations

    @property
    def steps(self) -> int:  # type: ignore[override]
        return self.inner.steps

    def reset(self, seeds: Sequence[int], reseed: np.random.Generator | None = None) -> None:
        self.inner.reset(seeds, reseed)

    def snapshot(self) -> dict[str, np.ndarray]:
        return self.inner.snapshot() | {self._prefix + name: each for name, each in self.carried.items()}

    def restore(self, snapshot: dict[str, np.ndarray], reseed: np.random.Generator) -> bool:
        own = [name for name in snapshot if name.startswith(self._prefix)]
        self.carried |= {name.removeprefix(self._prefix): snapshot[name] for name in own}
        return self.inner.restore(snapshot, reseed)

    @property
    def _prefix(self) -> str:
        return f"{type(self).__name__}/"


def new_seeds(rng: np.random.Generator, count: int) -> list[int]:
    return rng.integers(2**31, size=count).tolist()


class ListEnvs(Envs):
    """Plain environments. Every episode has its own seed, so replaying its actions restores it."""

    def __init__(
        self, call: Callable[[Verb, Calls], Calls], numbers: range, spaces: dict[str, gym.Space], limit: int
    ) -> None:
        self.count, self.steps = len(numbers), 0
        self._pool_call, self._numbers, self._limit = call, numbers, limit
        self._spaces = spaces
        self.observations = blank_batch(self._spaces, self.count)
        self._seeds = [0] * self.count
        self._histories: list[list[np.ndarray]] = [[] for _ in numbers]
        self._active = self._cut = np.zeros(self.count, bool)
        self._reseed: np.random.Generator | None = None

    def reset(self, seeds: Sequence[int], reseed: np.random.Generator | None = None) -> None:
        self._reseed = reseed
        self._active = np.arange(self.count) < len(seeds)
        self.observations = blank_batch(self._spaces, self.count)
        with calling_the_task():
            self._begin(dict(enumerate(seeds)))
        require_finite_observations(self.observations)

    def step(self, actions: np.ndarray) -> Step:
        after, reward = blank_batch(self._spaces, self.count), np.zeros(self.count)
        terminated, ended, real = np.zeros(self.count, bool), np.zeros(self.count, bool), self._active
        success = np.full(self.count, np.nan)
        with calling_the_task():
            answers = self._call("step", {index: actions[index] for index in real.nonzero()[0].tolist()})
            self.steps += len(answers)
            for index, (observation, paid, finished, cut, succeeded) in answers.items():
                history, reward[index], success[index] = self._histories[index], paid, succeeded
                history.append(actions[index])
                write_row(after, index, observation)
                if finished or cut or self._cut[index] or len(history) >= self._limit:
                    terminated[index], ended[index] = finished, True
            self.observations = {path: leaf.copy() for path, leaf in after.items()}
            if self._reseed is None:
                self._active = real & ~ended
            elif over := ended.nonzero()[0].tolist():
                self._begin({index: new_seeds(self._reseed, 1)[0] for index in over})
        require_finite_observations(after)
        return Step(after, reward, terminated, ended, real, success)

    def cut(self, which: np.ndarray) -> None:
        self._cut = which

    def snapshot(self) -> dict[str, np.ndarray]:
        return {
            "seeds": np.array(self._seeds),
            "lengths": np.array([len(history) for history in self._histories]),
            "actions": np.array([action for history in self._histories for action in history]),
        }

    def restore(self, snapshot: dict[str, np.ndarray], reseed: np.random.Generator) -> bool:
        self.reset(snapshot["seeds"].tolist(), reseed)
        histories = np.split(snapshot["actions"], np.cumsum(snapshot["lengths"])[:-1])
        for time in range(snapshot["lengths"].max()):
            actions = {index: each[time] for index, each in enumerate(histories) if time < len(each)}
            with calling_the_task():
                for index, (observation, _, finished, cut, _) in self._call("step", actions).items():
                    if finished or cut:  # the task is not deterministic under its seed
                        return False
                    write_row(self.observations, index, observation)
        self._histories = [list(history) for history in histories]
        return True

    def _begin(self, seeds: dict[int, int]) -> None:
        for index, observation in self._call("reset", seeds).items():
            self._seeds[index], self._histories[index] = seeds[index], []
            write_row(self.observations, index, observation)

    def _call(self, verb: Verb, calls: Calls) -> dict[int, Any]:
        first = self._numbers.start
        answers = self._pool_call(verb, {first + index: given for index, given in calls.items()})
        return {number - first: answer for number, answer in answers.items()}


def blank_batch(spaces: dict[str, gym.Space], count: int) -> Observations:
    return {path: np.zeros((count, *(space.shape or ())), space.dtype) for path, space in spaces.items()}


def write_row(batch: Observations, index: int | slice, observation: Any) -> None:
    for path, leaf in leaves(observation).items():
        batch[path][index] = leaf


def require_finite_observations(observations: Observations) -> None:
    for path, leaf in observations.items():
        if leaf.dtype.kind == "f" and not np.isfinite(leaf).all():
            raise TrainingError(f"the task returned NaN or infinity in {path!r}. Fix the environment.")
