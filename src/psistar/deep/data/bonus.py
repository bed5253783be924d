"""What is added to an adversary's reward: the demonstrated goal and, if asked for, the task's own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from psistar.deep.envs.vector import Envs, EnvsWrapper, Step
from psistar.demos.goal import EDGE, Goal

STAY = 20
"""Steps at the goal after which an episode of practice is cut, since there is more to learn on the way."""


class Bonus(NamedTuple):
    """The weight of each."""

    goal: float = 0.0
    task_reward: float = 0.0
    success: float = 0.0


class BonusEnvs(EnvsWrapper):
    def __init__(self, envs: Envs, weights: Bonus, goal: Goal | None, discount: float) -> None:
        super().__init__(envs)
        self._weights, self._goal, self._discount = weights, goal, discount
        self._begin()

    def _begin(self) -> None:
        happened = np.zeros((self.count, len(self._goal.events) if self._goal else 0), bool)
        self.carried = {"happened": happened, "stayed": np.zeros(self.count, int)}

    def reset(self, seeds: Sequence[int], reseed: np.random.Generator | None = None) -> None:
        super().reset(seeds, reseed)
        self._begin()

    def step(self, actions: np.ndarray) -> Step:
        before, weights = self.inner.observations, self._weights
        self.inner.cut(self.carried["stayed"] >= STAY)
        step = self.inner.step(actions)
        lasting = weights.success * (step.success == 1)
        if self._goal and weights.goal:
            happened = self.carried["happened"] | self._goal.happening(before, actions)
            closeness = happened.all(axis=1) * self._goal.closeness(step.observation)
            lasting, going_on = lasting + weights.goal * closeness, step.real & ~step.ended
            stayed = (self.carried["stayed"] + 1) * (closeness >= EDGE)
            self.carried = {"happened": happened & going_on[:, None], "stayed": stayed * going_on}
        # An arrival that terminates stays for ever, or else it would pay to hover just short of it.
        bonus = lasting / (1 - self._discount * step.terminated)
        return step._replace(
            bonus=bonus + weights.task_reward * step.reward if weights.task_reward else bonus
        )
