"""The part of a transition that a discriminator or an inverse model sees."""

from typing import Literal

import equinox as eqx
import numpy as np

from psistar.deep.core.arrays import Array, clip, namespace
from psistar.deep.data.buffer import Batch, Buffer
from psistar.deep.policies.normalizer import CLIP, Layout


class View(eqx.Module):
    """(s, a) where the demonstrations hold actions, (s, s' − s) where they hold successors, and else s."""

    beside: Literal["action", "change", "nothing"] = eqx.field(static=True)
    layout: Layout = eqx.field(static=True)
    change_scale: Array = None
    action_weight: float = eqx.field(static=True, default=1.0)

    @classmethod
    def of(cls, expert: Buffer, action_weight: float = 1.0) -> View:
        layout, examples = expert.normalizer.layout, expert.spread()
        if examples.action is not None:
            return cls("action", (*layout, examples.action.shape[1:]), action_weight=action_weight)
        if examples.next_state is None:
            return cls("nothing", layout)
        std = (examples.next_state - examples.state).std(axis=0)
        return cls("change", layout * 2, np.maximum(std, 0.1 * std.max() + 1e-6))

    def __call__(self, batch: Batch) -> Array:
        if self.beside == "nothing":
            return batch.state
        if self.beside == "action":
            other = self.action_weight * batch.action
        else:
            other = clip((batch.next_state - batch.state) / self.change_scale, -CLIP, CLIP)
        return namespace(batch.state).concat([batch.state, other], axis=1)
