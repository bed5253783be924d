"""Between the task's actions and the networks': numbers in [−1, 1], or one-hot choices."""

import equinox as eqx
import jax
import numpy as np

from psistar.deep.core.array_spec import ArraySpec
from psistar.deep.core.arrays import Array, Module, clip, hottest, is_double, namespace


class ActionScaler(Module):
    spec: ArraySpec = eqx.field(static=True)
    low: Array
    high: Array
    masked: bool = eqx.field(static=True, default=False)
    """Whether its task says at each step which choices are allowed."""

    def encode(self, actions: Array) -> Array:
        """(N, *shape) in the task's units to (N, width)."""
        flat = self.spec.flatten(actions, is_double(self.low))
        if self.spec.kind == "choice":
            return flat
        xp, span = namespace(flat), self.high - self.low
        return xp.astype(
            clip(2 * (flat - self.low) / xp.where(span > 0, span, 1.0) - 1, -1.0, 1.0), xp.float32
        )

    def compact(self, actions: np.ndarray) -> np.ndarray:
        """As a buffer holds them: encoded, except that a choice is an index."""
        if self.spec.kind != "choice":
            return self.encode(actions)
        return (actions.reshape(len(actions), -1).astype(int) - self.spec.starts).astype(np.int32)

    def decode(self, encoded: Array) -> Array:
        """(N, width) to (N, *shape) in the task's units, never outside its bounds."""
        xp, spec = namespace(encoded), self.spec
        if spec.kind == "choice":
            flat = hottest(encoded, spec.sizes) + np.array(spec.starts)
        else:
            flat = clip((encoded + 1) * ((self.high - self.low) / 2) + self.low, self.low, self.high)
            flat = flat if "float" in spec.dtype else xp.round(flat)
        dtype = jax.dtypes.canonicalize_dtype(spec.dtype) if isinstance(flat, jax.Array) else spec.dtype
        return xp.astype(xp.reshape(flat, (-1, *spec.shape)), getattr(xp, str(dtype)))
