"""Playing a finished policy, or any function, on a task."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from psistar.deep.core.array_spec import ArraySpec
from psistar.deep.envs.controllers import checked_action, observation_at
from psistar.deep.envs.episodes import Episode, as_demos, play, success_rate
from psistar.deep.envs.masks import MASK
from psistar.deep.envs.task import EnvLike, Task
from psistar.deep.envs.vector import Observations
from psistar.deep.policies.policy import Policy
from psistar.deep.policies.scaling import observation_specs
from psistar.demos import Demos
from psistar.demos.spaces import choices
from psistar.errors import InputError

EVALUATION_SEED = 10_000
"""Far from the seeds that demonstrations are usually recorded with."""
LONGEST_EPISODE = 10_000
"""Where a task has no step limit, its episodes are cut here."""


@dataclass(frozen=True)
class Returns:
    """The task's own reward, summed over each episode."""

    returns: tuple[float, ...]
    lengths: tuple[int, ...]
    success_rate: float | None = None
    """By the task's own `success` or `is_success`, where it has one."""

    @classmethod
    def of(cls, episodes: list[Episode]) -> Returns:
        returns = tuple(float(episode.rewards.sum()) for episode in episodes)
        return cls(returns, tuple(len(episode.rewards) for episode in episodes), success_rate(episodes))

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std(self) -> float:
        return float(np.std(self.returns))

    def __float__(self) -> float:
        return self.mean

    def __str__(self) -> str:
        length = f"{np.mean(self.lengths):,.0f} steps long on average"
        length += "" if self.success_rate is None else f"; success rate {self.success_rate:.2f}"
        return f"return {self.mean:,.1f} ± {self.std:,.1f} over {len(self.returns)} episodes, {length}"


def evaluate(
    policy: Callable[[Any], Any],
    env: EnvLike,
    episodes: int = 20,
    seed: int = EVALUATION_SEED,
    env_kwargs: Mapping[str, Any] | None = None,
) -> Returns:
    """Play a policy, or any function from one observation to an action. Episode i has the seed `seed + i`."""
    with closing(Task(env, env_kwargs)) as task:
        return Returns.of(play_task(policy, task, episodes, seed))


def record(
    policy: Callable[[Any], Any],
    env: EnvLike,
    episodes: int = 10,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
    sample: bool = False,
) -> Demos:
    """Demonstrations from a policy, or from any function. With `sample`, a policy's actions are drawn."""
    with closing(Task(env, env_kwargs)) as task:
        return as_demos(play_task(policy, task, episodes, seed, sample, every_frame=True), task.plain_id)


def play_task(
    policy: Callable[[Any], Any],
    task: Task,
    episodes: int,
    seed: int,
    sample: bool = False,
    every_frame: bool = False,
) -> list[Episode]:
    if episodes < 1 or seed < 0:
        raise InputError("--episodes must be 1 or more, and --seed 0 or more.")
    rng, limit = np.random.default_rng(seed), task.step_limit or LONGEST_EPISODE

    def ask_each(observations: Observations) -> np.ndarray:
        each = (observation_at(task.observation_space, observations, row) for row in range(envs.count))
        return np.stack([checked_action(policy, one, task.action_space, "the policy") for one in each])

    if isinstance(policy, Policy):
        _require_fit(policy, task)
        envs, space = task.envs(min(episodes, 8), limit), task.action_space
        low, high = getattr(space, "low", None), getattr(space, "high", None)
        known = _known_choices(policy, task) if task.masked else None

        def controller() -> Callable[[Observations], np.ndarray]:
            own = policy.controller(rng if sample else None)

            def act(observations: Observations) -> np.ndarray:
                # A policy cloned without its task knows neither the bounds nor the exact shapes.
                shaped = {f.path: observations[f.path].reshape(-1, *f.shape) for f in policy.normalizer.specs}
                if known is not None:
                    shaped[MASK] = observations[MASK][:, known]
                actions = own(observations | shaped).reshape(envs.count, *(space.shape or ()))
                return (actions if low is None else actions.clip(low, high)).astype(space.dtype)

            return act

        if episodes > 1:
            task.start_workers(controller()(envs.observations)[0])
        return play(controller, envs, range(seed, seed + episodes), limit, every_frame)
    # One episode at a time, since a controller may keep state from step to step.
    envs = task.envs(1, limit)
    return play(lambda: ask_each, envs, range(seed, seed + episodes), limit, every_frame)


def _known_choices(policy: Policy, task: Task) -> np.ndarray:
    """The columns of the task's masks that are for the policy's values, which may be fewer."""
    (sizes, starts), held = choices(task.action_space), policy.actions.spec
    firsts = np.cumsum(sizes) - sizes + held.starts - starts
    return np.concatenate([first + np.arange(size) for first, size in zip(firsts, held.sizes, strict=True)])


def _require_fit(policy: Policy, task: Task) -> None:
    wanted = [*observation_specs(task.observation_space), ArraySpec.of("action", task.action_space)]
    held = [*policy.normalizer.specs, policy.actions.spec]
    described = [[(spec.path, int(np.prod(spec.shape))) for spec in specs] for specs in (held, wanted)]
    choices = zip(held[-1].starts, held[-1].sizes, wanted[-1].starts, wanted[-1].sizes, strict=False)
    outside = any(low < least or low + n > least + most for low, n, least, most in choices)
    if described[0] != described[1] or outside or (held[-1].kind, wanted[-1].kind) == ("real", "choice"):
        shapes = ", ".join(f"{spec.path} {spec.shape}" for spec in held)
        raise InputError(
            f"the policy is for {shapes}, but the task has observations {task.observation_space} "
            f"and actions {task.action_space}. Check --env."
        )
