"""Checks of the policy as it trains, and the best one so far."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from psistar.deep.arrays import named_arrays, with_arrays
from psistar.deep.distance import Comparison
from psistar.deep.envs import new_seeds
from psistar.deep.policy import Policy
from psistar.deep.rollout import Episode, play
from psistar.deep.snapshot import Snapshot
from psistar.deep.tasks import Task

MATCHED = 0.004
"""A distance this small ends a run that has no budget."""
CLOSE = 0.02
POOR = 0.1

RUNGS = ((2, POOR), (4, CLOSE), (8, 0.0))
"""(episodes, distance): a check goes on to the next rung while it beats both that distance and the best."""
RUNG_HORIZON = 500
"""Tasks with shorter episodes get more of them on each rung."""


class Check(NamedTuple):
    distance: float
    """Lower is better. For an expert in training it is minus the return."""
    episodes: int
    episode_length: float
    task_return: float
    """For display. Nothing in imitation reads it."""
    ending_rate: float | None
    steps: int
    """Environment steps of the whole run, when this check ended."""


class Judge:
    def __init__(
        self, task: Task, compare: Callable[[Sequence[Episode]], Comparison], horizon: int, seed: int
    ) -> None:
        self._compare, self._horizon = compare, horizon
        self._rng = np.random.default_rng([seed, 1])
        self._multiple = max(1, min(8, RUNG_HORIZON // horizon))
        self._envs = task.envs(4, horizon)
        self._together = self._envs.count if task.vector else 1
        self.best: Check | None = None
        self.best_policy: Policy | None = None

    @property
    def steps(self) -> int:
        return self._envs.steps

    @property
    def most_steps(self) -> int:
        """What a check can cost."""
        waves = math.ceil(RUNGS[-1][0] * self._multiple / self._together)
        return waves * self._together * self._horizon

    def check(self, policy: Policy, allowance: float, other_steps: int) -> Check | None:
        """Play the policy for at most `allowance` steps, and keep it if it is the best. None if no episode fits."""
        episodes: list[Episode] = []
        limit, to_beat = self.steps + allowance, self.best.distance if self.best else math.inf
        for count, threshold in RUNGS:
            wanted = math.ceil(count * self._multiple / self._together) * self._together
            while (more := self._affordable(wanted - len(episodes), limit - self.steps)) > 0:
                episodes += play(policy.act, self._envs, new_seeds(self._rng, more), self._horizon)
            if not episodes:
                return None
            distance, ending_rate = self._compare(episodes)
            trusted = len(episodes) >= min(wanted, self.best.episodes if self.best else 0)
            if not trusted or distance >= min(threshold, to_beat):
                break
        length = float(np.mean([len(episode.actions) for episode in episodes]))
        task_return = float(np.mean([episode.rewards.sum() for episode in episodes]))
        check = Check(distance, len(episodes), length, task_return, ending_rate, other_steps + self.steps)
        if trusted and distance < to_beat:
            self.best, self.best_policy = check, policy
        return check

    def _affordable(self, episodes: int, steps: float) -> int:
        return int(min(episodes, self._together * (min(steps, 1e12) // (self._together * self._horizon))))

    def snapshot(self) -> Snapshot:
        facts = {"rng": self._rng.bit_generator.state, "steps": self.steps, "best": self.best}
        return Snapshot(facts, named_arrays(self.best_policy))

    def restore(self, snapshot: Snapshot, like: Policy) -> None:
        self._rng.bit_generator.state, self._envs.steps = snapshot.facts["rng"], snapshot.facts["steps"]
        if snapshot.facts["best"]:
            self.best, self.best_policy = Check(*snapshot.facts["best"]), with_arrays(like, snapshot.arrays)
