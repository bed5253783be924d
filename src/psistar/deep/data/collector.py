"""Collecting a round of transitions, with the policy exploring on the host."""

from typing import Any

import jax
import numpy as np

from psistar.deep.core.arrays import Array, is_double, single_precision
from psistar.deep.data.buffer import Transitions
from psistar.deep.envs.compiled import CompiledEnvs
from psistar.deep.envs.vector import Envs, Observations, Step, new_seeds
from psistar.deep.policies.policy import Policy
from psistar.errors import TrainingError


class Collector:
    """Keeps episodes going from one round to the next."""

    def __init__(self, envs: Envs, rng: np.random.Generator, keeps_rewards: bool = False) -> None:
        """In imitation, the task's reward goes no further than this."""
        self.envs, self.rng, self._keeps_rewards = envs, rng, keeps_rewards
        self.first = np.ones(envs.count, bool)
        self.needs_reset = True

    def collect(self, policy: Policy, length: int) -> Transitions:
        """`length` real transitions from each environment, as (length, envs, ...)."""
        envs = self.envs
        if self.needs_reset:
            envs.reset(new_seeds(self.rng, envs.count), reseed=self.rng)
            self.first, self.needs_reset = np.ones(envs.count, bool), False
        fresh = (
            self._unrolled(envs, policy, length)
            if isinstance(envs, CompiledEnvs)
            else self._stepped(policy, length)
        )
        if not all(np.isfinite(each).all() for each in (fresh.task_reward, fresh.bonus) if each is not None):
            raise TrainingError("the task returned a reward of NaN or infinity. Fix the environment.")
        return fresh if is_double(policy.normalizer.mean) else jax.tree.map(single_precision, fresh)

    def _unrolled(self, envs: CompiledEnvs, policy: Policy, length: int) -> Transitions:
        act, seed = jax.tree_util.Partial(_explored, policy), new_seeds(self.rng, 1)[0]
        before, _, (draw, action), step = envs.unroll(act, length, seed)
        first, self.first = np.vstack([self.first, step.ended[:-1]]), step.ended[-1]
        return self._rows(before, draw, action, step, first)

    def _stepped(self, policy: Policy, length: int) -> Transitions:
        envs = self.envs
        rows, real, counts = [], [], np.zeros(envs.count, int)
        while counts.min() < length:
            actions, drawn = _explored(policy, before := envs.observations, self.rng)
            step = envs.step(actions)
            rows.append(self._rows(before, *drawn, step, self.first))
            real.append(step.real)
            counts += step.real
            self.first = step.ended | ~step.real
        # An env that spent fewer calls on resetting has steps to spare, and what follows them starts afresh.
        self.first |= counts > length
        kept = np.argsort(~np.array(real), axis=0, kind="stable")[:length], np.arange(envs.count)
        return jax.tree.map(lambda *column: np.stack(column)[kept], *rows)

    def _rows(
        self, before: Observations, draw: Array, action: Array, step: Step, first: Array
    ) -> Transitions:
        paid = step.reward if self._keeps_rewards else None
        return Transitions(before, action, step.observation, step.terminated, first, draw, paid, step.bonus)


def _explored(policy: Policy, observations: Observations, rng: Any) -> tuple[Array, tuple[Array, Array]]:
    draw, action = policy.explore(observations, rng)
    return policy.actions.decode(action), (draw, action)
