"""Collecting a round of transitions, with the policy exploring on the host."""

import jax
import numpy as np

from psistar.deep.core.arrays import is_double, single_precision
from psistar.deep.data.buffer import Transitions
from psistar.deep.envs.vector import Envs, new_seeds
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
        rows, real, counts = [], [], np.zeros(envs.count, int)
        while counts.min() < length:
            before = envs.observations
            draw, action = policy.explore(before, self.rng)
            step = envs.step(policy.actions.decode(action))
            paid = step.reward if self._keeps_rewards else None
            if not all(np.isfinite(each).all() for each in (paid, step.bonus) if each is not None):
                raise TrainingError("the task returned a reward of NaN or infinity. Fix the environment.")
            rows.append(
                Transitions(
                    before, action, step.observation, step.terminated, self.first, draw, paid, step.bonus
                )
            )
            real.append(step.real)
            counts += step.real
            self.first = step.ended | ~step.real
        # An env that spent fewer calls on resetting has steps to spare, and what follows them starts afresh.
        self.first |= counts > length
        kept = np.argsort(~np.array(real), axis=0, kind="stable")[:length], np.arange(envs.count)
        fresh = jax.tree.map(lambda *column: np.stack(column)[kept], *rows)
        return fresh if is_double(policy.normalizer.mean) else jax.tree.map(single_precision, fresh)
