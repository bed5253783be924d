"""Numbered environments in this process."""

import collections
import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from psistar.deep.envs.guard import answered
from psistar.errors import TrainingError

Verb = Literal["reset", "step"]
Calls = dict[int, Any]
"""A seed or an action, by the number of the environment that gets it."""


class EnvPool:
    """Each environment is made at its first use."""

    def __init__(self, make: Callable[[], gym.Env]) -> None:
        self.envs: dict[int, gym.Env] = collections.defaultdict(make)

    def call(self, verb: Verb, calls: Calls) -> dict[int, Any]:
        """Each reset's observation, or each step's (observation, reward, terminated, truncated, success)."""
        if verb == "reset":
            return {n: observation_of(answered(self.envs[n].reset(seed=seed))) for n, seed in calls.items()}
        return {n: _with_success(*answered(self.envs[n].step(action))) for n, action in calls.items()}

    def stop(self) -> None:
        """End whatever processes the pool has."""


def observation_of(reset: Any) -> Any:
    if not (isinstance(reset, tuple) and len(reset) == 2 and isinstance(reset[1], dict)):
        raise TrainingError("the task's reset must return (observation, info), as Gymnasium's do.")
    return reset[0]


def success_in(info: Any, envs: int = 1) -> Any:
    """Each environment's own word on success: 1, 0, or NaN for none. Nothing else of `info` is read."""
    for key in ("success", "is_success"):
        if isinstance(info, Mapping) and key in info and (marks := np.asarray(info[key], bool)).size == envs:
            return marks.squeeze() * 1.0
    return math.nan


def _with_success(observation: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> Any:
    return observation, reward, terminated, truncated, success_in(info)
