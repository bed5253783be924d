"""A whole run, as a generator: cloning, then rounds with evaluations between them."""

import functools
import logging
import math
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from psistar.deep.core.compilation import keep_compiled
from psistar.deep.core.machine import Machine
from psistar.deep.core.snapshot import Snapshot
from psistar.deep.data.problem import Problem
from psistar.deep.evaluation.evaluation import Evaluation
from psistar.deep.evaluation.selection import PolicySelector
from psistar.deep.evaluation.stopping import Clock, Mark, Reason
from psistar.deep.policies.policy import Policy
from psistar.deep.rewards.saved import LearnedReward
from psistar.deep.training.beginners import POLICY_SHARE, Beginners
from psistar.deep.training.method import NO_LIMIT, Setup
from psistar.deep.training.spec import RunSpec
from psistar.demos import Demos

Row = dict[str, Any]
"""One line of metrics."""

MIN_STEPS_FOR_WORKERS = 100
CANDIDATE_SHARE, RACE_SHARE = 1 / 8, 1 / 2
"""Of a budget."""
INTERVAL_GROWTH = 0.1
"""Evaluations are at least this share of the steps so far apart."""
SCARCE = 0.1
"""Steps are scarce if one full evaluation takes more than this share of the budget."""


class Progress(NamedTuple):
    steps: int
    row: Row | None
    """The metrics, if this iteration ended in an evaluation."""


class Training:
    """Iterate over it to train. `policy` is the best so far, and `stopped` says at the end why it ended."""

    def __init__(
        self,
        spec: RunSpec,
        problem: Problem,
        machine: Machine,
        started: float,
        load_policy: Callable[[str], Policy],
        labels: Demos | None = None,
        one_verdict: bool = False,
    ) -> None:
        """`started` is when the clock began. `load_policy` and `labels` are those of `Setup`.

        A beginner has `one_verdict`, since that is a check of its reward.
        """
        self._one_verdict = one_verdict or spec.seconds is not None  # time may run out before a second
        self.spec = spec = spec.resolved(spec.context(problem))
        self._share = POLICY_SHARE if Beginners.fit_in(spec) else 1
        """The policy's, of the budget."""
        self.clock = Clock(spec.seconds and self._share * spec.seconds, started)
        keep_compiled()
        self.problem, device = problem, machine.jax_device()
        problem.task.device = device
        start = functools.partial(
            Training, machine=machine, started=started, load_policy=load_policy, one_verdict=True
        )
        self._new_beginners = functools.partial(Beginners, spec, problem, Clock(spec.seconds, started), start)
        self.beginners = self._new_beginners() if self._share < 1 else None
        self._policy_stopped: Reason | None = None
        if (spec.steps or NO_LIMIT) >= MIN_STEPS_FOR_WORKERS:
            harmless = problem.actions.decode(np.zeros((1, problem.actions.spec.width), np.float32))[0]
            problem.task.start_workers(harmless, machine.workers)
        setup = Setup(problem, spec.cloning or None, spec.seed, device, load_policy, labels, spec.bonus)
        self.algorithm = spec.whole_method().start(setup)
        self.selector = PolicySelector(problem, spec.selection, spec.stopping.matched, spec.seed)
        self.rows: list[Row] = []
        self.recent: list[dict[str, float]] = []
        """The metrics of each round since the last row, or of the last epoch of cloning."""
        self.stopped: Reason | None = None
        self.first_policy = self.algorithm.policy
        """The one before any round: the clone, where cloning is on."""
        self._warm = self.algorithm.cloning
        self.clone: Evaluation | None = None
        """That of the warm start."""
        self.verdict: Evaluation | None = None
        """That of `policy` on new episodes, once the run has stopped."""
        self._mark = Mark()
        self._evaluated_at = 0
        self._seconds_per_evaluation_step = self._seconds_per_round = 0.0

    @property
    def steps(self) -> int:
        return self._policy_steps + (self.beginners.steps if self.beginners else 0)

    @property
    def reward(self) -> LearnedReward | None:
        return (self.beginners and self.beginners.reward) or self.algorithm.learned_reward()

    @property
    def _beginners_budget(self) -> int:
        return (self.spec.steps or NO_LIMIT) - self._policy_steps

    @property
    def _policy_steps(self) -> int:
        return self.problem.steps + self.problem.task.steps + self.algorithm.steps + self.selector.steps

    @property
    def best(self) -> Evaluation | None:
        return self.selector.best

    @property
    def policy(self) -> Policy:
        return self.selector.best_policy or self.algorithm.policy

    def __iter__(self) -> Iterator[Progress]:
        if self.stopped:
            return
        last = Progress(self.steps, None)
        if not self._policy_stopped:
            yield from self._clone()
            if self.algorithm.cloning and not self.beginners:
                self.stopped = "seconds"
                return
            reason = "seconds" if self.algorithm.cloning else (yield from self._play())
            last = self._judge()
            while self._stopped_too_soon(reason):
                self.verdict = None
                yield last
                reason = yield from self._play()
                last = self._judge()
            self._policy_stopped = reason
        if self.beginners:
            yield last
            yield from (Progress(self.steps, None) for _ in self.beginners.play(self._beginners_budget))
            last = Progress(self.steps, None)
        self.stopped = self._policy_stopped
        yield last

    def _clone(self) -> Iterator[Progress]:
        """Up to the first evaluation, unless time runs out."""
        algorithm = self.algorithm
        if not (algorithm.cloning or self.rows or self.recent):
            self.recent = [{}]
            yield Progress(self.steps, None)
        while algorithm.cloning:
            if entrant := algorithm.entrant:
                yield self._race(entrant)
            else:
                self.recent, self.first_policy = [algorithm.iterate()], algorithm.policy
                yield Progress(self.steps, None)
            if algorithm.cloning and self.clock.out_of_time():
                return
        if not (self.rows or algorithm.finished):  # if nothing follows, there is nothing to select
            progress = self._evaluate(self._allowance)
            self.clone = self.best if self._warm else None
            yield progress

    def _race(self, entrant: Policy) -> Progress:
        """A match ends the race, as does a close clone that never misses the goal: no other could do more."""
        selector, name = self.selector, str(entrant.recipe or "plain")
        progress = self._evaluate(min(self._allowance, int(CANDIDATE_SHARE * self._max_steps)), entrant)
        if progress.row:
            progress.row["candidate"] = name
        best, elapsed = selector.standing(), self.clock.elapsed
        spent = max(elapsed / (elapsed + max(self.clock.left, 0)), self.steps / self._max_steps) > RACE_SHARE
        matched = best is not None and self.spec.stopping.is_match(best)
        flawless = self.best and self.best.goal_rate == 1 and selector.evaluator.match(self.best) == "close"
        last = best is None or matched or bool(flawless) or spent
        # A small correction cannot mend a hopeless candidate, so practice is then left to the plain clone.
        hopeless = self.best and self.spec.selection.hopeless(self.best)
        self.algorithm.judged(selector.best_policy is entrant and not hopeless, last)
        self.clone, self.first_policy = self.best, self.algorithm.policy
        return progress

    def _play(self) -> Generator[Progress, None, Reason]:
        algorithm, schedule = self.algorithm, self.algorithm.schedule
        while not (reason := algorithm.finished or self._reason_to_stop()):
            began = time.monotonic()
            self.recent.append(algorithm.iterate())
            self._seconds_per_round += 0.5 * (time.monotonic() - began - self._seconds_per_round)
            interval = max(
                schedule.evaluation_interval, INTERVAL_GROWTH * algorithm.steps, self._allowance / 4
            )
            due = algorithm.steps - self._evaluated_at >= interval
            yield self._evaluate(self._allowance) if due and self._spare >= 0 else Progress(self.steps, None)
        if not algorithm.steps and reason in ("steps", "seconds"):
            message = "The budget leaves no room for a round of %s steps, so no round was played."
            logging.getLogger("psistar").warning(message, f"{schedule.round_steps:,}")
        if self.recent and self.best:
            yield self._evaluate(self._max_steps - self.steps - self._verdict_steps)
        return reason

    def _stopped_too_soon(self, reason: Reason) -> bool:
        """A run that stopped by itself goes on if the verdict finds what its own episodes had missed."""
        room = not self._one_verdict and self._spare >= 0
        converged = reason in ("matched", "plateau")
        if not (room and converged and self.verdict and self.selector.overruled(self.verdict)):
            return False
        self._mark = Mark(self.spec.selection.gap(self.verdict), self.steps)
        return True

    @property
    def _max_steps(self) -> int:
        if self.spec.open_ended:
            return self.algorithm.schedule.ceiling
        return int(self._share * (self.spec.steps or NO_LIMIT))

    @property
    def _allowance(self) -> int:
        """The most steps that an evaluation along the way gets."""
        return self._steps_for(self.selector.max_episodes, self._max_steps // 4)

    @property
    def _verdict_steps(self) -> int:
        """Those kept back for it, which may be half of a tiny budget. It also gets any that are left over."""
        selector = self.selector
        share = self._steps_for(selector.verdict_episodes, self._max_steps // 8)
        return share or self._steps_for(selector.wave, self._max_steps // 2)

    @property
    def _reserve(self) -> int:
        """Steps kept back for the last evaluation and the verdict."""
        last = self._steps_for(self.selector.max_episodes, self._allowance // 2)
        return (last or self._steps_for(self.selector.wave, self._allowance)) + self._verdict_steps

    @property
    def _spare(self) -> int:
        """Steps that would be left for learning after one more evaluation."""
        return self._max_steps - self.steps - self._allowance - self._reserve

    def _steps_for(self, episodes: int, most: int) -> int:
        return self.selector.horizon * min(episodes, self.selector.affordable(most))

    def _reason_to_stop(self) -> Reason | None:
        if self.spec.stop_early and self.problem.demos and not self.recent:
            algorithm, stopping, before = self.algorithm, self.spec.stopping, self.selector.steps
            interval = algorithm.schedule.evaluation_interval
            left = self._max_steps - self.steps - self._reserve
            practised = algorithm.steps >= stopping.min_patience * interval
            reason, self._mark = self.selector.converged(
                stopping, self._mark, self.steps, interval, left, self.clock.out_of_time, practised
            )
            if self.selector.steps > before:
                self._hand_task_back()
            if reason and algorithm.steps >= algorithm.least_steps:
                return reason
        # A vector env may have to step past a round's end while some of its members reset.
        round_steps = self.algorithm.schedule.round_steps * (2 if self.problem.task.vector else 1)
        if self.steps + round_steps + self._reserve > self._max_steps:
            return "ceiling" if self.spec.open_ended else "steps"
        last_evaluation = min(self._seconds_per_evaluation_step * self._reserve, self.clock.elapsed / 4)
        return "seconds" if self.clock.left <= self._seconds_per_round + last_evaluation else None

    def _evaluate(self, allowance: int, policy: Policy | None = None) -> Progress:
        selector, began, before = self.selector, time.monotonic(), self.selector.steps
        others = self.steps - before
        # Practice may spoil what the goal cannot see, so a tie goes to the clone.
        best = self.best
        clearly = bool(not policy and self.clone and best and best.steps == self.clone.steps)
        patience = self.spec.stopping.min_patience * self.algorithm.schedule.evaluation_interval
        if selector.doubts_best(self.steps, patience, clearly):
            selector.recheck(self._max_steps - self.steps - allowance - self._reserve, self.clock.out_of_time)
        thrifty = self.spec.open_ended or self._allowance > SCARCE * self._max_steps
        found = selector.evaluate(
            policy or self.algorithm.policy, allowance, others, self.clock.out_of_time, clearly, thrifty
        )
        if found:
            self._seconds_per_evaluation_step = (time.monotonic() - began) / (selector.steps - before)
        self._evaluated_at = self.algorithm.steps
        return self._progress(found)

    def _judge(self) -> Progress:
        others, left = self.steps - self.selector.steps, self._max_steps - self.steps
        self.verdict = self.selector.judge(self.policy, left, others, self.clock.out_of_time)
        # A row is of the latest policy, so a verdict makes one only where nothing was selected.
        return self._progress(self.verdict if self.recent else None)

    def _hand_task_back(self) -> None:
        """After episodes of the selector's, on what may be the only environments there are."""
        if self.problem.task.shared:
            self.algorithm.start_new_episodes()

    def _progress(self, found: Evaluation | None) -> Progress:
        self._hand_task_back()
        if not (found or self.recent):
            return Progress(self.steps, None)
        self.rows.append(self._row(found))
        self.recent = []
        return Progress(self.steps, self.rows[-1])

    def _row(self, found: Evaluation | None) -> Row:
        row: Row = {"steps": self.steps, "seconds": round(self.clock.elapsed, 3)}
        if self.algorithm.queries is not None:
            row["queries"] = self.algorithm.queries
        if found and self.problem.demos:
            row |= {"distance": found.distance, "best_distance": self.best and self.best.distance}
            row |= {"goal_rate": found.goal_rate, "closeness": found.closeness, "fall_rate": found.fall_rate}
        if found:
            row |= {"episodes": found.episodes, "episode_length": found.episode_length}
            row["task_return"] = found.task_return if math.isfinite(found.task_return) else None
            row["success_rate"] = found.success_rate
        names = sorted({name for metrics in self.recent for name in metrics})
        return row | {name: float(np.mean([m[name] for m in self.recent if name in m])) for name in names}

    def snapshot(self) -> Snapshot:
        facts = {"rows": self.rows, "recent": self.recent, "evaluated_at": self._evaluated_at}
        facts |= {"seconds": self.clock.elapsed, "mark": self._mark, "stopped": self.stopped}
        facts |= {"clone": self.clone, "verdict": self.verdict}
        scales = Snapshot.of(facts, normalizer=self.problem.normalizer, actions=self.problem.actions)
        if self.beginners and self._policy_stopped:
            scales.facts["policy_stopped"] = self._policy_stopped
            scales = scales.holding(beginners=self.beginners.snapshot())
        return scales.holding(algorithm=self.algorithm.snapshot(), selector=self.selector.snapshot())

    def restore(self, snapshot: Snapshot, ended: bool = False) -> None:
        """The problem must have the snapshot's scales, and the clock its seconds. `ended` keeps it ended."""
        facts = snapshot.facts
        self.rows, self.recent, self._evaluated_at = facts["rows"], facts["recent"], facts["evaluated_at"]
        self._mark, self.clone = Mark(*facts["mark"]), facts["clone"] and Evaluation(*facts["clone"])
        if ended and facts["stopped"] not in (None, "interrupted"):
            self.stopped, self.verdict = facts["stopped"], facts["verdict"] and Evaluation(*facts["verdict"])
        self.algorithm.restore(snapshot.inner("algorithm"))
        self.selector.restore(snapshot.inner("selector"), self.algorithm.policy)
        if "beginners" in facts:  # the policy is done, and their reward is kept, whatever the budget is now
            self.beginners = self.beginners or self._new_beginners()
            self._policy_stopped = facts["policy_stopped"]
            self.verdict = facts["verdict"] and Evaluation(*facts["verdict"])
            self.beginners.restore(snapshot.inner("beginners"), self._beginners_budget)
