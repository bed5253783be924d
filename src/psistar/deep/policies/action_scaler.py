"""Between the task's actions and the networks': numbers in [−1, 1], or one-hot choices."""

import equinox as eqx
import gymnasium as gym
import jax
import numpy as np

from psistar.deep.core.array_spec import ArraySpec
from psistar.deep.core.arrays import Array, Module, clip, namespace
from psistar.deep.policies.distributions import factors
from psistar.errors import InputError

SLACK = 3.0
"""A policy may use this many times the demonstrated range of an action, within the task's bounds."""
MOST_WIDENING = 10.0


class ActionScaler(Module):
    field: ArraySpec = eqx.field(static=True)
    low: Array
    high: Array

    @classmethod
    def fit(
        cls,
        space: gym.Space,
        demonstrated: np.ndarray | None,
        whole_range: bool = False,
        widening: float = 1.0,
    ) -> "ActionScaler":
        """With `whole_range`, the demonstrations limit only the entries that have no bounds.

        `widening` is how much further the task's states range than the demonstrated ones.
        """
        spaces = gym.spaces
        if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            raise InputError(
                f"actions must be Box, Discrete, MultiDiscrete or MultiBinary, and the task's are {space}. "
                "Wrap the task so that its actions are one of these."
            )
        if not isinstance(space, spaces.Box):
            return cls(ArraySpec.of("action", space), np.zeros(0, np.float32), np.zeros(0, np.float32))
        field = ArraySpec("action", "real", tuple(map(int, space.shape)), str(space.dtype))
        return cls(
            field, *_working_range(space, demonstrated, whole_range, SLACK * min(widening, MOST_WIDENING))
        )

    @property
    def middle(self) -> np.ndarray:
        """A harmless action: the centre of the range, or the first choice."""
        return self.decode(np.zeros((1, self.field.width), np.float32))[0]

    def encode(self, actions: np.ndarray) -> np.ndarray:
        """(N, *shape) in the task's units to (N, width)."""
        flat = self.field.flatten(actions)
        if self.field.kind == "choice":
            return flat
        span = self.high - self.low
        return clip(2 * (flat - self.low) / np.where(span > 0, span, 1) - 1, -1.0, 1.0)

    def decode(self, encoded: Array) -> Array:
        """(N, width) to (N, *shape) in the task's units, never outside its bounds."""
        xp, field = namespace(encoded), self.field
        if field.kind == "choice":
            chosen = [xp.argmax(part, axis=1, keepdims=True) for part in factors(encoded, field.sizes)]
            flat = xp.concat(chosen, axis=1) + np.array(field.starts)
        else:
            flat = clip((encoded + 1) * ((self.high - self.low) / 2) + self.low, self.low, self.high)
            flat = flat if "float" in field.dtype else xp.round(flat)
        dtype = jax.dtypes.canonicalize_dtype(field.dtype) if isinstance(flat, jax.Array) else field.dtype
        return xp.astype(xp.reshape(flat, (-1, *field.shape)), getattr(xp, str(dtype)))


def _working_range(
    space: gym.spaces.Box, demonstrated: np.ndarray | None, whole_range: bool, slack: float
) -> tuple[np.ndarray, np.ndarray]:
    """Finite bounds inside the task's: loose or missing ones must not set the scale of exploration."""
    low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
    bounded = (low > -1e6) & (high < 1e6)
    centre, radius = np.clip(0, low, high), np.where(bounded, np.inf, 1.0)
    if demonstrated is not None:
        flat = demonstrated.reshape(len(demonstrated), -1)
        least, most = flat.min(axis=0).astype(float), flat.max(axis=0).astype(float)
        centre, radius = (least + most) / 2, np.where(most > least, (most - least) / 2, radius)
    radius = np.where(bounded & whole_range, np.inf, radius)
    low, high = np.maximum(low, centre - slack * radius), np.minimum(high, centre + slack * radius)
    low32, high32 = low.astype(np.float32), high.astype(np.float32)
    # Rounding to float32 must not step outside float64 bounds.
    return (
        np.where(low32 < low, np.nextafter(low32, high32), low32),
        np.where(high32 > high, np.nextafter(high32, low32), high32),
    )
