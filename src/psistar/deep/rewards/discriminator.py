"""What GAIL and AIRL share: a logit h that is optimized to be high for the expert and low for the learner.

Its optimum is h = log(ρ_E / ρ_π). The absorbing state is a single point, so there the optimum is taken
directly from the two masses. The network learns the ratio among the other states.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from psistar.deep.core.arrays import Array, Metrics
from psistar.deep.core.optimize import Optimized, scan
from psistar.deep.core.settings import Context, Count, NotNegative, Positive, Settings, auto
from psistar.deep.core.usercode import Code
from psistar.deep.data.buffer import Batch, Buffer
from psistar.deep.policies.architecture import Architecture
from psistar.deep.policies.networks import Activation
from psistar.deep.rewards.adversary import Adversary, Game


class State(NamedTuple):
    scorer: Optimized[Any]
    """A module with `inputs(batch)`, which it maps to scores when called."""
    alive: Array
    """log((1 − m_E) / (1 − m_π)) for absorbed masses m: it completes a ratio among live states."""
    absorbing: Array
    """log(m_E / m_π)."""


def discriminator_loss(expert_logits: Array, learner_logits: Array) -> Array:
    """−E_E log σ(h) − E_π log(1 − σ(h)), for logits (N,). Its minimum is log 4 − 2·JS(ρ_E, ρ_π)."""
    return jax.nn.softplus(-expert_logits).mean() + jax.nn.softplus(learner_logits).mean()


def gradient_penalty(slopes: Array) -> Array:
    """E‖∇h‖², for the gradients (N, inputs) of the logits. It keeps the reward smooth."""
    return (slopes**2).sum(axis=1).mean()


def bernoulli_entropy(logits: Array) -> Array:
    """E[softplus(h) − h·σ(h)], the mean entropy of the discriminator's verdicts, for logits (N,)."""
    return (jax.nn.softplus(logits) - logits * jax.nn.sigmoid(logits)).mean()


@dataclass(frozen=True)
class Discriminating(Settings, Adversary[State]):
    hidden: tuple[Count, ...] = (64, 64)
    """Layer sizes of the discriminator."""
    activation: Activation = "relu"
    """Its nonlinearity."""
    network: Code = None
    """Your own factory for it, as module:function."""
    learning_rate: Positive = auto(1e-3)
    """Adam's step size. By default 0.001, and 0.003 beside PPO on a task in JAX."""
    batch_size: Count = 128
    """Transitions from each side per update."""
    update_every: Count = auto(16)
    """Environment steps per update, at least one a round. By default 16, and 512 beside PPO in JAX."""
    gradient_penalty: NotNegative = auto(0.5)
    """The gradient penalty's weight. For a cloned gait, columns/40 if more; with no actions, 0.1."""
    entropy_bonus: NotNegative = 0.0
    """Weight of the discriminator's own entropy."""
    logit_bound: Positive = 5.0
    """The absorbing state's logit stays within plus and minus this, also where one side never reaches it."""
    absorbing: bool = True
    """Learn a reward for the state that follows a termination. Without it, that reward is 0."""

    @property
    def architecture(self) -> Architecture:
        return Architecture(self.hidden, self.activation, self.network)

    def resolved(self, context: Context) -> Self:
        return Settings.resolved(
            self.filled(learning_rate=3e-3, update_every=512) if context.cheap_steps else self, context
        )

    def start(self, scorer: Any) -> State:
        zero = np.zeros((), np.float32)
        return State(Optimized.start(scorer, optax.adam(self.learning_rate)), zero, zero)

    def baseline(self, game: Game, batch: Batch) -> Array:
        """The fixed part of the logit, which is the score less this. It needs the expert's actions."""
        return 0.0

    def discriminate(
        self, optimized: Optimized[Any], inputs: list[Array], baselines: list[Array], key: jax.Array
    ) -> tuple[Optimized[Any], Metrics]:
        """One update, on a batch of the expert's and one of the learner's."""
        between = inputs[0] + jax.random.uniform(key, (self.batch_size, 1)) * (inputs[1] - inputs[0])

        def loss(scorer: Any) -> tuple[Array, Metrics]:
            h_expert, h_learner = (scorer(x) - b for x, b in zip(inputs, baselines, strict=True))
            total = fit = discriminator_loss(h_expert, h_learner)
            if self.gradient_penalty:
                slopes = jax.grad(lambda x: scorer(x).sum())(between)
                total += self.gradient_penalty * gradient_penalty(slopes)
            if self.entropy_bonus:
                total -= self.entropy_bonus * bernoulli_entropy(jnp.concat([h_expert, h_learner]))
            return total, {
                "discriminator_loss": fit,
                "expert_accuracy": (h_expert > 0).mean(),
                "learner_accuracy": (h_learner < 0).mean(),
            }

        return optimized.step(optax.adam(self.learning_rate), loss)

    def update(
        self, state: State, key: jax.Array, game: Game, expert: Buffer, learner: Buffer
    ) -> tuple[State, Metrics]:
        def step(optimized: Optimized[Any], keys: jax.Array) -> tuple[Optimized[Any], Metrics]:
            sides = (
                expert.sample(keys[0], self.batch_size),
                learner.sample_recent(keys[1], self.batch_size, game.round_steps),
            )
            inputs = [optimized.model.inputs(side) for side in sides]
            baselines = [0.0 if sides[0].action is None else self.baseline(game, side) for side in sides]
            return self.discriminate(optimized, inputs, baselines, keys[2])

        updates = max(1, game.round_steps // self.update_every)
        scorer, metrics = scan(step, state.scorer, jax.random.split(key, (updates, 3)))
        if not self.absorbing:
            return state._replace(scorer=scorer), metrics
        m_expert, m_learner = expert.absorbed(game.discount), learner.absorbed(game.discount)
        absorbing = jnp.log((m_expert + 1e-8) / (m_learner + 1e-8)).clip(-self.logit_bound, self.logit_bound)
        return State(scorer, jnp.log((1 - m_expert) / (1 - m_learner)), absorbing), metrics
