"""No adversary at all: plain reinforcement learning, which is how experts are made."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import numpy as np

from psistar.deep.data.buffer import Batch
from psistar.deep.learners.learner import Game, Metrics, Reward


@dataclass(frozen=True)
class TaskReward:
    """The environment's own reward."""

    needs_task_reward: ClassVar[bool] = True

    def init(self, rng: np.random.Generator, game: Game, expert: Any) -> None:
        return None

    def update(
        self, state: None, key: jax.Array, game: Game, expert: Any, learner: Any
    ) -> tuple[None, Metrics]:
        return None, {}

    def reward(self, state: None, batch: Batch) -> Reward:
        return Reward(batch.rows.task_reward, 0.0)


@dataclass(frozen=True)
class NoReward(TaskReward):
    """For a learner that is supervised."""

    needs_task_reward: ClassVar[bool] = False

    def reward(self, state: None, batch: Batch) -> Reward:
        return Reward(0.0 * batch.terminated, 0.0)
