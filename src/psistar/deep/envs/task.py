"""A Gymnasium task, however the user names it."""

import contextlib
import copy
import functools
import logging
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import VectorEnv

from psistar.deep.core.usercode import import_module
from psistar.deep.envs.autoreset import VectorEnvs
from psistar.deep.envs.guard import calling_the_task
from psistar.deep.envs.jax_tasks import ADAPTERS, JaxEnv, make_jax_task
from psistar.deep.envs.masks import MASK, allowed, mask_of
from psistar.deep.envs.pool import EnvPool, checked_reset
from psistar.deep.envs.vector import Envs, ListEnvs, Observations
from psistar.deep.envs.workers import WorkerPool, cores
from psistar.demos import Demos, conform
from psistar.demos.spaces import choices, leaf_spaces
from psistar.errors import InputError, PsistarError, TrainingError

EnvLike = str | Callable[..., gym.Env | VectorEnv] | gym.Env | VectorEnv

SLOW_STEP = 0.0002
"""Seconds. With faster steps, starting a worker and talking to it cost more than it saves."""
TRIAL_STEPS = 3
STARTS = 12
MAX_WORKERS = 8


class Task:
    """An id, `module:Task-v0`, a factory (or its `module:function`), an env, or a vector env."""

    playable = True
    device: Any = None
    """Where a task that is written in JAX is stepped."""

    def __init__(self, env: EnvLike, kwargs: Mapping[str, Any] | None = None) -> None:
        self.kwargs = dict(kwargs or {})
        self.id = env if isinstance(env, str) else None
        self._factory = _factory(env)
        self._made: list[Any] = []
        first = self.make()
        self._spare = [first]
        self.simulator = first.simulator if isinstance(first, JaxEnv) else None
        """That of a task which is written in JAX."""
        self.vector = isinstance(first, VectorEnv)
        self.shared = self.vector
        """Whether there is just one environment object, which training and evaluation must take turns on."""
        if not self.vector and self.id not in gym.registry:
            second = self.make()
            self.shared = second.unwrapped is first.unwrapped
            self._spare += [] if self.shared else [second]
        if isinstance(env, VectorEnv) or (self.shared and not self.vector):
            self._made.clear()  # it is the user's, and theirs to close
        prefix = "single_" if self.vector else ""
        self.observation_space: gym.Space = getattr(first, f"{prefix}observation_space")
        self.action_space: gym.Space = getattr(first, f"{prefix}action_space")
        self.step_limit = _declared_limit(first)
        """What its wrappers and its spec declare, until it has been watched."""
        self.steps = 0
        """Those that `start_workers` took."""
        self._leaves = leaf_spaces(self.observation_space)
        if self.playable and (width := int(choices(self.action_space)[0].sum())):
            with calling_the_task():
                if mask_of(first, checked_reset(first.reset(seed=0))[1]) is not None:
                    self._leaves |= {MASK: gym.spaces.Box(0, 1, (width,), bool)}  # type: ignore[arg-type]
        self.masked = MASK in self._leaves
        self._pool = EnvPool(lambda: self._spare.pop() if self._spare else self.make(), self.masked)
        self._numbered = 0

    @property
    def plain_id(self) -> str | None:
        """The id, if that alone makes this task."""
        return None if self.kwargs else self.id

    def make(self, **more: Any) -> Any:
        """One new environment, which `close` closes."""
        name = self.id or "the task"
        with calling_the_task():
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
        if self.vector:
            return VectorEnvs(self._spare[0], self._leaves)
        if self.simulator:
            from psistar.deep.envs.compiled import CompiledEnvs  # it loads JAX

            return CompiledEnvs(self.simulator, count, limit, self.device)
        numbers = range(1) if self.shared else range(self._numbered, self._numbered + count)
        self._numbered = numbers.stop
        # Workers may yet be started, and then the pool is another.
        return ListEnvs(lambda *call: self._pool.call(*call), numbers, self._leaves, limit)

    def trial_envs(self, limit: int) -> Envs:
        """The first environment, or the vector env, for a look at the task before a run."""
        if self.vector:
            return self.envs(1, limit)
        return ListEnvs(self._pool.call, range(1), self._leaves, limit)

    def conform(self, demos: Demos) -> Demos:
        return conform(demos, self.observation_space, self.action_space, self.step_limit)

    def starts(self) -> Observations | None:
        """The first observations of a few episodes. The user's only environment is left alone."""
        if self.shared:
            return None
        env, seen = self.trial_envs(1), []
        for seed in range(STARTS):
            env.reset([seed])
            seen.append(env.observations)
        return {path: np.concatenate([each[path] for each in seen]) for path in seen[0]}

    def start_workers(self, action: Any, workers: int | None = None) -> None:
        """Step the task in several processes: `workers`, or by default one per core if its steps are slow.

        It takes the same few steps however that turns out, so that the machine has no say in a run's result.
        """
        if self.shared or self.steps or self.simulator:
            return
        here, seconds = self._try_out(0, action)
        size = workers or (min(cores(), MAX_WORKERS) if seconds > SLOW_STEP else 1)
        if size == 1:
            self._try_out(1, action)
            return
        there, self._pool = None, WorkerPool(self._pool)
        try:
            # A new process knows no task that was only registered in this one.
            spec = gym.registry.get(self.id or "")
            self._pool.start(size - 1, functools.partial(_make_elsewhere, spec, self._factory, self.kwargs))
            there, _ = self._try_out(1, action)
            obstacle = None if workers or data_equivalence(here, there) else "it acts differently there"
        except Exception as error:
            obstacle = str(error)
        if obstacle:
            self._pool.stop()
            message = f"The task cannot be stepped in other processes ({obstacle})."
            if workers:
                raise InputError(f"{message} Leave out --workers.")
            logging.getLogger("psistar").warning("%s It stays on one core.", message)
            if there is None:
                self._try_out(1, action)

    def _try_out(self, number: int, action: Any) -> tuple[list[Any], float]:
        """What an environment answers to a few steps, and the seconds of the fastest."""
        with calling_the_task():
            answers, fastest = [copy.deepcopy(self._pool.call("reset", {number: 0})[number])], math.inf
            for _ in range(TRIAL_STEPS):
                began = time.perf_counter()
                masks = answers[-1][MASK][None] if self.masked else None
                taken = allowed(np.asarray(action)[None], masks, self.action_space)[0]
                observation, _, *ends, _ = self._pool.call("step", {number: taken})[number]
                fastest, self.steps = min(fastest, time.perf_counter() - began), self.steps + 1
                answers.append(copy.deepcopy(observation))
                if any(ends):
                    break
        return answers, fastest

    def wrap(self, wrapper: Callable[[Any], gym.Env]) -> None:
        """Put every environment of this task inside a wrapper."""
        self._spare = [wrapper(env) for env in self._spare]
        factory, self.simulator = self._factory, None
        self._factory = lambda **kwargs: wrapper(factory(**kwargs))

    def close(self) -> None:
        self._pool.stop()
        with contextlib.suppress(TrainingError):  # the work is done by now, and must not be lost
            while self._made:
                with calling_the_task():
                    self._made.pop().close()


class NoTask(Task):
    """Spaces without a simulator, for learning offline."""

    playable = False

    def __init__(self, observation_space: gym.Space, action_space: gym.Space) -> None:
        env: gym.Env = gym.Env()
        env.observation_space, env.action_space = observation_space, action_space
        super().__init__(env)


def _make_elsewhere(spec: Any, factory: Callable[..., gym.Env], kwargs: dict[str, Any]) -> gym.Env:
    if spec:
        gym.registry[spec.id] = spec
    return factory(**kwargs)


def _factory(env: EnvLike) -> Callable[..., Any]:
    if isinstance(env, gym.Env | VectorEnv):
        return lambda: env
    if not isinstance(env, str):
        return env
    if env.partition("/")[0] in ADAPTERS and env not in gym.registry:
        return functools.partial(make_jax_task, env)
    module, _, name = env.rpartition(":")
    if module and callable(function := getattr(import_module(module), name, None)):
        return function
    return functools.partial(_make_by_id, module, name)


def _make_by_id(module: str, name: str, /, **kwargs: Any) -> gym.Env:
    if module:
        import_module(module)
    if "mujoco" in str(getattr(gym.registry.get(name), "entry_point", "")):
        _log_mujoco_warnings()
    return gym.make(name, **{"disable_env_checker": True} | kwargs)


def _log_mujoco_warnings() -> None:
    """MuJoCo would print them once per environment, and leave a log file in the working directory."""
    import mujoco

    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(logging.getLogger("psistar.mujoco").info)


def _declared_limit(env: Any) -> int | None:
    layer, limits = env, []
    while layer is not None:
        limits += [layer._max_episode_steps] if isinstance(layer, gym.wrappers.TimeLimit) else []
        layer = layer.envs[0] if hasattr(layer, "envs") else getattr(layer, "env", None)
    spec = env.spec
    if isinstance(env.unwrapped, gym.vector.AsyncVectorEnv):
        spec = env.unwrapped.get_attr("spec")[0]
    return min(limits, default=getattr(spec, "max_episode_steps", None))
