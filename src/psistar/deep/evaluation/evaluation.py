"""What some episodes of a policy show: goal, falls and likeness, and the verdict that joins them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from psistar.deep.data.problem import Problem
from psistar.deep.envs.episodes import Episode, success_rate
from psistar.deep.evaluation.distance import CLOSE, HOPELESS, POOR, OccupancyDistance
from psistar.demos.arrays import count
from psistar.demos.columns import spread_rows
from psistar.demos.goal import EDGE, Goal
from psistar.demos.goal_inference import ENOUGH_EPISODES

Match = Literal["close", "rough", "poor"]

CLOSE_SHARE, POOR_SHARE = 0.8, 0.5
"""Of the demonstrations' own goal rate."""
Z = 1.645
"""Intervals hold 90%."""
PATIENCE = 4
"""A policy has this many times the longest demonstration to reach the goal, within the step limit."""


class Evaluation(NamedTuple):
    """Rates are shares of the episodes, and None where there is nothing to count."""

    episodes: int
    episode_length: float
    task_return: float
    """For display, as is `success_rate`, unless the user selects by it."""
    success_rate: float | None = None
    estimate: float | None = None
    """Of the occupancy distance. Chance can take it below 0, and it still ranks policies there."""
    noise: float = 0.0
    """How far chance may have moved the estimate."""
    goal_rate: float | None = None
    fall_rate: float | None = None
    """Terminations that are not of the expert's kind."""
    steps: int = 0
    """Environment steps of the whole run when this evaluation ended."""
    closeness: float | None = None
    """To the goal's centre, at each episode's best: 1 there, and 1/e at the goal's edge."""

    @property
    def distance(self) -> float | None:
        return None if self.estimate is None else max(0.0, self.estimate)


def interval(rate: float, episodes: int) -> tuple[float, float]:
    """Wilson's score interval for a share."""
    k = Z**2 / episodes
    centre, radius = rate + k / 2, math.sqrt(k * rate * (1 - rate) + k**2 / 4)
    return max(0.0, (centre - radius) / (1 + k)), min(1.0, (centre + radius) / (1 + k))


class Evaluator:
    """The demonstrations, ready to judge episodes by. Without any, it only counts."""

    def __init__(self, problem: Problem) -> None:
        self.goal, demos = problem.goal, problem.demos
        self.distance = OccupancyDistance(demos, problem) if demos else None
        self.horizon = self.distance.horizon if self.distance else problem.limit
        """The most steps of an episode that count."""
        self.doubts_goal, self._absorbing_discount = False, problem.absorbing_discount
        if self.goal and demos and (episodes := demos.episodes):
            self.horizon = min(problem.limit, PATIENCE * int(episodes.steps.max()))
            self.doubts_goal = len(episodes) < ENOUGH_EPISODES
            self._terminates = problem.terminates
            self._seen_to_terminate = bool(problem.endings and problem.endings.terminates_there)
            sample = demos.each_episode(spread_rows(len(episodes), 64))
            shown = replace(self.goal, events=()) if demos.actions is None else self.goal
            shares = [at / count(seen) for seen, taken in sample if (at := shown.arrival(seen, taken))]
            self._stay = int((1 - np.median(shares or [0])) * np.median(episodes.steps))
            """Steps for which a recording goes on once the goal is reached."""

    def __call__(self, episodes: Sequence[Episode]) -> Evaluation:
        length = float(np.mean([len(episode.actions) for episode in episodes]))
        earned = float(np.mean([self._return(episode) for episode in episodes]))
        found = Evaluation(len(episodes), length, earned, success_rate(episodes))
        if self.distance is None:
            return found
        if self.goal:
            closeness = [self.goal.closest(episode.states, episode.actions) for episode in episodes]
            reached, episodes = self._as_recorded(self.goal, episodes)
            found = found._replace(goal_rate=float(np.mean(reached)), closeness=float(np.mean(closeness)))
        estimate, noise, falls = self.distance.compare([each.cut(self.distance.horizon) for each in episodes])
        return found._replace(estimate=estimate, noise=noise, fall_rate=falls)

    def _return(self, episode: Episode) -> float:
        """An absorbing state lasts to the horizon. Else an early fall would cost less than a long episode."""
        if self._absorbing_discount is None or not episode.terminated:
            return episode.rewards.sum()
        each_step = (1 - self._absorbing_discount) * episode.rewards[-1]
        return episode.rewards[:-1].sum() + each_step * (self.horizon - len(episode.rewards) + 1)

    def _as_recorded(self, goal: Goal, episodes: Sequence[Episode]) -> tuple[list[bool], Sequence[Episode]]:
        """Which reach the goal; and each as it would be recorded by someone who stops when the expert did."""
        arrivals = [goal.arrival(episode.states, episode.actions) for episode in episodes]
        pairs = list(zip(episodes, arrivals, strict=True))
        if self._terminates and (self._seen_to_terminate or any(each.terminated for each in episodes)):
            return [at is not None and each.terminated for each, at in pairs], episodes
        stays = [None if at is None else self._staying(goal, each, at) for each, at in pairs]
        recorded = [stay or each for stay, each in zip(stays, episodes, strict=True)]
        return [stay is not None for stay in stays], recorded

    def _staying(self, goal: Goal, episode: Episode, arrival: int) -> Episode | None:
        """Up to where the expert's recording would end. None if it has fallen out of the goal by then."""
        kept = episode.cut(max(1, arrival + self._stay))
        fell = kept.terminated and goal.closeness(kept.next_observations)[-1] < EDGE
        return None if fell else kept._replace(terminated=self._terminates)

    def match(self, found: Evaluation) -> Match | None:
        if found.distance is None:
            return None
        if self.goal is None or found.goal_rate is None:
            close = found.distance < CLOSE and 1 - (found.fall_rate or 0) >= CLOSE_SHARE
            return "close" if close else "rough" if found.distance < POOR else "poor"
        low, high = (bound / self.goal.demonstrated for bound in interval(found.goal_rate, found.episodes))
        if found.goal_rate < POOR_SHARE * self.goal.demonstrated and high < CLOSE_SHARE:
            return "poor"
        alike = found.distance - found.noise < POOR
        if self.doubts_goal:  # then likeness must be shown, and not only excused
            alike = found.distance < CLOSE and found.noise < POOR
        return "close" if low >= CLOSE_SHARE and alike else "rough"

    def learned(self, found: Evaluation) -> bool:
        """Whether a beginner does the task. It saw no action of the expert's, so its style may be its own."""
        if self.goal and found.goal_rate is not None:
            reaches = found.goal_rate >= CLOSE_SHARE * self.goal.demonstrated
            return reaches and (found.distance or 0) < HOPELESS
        return self.match(found) != "poor" and 1 - (found.fall_rate or 0) >= CLOSE_SHARE
