"""Observations of any space as one standardised vector, for every network and for export."""

import equinox as eqx
import numpy as np

from psistar.deep.core.array_spec import ArraySpec
from psistar.deep.core.arrays import (
    Array,
    Module,
    clip,
    is_double,
    namespace,
    single_precision,
    split_columns,
)
from psistar.deep.envs.vector import Observations

Layout = tuple[tuple[int, ...], ...]
"""The parts of a flat input, in order: (columns,) for numbers and (height, width, channels) for an image."""

CLIP = 10.0
"""Standard deviations. It keeps states far from every demonstration from dominating a batch."""


class ObservationNormalizer(Module):
    """Frozen once fitted, so that both sides of every comparison are measured alike."""

    specs: tuple[ArraySpec, ...] = eqx.field(static=True)
    mean: Array
    """In double precision if the observations need it. It is then taken off before they are narrowed."""
    scale: Array
    centred: bool = eqx.field(static=True, default=False)
    """Whether its inputs are `narrowed` ones, whose numbers have had the mean taken off."""

    @classmethod
    def identity(cls, columns: int) -> ObservationNormalizer:
        """For a leaf "state" that is normalised already."""
        zeros = np.zeros(columns, np.float32)
        return cls((ArraySpec("state", "real", (columns,), "float32"),), zeros, zeros + 1)

    @property
    def layout(self) -> Layout:
        return tuple(spec.layout for spec in self.specs)

    def __call__(self, observations: Observations) -> Array:
        """Observations of shape (N, ...) to states of shape (N, columns)."""
        double = is_double(self.mean)
        parts = [spec.flatten(observations[spec.path], double) for spec in self.specs]
        xp = namespace(parts[0])
        flat, mean = parts[0] if len(parts) == 1 else xp.concat(parts, axis=1), self.mean
        if self.centred:
            mean = mean * np.concatenate([np.full(spec.width, spec.kind != "real") for spec in self.specs])
        states = clip((flat - mean) / self.scale, -CLIP, CLIP)
        return xp.astype(states, xp.float32) if double else states

    def narrowed(self, observations: Observations) -> Observations:
        """In single precision, for the device. `of_narrowed` normalises these."""
        centred = self._moved(observations, -1) if is_double(self.mean) else observations
        return {path: single_precision(leaf) for path, leaf in centred.items()}

    @property
    def of_narrowed(self) -> ObservationNormalizer:
        return ObservationNormalizer(
            self.specs, single_precision(self.mean), self.scale, is_double(self.mean)
        )

    def in_own_units(self, observations: Observations) -> Observations:
        return self._moved(observations, 1) if self.centred else observations

    def _moved(self, observations: Observations, sign: int) -> Observations:
        means = split_columns(self.mean[None], tuple(spec.width for spec in self.specs))
        return observations | {
            spec.path: observations[spec.path] + sign * mean.reshape(spec.shape)
            for spec, mean in zip(self.specs, means, strict=True)
            if spec.kind == "real"
        }
