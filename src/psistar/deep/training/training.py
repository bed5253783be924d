"""A whole run, as a generator: the warm start, then rounds of the loop with checks between them."""

import logging
import math
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from psistar.deep.core.snapshot import Snapshot
from psistar.deep.core.usercode import Code, resolve
from psistar.deep.data.problem import Problem
from psistar.deep.evaluation.selection import Evaluation, PolicySelector
from psistar.deep.evaluation.stopping import Budget, Clock, Plateau, Reason
from psistar.deep.policies.policy import Policy
from psistar.deep.rewards.task_reward import NoReward
from psistar.deep.supervised.bc import BC
from psistar.deep.supervised.dagger import DAgger, Labeller
from psistar.deep.training.machine import Machine
from psistar.deep.training.online import Loop
from psistar.deep.training.spec import Recipe

Row = dict[str, Any]
"""One line of metrics."""

NO_LIMIT = 10**15
FEWEST_STEPS_TO_SPREAD = 100
CHECK_GROWTH = 0.1
"""Checks are at least this share of the steps so far apart."""


class Progress(NamedTuple):
    steps: int
    row: Row | None
    """The metrics, if this round ended in a check."""


class Training:
    """Iterate over it to train. `policy` is the best so far, and `stopped` says at the end why it ended."""

    def __init__(
        self,
        problem: Problem,
        recipe: Recipe,
        budget: Budget,
        machine: Machine,
        started: float | None = None,
        oracle: Code = None,
    ) -> None:
        """`started` is when the clock began. `oracle` stands in for the expert that DAgger names."""
        recipe = recipe.for_actions(math.prod(problem.actions.field.shape))
        self.problem, self.recipe, self.budget = problem, recipe, budget
        self.clock = Clock(budget.seconds, started)
        self.rows: list[Row] = []
        self.stopped: Reason | None = None
        self.labeller: Labeller | None = None
        self.loop: Loop | None = None
        self._device, method = machine.jax_device(), recipe.method
        if problem.task and (budget.steps or NO_LIMIT) >= FEWEST_STEPS_TO_SPREAD:
            problem.task.spread(problem.actions.middle, machine.workers)
        if isinstance(method, BC):
            self._rng = np.random.default_rng(recipe.seed)
            self._clone = problem.new_policy(self._rng, method.architecture)
        elif isinstance(method, DAgger):
            self.problem = problem = problem.with_whole_action_range()
            self.labeller = Labeller(resolve(oracle or method.expert), problem)
            self.loop = Loop(
                problem, NoReward(), method, recipe.cloning, recipe.seed, self._device, self.labeller
            )
        else:
            assert recipe.learner is not None
            self.loop = Loop(problem, method, recipe.learner, recipe.cloning, recipe.seed, self._device)
        self.judge = PolicySelector(problem, recipe.seed) if problem.task else None
        self._plateau = Plateau(self.loop.schedule) if self.loop else None
        self.first_policy = self._latest
        """The policy before any round: the clone, where cloning is on."""
        self._recent: list[dict[str, float]] = []
        self._checked_at = 0
        self._seconds_per_check_step = self._seconds_per_round = 0.0

    @property
    def steps(self) -> int:
        return sum(part.steps for part in (self.problem, self.problem.task, self.loop, self.judge) if part)

    @property
    def best(self) -> Evaluation | None:
        return self.judge.best if self.judge else None

    @property
    def policy(self) -> Policy:
        return (self.judge and self.judge.best_policy) or self._latest

    @property
    def _latest(self) -> Policy:
        return self.loop.averaged if self.loop else self._clone

    @property
    def most_steps(self) -> int:
        if self.loop and self.budget.open_ended:
            return self.loop.schedule.ceiling
        return self.budget.steps or NO_LIMIT

    def __iter__(self) -> Iterator[Progress]:
        loop = self.loop
        if not (self.rows or self._recent):
            self._recent.append(self._warm_start())
            self.first_policy = self._latest
            yield Progress(self.steps, None)
        if not self.rows:
            yield self._check(self._allowance if loop else self.most_steps)
        if loop is None:
            self.stopped = "cloned"
            return
        rounds = iter(loop)
        while not (reason := self._reason_to_stop(loop)):
            began = time.monotonic()
            self._recent.append(next(rounds))
            self._seconds_per_round += 0.5 * (time.monotonic() - began - self._seconds_per_round)
            interval = max(loop.schedule.evaluation_interval, CHECK_GROWTH * loop.steps, self._allowance / 4)
            due = loop.steps - self._checked_at >= interval
            fits = self.steps + self._allowance + self._reserve <= self.most_steps
            yield self._check(self._allowance) if due and fits else Progress(self.steps, None)
        if not loop.steps and reason in ("steps", "seconds"):
            message = "The budget leaves no room for a round of %s steps, so no round was played."
            logging.getLogger("psistar").warning(message, f"{loop.round_steps:,}")
        if self._recent:
            yield self._check(self.most_steps - self.steps)
        self.stopped = reason

    def _warm_start(self) -> dict[str, float]:
        if self.loop:
            return self.loop.warm_start(self.clock.out_of_time)
        method = self.recipe.method
        assert isinstance(method, BC)
        lessons = method.lessons(
            self.problem.expert(), self.problem.actions.field, self.recipe.seed, self._device
        )
        actor, metrics = method.fit(self._clone.actor, lessons, self._rng, self.clock.out_of_time)
        self._clone = self._clone.with_actor(actor)
        return metrics

    @property
    def _allowance(self) -> int:
        """The most steps that a check along the way gets."""
        assert self.judge is not None
        return self.judge.horizon * min(self.judge.most_episodes, self.judge.affordable(self.most_steps // 4))

    @property
    def _reserve(self) -> int:
        """Steps kept back for the last check, which may take half of a very small budget."""
        assert self.judge is not None
        fewest = self.judge.wave * self.judge.horizon
        return self._allowance // 2 // fewest * fewest or (fewest if fewest <= self.most_steps // 2 else 0)

    def _reason_to_stop(self, loop: Loop) -> Reason | None:
        assert self.judge is not None
        assert self._plateau is not None
        stop_early = self.budget.open_ended if self.budget.stop_early is None else self.budget.stop_early
        if stop_early and self.problem.demos and not self._recent:
            confirmed = bool(self.best and self.best.episodes >= self.judge.most_episodes)
            reason = self._plateau.reason(self.best, confirmed, self.steps)
            if reason and loop.steps >= getattr(self.recipe.method, "least_steps", 0):
                return reason
        if self.steps + loop.most_round_steps + self._reserve > self.most_steps:
            return "ceiling" if self.budget.open_ended else "steps"
        if loop.steps + loop.round_steps > (getattr(self.recipe.method, "queries", None) or math.inf):
            return "queries"
        last_check = min(self._seconds_per_check_step * self._reserve, self.clock.elapsed / 4)
        return "seconds" if self.clock.left <= self._seconds_per_round + last_check else None

    def _check(self, allowance: int) -> Progress:
        check, loop = None, self.loop
        if self.judge:
            began, before = time.monotonic(), self.judge.steps
            check = self.judge.check(self._latest, allowance, self.steps - before, self.clock.out_of_time)
            if check:
                self._seconds_per_check_step = (time.monotonic() - began) / (self.judge.steps - before)
        if loop:
            self._checked_at = loop.steps
            self._share_findings(loop)
            if self.problem.task and self.problem.task.shared:
                loop.start_new_episodes()
        self.rows.append(self._row(check))
        self._recent = []
        return Progress(self.steps, self.rows[-1])

    def _share_findings(self, loop: Loop) -> None:
        """Where the demonstrations do not say how episodes end, the best policy's ends stand in."""
        if self.judge and self.best and not self.judge.ends_known:
            loop.assume_ending_rate(self.best.ending_rate or 0.0)

    def _row(self, check: Evaluation | None) -> Row:
        row: Row = {"steps": self.steps, "seconds": round(self.clock.elapsed, 3)}
        if self.labeller:
            row["queries"] = self.labeller.queries
        if check and self.problem.demos:
            row |= {"distance": check.distance, "best_distance": self.best and self.best.distance}
        if check:
            row |= {"episodes": check.episodes, "episode_length": check.episode_length}
            row["task_return"] = check.task_return if math.isfinite(check.task_return) else None
        names = sorted({name for metrics in self._recent for name in metrics})
        return row | {name: float(np.mean([m[name] for m in self._recent if name in m])) for name in names}

    def snapshot(self) -> Snapshot:
        parts = {
            name: part.snapshot() for name in ("loop", "judge", "labeller") if (part := getattr(self, name))
        }
        facts = {"rows": self.rows, "recent": self._recent, "checked_at": self._checked_at}
        facts |= {"seconds": self.clock.elapsed, "mark": self._plateau and self._plateau.mark}
        return Snapshot.nest(facts, **parts)

    def restore(self, snapshot: Snapshot) -> None:
        assert self.loop is not None
        assert self.judge is not None
        assert self._plateau is not None
        facts = snapshot.facts
        self.rows, self._recent, self._checked_at = facts["rows"], facts["recent"], facts["checked_at"]
        self._plateau.mark = facts["mark"]
        self.clock.started -= facts["seconds"]
        self.loop.restore(snapshot.inner("loop"))
        self.judge.restore(snapshot.inner("judge"), self.loop.policy)
        if self.labeller:
            self.labeller.restore(snapshot.inner("labeller"))
        self._share_findings(self.loop)
