"""A planner's inputs: the columns that matter, relations between them, angles, moves and the goal."""

from typing import NamedTuple

import numpy as np

from psistar.deep.core.arrays import Array, Module, clip, namespace
from psistar.deep.policies.normalizer import CLIP

NEAR = 0.25
"""Standard deviations within which a relation's second, magnified input is sensitive."""
AIMING = (0.5, 2.0)
"""Tolerances within which the two inputs for each term of the goal are sensitive."""
ROTATED_RELATIONS, ROTATING_ANGLES = 8, 4


class Columns(NamedTuple):
    """gain · state[index] + offset."""

    index: Array
    gain: Array
    offset: Array

    def __call__(self, states: Array) -> Array:
        return namespace(states).take(states, self.index, axis=1) * self.gain + self.offset

    @property
    def size(self) -> int:
        return self.index.shape[0]

    @classmethod
    def of(cls, index: Array = (), gain: Array = 1, offset: Array = 0) -> Columns:
        index = np.array(index, np.int64)
        return cls(index, *(np.full(len(index), each, np.float32) for each in (gain, offset)))


class Features(Module):
    """A relation is `plus` − `minus`, in units of its standard deviation. An angle is in radians."""

    columns: Columns
    """Their gain is that of a move."""
    plus: Columns
    minus: Columns
    centre: Array
    """Each relation's median."""
    angles: Columns
    goal: tuple[Columns, Columns]
    """Their difference is each term's deviation from the goal's centre, in tolerances."""

    def deviations(self, states: Array) -> Array:
        return self.goal[0](states) - self.goal[1](states)

    def __call__(self, states: Array, earlier: list[Array], later: Array = None) -> Array:
        """From states (N, columns), and those of the steps before them, the latest first.

        The aim is the goal's centre or, in hindsight, the `later` states that the expert came to.
        """
        xp = namespace(states)
        parts = [xp.take(states, self.columns.index, axis=1)]
        if self.plus.size:
            relations = self.plus(states) - self.minus(states)
            parts += [relations - self.centre, xp.tanh((relations - self.centre) / NEAR)]
        if self.angles.size:
            turns = [turn(self.angles(states)) for turn in (xp.sin, xp.cos)]
            parts += turns
            # From these products, one linear layer can turn a relation into an object's own frame.
            for angle in range(min(self.angles.size, ROTATING_ANGLES) if self.plus.size else 0):
                rotated = relations[:, : min(self.plus.size, ROTATED_RELATIONS)]
                parts += [rotated * turn[:, angle : angle + 1] for turn in turns]
        if self.goal[0].size:
            off = self.deviations(states)
            aim = xp.zeros_like(off) if later is None else self.deviations(later)
            parts += [xp.tanh(aim), *(xp.tanh((off - aim) / near) for near in AIMING)]
        parts += [self.columns(now - then) for now, then in zip([states, *earlier], earlier, strict=False)]
        return clip(xp.concat(parts, axis=1), -CLIP, CLIP)
