"""What PPO and TRPO share: a value function, and generalised advantage estimation (Schulman et al. 2016)."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from psistar.deep.core.arrays import Array, Metrics
from psistar.deep.core.optimize import Optimized, scan
from psistar.deep.core.settings import (
    BelowOne,
    Context,
    Count,
    Fraction,
    NotNegative,
    Positive,
    Settings,
    auto,
)
from psistar.deep.core.usercode import Code
from psistar.deep.data.buffer import Batch, Buffer
from psistar.deep.learners.learner import Collection, RewardFunction
from psistar.deep.policies.architecture import Architecture
from psistar.deep.policies.policy import Actor, Policy


def advantages(
    rewards: Array,
    values: Array,
    next_values: Array,
    terminated: Array,
    goes_on: Array,
    discount: BelowOne,
    decay: float,
) -> Array:
    """Aₜ = δₜ + γ·decay·Aₜ₊₁ with δₜ = rₜ + γV(sₜ₊₁) − V(sₜ), for arrays of shape (time, env).

    The sum stops wherever the rows stop (`goes_on` is false). Only a termination drops V(sₜ₊₁).
    """
    deltas = rewards + discount * jnp.where(terminated, 0, next_values) - values

    def step(later: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        delta, continues = row
        advantage = delta + jnp.where(continues, discount * decay * later, 0)
        return advantage, advantage

    return jax.lax.scan(step, jnp.zeros_like(deltas[0]), (deltas, goes_on), reverse=True)[1]


def value_loss(values: Array, returns: Array) -> Array:
    """E(V(s) − R)², for arrays (N,)."""
    return ((values - returns) ** 2).mean()


class Value(NamedTuple):
    """V(s) = shift + scale·network(s). The two follow the returns, whose size the reward decides."""

    network: Optimized[Any]
    shift: Array
    scale: Array

    def __call__(self, states: Array) -> Array:
        return self.shift + self.scale * self.network.model(states)[:, 0]


@dataclass(frozen=True)
class OnPolicy(Settings):
    discount: BelowOne = 0.99
    """γ."""
    gae_lambda: Fraction = 0.95
    """How slowly an advantage's weight on later rewards decays."""
    entropy_weight: NotNegative = 0.0
    """λ, the weight of the causal entropy: −λ log π is added to each reward."""
    cloning_weight: NotNegative = 1.0
    """Weight of the BC regulariser in the actor's loss."""
    hidden: tuple[Count, ...] = (64, 64)
    """Layer sizes of the actor and the value function."""
    network: Code = None
    """Your own factory for those networks, as module:function."""
    initial_std: Positive = auto(0.5)
    """Standard deviation of continuous actions at the start. By default 0.5, and 1 on the task's reward."""
    value_learning_rate: Positive = auto(1e-3)
    """Adam's step size for the value function."""
    value_epochs: Count = auto(5)
    """Passes of the value function over a round."""
    batch_size: Count = auto(256)
    """Transitions per gradient step."""
    envs: Count = auto(16)
    """Environments stepped together."""
    round_steps: Count = auto(2048)
    """Steps collected per update."""

    @property
    def architecture(self) -> Architecture:
        return Architecture(self.hidden, "tanh", self.network, self.initial_std)

    @property
    def schedule(self) -> Collection:
        return Collection(self.envs, self.round_steps, evaluation_interval=max(20_000, self.round_steps))

    def resolved(self, context: Context) -> Self:
        return Settings.resolved(self.filled(initial_std=1.0) if context.task_reward else self, context)

    def new_value(self, rng: np.random.Generator, policy: Policy) -> Value:
        network = self.architecture.build(rng, policy.normalizer.layout, 1)
        optimized = Optimized.start(network, optax.adam(self.value_learning_rate))
        return Value(optimized, np.zeros((), np.float32), np.ones((), np.float32))

    def minibatches(self, key: jax.Array, rows: int, epochs: int) -> Array:
        """Row numbers of shape (batches, batch size), shuffled anew for each epoch."""
        size = min(self.batch_size, rows)
        order = jax.random.permutation(key, jnp.tile(jnp.arange(rows), (epochs, 1)), axis=1, independent=True)
        return order[:, : rows // size * size].reshape(-1, size)

    def estimate(
        self, value: Value, actor: Actor, key: jax.Array, buffer: Buffer, reward: RewardFunction
    ) -> tuple[Batch, Array, Value, Metrics]:
        """The round's transitions, their standardised advantages, and the refitted value function."""
        batch, shape = buffer.all(), buffer.rows.terminated.shape
        surprise = -actor(batch.state, batch.mask).log_prob(batch.rows.draw)
        rewards, values = reward(batch), value(batch.state)
        columns = rewards + self.entropy_weight * surprise, values, value(batch.next_state), batch.terminated
        goes_on = jnp.roll(~buffer.rows.first, -1, axis=0)
        by_time = (column.reshape(shape) for column in columns)
        advantage = advantages(*by_time, goes_on, self.discount, self.gae_lambda).ravel()  # type: ignore[call-arg]
        value, critic_loss = self._fit(value, key, batch.state, values + advantage)
        metrics = {
            "critic_loss": critic_loss,
            "value": values.mean(),
            "reward": rewards.mean(),
            "entropy": surprise.mean(),
        }
        return batch, (advantage - advantage.mean()) / (advantage.std() + 1e-8), value, metrics

    def _fit(self, value: Value, key: jax.Array, states: Array, returns: Array) -> tuple[Value, Array]:
        shift = value.shift + 0.3 * (returns.mean() - value.shift)
        scale = value.scale + 0.3 * (jnp.sqrt(((returns - shift) ** 2).mean() + 1e-6) - value.scale)
        targets = (returns - shift) / scale

        def step(optimized: Optimized[Any], rows: Array) -> tuple[Optimized[Any], Array]:
            def loss(network: Any) -> tuple[Array, Array]:
                return (error := value_loss(network(states[rows])[:, 0], targets[rows])), error

            return optimized.step(optax.adam(self.value_learning_rate), loss)

        network, error = scan(step, value.network, self.minibatches(key, len(states), self.value_epochs))
        return Value(network, shift, scale), error * scale**2
