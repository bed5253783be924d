"""Adversarial inverse RL (Fu et al. 2018): a discriminator whose structure leaves a reusable reward."""

from dataclasses import dataclass
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from psistar.deep.core.arrays import Array, split_columns, to_numpy
from psistar.deep.core.settings import Context, Natural, auto
from psistar.deep.data.buffer import Batch, Buffer
from psistar.deep.rewards.adversary import Game, Reward
from psistar.deep.rewards.discriminator import Discriminating, State
from psistar.deep.rewards.saved import LearnedReward

MIN_LOG_PROB = -20.0
"""Per action entry. It keeps an expert's action that the policy would never take from swamping the loss."""


class ShapedReward(eqx.Module):
    """f(s, a, s') = g(s[, a]) + γh(s') − h(s), with h = 0 in the absorbing state."""

    g: Any
    h: Any
    widths: tuple[int, int] = eqx.field(static=True)
    """Columns of the state, and of the action that g sees."""
    discount: float = eqx.field(static=True)

    def inputs(self, batch: Batch) -> Array:
        action = [batch.action] if self.widths[1] else []
        return jnp.concat([batch.state, *action, batch.next_state, batch.terminated[:, None]], axis=1)

    def __call__(self, inputs: Array) -> Array:
        states, actions = self.widths
        pair, after, terminated = split_columns(inputs, (states + actions, states, 1))
        shaping = self.discount * jnp.where(terminated > 0.5, 0, self.h(after)) - self.h(pair[:, :states])
        return (self.g(pair) + shaping)[:, 0]


@dataclass(frozen=True)
class AIRL(Discriminating):
    """The logit is f(s, a, s') − λ log π(a|s), and the part g of f is a reward that can be reused.

    Without entropy f would tend to 0, so a learner with λ = 0 is given 0.1.
    """

    action_reward: bool = False
    """Let g depend on the action too. A reward of the state alone is what carries over to other dynamics."""

    attempts: Natural = 3
    """How often g may be fitted against beginners, until one learns from it. 0 keeps the game's own."""
    least_steps: Natural = auto(0)
    """Steps before a match may end the game. By default 30,000 with no attempts, as g lags the policy."""

    needs_successors = needs_entropy = True

    @property
    def needs_actions(self) -> bool:  # type: ignore[override]
        return self.action_reward

    def resolved(self, context: Context) -> Self:
        return Discriminating.resolved(self.filled(least_steps=0 if self.attempts else 30_000), context)

    def init(self, rng: np.random.Generator, game: Game, expert: Buffer) -> State:
        layout, policy = expert.normalizer.layout, game.policy
        widths = len(policy.normalizer.mean), policy.actions.spec.width * self.action_reward
        g, h = (self.architecture.build(rng, (*layout, (width,)), 1) for width in (widths[1], 0))
        return self.start(ShapedReward(g, h, widths, game.discount))

    def baseline(self, game: Game, batch: Batch) -> Array:
        """λ log π(a|s): at the optimum f equals it, which makes f the expert's soft advantage."""
        distribution = game.policy.actor(batch.state, batch.mask)
        log_prob = distribution.log_prob(distribution.draw_behind(batch.action))
        entries = max(1, int(np.prod(game.policy.actions.spec.shape)))
        return game.entropy_weight * jnp.maximum(log_prob, MIN_LOG_PROB * entries)

    def reward(self, state: State, batch: Batch) -> Reward:
        """f. The learner's own entropy term adds the −λ log π."""
        f = state.scorer.model
        return Reward(f(f.inputs(batch)) + state.alive, state.absorbing)

    def learned_reward(self, state: State, game: Game) -> LearnedReward:
        """g, without the shaping."""
        state, policy = to_numpy(state), game.policy
        arrays = state.scorer.model.g, policy.normalizer, policy.actions, state.alive, state.absorbing
        return LearnedReward(*arrays, np.array(game.discount), self.action_reward, self.architecture)
