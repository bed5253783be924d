"""Tasks that are written in JAX, as two pure functions, and as Gymnasium environments.

JAX is imported only once such a task is made, since `psistar check` must start quickly.
"""

import functools
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from psistar.demos.guards import require


class Simulator(NamedTuple):
    """Neither function resets by itself, and a time limit is no termination."""

    reset: Callable[[Any], tuple[Any, Any]]
    """From a key to (state, observation)."""
    step: Callable[[Any, Any, Any], tuple[Any, Any, Any, Any]]
    """From (key, state, action) to (state, observation, reward, terminated)."""
    observation_space: gym.Space
    action_space: gym.Space
    step_limit: int


def from_gymnax(name: str, **params: Any) -> Simulator:
    env, defaults = require("gymnax", "gymnax").make(name)
    given = defaults.replace(**params)
    endless = given.replace(max_steps_in_episode=2**30)  # some of its tasks call their limit a termination

    def reset(key: Any) -> tuple[Any, Any]:
        return env.reset_env(key, given)[::-1]

    def step(key: Any, state: Any, action: Any) -> tuple[Any, Any, Any, Any]:
        observation, after, reward, *_ = env.step_env(key, state, action, given)
        return after, observation, reward, env.is_terminal(after, endless)

    as_gym = require("gymnax.environments.spaces", "gymnax").gymnax_space_to_gym_space
    spaces = as_gym(env.observation_space(given)), as_gym(env.action_space(given))
    return Simulator(reset, step, *spaces, int(given.max_steps_in_episode))


def from_playground(name: str, **overrides: Any) -> Simulator:
    import jax

    registry = require("mujoco_playground", "mjx").registry
    config = registry.get_default_config(name)
    env = registry.load(name, config, {"impl": "jax"} | overrides)

    def reset(key: Any) -> tuple[Any, Any]:
        return (state := env.reset(key)), state.obs

    def step(key: Any, state: Any, action: Any) -> tuple[Any, Any, Any, Any]:
        return (state := env.step(state, action)), state.obs, state.reward, state.done > 0

    seen = jax.eval_shape(reset, key_of(0))[1]
    boxes = jax.tree.map(lambda leaf: gym.spaces.Box(-np.inf, np.inf, leaf.shape), seen)
    space = gym.spaces.Dict(boxes) if isinstance(boxes, dict) else boxes
    limit = overrides.get("episode_length", config.episode_length)
    return Simulator(reset, step, space, gym.spaces.Box(-1, 1, (env.action_size,)), limit)


ADAPTERS = {"gymnax": from_gymnax, "playground": from_playground}
"""By the namespace of an id."""


def key_of(seed: int) -> np.ndarray:
    return np.array(divmod(seed, 2**32), np.uint32)


def make_jax_task(task_id: str, /, **kwargs: Any) -> JaxEnv:
    return JaxEnv(_simulator(task_id, json.dumps(kwargs)))


@functools.cache
def _simulator(task_id: str, kwargs: str) -> Simulator:
    """One for all of a task's environments, so that it is compiled once."""
    import jax

    library, _, name = task_id.partition("/")
    simulator = ADAPTERS[library](name, **json.loads(kwargs))
    return simulator._replace(reset=jax.jit(simulator.reset), step=jax.jit(simulator.step))


def _on_host(observation: Any) -> Any:
    import jax

    return jax.tree.map(np.array, observation)


class JaxEnv(gym.Env):
    """A step at a time, for whatever needs a plain environment."""

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self.observation_space, self.action_space = simulator.observation_space, simulator.action_space
        self.spec = gym.envs.registration.EnvSpec("JaxEnv", max_episode_steps=simulator.step_limit)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        (self._state, observation), self._steps = self.simulator.reset(self._key()), 0
        return _on_host(observation), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._state, observation, reward, terminated = self.simulator.step(self._key(), self._state, action)
        self._steps += 1
        truncated = self._steps >= self.simulator.step_limit
        return _on_host(observation), float(reward), bool(terminated), truncated, {}

    def _key(self) -> np.ndarray:
        return key_of(int(self.np_random.integers(2**63)))
