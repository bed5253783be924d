"""Observations of any space as one standardised vector, for every network and for export."""

import equinox as eqx
import gymnasium as gym
import numpy as np

from psistar.deep.core.array_spec import ArraySpec
from psistar.deep.core.arrays import Array, Module, clip, namespace
from psistar.deep.envs.vector import Observations
from psistar.demos.spaces import leaf_spaces

Layout = tuple[tuple[int, ...], ...]
"""The parts of a flat input, in order: (columns,) for numbers and (height, width, channels) for an image."""

CLIP = 10.0
"""Standard deviations. It keeps states far from every demonstration from dominating a batch."""

ROOM_TO_GROW = 3.0
"""A trained agent ranges about this much further than a random one."""

MOST_VALUES = 20_000_000
"""Statistics are taken from evenly spaced rows that hold at most this many values."""


class ObservationNormalizer(Module):
    """Frozen once made, so that both sides of every comparison are measured alike."""

    fields: tuple[ArraySpec, ...] = eqx.field(static=True)
    mean: Array
    scale: Array

    @classmethod
    def fit(cls, space: gym.Space, observations: Observations) -> "ObservationNormalizer":
        """Standardise by the demonstrations."""
        fields = _fields(space)
        return cls._join(fields, [_moments(field, observations[field.path]) for field in fields])

    def covering(self, starts: Observations) -> tuple["ObservationNormalizer", float]:
        """Widened to the spread of the task's starts, and by how much in the typical column.

        An expert that soon comes to rest varies far less than its starts do, and those would all be clipped.
        """
        spread = np.concatenate(
            [field.flatten(starts[field.path]).std(axis=0) * (field.kind == "real") for field in self.fields]
        )
        scale = np.maximum(self.scale, spread)
        return ObservationNormalizer(self.fields, self.mean, scale), float(np.median(scale / self.scale))

    @classmethod
    def from_bounds(cls, space: gym.Space, wandering: Observations | None = None) -> "ObservationNormalizer":
        """With no demonstrations: bounded entries map to [−2, 2], and the others go by a random walk's."""
        fields, spaces = _fields(space), leaf_spaces(space)
        moments = []
        for field in fields:
            mean, spread = _moments(field, wandering[field.path]) if wandering else (0.0, 1.0)
            moments.append(_bound_moments(field, spaces[field.path], mean, ROOM_TO_GROW * spread))
        return cls._join(fields, moments)

    @classmethod
    def _join(
        cls, fields: tuple[ArraySpec, ...], moments: list[tuple[np.ndarray, np.ndarray]]
    ) -> "ObservationNormalizer":
        mean, scale = (np.concatenate(parts).astype(np.float32) for parts in zip(*moments, strict=True))
        return cls(fields, mean, scale)

    @property
    def layout(self) -> Layout:
        return tuple(field.layout for field in self.fields)

    def __call__(self, observations: Observations) -> Array:
        """Leaves of shape (N, ...) to states of shape (N, columns)."""
        parts = [field.flatten(observations[field.path]) for field in self.fields]
        flat = parts[0] if len(parts) == 1 else namespace(parts[0]).concat(parts, axis=1)
        return clip((flat - self.mean) / self.scale, -CLIP, CLIP)


def _fields(space: gym.Space) -> tuple[ArraySpec, ...]:
    return tuple(ArraySpec.of(path, leaf) for path, leaf in leaf_spaces(space).items())


def _moments(field: ArraySpec, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if field.kind == "choice":
        return np.zeros(field.width), np.ones(field.width)
    flat = field.flatten(values[:: 1 + values.size // MOST_VALUES])
    mean, spread = flat.mean(axis=0, dtype=float), flat.std(axis=0, dtype=float)
    if field.kind == "image":  # one scale for all pixels, since most of them may never change
        return mean, np.full(field.width, max(spread.max(), 1.0))
    constant = spread <= 1e-6 * np.abs(mean) + 1e-12
    return mean, np.where(constant, 1.0, spread)


def _bound_moments(
    field: ArraySpec, space: gym.Space, mean: Array, scale: Array
) -> tuple[np.ndarray, np.ndarray]:
    """From the bounds, with `mean` and `scale` where there are none."""
    if not isinstance(space, gym.spaces.Box):
        return np.zeros(field.width), np.ones(field.width)
    with np.errstate(over="ignore"):
        low, high = field.flatten(np.stack([space.low, space.high])).astype(float).clip(-1e7, 1e7)
    bounded = (low < high) & (low > -1e6) & (high < 1e6)
    return np.where(bounded, (low + high) / 2, mean), np.where(bounded, (high - low) / 4, scale)
