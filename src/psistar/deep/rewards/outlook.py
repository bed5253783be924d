"""How soon the goal can be reached from a state, going by what was seen to follow what.

    V(s) ← expectile of  (1 − βⁿ) r(s) + βⁿ V(s′),   over the states s′ that came n steps after s

r is the closeness to the goal. A high expectile stands for the best way on, as in implicit Q-learning
(Kostrikov et al. 2022). On the way to a goal the ratio is flat, or has bumps that trap, while V only rises.
"""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from psistar.deep.core.arrays import Array, to_numpy
from psistar.deep.core.optimize import Optimized, polyak, scan
from psistar.deep.data.buffer import Batch
from psistar.deep.envs.vector import Observations
from psistar.deep.rewards.bounded import ARRIVAL, FLOOR, TOP, Bounded, absorbing_reward, inputs_of
from psistar.demos.goal import Goal

SPAN, DISCOUNT, EXPECTILE = 4, 0.98, 0.9
"""n, β and τ."""
BLUR = 0.3
"""The length of the noise on an input. Without it, the expert's path is a ridge too narrow to follow."""
UPDATES, LEARNING_RATE, POLYAK = 10_000, 1e-3, 0.03
BATCH_SIZES = 64, 192
"""Of the expert's moves, and of the beginners'."""


class Moves(NamedTuple):
    """Inputs, and those some steps on within the episode. The target is `paid` + `weight` · V(after)."""

    before: Array
    after: Array
    paid: Array
    weight: Array

    @classmethod
    def of(
        cls,
        before: Batch,
        after: Batch,
        uses_actions: bool,
        goal: Goal | None,
        ending: float,
        span: int = SPAN,
    ) -> Moves:
        """`ending` follows the expert's kind of termination, as is any whose next observation is unknown."""

        def r(observations: Observations | None) -> np.ndarray:
            return FLOOR * (1 - goal.closeness(observations)) if goal and observations else np.zeros(1)

        later, ends = DISCOUNT**span, after.terminated
        last = np.maximum(r(after.rows.observation), r(after.rows.next_observation))
        paid = (1 - later) * r(before.rows.observation) + later * ends * absorbing_reward(last, ending)
        first, second = (inputs_of(each, uses_actions) for each in (before, after))
        return cls(first, second, np.float32(paid), np.float32(later * ~ends))

    def at(self, rows: Array) -> Moves:
        return Moves(*(column[rows] for column in self))

    def joined(self, other: Moves) -> Moves:
        return Moves(*map(np.concatenate, zip(self, other, strict=True)))


def expectile_loss(errors: Array) -> Array:
    """E|τ − [u < 0]| u², for u = target − estimate."""
    return (abs(EXPECTILE - (errors < 0)) * errors**2).mean()


def fit_outlook(network: Any, shown: Moves, visited: Moves, seed: int, on_the_way: float = 0.0) -> Bounded:
    """It rises over at least the share of the expert's steps that is `on_the_way`."""
    keys = jax.random.split(jax.random.key(seed, impl="philox2x32"), (UPDATES, 2))
    value = to_numpy(_fitted(network, (shown, visited), keys))
    return Bounded.of(value, shown.before, visited.before, max(TOP, on_the_way))


@eqx.filter_jit
def _fitted(network: Any, sides: tuple[Moves, Moves], keys: jax.Array) -> Any:
    adam = optax.adam(LEARNING_RATE)

    def step(networks: tuple[Optimized[Any], Any], keys: jax.Array) -> tuple[Any, None]:
        drawn = (
            side.at(jax.random.choice(keys[0], len(side.paid), (size,)))
            for side, size in zip(sides, BATCH_SIZES, strict=True)
        )
        before, after, paid, weight = map(jnp.concat, zip(*drawn, strict=True))
        target = paid + weight * jnp.minimum(networks[1](after)[:, 0], ARRIVAL)
        blurred = before + BLUR / math.sqrt(before.shape[1]) * jax.random.normal(keys[1], before.shape)
        value, _ = networks[0].step(adam, lambda v: (expectile_loss(target - v(blurred)[:, 0]), None))
        return (value, polyak(networks[1], value.model, POLYAK)), None

    return scan(step, (Optimized.start(network, adam), network), keys)[0][1]
