"""The loop of every online method: collect a round on the host, then one compiled update on the device."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import equinox as eqx
import jax
import numpy as np

from psistar.deep.core.arrays import Array, Metrics, require_finite, to_numpy
from psistar.deep.core.optimize import polyak
from psistar.deep.data.buffer import Buffer, Transitions
from psistar.deep.data.collector import Collector
from psistar.deep.learners.learner import Collection
from psistar.deep.policies.policy import Policy

Update = Callable[..., tuple[Any, Metrics]]
"""From (state, *data, buffer, key) to the next state, which has an `actor`, and metrics."""


@dataclass(eq=False)
class Loop:
    update: Update
    state: Any
    acting: Policy
    averaged: Policy
    """A moving average of the acting policy's weights. It is steadier, so it is the one to keep."""
    collector: Collector
    schedule: Collection
    device: Any
    buffer: Buffer | None = None
    pending: Metrics = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._compiled = jax.jit(self._traced, donate_argnames="buffer")

    def step(
        self, *data: Any, relabel: Callable[[Transitions], Transitions] | None = None
    ) -> dict[str, float]:
        """One round, and the metrics of the last finished update."""
        fresh = self.collector.collect(self.acting, self.schedule.round_steps // self.schedule.envs)
        # JAX computes in the background, so a lagged learner's update overlaps the next collection.
        metrics = self._finish_update() if self.schedule.lagged else {}
        self._start_update(relabel(fresh) if relabel else fresh, data)
        return metrics if self.schedule.lagged else self._finish_update()

    def _traced(self, arrays: Any, data: Any, buffer: Buffer, fresh: Transitions, seed: Array) -> Any:
        buffer = buffer.add(fresh)
        key = jax.random.wrap_key_data(seed, impl="philox2x32")  # it compiles much faster than the default
        state, metrics = self.update(eqx.combine(arrays, self.state), *data, buffer, key)
        return eqx.filter(state, eqx.is_array), buffer, metrics

    def _start_update(self, fresh: Transitions, data: Any) -> None:
        fresh = fresh.narrowed(self.acting.normalizer).compact(sizes := self.acting.actor.sizes)
        buffer = self.buffer or Buffer.empty(fresh, self.schedule.memory, self.acting.normalizer, sizes)
        seed = self.collector.rng.integers(2**32, size=1, dtype=np.uint32)
        arrays, static = eqx.partition(self.state, eqx.is_array)
        if isinstance(buffer.written, np.ndarray):  # new or restored; updates leave it all in place
            arrays, buffer = jax.device_put((arrays, buffer), self.device)
        arrays, self.buffer, self.pending = self._compiled(arrays, data, buffer, fresh, seed)
        self.state = eqx.combine(arrays, static)

    def _finish_update(self) -> dict[str, float]:
        metrics = {name: float(value) for name, value in self.pending.items()}
        require_finite(actor := to_numpy(self.state.actor), metrics)
        self.acting = self.acting.with_actor(actor)
        tau = min(1.0, 2 * self.schedule.round_steps / self.schedule.evaluation_interval)
        self.averaged = self.acting.with_actor(polyak(self.averaged.actor, actor, tau))
        return metrics
