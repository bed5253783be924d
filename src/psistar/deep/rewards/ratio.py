"""The adversaries of beginners: one that learns a reusable reward from them, and one that only pays it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from psistar.deep.core.arrays import Array, Metrics
from psistar.deep.core.optimize import Optimized, polyak, scan
from psistar.deep.data.buffer import Batch, Buffer
from psistar.deep.rewards.adversary import Adversary, Game, Reward
from psistar.deep.rewards.airl import AIRL
from psistar.deep.rewards.bounded import Bounded, BoundedReward, absorbing_reward, inputs_of
from psistar.deep.rewards.outlook import Moves

AVERAGING = 0.002
"""The kept network is a moving average over about 500 updates, since the latest answers one learner only."""
STEADYING = 0.1
"""The bounds are a moving average too, since each round has only a batch to go by."""


class RatioState(NamedTuple):
    scorer: Optimized[Any]
    averaged: Any
    bounds: tuple[Array, Array]
    """`low` and `top`, for the latest network."""
    past: Moves
    """A sample of those of earlier beginners."""


@dataclass(frozen=True)
class Paying(Adversary[Any]):
    """It pays a finished reward, which is its state."""

    start: Any
    uses_actions: bool
    ending: float
    """What each step pays after the expert's kind of termination."""

    absorbing = False  # it is `ending` that knows of the demonstrations' ends

    def init(self, rng: np.random.Generator, game: Game, expert: Buffer) -> Any:
        return self.start

    def update(self, state: Any, key: jax.Array, game: Game, expert: Buffer, learner: Buffer) -> Any:
        return state, {}

    def reward(self, state: BoundedReward, batch: Batch) -> Reward:
        g = state(inputs_of(batch, self.uses_actions))[:, 0]
        return Reward(g, absorbing_reward(g, self.ending))


@dataclass(frozen=True)
class Learning(Paying):
    """Fictitious play: the expert is told from all that any beginner has done, and not from the latest alone.

    A discriminator that forgets ends at 1/2 everywhere. This one keeps the whole way up from a beginner.
    """

    settings: AIRL

    def update(
        self, state: RatioState, key: jax.Array, game: Game, expert: Buffer, learner: Buffer
    ) -> tuple[RatioState, Metrics]:
        settings, size = self.settings, self.settings.batch_size
        past = size // 2 if len(state.past.before) else 0

        def sides(keys: jax.Array) -> list[Array]:
            shown, own = (
                inputs_of(batch, self.uses_actions)
                for batch in (expert.sample(keys[0], size), learner.sample(keys[1], size - past))
            )
            return [
                shown,
                jnp.concat([own, jax.random.choice(keys[2], state.past.before, (past,))]) if past else own,
            ]

        def step(networks: tuple[Optimized[Any], Any], keys: jax.Array) -> tuple[Any, Metrics]:
            scorer, metrics = settings.discriminate(networks[0], sides(keys), [0.0, 0.0], keys[3])
            return (scorer, polyak(networks[1], scorer.model, AVERAGING)), metrics

        keys = jax.random.split(key, (max(1, game.round_steps // settings.update_every), 4))
        (scorer, averaged), metrics = scan(step, (state.scorer, state.averaged), keys)
        g = Bounded.of(scorer.model, *sides(keys[0]))
        return RatioState(
            scorer, averaged, polyak(state.bounds, (g.low, g.top), STEADYING), state.past
        ), metrics

    def reward(self, state: Any, batch: Batch) -> Reward:
        return super().reward(BoundedReward(Bounded(state.scorer.model, *state.bounds)), batch)
