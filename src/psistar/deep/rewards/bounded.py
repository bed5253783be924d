"""The function that a reusable reward is: a bounded log-ratio, which fades where nothing was seen.

    g(x) = FLOOR · (1 − familiar(x) · [h(x)]),    [h] = clip((h − low) / (top − low), 0, 1)

h is log(ρ_E / ρ_beginners). Where there is a goal, [h] gives way to w[h] + (1 − w)[V]; see `outlook.py`.
A sigmoid of h would be flat where beginners start. More than the expert's usual `top` is to be had only in
odd places. And since g ≤ 0, a new critic expects much of whatever is untried.
"""

from typing import Any

import numpy as np

from psistar.deep.core.arrays import Array, Module, clip, namespace
from psistar.deep.core.geometry import distances
from psistar.deep.data.buffer import Batch

FLOOR, ARRIVAL = -2.0, 0.5
"""A termination pays one of these for ever. With a wider gap, those sums would swamp a critic's targets."""
LOW, TOP = 0.02, 0.8
"""Quantiles of h, among beginners and in the demonstrations."""
LEAST_SPAN = 0.5
MAX_ANCHORS, MAX_ROWS, MAX_VALUES = 256, 4000, 2_000_000
NEAR = 0.3
"""The least radius. Else, in few dimensions, the support has holes between the paths that were seen."""


def inputs_of(batch: Batch, uses_actions: bool) -> Array:
    return namespace(batch.state).concat([batch.state, batch.action], axis=1) if uses_actions else batch.state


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


class Bounded(Module):
    """A network's output, from 0 where beginners do worst to 1 where the expert usually is."""

    network: Any
    low: Array
    top: Array

    @classmethod
    def of(cls, network: Any, shown: Array, visited: Array, quantile: float = TOP) -> Bounded:
        """From inputs of the expert's, and of beginners'."""
        xp = namespace(shown)
        top = xp.quantile(network(shown), quantile)
        low = xp.minimum(xp.quantile(network(visited), LOW), top - LEAST_SPAN)
        return cls(network, xp.asarray(low, xp.float32), xp.asarray(top, xp.float32))

    def __call__(self, inputs: Array) -> Array:
        return clip((self.network(inputs) - self.low) / (self.top - self.low), 0.0, 1.0)


class BoundedReward(Module):
    """It is the ratio alone while it is being learned, when all that is visited is about to be seen."""

    ratio: Bounded
    support: Support | None = None
    outlook: Bounded | None = None
    weight: Array = None
    """The ratio's, beside an outlook."""

    def __call__(self, inputs: Array) -> Array:
        """(N, 1), as a network would give it."""
        likeness = self.ratio(inputs)
        if self.outlook:
            likeness = self.weight * likeness + (1 - self.weight) * self.outlook(inputs)
        return FLOOR * (1 - (self.support(inputs)[:, None] * likeness if self.support else likeness))


def absorbing_reward(g: Array, experts_own: Array) -> Array:
    """From the reward of the step that terminates. One that is unlike the expert's is a crash."""
    return FLOOR + clip(g - FLOOR, 0.0, 1.0) * (experts_own - FLOOR)
