"""Calling a user's function with observations as the task gives them, and checking what it answers."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from psistar.deep.envs.masks import MASK
from psistar.deep.envs.vector import Observations
from psistar.demos.arrays import BARE
from psistar.errors import TrainingError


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
    """A batch as `Demos` holds them: one array, or a dict by path."""
    seen = {path: leaf for path, leaf in batch.items() if path != MASK}
    return seen[BARE] if list(seen) == [BARE] else seen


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
