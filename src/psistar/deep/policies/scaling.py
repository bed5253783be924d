"""Fitting the observation normalizer and the action scaler, once, before training."""

import gymnasium as gym
import numpy as np

from psistar.deep.core.array_spec import ArraySpec
from psistar.deep.core.arrays import Array, is_double
from psistar.deep.envs.vector import Observations
from psistar.deep.policies.action_scaler import ActionScaler
from psistar.deep.policies.normalizer import ObservationNormalizer
from psistar.demos.arrays import needs_double
from psistar.demos.spaces import LEAF_KINDS, leaf_spaces
from psistar.errors import InputError

ROOM_TO_GROW = 3.0
"""A trained agent ranges about this much further than a random one."""
MAX_VALUES = 20_000_000
"""Statistics are taken from evenly spaced rows that hold at most this many values."""
SLACK = 3.0
"""A policy may use this many times the demonstrated range of an action, within the task's bounds."""
MAX_WIDENING = 10.0
BOUNDLESS = 1e18
"""Past this, a bound is a type's largest value, which stands for none."""

Moments = tuple[np.ndarray, np.ndarray]


def fit_normalizer(space: gym.Space, observations: Observations) -> ObservationNormalizer:
    """By the mean and standard deviation of the demonstrations."""
    specs = observation_specs(space)
    double = any(map(needs_double, observations.values()))
    return _normalizer(specs, [_moments(spec, observations[spec.path], double) for spec in specs], double)


def widened(normalizer: ObservationNormalizer, starts: Observations) -> tuple[ObservationNormalizer, float]:
    """To the standard deviation of the task's starts, and by how much in the typical column.

    An expert that soon comes to rest varies far less than its starts do, and those would all be clipped.
    """
    specs = normalizer.specs
    std = np.concatenate(
        [
            spec.flatten(starts[spec.path], is_double(normalizer.mean)).std(axis=0) * (spec.kind == "real")
            for spec in specs
        ]
    )
    scale = np.maximum(normalizer.scale, std.astype(np.float32))
    return ObservationNormalizer(specs, normalizer.mean, scale), float(np.median(scale / normalizer.scale))


def normalizer_from_bounds(space: gym.Space, walk: Observations | None = None) -> ObservationNormalizer:
    """With no demonstrations: bounded entries map to [−2, 2], and the others go by a random walk's."""
    specs, spaces, moments = observation_specs(space), leaf_spaces(space), []
    for spec in specs:
        mean, std = _moments(spec, walk[spec.path]) if walk else (0.0, 1.0)
        moments.append(_bound_moments(spec, spaces[spec.path], mean, ROOM_TO_GROW * std))
    return _normalizer(specs, moments)


def observation_specs(space: gym.Space) -> tuple[ArraySpec, ...]:
    return tuple(ArraySpec.of(path, leaf) for path, leaf in leaf_spaces(space).items())


def _normalizer(
    specs: tuple[ArraySpec, ...], moments: list[Moments], double: bool = False
) -> ObservationNormalizer:
    mean, scale = (np.concatenate(parts) for parts in zip(*moments, strict=True))
    return ObservationNormalizer(
        specs, mean.astype(float if double else np.float32), scale.astype(np.float32)
    )


def _moments(spec: ArraySpec, values: np.ndarray, double: bool = False) -> Moments:
    if spec.kind == "choice":
        return np.zeros(spec.width), np.ones(spec.width)
    flat = spec.flatten(values[:: 1 + values.size // MAX_VALUES], double)
    mean, std = flat.mean(axis=0, dtype=float), flat.std(axis=0, dtype=float)
    if spec.kind == "image":  # one scale for all pixels, since most of them may never change
        return mean, np.full(spec.width, max(std.max(), 1.0))
    constant = std <= (1e-14 if double else 1e-6) * np.abs(mean) + 1e-12
    return mean, np.where(constant, 1.0, std)


def _bound_moments(spec: ArraySpec, space: gym.Space, mean: Array, scale: Array) -> Moments:
    """From the bounds, with `mean` and `scale` where there are none."""
    if not isinstance(space, gym.spaces.Box):
        return np.zeros(spec.width), np.ones(spec.width)
    with np.errstate(over="ignore"):
        low, high = spec.flatten(np.stack([space.low, space.high])).astype(float).clip(-1e7, 1e7)
    bounded = (low < high) & (low > -1e6) & (high < 1e6)
    return np.where(bounded, (low + high) / 2, mean), np.where(bounded, (high - low) / 4, scale)


def fit_action_scaler(
    space: gym.Space, demonstrated: np.ndarray | None = None, whole_range: bool = False, widening: float = 1.0
) -> ActionScaler:
    """Finite bounds inside the task's: loose or missing ones must not set the scale of exploration.

    With `whole_range`, the demonstrations limit only the entries that have no bounds.
    `widening` is how much further the task's states range than the demonstrated ones.
    """
    if not isinstance(space, LEAF_KINDS):
        raise InputError(
            f"actions must be Box, Discrete, MultiDiscrete or MultiBinary, and the task's are {space}. "
            "Wrap the task so that its actions are one of these."
        )
    if not isinstance(space, gym.spaces.Box):
        return ActionScaler(ArraySpec.of("action", space), np.zeros(0, np.float32), np.zeros(0, np.float32))
    low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
    bounded = (low > -BOUNDLESS) & (high < BOUNDLESS)
    centre, radius = np.clip(0, low, high), np.where(bounded, np.inf, 1.0)
    if demonstrated is not None:
        flat = demonstrated.reshape(len(demonstrated), -1)
        least, most = flat.min(axis=0).astype(float), flat.max(axis=0).astype(float)
        centre, radius = (least + most) / 2, np.where(most > least, (most - least) / 2, radius)
    slack = SLACK if whole_range else SLACK * min(widening, MAX_WIDENING)
    radius = np.where(bounded & whole_range, np.inf, slack * radius)
    low, high = np.maximum(low, centre - radius), np.minimum(high, centre + radius)
    dtype = float if demonstrated is not None and needs_double(demonstrated) else np.float32
    least, most = low.astype(dtype), high.astype(dtype)
    # Rounding to float32 must not step outside float64 bounds.
    return ActionScaler(
        ArraySpec("action", "real", tuple(map(int, space.shape)), str(space.dtype)),
        np.where(least < low, np.nextafter(least, most), least),
        np.where(most > high, np.nextafter(most, least), most),
    )
