"""The sampler for tasks that are written in JAX: simulator and policy run inside one compiled loop."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from psistar.deep.core.arrays import Array, to_numpy
from psistar.deep.core.snapshot import named_arrays, with_arrays
from psistar.deep.envs.guard import calling_the_task
from psistar.deep.envs.jax_tasks import Simulator, key_of
from psistar.deep.envs.vector import Envs, Observations, Step, blank_batch, require_finite_observations
from psistar.demos.arrays import walk
from psistar.demos.spaces import leaf_spaces

Traced = Callable[[Observations, "KeyedGenerator"], tuple[Array, Any]]
"""A tree, such as a `Partial`, from observations to the task's actions and whatever else is to be kept."""


class KeyedGenerator(NamedTuple):
    """What a policy asks of NumPy's generator, for one draw."""

    key: Array

    def standard_normal(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return jax.random.normal(self.key, shape, dtype)

    def gumbel(self, size: tuple[int, ...]) -> Array:
        return jax.random.gumbel(self.key, size)


class Lanes(NamedTuple):
    """Episodes under way, with a row for each."""

    state: Any
    observations: Observations
    length: Array
    keys: Array


class CompiledEnvs(Envs):
    """An episode that ends is always followed by another. Unless that is wanted, its steps are not real."""

    def __init__(self, simulator: Simulator, count: int, limit: int, device: Any = None) -> None:
        self.count, self.steps = count, 0
        self.observations = blank_batch(leaf_spaces(simulator.observation_space), count)
        self._functions, self._device = (simulator.reset, simulator.step), device
        self._limit = np.array(min(limit, simulator.step_limit), np.int32)
        self._active = self._cut = np.zeros(count, bool)
        self._endless = False

    def reset(self, seeds: Sequence[int], reseed: np.random.Generator | None = None) -> None:
        self._active, self._endless = np.arange(self.count) < len(seeds), reseed is not None
        keys = np.stack([key_of(seed) for seed in [*seeds, *[0] * (self.count - len(seeds))]])
        with calling_the_task():
            self._hold(_begun(self._functions[0], jax.device_put(keys, self._device)))

    def step(self, actions: np.ndarray) -> Step:
        return jax.tree.map(
            lambda column: column[0], self.unroll(jax.tree_util.Partial(_given, actions), 1)[-1]
        )

    def unroll(self, act: Traced, length: int, seed: int = 0) -> tuple[Observations, Array, Any, Step]:
        """What was seen, the two parts of what `act` made of it, and the answers, as (length, envs, ...)."""
        with calling_the_task():
            given = self._lanes, act, self._limit, self._cut, key_of(seed)
            lanes, rows = _unrolled(*self._functions, *given, length)
            before, actions, kept, (after, reward, terminated, ended) = to_numpy(rows)
            self._hold(lanes)
        real = self._active & (self._endless | (np.cumsum(ended, axis=0) == ended))
        self._active = real[-1] & (self._endless | ~ended[-1])
        self.steps += int(real.sum())
        require_finite_observations({path: leaf[real] for path, leaf in after.items()})
        unsaid = np.full(real.shape, np.nan)
        return (
            before,
            actions,
            kept,
            Step(after, reward.astype(float), terminated & real, ended & real, real, unsaid),
        )

    def cut(self, which: np.ndarray) -> None:
        self._cut = which

    def snapshot(self) -> dict[str, np.ndarray]:
        return named_arrays({"lanes": self._lanes}) if self._active.any() else {}

    def restore(self, snapshot: dict[str, np.ndarray], reseed: np.random.Generator) -> bool:
        self.reset([0] * self.count, reseed)
        self._hold(jax.device_put(with_arrays({"lanes": self._lanes}, snapshot)["lanes"], self._device))
        return True

    def _hold(self, lanes: Lanes) -> None:
        self._lanes, self.observations = lanes, to_numpy(lanes.observations)


def _given(actions: Array, observations: Observations, rng: KeyedGenerator) -> tuple[Array, None]:
    return actions, None


@eqx.filter_jit
def _begun(reset: Callable[..., Any], keys: Array) -> Lanes:
    own, later = jax.vmap(jax.random.split, out_axes=1)(keys)
    state, observation = jax.vmap(reset)(own)
    # A literal's weak type would not survive a checkpoint, and a resumed run would be compiled differently.
    state = jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state)
    return Lanes(state, dict(walk(observation)), jnp.zeros(len(keys), jnp.int32), later)


@eqx.filter_jit
def _unrolled(
    reset: Callable[..., Any],
    step: Callable[..., Any],
    lanes: Lanes,
    act: Traced,
    limit: Array,
    cut: Array,
    seed: Array,
    length: int,
) -> tuple[Lanes, Any]:
    def advance(lanes: Lanes, key: Array) -> tuple[Lanes, Any]:
        actions, kept = act(lanes.observations, KeyedGenerator(key))
        own, later = jax.vmap(jax.random.split, out_axes=1)(lanes.keys)
        state, observation, reward, terminated = jax.vmap(step)(own, lanes.state, actions)
        after = Lanes(state, dict(walk(observation)), lanes.length + 1, later)
        after = jax.tree.map(lambda new, old: new.astype(old.dtype).reshape(old.shape), after, lanes)
        terminated = terminated.astype(bool).reshape(-1)
        ended = terminated | cut | (after.length >= limit)

        def begin_anew() -> Lanes:
            return jax.tree.map(lambda a, b: jnp.where(ended, a.T, b.T).T, _begun(reset, later), after)

        answer = after.observations, reward.reshape(-1), terminated, ended
        return jax.lax.cond(ended.any(), begin_anew, lambda: after), (
            lanes.observations,
            actions,
            kept,
            answer,
        )

    return jax.lax.scan(advance, lanes, jax.random.split(seed, length))
