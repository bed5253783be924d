"""Soft actor-critic (Haarnoja et al. 2018) on a replay buffer, with n-step returns."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from psistar.deep.core.arrays import Array, Metrics, split_columns
from psistar.deep.core.optimize import Optimized, polyak, scan, select
from psistar.deep.data.buffer import Batch, Buffer
from psistar.deep.learners.learner import CloningLoss, Demonstrated, RewardFunction
from psistar.deep.learners.sac_settings import SACSettings
from psistar.deep.policies.distributions import Gaussian
from psistar.deep.policies.policy import Actor, Policy

NOISY_STEPS = 50_000
"""Steps before a tuned σ begins to fall."""


def n_step_returns(
    buffer: Buffer, time: Array, env: Array, reward: RewardFunction, discount: float, n: int
) -> tuple[Array, Array]:
    """Σ γᵏ r from each place (N,) over at most n steps of its episode, and how many steps that was."""
    times, envs = time + jnp.arange(n)[:, None], jnp.broadcast_to(env, (n, len(env)))
    rewards = reward(buffer.at(times.ravel(), envs.ravel())).reshape(n, -1)
    goes_on = buffer.goes_on(times, envs)
    returns, steps = rewards[-1], jnp.ones_like(time)
    for k in reversed(range(n - 1)):
        returns = rewards[k] + jnp.where(goes_on[k], discount * returns, 0)
        steps = 1 + jnp.where(goes_on[k], steps, 0)
    return returns, steps


def soft_value(q: Array, entropy: Array, entropy_weight: Array) -> Array:
    """V(s) = min Q(s, a) + λH(π(·|s)) for a ~ π, from q (critics, N) and entropy (N,)."""
    return q.min(axis=0) + entropy_weight * entropy


def critic_target(
    returns: Array, steps: Array, terminated: Array, next_value: Array, discount: float
) -> Array:
    """y = Σ γᵏ r + γⁿ V(s'), all (N,). Only a termination drops V(s'): a time limit does not."""
    return returns + jnp.where(terminated, 0, discount**steps * next_value)


def steady_target(rewards: Array, values: Array, discount: float) -> Array:
    """y = r + γ·E V(s) for the expert's pairs, (N,), which need not be followed by their successors.

    An expert who goes on and on has successors that are distributed as its states are.
    """
    return rewards + discount * values.mean()


def critic_loss(q: Array, target: Array) -> Array:
    """E(Q(s, a) − y)², from q (critics, N) and the target (N,)."""
    return ((q - target) ** 2).mean()


def actor_loss(value: Array, excess: Array, cloning_loss: Array, cloning_weight: float) -> Array:
    """w·L_BC − E[V(s) − how far π is past its limits], from two arrays (N,) and the scalar L_BC."""
    return cloning_weight * cloning_loss - (value - excess).mean()


def annealed(std: float, steps: Array) -> Array:
    """Down to half. Noise finds a gait and makes it robust, but only a quiet learner can match the expert."""
    return std * jnp.clip(NOISY_STEPS / steps, 0.5, 1)


def most_entropy(sizes: tuple[int, ...], mask: Array | None) -> Array:
    """That of uniform choices among the allowed values."""
    if mask is None:
        return sum(map(math.log, sizes))
    return sum(jnp.log(part.sum(axis=1).clip(1)).mean() for part in split_columns(mask, sizes))


class Critics(eqx.Module):
    """Q(s, a) of each critic, as (critics, N). For choices it is linear in the one-hot action."""

    networks: tuple[Any, ...]
    discrete: bool = eqx.field(static=True)
    action_weight: float = eqx.field(static=True, default=1.0)
    scale: float = eqx.field(static=True, default=1.0)

    def __call__(self, state: Array, action: Array) -> Array:
        if self.discrete:
            values = [network(state) for network in self.networks]
            return self.scale * jnp.stack([q[:, 0] + (q[:, 1:] * action).sum(axis=1) for q in values])
        pair = jnp.concat([state, self.action_weight * action], axis=1)
        return self.scale * jnp.stack([network(pair)[:, 0] for network in self.networks])


class State(NamedTuple):
    acting: Optimized[Actor]
    critics: Optimized[Critics]
    targets: Critics
    log_scale: Array
    """λ is `entropy_weight` times exp of this, which stays 0 unless λ is tuned."""

    @property
    def actor(self) -> Actor:
        return self.acting.model


@dataclass(frozen=True)
class SAC(SACSettings):
    """Soft actor-critic: off-policy, and the learner that needs the fewest steps."""

    def init(self, rng: np.random.Generator, policy: Policy) -> State:
        layout, width = policy.normalizer.layout, policy.actions.spec.width
        discrete, adam = bool(policy.actor.sizes), optax.adam(self.learning_rate)
        shape = (layout, 1 + width) if discrete else ((*layout, (width,)), 1)
        networks = [self.architecture.build(rng, *shape, layer_norm=True) for _ in range(self.critics)]
        critics = Critics(tuple(networks), discrete, self.action_weight, self.value_scale)
        untuned = np.zeros((), np.float32)
        return State(Optimized.start(policy.actor, adam), Optimized.start(critics, adam), critics, untuned)

    def update(
        self,
        state: State,
        key: jax.Array,
        buffer: Buffer,
        reward: RewardFunction,
        cloning: CloningLoss,
        demonstrated: Demonstrated | None = None,
    ) -> tuple[State, Metrics]:
        def evaluate(state: State, keys: jax.Array) -> tuple[State, Metrics]:
            return self._critic_step(state, keys, buffer, reward, demonstrated)

        def improve(state: State, keys: jax.Array) -> tuple[State, Metrics]:
            state, metrics = scan(evaluate, state, keys[1:])
            state, actor_metrics = self._actor_step(state, keys[0], buffer, reward, cloning)
            return state, metrics | actor_metrics

        updates = max(1, self.round_steps // (self.update_every * self.actor_every))
        return scan(improve, state, jax.random.split(key, (updates, 1 + self.actor_every, 3)))

    def _critic_step(
        self,
        state: State,
        keys: jax.Array,
        buffer: Buffer,
        reward: RewardFunction,
        demonstrated: Demonstrated | None,
    ) -> tuple[State, Metrics]:
        own = self.batch_size - (int(self.expert_share * self.batch_size) if demonstrated else 0)
        time, env = buffer.places(keys[0], own)
        returns, steps = n_step_returns(buffer, time, env, reward, self.discount, self.return_steps)
        first, last = buffer.at(time, env), buffer.at(time + steps - 1, env)
        states, actions, later, masks = first.state, first.action, last.next_state, last.next_mask
        if shown := demonstrated and own < self.batch_size and demonstrated(keys[2], self.batch_size - own):
            states, later = (jnp.concat([each, shown.state]) for each in (states, later))
            actions = jnp.concat([actions, shown.action])
            if masks is not None:  # the expert's were not recorded
                masks = jnp.pad(masks, ((0, len(shown.state)), (0, 0)), constant_values=True)
        action, entropy = state.actor(later, masks).differentiable_action(keys[1])
        values = soft_value(state.targets(later, action), entropy, self._temperature(state))
        target = critic_target(returns, steps, last.terminated, values[:own], self.discount)
        if shown:
            target = jnp.concat([target, steady_target(reward(shown), values[own:], self.discount)])

        def loss(critics: Critics) -> tuple[Array, Metrics]:
            error = critic_loss(q := critics(states, actions), target)
            return error, {"critic_loss": error, "value": q.mean(), "reward": (returns / steps).mean()}

        critics, metrics = state.critics.step(optax.adam(self.learning_rate), loss)
        targets = polyak(state.targets, critics.model, self.polyak)
        return state._replace(critics=critics, targets=targets), metrics

    def _actor_step(
        self, state: State, keys: jax.Array, buffer: Buffer, reward: RewardFunction, cloning: CloningLoss
    ) -> tuple[State, Metrics]:
        batch, temperature = buffer.sample(keys[0], self.batch_size), self._temperature(state)

        def loss(actor: Actor) -> tuple[Array, Metrics]:
            policy = actor(batch.state, batch.mask)
            action, entropy = policy.differentiable_action(keys[1])
            value = soft_value(state.critics.model(batch.state, action), entropy, temperature)
            if self.reward_gradient:  # it is exact, where the critics are still learning it
                tried = batch._replace(action=action, terminated=jnp.zeros_like(batch.terminated))
                value += self.reward_gradient * reward(tried)
            excess, bc = policy.excess(self.most_std), cloning(actor, keys[2])
            metrics = {"entropy": entropy.mean(), "entropy_weight": temperature, "cloning_loss": bc}
            if self.target_std and isinstance(policy, Gaussian):
                metrics["std"] = jnp.exp(policy.log_std.mean())
            return actor_loss(value, excess, bc, self.cloning_weight), metrics

        acting, metrics = state.acting.step(optax.adam(self.learning_rate), loss)
        steps = buffer.written * buffer.envs
        actor = select(steps > self.warmup, acting.model, state.actor)
        log_scale = state.log_scale
        if self.tune_entropy:
            log_scale += self.learning_rate * jnp.sign(self._too_sure(actor, batch, metrics, steps))
        return state._replace(acting=Optimized(actor, acting.moments), log_scale=log_scale), metrics

    def _too_sure(self, actor: Actor, batch: Batch, metrics: Metrics, steps: Array) -> Array:
        """Positive where λ must rise. Actions on their bounds have little entropy, whatever σ is."""
        if "std" in metrics:
            return annealed(self.target_std, steps) - metrics["std"]
        wanted = 0.3 * most_entropy(actor.sizes, batch.mask) if actor.sizes else -0.5 * len(actor.log_std)
        return wanted - metrics["entropy"]

    def _temperature(self, state: State) -> Array:
        return self.entropy_weight * jnp.exp(state.log_scale)
