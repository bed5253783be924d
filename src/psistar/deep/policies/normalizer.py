"""Observations of any space as one standardised vector, for every network and for export."""

import equinox as eqx
import numpy as np

from psistar.deep.core.array_spec import ArraySpec
from psistar.deep.core.arrays import Array, Module, clip, namespace
from psistar.deep.envs.vector import Observations

Layout = tuple[tuple[int, ...], ...]
"""The parts of a flat input, in order: (columns,) for numbers and (height, width, channels) for an image."""

CLIP = 10.0
"""Standard deviations. It keeps states far from every demonstration from dominating a batch."""


class ObservationNormalizer(Module):
    """Frozen once fitted, so that both sides of every comparison are measured alike."""

    specs: tuple[ArraySpec, ...] = eqx.field(static=True)
    mean: Array
    scale: Array

    @classmethod
    def identity(cls, columns: int) -> "ObservationNormalizer":
        """For a leaf "state" that is normalised already."""
        zeros = np.zeros(columns, np.float32)
        return cls((ArraySpec("state", "real", (columns,), "float32"),), zeros, zeros + 1)

    @property
    def layout(self) -> Layout:
        return tuple(spec.layout for spec in self.specs)

    def __call__(self, observations: Observations) -> Array:
        """Observations of shape (N, ...) to states of shape (N, columns)."""
        parts = [spec.flatten(observations[spec.path]) for spec in self.specs]
        flat = parts[0] if len(parts) == 1 else namespace(parts[0]).concat(parts, axis=1)
        return clip((flat - self.mean) / self.scale, -CLIP, CLIP)
