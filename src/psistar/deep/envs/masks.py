"""Action masks, from `info["action_mask"]` or `action_masks()`. They travel as a leaf of the observations."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from psistar.demos.spaces import choices, leaves
from psistar.errors import TrainingError

MASK = "<action mask>"
"""The leaf's path. It has an entry for each value of each choice, and is True for those that are allowed."""


def mask_of(env: Any, info: Any) -> Any:
    """As the task gives it, or None."""
    if isinstance(info, Mapping) and "action_mask" in info:
        return info["action_mask"]
    if not isinstance(env, VectorEnv):
        return env.get_wrapper_attr("action_masks")() if env.has_wrapper_attr("action_masks") else None
    if hasattr(env, "action_masks"):
        return env.action_masks()
    members = getattr(env.unwrapped, "call", None)
    return (
        np.array(members("action_masks"))
        if members and members("has_wrapper_attr", "action_masks")[0]
        else None
    )


def flat_mask(mask: Any) -> np.ndarray:
    """Gymnasium gives a tuple with a mask for each entry of a MultiDiscrete."""
    return np.array(np.concatenate(mask, -1) if isinstance(mask, tuple) and np.ndim(mask[0]) else mask, bool)


def with_mask(observation: Any, mask: Any, space: gym.Space) -> dict[str, Any]:
    """One observation or a batch, as leaves. Where the task gives no mask, everything is allowed."""
    width = int(choices(space)[0].sum())
    flat = np.ones(width, bool) if mask is None else flat_mask(mask)
    if flat.shape[-1:] != (width,):
        raise TrainingError(
            f"the task's action mask has shape {flat.shape}, and {space} needs {width} entries."
        )
    return leaves(observation) | {MASK: flat}


def allowed(actions: np.ndarray, masks: np.ndarray | None, space: gym.Space) -> np.ndarray:
    """A batch of actions, with the first allowed value in place of each that is not."""
    if masks is None:
        return actions
    sizes, starts = choices(space)
    flat, rows = actions.reshape(len(actions), -1) - starts, np.arange(len(actions))
    for entry, mask in enumerate(np.split(masks, np.cumsum(sizes)[:-1], axis=1)):
        flat[:, entry] = np.where(mask[rows, flat[:, entry]], flat[:, entry], mask.argmax(axis=1))
    return (flat + starts).reshape(actions.shape).astype(actions.dtype)
