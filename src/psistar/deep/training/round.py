"""One round of adversarial imitation. Start reading here.

    min over π of   ψ*(ρ_π − ρ_E) − λH(π) + w·L_BC(π)

The adversary moves the reward toward the maximiser inside ψ*, and the learner improves π on that reward.
"""

from typing import Any, NamedTuple

import jax

from psistar.deep.core.arrays import Array, Metrics
from psistar.deep.data.buffer import Batch, Buffer
from psistar.deep.learners.learner import Learner
from psistar.deep.policies.policy import Actor
from psistar.deep.rewards.adversary import Adversary, Game
from psistar.deep.supervised.cloning_data import CloningData
from psistar.deep.supervised.inverse_dynamics import InverseModel


class TrainState(NamedTuple):
    learner: Any
    adversary: Any
    inverse: InverseModel | None
    """It guesses the expert's actions, where those are to be cloned and were not recorded."""

    @property
    def actor(self) -> Actor:
        return self.learner.actor


def play_round(
    adversary: Adversary,
    learner: Learner,
    game: Game,
    state: TrainState,
    expert: Buffer,
    cloning: CloningData | None,
    buffer: Buffer,
    key: jax.Array,
) -> tuple[TrainState, Metrics]:
    """One move of each player, on a buffer that already holds the round's transitions."""
    keys = jax.random.split(key, 3)
    game = game._replace(policy=game.policy.with_actor(state.actor))
    adversary_state, metrics = adversary.update(state.adversary, keys[0], game, expert, buffer)
    inverse = state.inverse
    if inverse:
        inverse, inverse_metrics = inverse.update(keys[1], buffer, game.round_steps)
        metrics |= inverse_metrics

    def reward(batch: Batch) -> Array:
        step, absorbing = adversary.reward(adversary_state, batch)
        if adversary.absorbing and not game.ending_rate_known:
            absorbing = step  # the last step goes on for ever: a fall earns little, and an arrival much
        imitation = step + batch.terminated * absorbing * game.discount / (1 - game.discount)
        return imitation if batch.rows.bonus is None else imitation + batch.rows.bonus

    def cloning_loss(actor: Actor, key: jax.Array) -> Array:
        return cloning.loss(actor, key, inverse.label if inverse else None) if cloning else 0.0

    def demonstrated(key: jax.Array, count: int) -> Batch:
        return inverse.label(expert.sample(key, count)) if inverse else expert.sample(key, count)

    acted = inverse is not None or expert.rows.action is not None
    more = [demonstrated] if acted and getattr(learner, "expert_share", 0) > 0 else []
    learner_state, learner_metrics = learner.update(
        state.learner, keys[2], buffer, reward, cloning_loss, *more
    )
    return TrainState(learner_state, adversary_state, inverse), metrics | learner_metrics
