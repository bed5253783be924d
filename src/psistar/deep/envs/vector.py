"""Several environments stepped together, with every autoreset convention reduced to one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from psistar.deep.envs.workers import Calls, Verb, WorkerPool, observation_of
from psistar.demos.arrays import BARE
from psistar.demos.spaces import leaf_spaces, leaves
from psistar.errors import PsistarError, TrainingError

Observations = dict[str, Any]
"""A batch of observations, one array per leaf of the space."""


class Step(NamedTuple):
    """What each environment answered. `observation` is the true successor, also where an episode ended."""

    observation: Observations
    reward: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray
    real: np.ndarray
    """False where the environment was idle or only resetting."""


class Envs(Protocol):
    count: int
    observations: Observations
    """What the next actions will answer."""
    steps: int
    """Environment steps taken so far."""

    def reset(self, seeds: Sequence[int], reseed: np.random.Generator | None = None) -> None:
        """Start an episode per seed. With `reseed`, an episode that ends is followed by another."""

    def step(self, actions: np.ndarray) -> Step: ...

    def snapshot(self) -> dict[str, np.ndarray]:
        """What `restore` needs to get back to this moment."""

    def restore(self, snapshot: dict[str, np.ndarray], reseed: np.random.Generator) -> bool:
        """Go on from a snapshot. False if that is impossible, and the environments must be reset."""


def new_seeds(rng: np.random.Generator, count: int) -> list[int]:
    return rng.integers(2**31, size=count).tolist()


class ListEnvs:
    """Plain environments. Every episode has its own seed, so replaying its actions restores it."""

    def __init__(self, crew: WorkerPool, numbers: range, space: gym.Space, limit: int) -> None:
        self.count, self.steps = len(numbers), 0
        self._crew, self._numbers, self._limit = crew, numbers, limit
        self._spaces = leaf_spaces(space)
        self.observations = _blank(self._spaces, self.count)
        self._seeds = [0] * self.count
        self._histories: list[list[np.ndarray]] = [[] for _ in numbers]
        self._active = np.zeros(self.count, bool)
        self._reseed: np.random.Generator | None = None

    def reset(self, seeds: Sequence[int], reseed: np.random.Generator | None = None) -> None:
        self._reseed = reseed
        self._active = np.arange(self.count) < len(seeds)
        self.observations = _blank(self._spaces, self.count)
        with blame_the_task():
            self._begin(dict(enumerate(seeds)))
        _require_finite(self.observations)

    def step(self, actions: np.ndarray) -> Step:
        after, reward = _blank(self._spaces, self.count), np.zeros(self.count)
        terminated, ended, real = np.zeros(self.count, bool), np.zeros(self.count, bool), self._active
        with blame_the_task():
            answers = self._call("step", {index: actions[index] for index in real.nonzero()[0].tolist()})
            self.steps += len(answers)
            for index, (observation, paid, finished, cut) in answers.items():
                history, reward[index] = self._histories[index], paid
                history.append(actions[index])
                _write(after, index, observation)
                if finished or cut or len(history) >= self._limit:
                    terminated[index], ended[index] = finished, True
            self.observations = {path: leaf.copy() for path, leaf in after.items()}
            if self._reseed is None:
                self._active = real & ~ended
            elif over := ended.nonzero()[0].tolist():
                self._begin({index: new_seeds(self._reseed, 1)[0] for index in over})
        _require_finite(after)
        return Step(after, reward, terminated, ended, real)

    def snapshot(self) -> dict[str, np.ndarray]:
        return {
            "seeds": np.array(self._seeds),
            "lengths": np.array([len(history) for history in self._histories]),
            "actions": np.array([action for history in self._histories for action in history]),
        }

    def restore(self, snapshot: dict[str, np.ndarray], reseed: np.random.Generator) -> bool:
        self.reset(snapshot["seeds"].tolist(), reseed)
        histories = np.split(snapshot["actions"], np.cumsum(snapshot["lengths"])[:-1])
        with blame_the_task():
            for time in range(snapshot["lengths"].max()):
                actions = {index: each[time] for index, each in enumerate(histories) if time < len(each)}
                for index, (observation, _, finished, cut) in self._call("step", actions).items():
                    if finished or cut:  # the task is not deterministic under its seed
                        return False
                    _write(self.observations, index, observation)
        self._histories = [list(history) for history in histories]
        return True

    def _begin(self, seeds: dict[int, int]) -> None:
        for index, observation in self._call("reset", seeds).items():
            self._seeds[index], self._histories[index] = seeds[index], []
            _write(self.observations, index, observation)

    def _call(self, verb: Verb, calls: Calls) -> dict[int, Any]:
        first = self._numbers.start
        answers = self._crew.call(verb, {first + index: given for index, given in calls.items()})
        return {number - first: answer for number, answer in answers.items()}


class VectorEnvs:
    """A Gymnasium vector env, in any autoreset mode. All its members always step."""

    def __init__(self, env: VectorEnv) -> None:
        self.count, self.steps = env.num_envs, 0
        self._env = env
        # Sync and async envs share their metadata with others, so their own attribute comes first.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        self._spaces = leaf_spaces(env.single_observation_space)
        self.observations = _blank(self._spaces, self.count)
        self._resetting = np.zeros(self.count, bool)

    def reset(self, seeds: Sequence[int], reseed: np.random.Generator | None = None) -> None:
        self._resetting = np.zeros(self.count, bool)
        with blame_the_task():
            self.observations = self._copy(observation_of(self._env.reset(seed=seeds[0])))

    def step(self, actions: np.ndarray) -> Step:
        real = ~self._resetting
        with blame_the_task():
            observations, reward, terminated, truncated, info = self._env.step(actions)
            ended = np.logical_or(terminated, truncated)
            self.observations, after = self._copy(observations), self._copy(observations)
            if self._mode is AutoresetMode.NEXT_STEP:
                self._resetting = ended
            elif self._mode is AutoresetMode.SAME_STEP:
                for index in ended.nonzero()[0]:
                    _write(after, index, info["final_obs"][index])
            elif ended.any():
                self.observations = self._copy(self._env.reset(options={"reset_mask": ended.copy()})[0])
        self.steps += int(real.sum())
        _require_finite(after)
        return Step(after, np.array(reward, float), np.array(terminated, bool), ended, real)

    def snapshot(self) -> dict[str, np.ndarray]:
        return {}

    def restore(self, snapshot: dict[str, np.ndarray], reseed: np.random.Generator) -> bool:
        return False

    def _copy(self, observations: Any) -> Observations:
        batch = _blank(self._spaces, self.count)
        _write(batch, slice(None), observations)
        return batch


def observation_at(space: gym.Space, batch: Observations, row: int, path: str = "") -> Any:
    """One observation of a batch, nested and typed as the task gives it."""
    if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        members = space.items() if isinstance(space, gym.spaces.Dict) else enumerate(space)
        nested = {
            key: observation_at(member, batch, row, f"{path}/{key}".lstrip("/")) for key, member in members
        }
        return nested if isinstance(space, gym.spaces.Dict) else tuple(nested.values())
    leaf = np.array(batch[path or BARE][row], space.dtype)
    return leaf[()] if isinstance(space, gym.spaces.Discrete) else leaf


def as_stored(batch: Observations) -> Any:
    """Leaves as `Demos` holds them: one array, or a dict by path."""
    return batch[BARE] if list(batch) == [BARE] else batch


def _blank(spaces: dict[str, gym.Space], count: int) -> Observations:
    return {path: np.zeros((count, *(space.shape or ())), space.dtype) for path, space in spaces.items()}


def _write(batch: Observations, index: int | slice, observation: Any) -> None:
    for path, leaf in leaves(observation).items():
        batch[path][index] = leaf


def _require_finite(observations: Observations) -> None:
    for path, leaf in observations.items():
        if leaf.dtype.kind == "f" and not np.isfinite(leaf).all():
            raise TrainingError(f"the task returned NaN or infinity in {path!r}. Fix the environment.")


@contextmanager
def blame_the_task() -> Iterator[None]:
    try:
        yield
    except PsistarError:
        raise
    except Exception as error:
        raise TrainingError(f"the task failed with {type(error).__name__}: {error}") from error
