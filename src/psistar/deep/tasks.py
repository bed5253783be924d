"""A Gymnasium task, however the user names it."""

import functools
import logging
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from psistar.deep.envs import Envs, ListEnvs, VectorEnvs
from psistar.deep.usercode import import_module
from psistar.errors import InputError, PsistarError

EnvLike = str | Callable[..., gym.Env | VectorEnv] | gym.Env | VectorEnv


class Task:
    """An id, `module:Task-v0`, a factory (or its `module:function`), an env, or a vector env."""

    def __init__(self, env: EnvLike, kwargs: Mapping[str, Any] | None = None) -> None:
        self.kwargs = dict(kwargs or {})
        self.id = env if isinstance(env, str) else None
        self._factory = _factory(env)
        self._made: list[Any] = []
        first = self.make()
        self._spare = [first]
        self.vector = isinstance(first, VectorEnv)
        self.shared = self.vector
        """Whether there is just one environment object, which training and checks must take turns on."""
        if not self.vector and self.id not in gym.registry:
            second = self.make()
            self.shared = second.unwrapped is first.unwrapped
            self._spare += [] if self.shared else [second]
        if isinstance(env, VectorEnv) or (self.shared and not self.vector):
            self._made.clear()  # it is the user's, and theirs to close
        prefix = "single_" if self.vector else ""
        self.observation_space: gym.Space = getattr(first, f"{prefix}observation_space")
        self.action_space: gym.Space = getattr(first, f"{prefix}action_space")
        self.step_limit = _step_limit(first)

    @property
    def plain_id(self) -> str | None:
        """The id, if that alone makes this task."""
        return None if self.kwargs else self.id

    def make(self, **more: Any) -> Any:
        """One new environment, which `close` closes."""
        name = self.id or "the task"
        try:
            env = self._factory(**self.kwargs | more)
        except PsistarError:
            raise
        except gym.error.UnregisteredEnv as error:
            raise InputError(
                f"unknown task {name}: {error} Give a registered id, or module:Task-v0 for your own."
            ) from error
        except Exception as error:
            raise InputError(f"cannot make {name}: {type(error).__name__}: {error}") from error
        if not isinstance(env, gym.Env | VectorEnv):
            raise InputError(f"{name} gave a {type(env).__name__}. It must give a Gymnasium environment.")
        self._made.append(env)
        return env

    def envs(self, count: int, limit: int) -> Envs:
        """`count` environments whose episodes are cut at `limit` steps, or else the only one there is."""
        if self.shared:
            return VectorEnvs(self._spare[0]) if self.vector else ListEnvs(self._spare, limit)
        return ListEnvs([self._spare.pop() if self._spare else self.make() for _ in range(count)], limit)

    def wrap(self, wrapper: Callable[[Any], gym.Env]) -> None:
        """Put every environment of this task inside a wrapper."""
        self._spare = [wrapper(env) for env in self._spare]
        factory = self._factory
        self._factory = lambda **kwargs: wrapper(factory(**kwargs))

    def close(self) -> None:
        while self._made:
            self._made.pop().close()


def _factory(env: EnvLike) -> Callable[..., Any]:
    if isinstance(env, gym.Env | VectorEnv):
        return lambda: env
    if not isinstance(env, str):
        return env
    module, _, name = env.rpartition(":")
    if module and callable(function := getattr(import_module(module), name, None)):
        return function
    if "mujoco" in str(getattr(gym.registry.get(name), "entry_point", "")):
        _log_mujoco_warnings()
    return functools.partial(gym.make, name, disable_env_checker=True)


def _log_mujoco_warnings() -> None:
    """MuJoCo would print them once per environment, and leave a log file in the working directory."""
    import mujoco

    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(logging.getLogger("psistar.mujoco").info)


def _step_limit(env: Any) -> int | None:
    layer = env
    while layer is not None:
        if isinstance(layer, gym.wrappers.TimeLimit):
            return layer._max_episode_steps
        layer = layer.envs[0] if hasattr(layer, "envs") else getattr(layer, "env", None)
    spec = env.spec
    if isinstance(env.unwrapped, gym.vector.AsyncVectorEnv):
        spec = env.unwrapped.get_attr("spec")[0]
    return getattr(spec, "max_episode_steps", None)
