"""Model selection: evaluations of the policy as it trains, and the best one so far."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from psistar.deep.core.snapshot import Snapshot, named_arrays, with_arrays
from psistar.deep.data.problem import Problem
from psistar.deep.envs.episodes import Episode, play
from psistar.deep.envs.vector import Observations, new_seeds
from psistar.deep.evaluation.distance import MATCHED, POOR, Comparison, OccupancyDistance
from psistar.deep.policies.policy import Policy

STAGES = ((2, 3 * POOR), (4, 3 * POOR), (8, MATCHED), (16, -math.inf))
"""(episodes, distance): an evaluation goes on to the next stage while it beats that distance and the best.
The last stage confirms a match, so a run without demonstrations has none.
"""
STAGE_HORIZON = 1000
"""Tasks with shorter episodes get more of them at each stage."""


class Evaluation(NamedTuple):
    estimate: float
    """Of the distance; lower is better. For an expert in training it is minus the return."""
    episodes: int
    episode_length: float
    task_return: float
    """For display. Nothing in imitation reads it."""
    ending_rate: float | None
    steps: int
    """Environment steps of the whole run when this evaluation ended."""
    noise: float = 0.0
    """How far chance may have moved the estimate."""

    @property
    def distance(self) -> float:
        return Comparison(self.estimate).distance


class OutOfTime(Exception):
    pass


def by_return(episodes: Sequence[Episode]) -> Comparison:
    return Comparison(-mean_return(episodes))


def mean_return(episodes: Sequence[Episode]) -> float:
    return float(np.mean([episode.rewards.sum() for episode in episodes]))


class PolicySelector:
    """It ranks policies by their distance from the demonstrations or, with none, by their return."""

    def __init__(self, problem: Problem, seed: int) -> None:
        distance = OccupancyDistance(problem.demos, problem) if problem.demos else None
        self._compare = distance.compare if distance else by_return
        self.horizon = distance.horizon if distance else problem.limit
        self.ends_known = distance.ends_known if distance else True
        self._rng, self._playable = np.random.default_rng([seed, 1]), problem.task.playable
        self._envs = problem.task.envs(4, self.horizon)
        # Every member of a vector env steps, so its episodes come in whole waves.
        self.wave = self._envs.count if problem.task.vector else 1
        multiple = max(1, min(8, STAGE_HORIZON // self.horizon))
        self._stages = [
            (math.ceil(count * multiple / self.wave) * self.wave, threshold if distance else math.inf)
            for count, threshold in (STAGES if distance else STAGES[:-1])
        ]
        self.best: Evaluation | None = None
        self.best_policy: Policy | None = None
        self.best_episodes: list[Episode] = []

    @property
    def steps(self) -> int:
        return self._envs.steps

    @property
    def max_episodes(self) -> int:
        return self._stages[-1][0]

    def evaluate(
        self,
        policy: Policy,
        allowance: int,
        other_steps: int,
        out_of_time: Callable[[], bool] = lambda: False,
    ) -> Evaluation | None:
        """Play the policy within `allowance` steps, and keep it if it is best. None if no episode fits."""

        def act(observations: Observations) -> np.ndarray:
            if out_of_time():
                raise OutOfTime
            return policy.act(observations)

        episodes: list[Episode] = []
        limit, to_beat = self.steps + allowance, self.best.estimate if self.best else math.inf
        for wanted, threshold in self._stages:
            with contextlib.suppress(OutOfTime):
                while (more := min(wanted - len(episodes), self.affordable(limit - self.steps))) > 0:
                    episodes += play(act, self._envs, new_seeds(self._rng, more), self.horizon)
            if not episodes:
                return None
            estimate, ending_rate, noise = self._compare(episodes)
            # An evaluation that was cut short displaces no policy that was seen for longer.
            trusted = len(episodes) >= min(wanted, self.best.episodes if self.best else 0)
            if len(episodes) < wanted or estimate >= min(threshold, to_beat):
                break
        length = float(np.mean([len(episode.actions) for episode in episodes]))
        steps = other_steps + self.steps
        found = Evaluation(estimate, len(episodes), length, mean_return(episodes), ending_rate, steps, noise)
        if trusted and estimate < to_beat:
            self.best, self.best_policy, self.best_episodes = found, policy, episodes
        return found

    def affordable(self, steps: int) -> int:
        """How many episodes surely fit in so many steps."""
        return self._playable * self.wave * (steps // (self.wave * self.horizon))

    def snapshot(self) -> Snapshot:
        facts = {"rng": self._rng.bit_generator.state, "steps": self.steps, "best": self.best}
        return Snapshot(facts, named_arrays(self.best_policy))

    def restore(self, snapshot: Snapshot, like: Policy) -> None:
        self._rng.bit_generator.state, self._envs.steps = snapshot.facts["rng"], snapshot.facts["steps"]
        if snapshot.facts["best"]:
            self.best = Evaluation(*snapshot.facts["best"])
            self.best_policy = with_arrays(like, snapshot.arrays)
