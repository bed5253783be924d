"""Trust region policy optimisation (Schulman et al. 2015)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from psistar.deep.core.arrays import Array, Metrics
from psistar.deep.core.settings import Count, NotNegative, Positive
from psistar.deep.data.buffer import Batch, Buffer
from psistar.deep.learners.learner import CloningLoss, RewardFunction
from psistar.deep.learners.on_policy import OnPolicy, Value
from psistar.deep.policies.policy import Actor, Policy

Function = Callable[[Array], Array]


class State(NamedTuple):
    actor: Actor
    value: Value


def surrogate_objective(log_prob: Array, old_log_prob: Array, advantage: Array) -> Array:
    """E[π(a|s) / π_old(a|s) · A], for arrays (N,)."""
    return (jnp.exp(log_prob - old_log_prob) * advantage).mean()


def conjugate_gradient(product: Function, b: Array, iterations: int) -> Array:
    """Solve Ax = b for a positive definite A that is known only by its products."""

    def step(_: int, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, residual, direction = carry
        image, size = product(direction), residual @ residual
        length = size / (direction @ image + 1e-30)
        residual = residual - length * image
        return x + length * direction, residual, residual + (residual @ residual) / (size + 1e-30) * direction

    return jax.lax.fori_loop(0, iterations, step, (jnp.zeros_like(b), b, b))[0]


def natural_step(
    gradient: Array, kl: Function, theta: Array, max_kl: float, damping: float, iterations: int
) -> Array:
    """√(2δ / xᵀFx)·x with x = F⁻¹g. F is the Hessian of `kl` at θ, the Fisher matrix, plus damping·I."""
    hessian_product = jax.linearize(jax.grad(kl), theta)[1]

    def fisher_product(v: Array) -> Array:
        return hessian_product(v) + damping * v

    x = conjugate_gradient(fisher_product, gradient, iterations)
    return x * jnp.sqrt(2 * max_kl / (x @ fisher_product(x) + 1e-30))


def line_search(
    objective: Function,
    kl: Function,
    theta: Array,
    step: Array,
    expected_gain: Array,
    max_kl: Positive,
    tries: int,
) -> Array:
    """The largest of 1, ½, ¼, ... of the step that keeps the KL bound and a tenth of its promise; else 0."""
    before, smallest = objective(theta), 0.5 ** (tries - 1)

    def rejected(fraction: Array) -> Array:
        moved = theta + fraction * step
        accepted = (objective(moved) - before > 0.1 * fraction * expected_gain) & (kl(moved) <= max_kl)
        return (fraction >= smallest) & ~accepted

    fraction = jax.lax.while_loop(rejected, lambda fraction: fraction / 2, jnp.float32(1))
    return jnp.where(fraction >= smallest, fraction, 0)


@dataclass(frozen=True)
class TRPO(OnPolicy):
    """Trust region policy optimisation: on-policy, and the GAIL paper's learner."""

    max_kl: Positive = 0.01
    """δ, the bound on the mean KL divergence of one update."""
    damping: NotNegative = 0.1
    """Added to the Fisher matrix's diagonal."""
    cg_iterations: Count = 10
    """Conjugate-gradient steps."""
    backtracks: Count = 10
    """Step sizes that the line search tries."""
    fisher_rows: Count = 2048
    """The Fisher matrix is estimated from at most this many of a round's states."""

    def init(self, rng: np.random.Generator, policy: Policy) -> State:
        return State(policy.actor, self.new_value(rng, policy))

    def update(
        self, state: State, key: jax.Array, buffer: Buffer, reward: RewardFunction, cloning: CloningLoss
    ) -> tuple[State, Metrics]:
        value_key, fisher_key, cloning_key = jax.random.split(key, 3)
        batch, advantage, value, metrics = self.estimate(state.value, state.actor, value_key, buffer, reward)
        parameters, rest = eqx.partition(state.actor, eqx.is_inexact_array)
        theta, unravel = ravel_pytree(parameters)
        old_log_prob = state.actor(batch.state, batch.mask).log_prob(batch.rows.draw)

        def actor_at(theta: Array) -> Actor:
            return eqx.combine(unravel(theta), rest)

        def objective(theta: Array) -> Array:
            actor = actor_at(theta)
            gain = surrogate_objective(
                actor(batch.state, batch.mask).log_prob(batch.rows.draw), old_log_prob, advantage
            )
            return gain - self.cloning_weight * cloning(actor, cloning_key)

        def kl_on(seen: Batch) -> Function:
            old = state.actor(seen.state, seen.mask)
            return lambda theta: old.kl(actor_at(theta)(seen.state, seen.mask)).mean()  # type: ignore[arg-type]

        few = len(advantage) <= self.fisher_rows
        sample = batch if few else buffer.sample(fisher_key, self.fisher_rows)
        gradient, kl = jax.grad(objective)(theta), kl_on(batch)
        step = natural_step(gradient, kl_on(sample), theta, self.max_kl, self.damping, self.cg_iterations)
        fraction = line_search(objective, kl, theta, step, gradient @ step, self.max_kl, self.backtracks)
        theta += fraction * step
        metrics |= {"kl": kl(theta), "step_fraction": fraction}
        return State(actor_at(theta), value), metrics | {"cloning_loss": cloning(state.actor, cloning_key)}
