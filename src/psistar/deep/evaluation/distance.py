"""How far some episodes are from the expert's occupancy. No reward is involved.

    distance = energy distance between the live (state, action) pairs  +  ABSORBED_WEIGHT · (m_E − m_π)²

m is the share of the horizon that is left after a termination.
The energy distance is in units of the mean distance between two demonstrated pairs. What the expert's own
variety would add to so small a sample is subtracted from each term, so a perfect copy scores about 0.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from psistar.deep.core.geometry import distances
from psistar.deep.data.problem import Problem
from psistar.deep.envs.episodes import Episode, with_frames
from psistar.deep.envs.vector import Observations
from psistar.demos import Demos, End, leaves

MAX_POINTS = 800
ABSORBED_WEIGHT = 5.0

CLOSE = 0.02
POOR = 0.1
HOPELESS = 3 * POOR


class Sample(NamedTuple):
    """Evenly spaced steps of some episodes."""

    points: np.ndarray
    rows: np.ndarray
    within: float
    """The mean distance between two of its points, corrected for the finite sample."""
    variety: float
    """How much further apart points are when they come from different episodes."""


class Comparison(NamedTuple):
    estimate: float
    """Of the distance. Chance can take it below 0, and it still ranks policies there."""
    noise: float
    """How far chance may have moved the estimate."""
    fall_rate: float
    """The share of episodes that terminate, and not as the expert's do."""


class OccupancyDistance:
    """The demonstrations, ready to be compared with."""

    def __init__(self, demos: Demos, problem: Problem) -> None:
        self._problem, self._with_actions = problem, demos.actions is not None
        episodes = demos.episodes
        # Bare pairs come from at least as many episodes as they would fill, and are often still in order.
        stretches = np.array_split(np.arange(len(demos)), max(1, round(len(demos) / problem.limit)))
        rows = episodes.rows if episodes else np.array([len(stretch) for stretch in stretches])
        self._expert = self._sample(leaves(demos.observations), demos.actions, rows)
        self._unit = self._expert.within or 1.0
        self._episodes = len(rows)
        self._ends_known = episodes is not None and bool(episodes.whole.any())
        self._task_falls = bool(problem.endings and problem.endings.falls)
        self.horizon, self._absorbed = problem.limit, np.zeros(1)
        if episodes and self._ends_known:
            terminated, known = episodes.ends == End.TERMINATED, episodes.whole
            # Past twice the expert's length all is absorbed, and past its last time limit nothing is known.
            self.horizon = min(
                problem.limit, int(np.where(terminated, 2 * episodes.steps, episodes.steps).max())
            )
            self._absorbed = self._left(episodes.steps, terminated)[known]

    def compare(self, episodes: Sequence[Episode]) -> Comparison:
        lengths = np.array([len(episode.actions) for episode in episodes])
        terminated = np.array([episode.terminated for episode in episodes])
        observations = jax.tree.map(lambda *parts: np.concatenate(parts), *(e.observations for e in episodes))
        learner = self._sample(observations, np.concatenate([e.actions for e in episodes]), lengths)
        apart = distances(learner.points, self._expert.points)
        energy = 2 * apart.mean() - self._expert.within - learner.within
        sampling = 1 / len(episodes) + 1 / self._episodes
        # With too few demonstrations to show the expert's variety, only the learner's own is known.
        varied, share = (self._expert, sampling) if self._episodes > 2 else (learner, 1 / len(episodes))
        excess = varied.variety * share / self._unit
        live = energy / self._unit - excess

        if (
            not self._ends_known
            and live < HOPELESS
            and self._end_as_the_expert_would(episodes, learner, apart, lengths, terminated)
        ):
            return Comparison(float(live), excess, 0.0)
        gap = (self._left(lengths, terminated).mean() - self._absorbed.mean()) ** 2
        noise = self._absorbed.var(ddof=1) * sampling if len(self._absorbed) > 1 else 0.0
        # An expert who heads for no end may still fall now and then, and is allowed that share.
        usual = np.mean(self._absorbed > 0) if self._problem.steady else self._absorbed.any()
        falls = max(0.0, float(terminated.mean() - usual))
        return Comparison(float(live + ABSORBED_WEIGHT * max(0.0, gap - noise)), excess, falls)

    def _end_as_the_expert_would(
        self,
        episodes: Sequence[Episode],
        learner: Sample,
        apart: np.ndarray,
        lengths: np.ndarray,
        terminated: np.ndarray,
    ) -> bool:
        """Whether these ends are of the expert's kind, and not falls.

        If they are, the demonstrations hold their due share of steps like the learner's last ones, and those
        last steps are about as near to the demonstrations as all others.
        """
        episode = np.searchsorted(np.cumsum(lengths), learner.rows, side="right")
        steps_left = np.cumsum(lengths)[episode] - 1 - learner.rows
        closing = terminated[episode] & (steps_left < 0.1 * lengths[episode])
        if terminated.mean() < 0.75 or not closing.any():
            return False
        nearest = apart.min(axis=1)
        due_share = closing[apart.argmin(axis=0)].mean() >= 0.6 * closing.mean()
        alike = due_share and np.median(nearest[closing]) <= 1.5 * np.quantile(nearest, 0.9) + 1e-3
        if alike and self._task_falls:  # a late fall shows only in the very last step
            lasts = [self._points(e.observations, e.actions, most=2)[1][-1] for e in episodes if e.terminated]
            landed = distances(np.array(lasts), self._expert.points).min(axis=1)
            alike = np.median(landed) <= np.median(nearest)
        return bool(alike)

    def _left(self, lengths: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        return terminated * np.maximum(0, 1 - lengths / self.horizon)

    def _points(
        self, observations: Observations, actions: np.ndarray | None, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Evenly spaced rows from the first to the last, and their points."""
        rows, seen = with_frames(observations, most)
        points = self._problem.normalizer(seen)
        if self._with_actions and actions is not None:
            points = np.concatenate([points, self._problem.actions.encode(actions[rows])], axis=1)
        return rows, points

    def _sample(self, observations: Observations, actions: np.ndarray | None, lengths: np.ndarray) -> Sample:
        rows, points = self._points(observations, actions, MAX_POINTS)
        between = distances(points, points)
        starts = np.unique(np.searchsorted(rows, np.cumsum(lengths) - lengths))
        bias = _finite_sample_bias(between)
        starts = starts[starts < len(rows)]
        return Sample(points, rows, between.mean(dtype=float) + bias, _variety(between, starts, bias))


def _finite_sample_bias(between: np.ndarray) -> float:
    """What having so few points adds to an energy distance: a quarter of that between the even and odd ones.

    Evenly spaced steps of a trajectory add less than independent draws, which add (mean distance)/n.
    """
    if len(between) < 2:
        return 0.0
    even, odd, across = (between[i::2, j::2].mean(dtype=float) for i, j in ((0, 0), (1, 1), (0, 1)))
    return min((2 * across - even - odd) / 4, between.mean(dtype=float) / (len(between) - 1))


def _variety(between: np.ndarray, starts: np.ndarray, bias: float) -> float:
    """Half the energy distance between two episodes. A median, so that one stray episode is not excused."""
    sizes = np.diff(starts, append=len(between))
    means = np.add.reduceat(np.add.reduceat(between, starts, 0, float), starts, 1) / np.outer(sizes, sizes)
    own = np.diag(means) + bias * len(starts)
    pairs = (means - (own[:, None] + own) / 2)[np.triu_indices(len(starts), 1)]
    return max(0.0, float(np.quantile(pairs, 0.5, method="lower"))) if len(pairs) > 1 else 0.0
