"""No adversary at all: plain reinforcement learning, which is how experts are made."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from psistar.deep.core.arrays import Metrics
from psistar.deep.data.buffer import Batch
from psistar.deep.rewards.adversary import Adversary, Game, Reward


@dataclass(frozen=True)
class TaskReward(Adversary[None]):
    """The environment's own reward."""

    needs_task_reward = True

    def init(self, rng: np.random.Generator, game: Game, expert: Any) -> None:
        return None

    def update(
        self, state: None, key: jax.Array, game: Game, expert: Any, learner: Any
    ) -> tuple[None, Metrics]:
        return None, {}

    def reward(self, state: None, batch: Batch) -> Reward:
        return Reward(batch.rows.task_reward, 0.0)
