"""The function that a reusable reward is: a bounded log-ratio, which fades where nothing was seen.

    g(x) = FLOOR · (1 − familiar(x) · clip((h(x) − low) / (top − low), 0, 1)),    h = log(ρ_E / ρ_beginners)

A sigmoid of h would be flat where beginners start. More than the expert's usual `top` is to be had only in
odd places. And since g ≤ 0, a new critic expects much of whatever is untried.
"""

from typing import Any

import numpy as np

from psistar.deep.core.arrays import Array, Module, clip, namespace
from psistar.deep.core.geometry import distances

FLOOR, ARRIVAL = -2.0, 0.5
"""A termination pays one of these for ever. With a wider gap, those sums would swamp a critic's targets."""
LOW, TOP = 0.02, 0.8
"""Quantiles of h, among beginners and in the demonstrations."""
LEAST_SPAN = 0.5
MAX_ANCHORS, MAX_ROWS, MAX_VALUES = 256, 4000, 2_000_000
NEAR = 1e-2
"""The least radius. Squared distances are good to about its square in single precision."""


class Support(Module):
    """Every input that was seen lies within `radius` of an anchor."""

    anchors: Array
    radius: Array

    @classmethod
    def of(cls, seen: np.ndarray) -> Support:
        """Each anchor is the input farthest from those before it."""
        chosen, nearest = [0], distances(seen, seen[:1])[:, 0]
        while len(chosen) < min(MAX_ANCHORS, MAX_VALUES // seen.shape[1]) and nearest.max() > NEAR:
            chosen.append(int(nearest.argmax()))
            nearest = np.minimum(nearest, distances(seen, seen[chosen[-1:]])[:, 0])
        return cls(seen[chosen], np.array(max(nearest.max(), NEAR), np.float32))

    def __call__(self, inputs: Array) -> Array:
        """1 within the radius, and 0 from twice that on."""
        xp, anchors = namespace(inputs), self.anchors
        nearest = xp.min(xp.sum(anchors * anchors, axis=1) - 2 * inputs @ anchors.mT, axis=1)
        distance = xp.sqrt(xp.maximum(nearest + xp.sum(inputs * inputs, axis=1), 0.0))
        return clip(2 - distance / self.radius, 0.0, 1.0)


class BoundedRatio(Module):
    network: Any
    low: Array
    top: Array
    support: Support | None = None
    """None while it is being learned, when whatever the learner visits is about to be seen."""

    @classmethod
    def of(cls, network: Any, shown: Array, visited: Array, support: Support | None = None) -> BoundedRatio:
        """From inputs of the expert's, and of beginners'."""
        xp = namespace(shown)
        top = xp.quantile(network(shown), TOP)
        low = xp.minimum(xp.quantile(network(visited), LOW), top - LEAST_SPAN)
        return cls(network, xp.asarray(low, xp.float32), xp.asarray(top, xp.float32), support)

    def __call__(self, inputs: Array) -> Array:
        """(N, 1), as a network would give it."""
        likeness = clip((self.network(inputs) - self.low) / (self.top - self.low), 0.0, 1.0)
        return FLOOR * (1 - (self.support(inputs)[:, None] * likeness if self.support else likeness))


def absorbing_reward(g: Array, experts_own: Array) -> Array:
    """From the reward of the step that terminates. One that is unlike the expert's is a crash."""
    return FLOOR + clip(g - FLOOR, 0.0, 1.0) * (experts_own - FLOOR)
