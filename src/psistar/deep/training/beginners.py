"""Making a reward that can be reused, and checking it. Two beginners, who start from nothing, take turns.

The first learns while the reward is fitted against it. The second learns from the finished reward alone,
and is judged as any policy is. If it fails, the reward is fitted against what it did too, and so on.
"""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from psistar.deep.core.arrays import Array, to_numpy
from psistar.deep.core.snapshot import Snapshot, with_arrays
from psistar.deep.data.buffer import Buffer
from psistar.deep.data.problem import Problem
from psistar.deep.evaluation.distance import CLOSE
from psistar.deep.evaluation.evaluation import Evaluation
from psistar.deep.evaluation.stopping import Clock, Stopping
from psistar.deep.learners.sac import SAC
from psistar.deep.rewards.airl import AIRL
from psistar.deep.rewards.bounded import ARRIVAL, FLOOR, MAX_ROWS, Bounded, BoundedReward, Support, inputs_of
from psistar.deep.rewards.outlook import SPAN, Moves, fit_outlook
from psistar.deep.rewards.ratio import Learning, Paying, RatioState
from psistar.deep.rewards.saved import Check, LearnedReward
from psistar.deep.training.method import NO_LIMIT
from psistar.deep.training.spec import RunSpec
from psistar.demos.columns import spread_rows
from psistar.demos.goal import EDGE

type Beginner = Any
"""A `Training`, as is the run that it is a part of."""

LEAST_STEPS, LEAST_SECONDS = 50_000, 30
"""A smaller budget has no room for beginners."""
POLICY_SHARE = 1 / 3
"""Of a larger one, for the policy. The first beginner gets half of what is left, and the second the rest."""
CEILINGS = 200_000, 400_000
FEWEST_STEPS = 10_000
STOPPING = Stopping(matched=CLOSE / 2, min_patience=6, max_patience=20)
PAST_ROWS, MAX_VALUES = 20_000, 4_000_000
RATIO_WEIGHT = 2 / 3
"""Times the share of the expert's steps that are on the way to a goal, since the ratio's part is to keep a
learner to that way. It may also trap it there, so each failure halves it."""


class Standing(NamedTuple):
    """What the beginners so far have left."""

    turns: int = 0
    """Even when the next is the first of a pair."""
    steps: int = 0
    began: float = 0.0
    """When the next one did, by the run's clock."""
    check: Check = "unchecked"
    found: Evaluation | None = None
    """The verdict on the beginner that did best on a finished reward, which is the one kept."""


def _may_arrive(problem: Problem) -> bool:
    """Whether a termination may be the expert's kind of end, and no crash."""
    episodes = problem.demos and problem.demos.episodes
    lasts = bool(episodes and np.median(episodes.steps) >= problem.limit)
    falls = bool(problem.endings and problem.endings.falls)
    return problem.terminates or not (problem.ending_rate_known or lasts or falls)


class Beginners:
    """`play` trains them. `reward` is the best so far."""

    def __init__(self, spec: RunSpec, problem: Problem, clock: Clock, start: Callable[..., Beginner]) -> None:
        """`start` makes a training from a spec and a problem."""
        self._spec, self._clock, self._start, self.standing = spec, clock, start, Standing()
        self._airl: AIRL = spec.method
        assert problem.demos is not None
        demos = (
            problem.demos if self._airl.action_reward else dataclasses.replace(problem.demos, actions=None)
        )
        self._problem = dataclasses.replace(problem, demos=demos, successors=False, steps=0)
        self._absorbing = ARRIVAL if _may_arrive(problem) else FLOOR
        self._most_rows = max(1, MAX_VALUES // len(problem.normalizer.mean))
        rows = later = spread_rows(len(demos), min(MAX_ROWS, self._most_rows))
        goal, stride = problem.goal, 1
        if episodes := demos.episodes:
            stride = round(episodes.steps.sum() / episodes.rows.sum())
            last = np.repeat(episodes.last_rows, episodes.rows)[rows]
            later = np.minimum(rows + math.ceil(SPAN / stride), last)
        # A state does not tell which events have happened, so an outlook would lead past them.
        self._goal = goal if goal and episodes and not goal.events else None
        expert = self._problem.expert
        seen = self._in_full_precision(expert).at(rows, 0).rows.observation
        self._on_the_way = float((self._goal.closeness(seen) < EDGE).mean()) if self._goal else 0.0
        self._shown = self._moves(expert, rows, later, 0, stride * math.ceil(SPAN / stride))
        layout = (*problem.normalizer.layout, (problem.actions.spec.width * self._airl.action_reward,))
        self._network = self._airl.architecture.build(np.random.default_rng([spec.seed, 8]), layout, 1)
        bounds, none = (np.array(-1, np.float32), np.array(1, np.float32)), self._shown.at(slice(0))
        self._state = RatioState(self._airl.start(self._network).scorer, self._network, bounds, none)
        blank = Bounded(self._network, *bounds)
        self._latest = self._best = self._as_reward(
            BoundedReward(blank, Support(*bounds), blank if self._goal else None, bounds[1]), none.before
        )
        self.current: Beginner | None = None

    @staticmethod
    def fit_in(spec: RunSpec) -> bool:
        wanted = isinstance(spec.method, AIRL) and spec.method.attempts > 0
        return (
            wanted and (spec.steps or NO_LIMIT) >= LEAST_STEPS and (spec.seconds or math.inf) >= LEAST_SECONDS
        )

    @property
    def steps(self) -> int:
        return self.standing.steps + (self.current.steps - self._problem.task.steps if self.current else 0)

    @property
    def checking(self) -> bool:
        return self.standing.turns % 2 == 1

    @property
    def reward(self) -> LearnedReward | None:
        kept = self._best if self.standing.found else self._latest
        return dataclasses.replace(kept, check=self.standing.check) if self.standing.turns else None

    def play(self, budget: int) -> Iterator[None]:
        """Within so many steps for all of them."""
        while self.standing.check != "passed" and self.standing.turns < 2 * self._airl.attempts:
            if not self.current:
                self.standing = self.standing._replace(began=self._clock.elapsed)
                if budget - self.steps < FEWEST_STEPS * (2 - self.checking) or self._clock.out_of_time():
                    return
                self.current = self._beginner(budget)
            for _ in self.current:
                if not self.current.stopped:
                    yield None
            if not self._take_stock(self.current):
                return
            yield None

    def _beginner(self, budget: int) -> Beginner:
        turns, spent, began, *_ = self.standing
        share, uses_actions = 1 if self.checking else 1 / 2, self._airl.action_reward
        steps = min(CEILINGS[self.checking], max(1, int(share * (budget - spent))))
        seconds = self._spec.seconds and began + share * (self._spec.seconds - began)
        adversary = (
            Paying(self._latest.g, uses_actions, self._absorbing)
            if self.checking
            else Learning(self._state, uses_actions, self._absorbing, self._airl)
        )
        seed = int(np.random.default_rng([self._spec.seed, 9, turns]).integers(2**31))
        memory = None if self.checking else CEILINGS[0]
        learner = SAC(discount=self._spec.learner.discount, memory=memory)  # type: ignore[arg-type]
        spec = RunSpec(method=adversary, learner=learner, cloning=False, stopping=STOPPING, seed=seed)
        spec = dataclasses.replace(spec, steps=steps, seconds=seconds, stop_early=True)
        return self._start(spec.chosen(), self._problem)

    def _take_stock(self, beginner: Beginner) -> bool:
        """False if the budget cut a check short. With a larger one, that beginner goes on."""
        standing, loop = self.standing, beginner.algorithm.loop
        if self.checking:
            found, cost = beginner.verdict, beginner.spec.selection.cost
            passed = found is not None and beginner.selector.evaluator.learned(found)
            cut = beginner.stopped == "seconds" or (
                beginner.stopped == "steps" and beginner.spec.steps not in CEILINGS
            )
            if found is None or (cut and not passed):
                return False
            if passed or standing.found is None or cost(found) < cost(standing.found):
                self._best = self._latest
                standing = standing._replace(check="passed" if passed else "failed", found=found)
        if loop.buffer is None:
            return False
        buffer, state = to_numpy((loop.buffer, self._state if self.checking else loop.state.adversary))
        rng, rows = np.random.default_rng([self._spec.seed, 10]), min(PAST_ROWS, self._most_rows)
        held = min(int(buffer.written), buffer.capacity)
        time = last = buffer.written - 1 - rng.integers(held, size=rows)
        env = rng.integers(buffer.envs, size=rows)
        for _ in range(SPAN):
            last = last + buffer.goes_on(last, env)
        past = state.past.joined(self._moves(buffer, time, last, env))
        self._state = state._replace(past=past.at(spread_rows(len(past.before), self._most_rows)))
        if not self.checking:
            self._latest = self._finished(self._state, buffer)
        self.standing, self.current = standing._replace(turns=standing.turns + 1, steps=self.steps), None
        return True

    def _in_full_precision(self, buffer: Buffer) -> Buffer:
        """A goal may be finer than a large coordinate is in single precision."""
        normalizer = dataclasses.replace(buffer.normalizer, mean=self._problem.normalizer.mean)
        return dataclasses.replace(buffer, normalizer=normalizer)

    def _moves(self, buffer: Buffer, time: Array, later: Array, env: Array, span: int = SPAN) -> Moves:
        precise = self._in_full_precision(buffer)
        before, after = precise.at(time, env), precise.at(later, env)
        return Moves.of(before, after, self._airl.action_reward, self._goal, self._absorbing, span)

    def _finished(self, state: RatioState, buffer: Buffer) -> LearnedReward:
        """`buffer` is that of the beginner which it was fitted against."""
        shown, visited = self._shown.before, state.past.before[spread_rows(len(state.past.before), MAX_ROWS)]
        outlook, weight = None, np.array(1, np.float32)
        if self._goal:
            # Where arriving terminates, that pays for the last of the way.
            rising = 0.0 if self._problem.terminates else self._on_the_way
            outlook = fit_outlook(self._network, self._shown, state.past, self._spec.seed, rising)
            weight *= RATIO_WEIGHT * self._on_the_way / 2 ** (self.standing.turns // 2)
        ratio, support = Bounded.of(state.averaged, shown, visited), Support.of(np.r_[shown, visited])
        g = BoundedReward(ratio, support, outlook, weight)
        length = 1 + np.r_[buffer.rows.first[1 : buffer.written, 0], True].argmax()
        first = buffer.at(np.arange(min(length, self._most_rows)), 0)
        return self._as_reward(g, inputs_of(first, self._airl.action_reward))

    def _as_reward(self, g: BoundedReward, failure: np.ndarray) -> LearnedReward:
        airl, scales = self._airl, (self._problem.normalizer, self._problem.actions)
        offset, ending, discount = (
            np.array(x, np.float32) for x in (0, self._absorbing, self._spec.learner.discount)
        )
        return LearnedReward(
            g, *scales, offset, ending, discount, airl.action_reward, airl.architecture, failure
        )

    def snapshot(self) -> Snapshot:
        own = Snapshot.of({"standing": self.standing}, held=(self._state, self._latest, self._best))
        return own.holding(current=self.current.snapshot()) if self.current else own

    def restore(self, snapshot: Snapshot, budget: int) -> None:
        *standing, found = snapshot.facts["standing"]
        self.standing = Standing(*standing, found and Evaluation(*found))  # type: ignore[call-arg]
        held = self._state, self._latest, self._best
        self._state, self._latest, self._best = with_arrays(held, snapshot.part("held"))
        if "current" in snapshot.facts:
            self.current = self._beginner(budget)
            self.current.restore(snapshot.inner("current"))
