"""Proximal policy optimisation (Schulman et al. 2017)."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from psistar.deep.core.arrays import Array, Metrics
from psistar.deep.core.optimize import Optimized, scan
from psistar.deep.core.settings import Context, Count, Positive, auto
from psistar.deep.data.buffer import Buffer
from psistar.deep.learners.learner import CloningLoss, RewardFunction
from psistar.deep.learners.on_policy import OnPolicy, Value
from psistar.deep.policies.policy import Actor, Policy


class State(NamedTuple):
    acting: Optimized[Actor]
    value: Value

    @property
    def actor(self) -> Actor:
        return self.acting.model


def clipped_objective(ratio: Array, advantage: Array, clip: float) -> Array:
    """E[min(ρA, clip(ρ, 1 − ε, 1 + ε)·A)] for the ratio ρ = π(a|s) / π_old(a|s). Both are (N,)."""
    return jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage).mean()


@dataclass(frozen=True)
class PPO(OnPolicy):
    """Proximal policy optimisation: on-policy, with cheap updates."""

    learning_rate: Positive = auto(5e-4)
    """Adam's step size for the actor."""
    epochs: Count = auto(10)
    """Passes of the actor over a round."""
    clip: Positive = 0.2
    """ε: a probability ratio further than this from 1 earns nothing more."""
    max_gradient_norm: Positive = 0.5
    """Longer gradients are scaled down to this."""

    def resolved(self, context: Context) -> Self:
        """Where steps cost next to nothing, new ones teach more than another pass over the old."""
        ppo = self
        if context.cheap_steps:
            ppo = ppo.filled(envs=64, round_steps=4096, batch_size=512, epochs=2, value_epochs=1)
            ppo = ppo.filled(learning_rate=2e-3, value_learning_rate=3e-3)
        return OnPolicy.resolved(ppo, context)

    def init(self, rng: np.random.Generator, policy: Policy) -> State:
        return State(Optimized.start(policy.actor, self._optimiser()), self.new_value(rng, policy))

    def update(
        self, state: State, key: jax.Array, buffer: Buffer, reward: RewardFunction, cloning: CloningLoss
    ) -> tuple[State, Metrics]:
        value_key, order_key, cloning_key = jax.random.split(key, 3)
        batch, advantage, value, metrics = self.estimate(state.value, state.actor, value_key, buffer, reward)
        old = state.actor(batch.state, batch.mask)
        old_log_prob = old.log_prob(batch.rows.draw)

        def step(
            acting: Optimized[Actor], inputs: tuple[Array, jax.Array]
        ) -> tuple[Optimized[Actor], Metrics]:
            rows, key = inputs

            def loss(actor: Actor) -> tuple[Array, Metrics]:
                part = jax.tree.map(lambda column: column[rows], batch)
                ratio = jnp.exp(actor(part.state, part.mask).log_prob(part.rows.draw) - old_log_prob[rows])
                bc = cloning(actor, key)
                total = self.cloning_weight * bc - clipped_objective(ratio, advantage[rows], self.clip)
                return total, {"clipped": (jnp.abs(ratio - 1) > self.clip).mean(), "cloning_loss": bc}

            return acting.step(self._optimiser(), loss)

        order = self.minibatches(order_key, len(advantage), self.epochs)
        acting, step_metrics = scan(step, state.acting, (order, jax.random.split(cloning_key, len(order))))
        kl = old.kl(acting.model(batch.state, batch.mask)).mean()  # type: ignore[arg-type]
        return State(acting, value), metrics | step_metrics | {"kl": kl}

    def _optimiser(self) -> optax.GradientTransformation:
        return optax.chain(optax.clip_by_global_norm(self.max_gradient_norm), optax.adam(self.learning_rate))
