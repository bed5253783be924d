"""The pairs that a policy clones, and its loss on them."""

from collections.abc import Callable

import equinox as eqx
import jax

from psistar.deep.core.arrays import Array
from psistar.deep.data.buffer import Batch, Buffer
from psistar.deep.policies.policy import Actor


def cloning_loss(actor: Actor, batch: Batch) -> Array:
    """L_BC, the mean of `censored_squared_error` or of `cross_entropy`."""
    return actor(batch.state, batch.mask).cloning_loss(batch.action).mean()


class CloningData(eqx.Module):
    pairs: Buffer
    batch_size: int = eqx.field(static=True)
    weight: Array = 1.0
    """How much more than usual these pairs count against a learned reward."""
    error: Array = None
    """Where most pairs are synthetic: the Gaussian process's leave-one-out mean squared error."""

    def loss(self, actor: Actor, key: jax.Array, label: Callable[[Batch], Batch] | None = None) -> Array:
        """The BC regulariser, on a random batch. `label` gives it actions where the pairs have none."""
        batch = self.pairs.sample(key, self.batch_size)
        return self.weight * cloning_loss(actor, label(batch) if label else batch)
