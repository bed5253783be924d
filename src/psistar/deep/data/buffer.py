"""Transitions held on the device: the learner's in a ring, the expert's fixed."""

import logging
import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from psistar.deep.core.arrays import Array, hottest, one_hot, single_precision
from psistar.deep.envs.masks import MASK
from psistar.deep.envs.vector import Observations
from psistar.deep.policies.normalizer import ObservationNormalizer

RECENCY = 3
MAX_BYTES = 400_000_000
"""A replay buffer holds fewer steps than asked where they would take more memory than this."""
FEW_STEPS = 20_000


class Transitions(NamedTuple):
    """Arrays of shape (time, env, ...). What the demonstrations do not tell is None."""

    observation: Observations
    action: Array
    """As the task received it, within [−1, 1] or one-hot. A buffer holds a choice as its index."""
    next_observation: Observations | None
    terminated: Array
    first: Array = None
    """Whether this row does not follow the one before it."""
    draw: Array = None
    """The policy's raw sample, which `log_prob` takes."""
    task_reward: Array = None
    """None in imitation: the task's reward never reaches the compiled update."""
    bonus: Array = None
    """What is added to the adversary's reward."""

    def narrowed(self, normalizer: ObservationNormalizer) -> Transitions:
        """In single precision, as a buffer with that normalizer holds them."""
        seen, then = (
            each and normalizer.narrowed(each) for each in (self.observation, self.next_observation)
        )
        return jax.tree.map(single_precision, self._replace(observation=seen or {}, next_observation=then))

    def compact(self, sizes: tuple[int, ...]) -> Transitions:
        """With indices in place of one-hot choices, which are their own draws."""
        if not sizes or self.draw is None:
            return self
        indices = hottest(self.action.reshape(-1, sum(sizes)), sizes).astype(np.int32)
        return self._replace(action=indices.reshape(*self.terminated.shape, -1), draw=None)


class Batch(NamedTuple):
    """N transitions. A state is a normalised observation, (N, columns), and an action is (N, width)."""

    state: Array
    action: Array
    next_state: Array
    terminated: Array
    rows: Transitions

    @property
    def mask(self) -> Array | None:
        """Which choices are allowed, (N, width), where the task says. The actor takes it too."""
        return self.rows.observation.get(MASK)

    @property
    def next_mask(self) -> Array | None:
        return (self.rows.next_observation or {}).get(MASK)


class Buffer(eqx.Module):
    """The replay buffer, and the demonstrations too. Take a `Batch` with `sample`, `spread` or `all`."""

    rows: Transitions
    normalizer: ObservationNormalizer
    written: Array
    """Time steps added so far. Time t is stored at t modulo the capacity."""
    ending_rate: Array
    """Terminations per step."""
    sizes: tuple[int, ...] = eqx.field(static=True, default=())
    """Those of the choices, if actions are discrete."""

    @classmethod
    def empty(
        cls, like: Transitions, steps: int, normalizer: ObservationNormalizer, sizes: tuple[int, ...] = ()
    ) -> Buffer:
        """Room for about `steps` steps, in whole rounds shaped as `like`."""
        round_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(like))
        rounds = max(1, min(math.ceil(steps / like.terminated.size), MAX_BYTES // round_bytes))
        if (room := rounds * like.terminated.size) < min(steps, FEW_STEPS):
            logging.getLogger("psistar").warning(
                "The replay buffer holds only %s steps, since each takes %.0f kB. Smaller images would help.",
                *(f"{room:,}", round_bytes / like.terminated.size / 1e3),
            )
        rows = jax.tree.map(lambda leaf: np.zeros((rounds * len(leaf), *leaf.shape[1:]), leaf.dtype), like)
        return cls(rows, normalizer.of_narrowed, np.zeros((), np.int32), np.zeros((), np.float32), sizes)

    @classmethod
    def holding(
        cls,
        rows: Transitions,
        normalizer: ObservationNormalizer,
        ending_rate: float = 0,
        sizes: tuple[int, ...] = (),
    ) -> Buffer:
        """Just these rows, which have no env axis yet."""
        written, rate = np.array(len(rows.terminated), np.int32), np.array(ending_rate, np.float32)
        rows = jax.tree.map(lambda column: column[:, None], rows.narrowed(normalizer))
        return cls(rows, normalizer.of_narrowed, written, rate, sizes)

    @property
    def capacity(self) -> int:
        return self.rows.terminated.shape[0]

    @property
    def envs(self) -> int:
        return self.rows.terminated.shape[1]

    @property
    def held(self) -> Array:
        return jnp.minimum(self.written, self.capacity)

    def add(self, fresh: Transitions) -> Buffer:
        start = self.written % self.capacity
        rows = jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, start, 0), self.rows, fresh
        )
        written = self.written + len(fresh.terminated)
        ending_rate = rows.terminated.sum() / (jnp.minimum(written, self.capacity) * self.envs)
        return Buffer(rows, self.normalizer, written, ending_rate, self.sizes)

    def absorbed(self, discount: float) -> Array:
        """The share of the occupancy in the absorbing state, where each termination stays 1/(1−γ) steps."""
        return self.ending_rate / (self.ending_rate + 1 - discount)

    def all(self) -> Batch:
        """Every row, time by time."""
        return self._batch(jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), self.rows))

    def spread(self, most: int = 2000) -> Batch:
        """Evenly spaced rows of the demonstrations."""
        return self.at(np.linspace(0, self.capacity - 1, min(most, self.capacity)).astype(int), 0)

    def sample(self, key: jax.Array, count: int) -> Batch:
        return self.at(*self.places(key, count))

    def sample_recent(self, key: jax.Array, count: int, round_steps: int) -> Batch:
        """Like `sample`, but a replay buffer favours its latest rows: about half are from the newest tenth.

        A reward that answers the learner's whole past alone makes the learner overshoot, and the game cycle.
        """
        if self.capacity * self.envs <= round_steps:
            return self.sample(key, count)
        age, across = jax.random.uniform(key, (2, count))
        return self.at(
            self.written - 1 - (age**RECENCY * self.held).astype(int), (across * self.envs).astype(int)
        )

    def places(self, key: jax.Array, count: int) -> tuple[Array, Array]:
        """Uniformly drawn times and envs."""
        place = (jax.random.bits(key, (count,)) >> 1).astype(jnp.int32) % (self.held * self.envs)
        return self.written - 1 - place // self.envs, place % self.envs

    def at(self, time: Array, env: Array) -> Batch:
        return self._batch(jax.tree.map(lambda leaf: leaf[time % self.capacity, env], self.rows))

    def goes_on(self, time: Array, env: Array) -> Array:
        """Whether the row after each of these is held, and belongs to the same episode."""
        return (time + 1 < self.written) & ~self.rows.first[(time + 1) % self.capacity, env]

    def _batch(self, rows: Transitions) -> Batch:
        if self.sizes and rows.action is not None:
            rows = rows._replace(action=(hot := one_hot(rows.action, self.sizes)), draw=hot)
        next_state = None if rows.next_observation is None else self.normalizer(rows.next_observation)
        seen, then = (
            x and self.normalizer.in_own_units(x) for x in (rows.observation, rows.next_observation)
        )
        own = rows._replace(observation=seen or {}, next_observation=then)
        return Batch(self.normalizer(rows.observation), rows.action, next_state, rows.terminated, own)
