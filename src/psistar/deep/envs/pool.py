"""Numbered environments in this process."""

import collections
import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from psistar.deep.envs.guard import answered
from psistar.deep.envs.masks import mask_of, with_mask
from psistar.errors import TrainingError

Verb = Literal["reset", "step"]
Calls = dict[int, Any]
"""A seed or an action, by the number of the environment that gets it."""


class EnvPool:
    """Each environment is made at its first use."""

    def __init__(self, make: Callable[[], gym.Env], masked: bool = False) -> None:
        self.envs: dict[int, gym.Env] = collections.defaultdict(make)
        self.masked = masked

    def call(self, verb: Verb, calls: Calls) -> dict[int, Any]:
        """Each reset's observation, or each step's (observation, reward, terminated, truncated, success)."""
        answer = self._reset if verb == "reset" else self._step
        return {number: answered(answer(self.envs[number], given)) for number, given in calls.items()}

    def _reset(self, env: gym.Env, seed: int) -> Any:
        return self._seen(env, *checked_reset(env.reset(seed=seed)))

    def _step(self, env: gym.Env, action: Any) -> Any:
        # A copy, since a task may change the action in place.
        observation, reward, terminated, truncated, info = env.step(copy.copy(action))
        return self._seen(env, observation, info), reward, terminated, truncated, success_in(info)

    def _seen(self, env: gym.Env, observation: Any, info: Any) -> Any:
        return with_mask(observation, mask_of(env, info), env.action_space) if self.masked else observation

    def stop(self) -> None:
        """End whatever processes the pool has."""


def checked_reset(reset: Any) -> tuple[Any, dict]:
    if not (isinstance(reset, tuple) and len(reset) == 2 and isinstance(reset[1], dict)):
        raise TrainingError("the task's reset must return (observation, info), as Gymnasium's do.")
    return reset


def success_in(info: Any, envs: int = 1) -> Any:
    """Each environment's own word on success: 1, 0, or NaN for none."""
    for key in ("success", "is_success"):
        if isinstance(info, Mapping) and key in info and (marks := np.asarray(info[key], bool)).size == envs:
            return marks.squeeze() * 1.0
    return math.nan
