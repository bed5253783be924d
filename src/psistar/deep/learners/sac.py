"""Soft actor-critic (Haarnoja et al. 2018) on a replay buffer, with n-step returns."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from psistar.deep.core.arrays import Array
from psistar.deep.core.optimize import Optimized, polyak, scan, select
from psistar.deep.core.settings import Settings
from psistar.deep.core.usercode import Code
from psistar.deep.data.buffer import Buffer
from psistar.deep.learners.learner import CloningLoss, Collection, Metrics, RewardFunction
from psistar.deep.policies.distributions import Gaussian
from psistar.deep.policies.networks import make_network
from psistar.deep.policies.policy import Actor, Architecture, Policy

ENTROPY_WEIGHT = 0.1
LEARNING_RATE = 1e-3
INITIAL_STD, ANY_STD = 0.5, 3.0


class Critics(eqx.Module):
    """Q(s, a) of each critic, as (critics, N). For choices it is linear in the one-hot action."""

    networks: tuple[Any, ...]
    discrete: bool = eqx.field(static=True)

    def __call__(self, state: Array, action: Array) -> Array:
        if self.discrete:
            values = [network(state) for network in self.networks]
            return jnp.stack([q[:, 0] + (q[:, 1:] * action).sum(axis=1) for q in values])
        pair = jnp.concat([state, action], axis=1)
        return jnp.stack([network(pair)[:, 0] for network in self.networks])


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
class SAC(Settings):
    """Soft actor-critic: off-policy, and the learner that needs the fewest steps."""

    discount: float = 0.98
    """γ."""
    entropy_weight: float | None = None
    """λ, the weight of the causal entropy: SAC's temperature. By default 0.1, or 2.5/n² for n > 5 actions."""
    tune_entropy: bool = False
    """Adjust λ, from that start, so that the policy keeps a set entropy. For rewards of unknown scale."""
    cloning_weight: float = 30.0
    """Weight of the cloning loss that stays in the actor's."""
    hidden: tuple[int, ...] = (128, 128)
    """Layer sizes of the actor and the critics."""
    network: Code = None
    """Your own factory for those networks, as module:function."""
    initial_std: float | None = None
    """Spread of continuous actions at the start. By default 0.5, or `most_std` if that is less."""
    most_std: float | None = None
    """Their widest spread. By default 3.5/n for n actions after cloning, and else 3, which is no limit."""
    critics: int = 2
    """How many critics there are. The lowest value counts."""
    learning_rate: float | None = None
    """Adam's step size. By default 0.001, or 0.064/n² for n > 8 actions."""
    batch_size: int = 128
    """Transitions per update."""
    return_steps: int = 3
    """Rewards summed before the target bootstraps."""
    polyak: float = 0.02
    """How far the target critics move toward the critics at each update."""
    update_every: int = 4
    """Environment steps per update of the critics."""
    actor_every: int = 2
    """Updates of the critics per update of the actor."""
    warmup: int = 2000
    """Steps before the actor moves, so that an untrained critic does not undo cloning."""
    memory: int = 100_000
    """Steps that the replay buffer holds."""
    envs: int = 8
    """Environments stepped together."""
    round_steps: int = 128
    """Steps collected between two calls of the compiled update."""

    @property
    def architecture(self) -> Architecture:
        return Architecture(self.hidden, "relu", self.network, self.initial_std or INITIAL_STD, squashed=True)

    @property
    def schedule(self) -> Collection:
        return Collection(
            self.envs, self.round_steps, self.memory, lagged=True, evaluation_interval=5000, ceiling=1_000_000
        )

    def for_actions(self, count: int, cloned: bool) -> "SAC":
        """Noise adds up over the actions. With many, it would hide the clone's skill from the adversary."""
        most_std = self.most_std or (max(3.5 / count, self.initial_std or 0) if cloned else ANY_STD)
        defaults = {
            "entropy_weight": ENTROPY_WEIGHT * min(1, 5 / count) ** 2,
            "learning_rate": LEARNING_RATE * min(1, 8 / count) ** 2,
            "initial_std": min(INITIAL_STD, most_std),
            "most_std": most_std,
        }
        unset: dict[str, Any] = {
            name: value for name, value in defaults.items() if getattr(self, name) is None
        }
        return replace(self, **unset)

    def init(self, rng: np.random.Generator, policy: Policy) -> State:
        layout, width, discrete = policy.encoder.layout, policy.actions.field.width, bool(policy.actor.sizes)
        shape = (layout, 1 + width) if discrete else ((*layout, (width,)), 1)
        networks = [
            make_network(rng, *shape, self.hidden, "relu", self.network, layer_norm=True)
            for _ in range(self.critics)
        ]
        critics, adam = Critics(tuple(networks), discrete), optax.adam(self._rate)
        return State(
            Optimized.start(policy.actor, adam),
            Optimized.start(critics, adam),
            critics,
            np.zeros((), np.float32),
        )

    def update(
        self, state: State, key: jax.Array, buffer: Buffer, reward: RewardFunction, cloning: CloningLoss
    ) -> tuple[State, Metrics]:
        def improve(state: State, keys: jax.Array) -> tuple[State, Metrics]:
            state, critic_metrics = scan(
                lambda s, k: self._critic_step(s, k, buffer, reward), state, keys[1:, :2]
            )
            state, actor_metrics = self._actor_step(state, keys[0], buffer, cloning)
            return state, critic_metrics | actor_metrics

        updates = max(1, self.round_steps // (self.update_every * self.actor_every))
        return scan(improve, state, jax.random.split(key, (updates, 1 + self.actor_every, 3)))

    def _critic_step(
        self, state: State, keys: jax.Array, buffer: Buffer, reward: RewardFunction
    ) -> tuple[State, Metrics]:
        """Regress Q(s, a) on Σ γᵏ r + γⁿ (Q_target(s', a') + λ H), which stops at a termination only."""
        time, env = buffer.places(keys[0], self.batch_size)
        returns, steps = n_step_returns(buffer, time, env, reward, self.discount, self.return_steps)
        first, last = buffer.at(time, env), buffer.at(time + steps - 1, env)
        next_action, entropy = state.actor(last.next_state).differentiable_action(keys[1])
        soft_value = state.targets(last.next_state, next_action).min(axis=0) + self._weight(state) * entropy
        target = returns + jnp.where(last.terminated, 0, self.discount**steps * soft_value)

        def loss(critics: Critics) -> tuple[Array, Metrics]:
            q = critics(first.state, first.action)
            error = ((q - target) ** 2).mean()
            return error, {"critic_loss": error, "value": q.mean(), "reward": (returns / steps).mean()}

        critics, metrics = state.critics.step(optax.adam(self._rate), loss)
        targets = polyak(state.targets, critics.model, self.polyak)
        return state._replace(critics=critics, targets=targets), metrics

    def _actor_step(
        self, state: State, keys: jax.Array, buffer: Buffer, cloning: CloningLoss
    ) -> tuple[State, Metrics]:
        """Raise E[Q(s, a) + λ H(π(·|s))], less the weighted cloning loss."""
        states, weight = buffer.sample(keys[0], self.batch_size).state, self._weight(state)

        def loss(actor: Actor) -> tuple[Array, Metrics]:
            policy = actor(states)
            action, entropy = policy.differentiable_action(keys[1])
            soft_value = state.critics.model(states, action).min(axis=0) + weight * entropy
            if isinstance(policy, Gaussian):
                soft_value -= jax.nn.relu(policy.log_std - math.log(self.most_std or ANY_STD)).sum(axis=1)
            cloning_loss = cloning(actor, keys[2])
            metrics = {"entropy": entropy.mean(), "entropy_weight": weight, "cloning_loss": cloning_loss}
            return self.cloning_weight * cloning_loss - soft_value.mean(), metrics

        acting, metrics = state.acting.step(optax.adam(self._rate), loss)
        acting = Optimized(
            select(buffer.written * buffer.envs > self.warmup, acting.model, state.actor), acting.moments
        )
        log_scale = state.log_scale
        if self.tune_entropy:
            sizes = state.actor.sizes
            wanted = 0.3 * sum(map(math.log, sizes)) if sizes else -0.5 * len(state.actor.log_std)
            log_scale += self._rate * jnp.sign(wanted - metrics["entropy"])
        return state._replace(acting=acting, log_scale=log_scale), metrics

    @property
    def _rate(self) -> float:
        return self.learning_rate or LEARNING_RATE

    def _weight(self, state: State) -> Array:
        weight = ENTROPY_WEIGHT if self.entropy_weight is None else self.entropy_weight
        return weight * jnp.exp(state.log_scale)


def n_step_returns(
    buffer: Buffer, time: Array, env: Array, reward: RewardFunction, discount: float, most: int
) -> tuple[Array, Array]:
    """Σ γᵏ r from each place over at most `most` steps of its episode, and how many steps that was."""
    times, envs = time + jnp.arange(most)[:, None], jnp.broadcast_to(env, (most, len(env)))
    rewards = reward(buffer.at(times.ravel(), envs.ravel())).reshape(most, -1)
    goes_on = buffer.goes_on(times, envs)
    returns, steps = rewards[-1], jnp.ones_like(time)
    for k in reversed(range(most - 1)):
        returns = rewards[k] + jnp.where(goes_on[k], discount * returns, 0)
        steps = 1 + jnp.where(goes_on[k], steps, 0)
    return returns, steps
