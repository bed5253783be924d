"""Model selection: evaluations of the policy as it trains, the best one so far, and its verdict."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import jax
import numpy as np

from psistar.deep.core.settings import Count, Settings
from psistar.deep.core.snapshot import Snapshot
from psistar.deep.data.problem import Problem
from psistar.deep.envs.compiled import CompiledEnvs
from psistar.deep.envs.episodes import Episode, play, play_compiled
from psistar.deep.envs.vector import Observations, new_seeds
from psistar.deep.evaluation.distance import CLOSE, HOPELESS, POOR
from psistar.deep.evaluation.evaluation import Evaluation, Evaluator, Z
from psistar.deep.evaluation.stopping import Mark, Reason, Standing, Stopping
from psistar.deep.policies.policy import Policy
from psistar.deep.policies.serialization import policy_snapshot, restored_like

SelectBy = Literal["demonstrations", "likeness", "success", "return"]

STAGES, CONFIRMING = (1 / 4, 1 / 2, 1, 2), 3
"""Shares of the episodes after which an evaluation may end. The last stage only confirms a match."""
USUAL_HORIZON, MAX_MULTIPLE = 1000, 8
"""Tasks with shorter episodes get that many times more of them."""
MISS = 0.2
"""The gap of a policy that always misses the goal. A match then misses one time in fifty, and is close."""
LIKENESS = 0.01
"""What is left of the distance's weight beside a rate."""
WELL_AHEAD = 1 - Stopping.progress
"""A cost under this share of the best so far."""


@dataclass(frozen=True)
class Selection(Settings):
    """Which policy a run keeps, and how it is judged."""

    by: SelectBy = "demonstrations"
    """Their goal, falls and likeness; the last two alone; or the task's own success or return."""
    episodes: Count = 8
    """Episodes for a policy that may be the best, and twice as many if it matches. Short tasks get more."""
    verdict_episodes: Count | None = None
    """New episodes for the verdict. By default 50 where there is a goal, and else as many as above."""

    def cost(self, found: Evaluation) -> float:
        """The policy with the lowest is kept. Unless it is a return, it is on the distance's scale."""
        if self.by == "return" or found.estimate is None:
            return -found.task_return
        rate = self._rate(found)
        if rate is None:
            return found.estimate
        if self.by == "demonstrations":  # a goal is looser than its task may be, so the centre counts too
            rate = (rate + (found.closeness or rate)) / 2
        return POOR * (1 - rate) + LIKENESS * found.estimate

    def luck(self, found: Evaluation) -> float:
        """The standard error of the part of the cost that is a rate."""
        return POOR * self._rate_error(found)

    def gap(self, found: Evaluation) -> float:
        """How far the policy is from a match. To reach the goal is not enough, if it is unlike the expert."""
        if (rate := self._rate(found)) is None or found.estimate is None:
            return self.cost(found)
        return MISS * max(1 - rate, 0 if self.by == "success" else found.estimate - found.noise)

    def excuse(self, found: Evaluation, practised: bool, demonstrated: float = 1.0) -> float:
        """How much of the gap may be chance, or is in the demonstrations too. A rate must be tried first."""
        if self._rate(found) is None:
            return found.noise
        return practised * MISS * (Z * self._rate_error(found) + 1 - demonstrated)

    def hopeless(self, found: Evaluation) -> bool:
        """So far off that a few episodes are enough to rank it."""
        return self.by != "return" and not self._rate(found) and (found.estimate or 0) >= HOPELESS

    def passing(self, found: Evaluation, to_beat: float) -> bool:
        """Well ahead of the best, and yet not close. It is likely to be replaced soon in its turn."""
        return self._by_distance(found) and CLOSE <= self.cost(found) < WELL_AHEAD * to_beat

    def is_close(self, found: Evaluation) -> bool:
        return self._by_distance(found) and self.cost(found) < CLOSE

    def _by_distance(self, found: Evaluation) -> bool:
        return self.by != "return" and found.estimate is not None and self._rate(found) is None

    def _rate(self, found: Evaluation) -> float | None:
        return {"demonstrations": found.goal_rate, "success": found.success_rate or 0.0}.get(self.by)

    def _rate_error(self, found: Evaluation) -> float:
        rate = self._rate(found) or 0.0
        return math.sqrt(rate * (1 - rate) / found.episodes)


def _likeliest(policy: Policy, observations: Observations, rng: Any) -> tuple[Any, None]:
    return policy.act(observations), None


class OutOfTime(Exception):
    pass


class PolicySelector:
    """It spends few episodes on a policy that cannot be the best, and judges the best on new ones."""

    def __init__(self, problem: Problem, selection: Selection, matched: float, seed: int) -> None:
        """A gap under `matched` is confirmed by more episodes: it may end the run."""
        self.evaluator, self.selection = Evaluator(problem), selection
        self._matched = matched
        self.horizon, self._playable = self.evaluator.horizon, problem.task.playable
        self._rng, self._envs = np.random.default_rng([seed, 1]), problem.task.envs(8, self.horizon)
        # Every member of a vector env steps, so its episodes come in whole waves.
        self.wave = self._envs.count if problem.task.vector else 1
        full = selection.episodes * max(1, min(MAX_MULTIPLE, USUAL_HORIZON // self.horizon))
        shares = STAGES[:CONFIRMING] if selection.by == "return" else STAGES
        self._stages = [self._in_waves(share * full) for share in shares]
        self.max_episodes = self._stages[-1]
        self.verdict_episodes = self._in_waves(selection.verdict_episodes or (50 if problem.goal else full))
        self.best: Evaluation | None = None
        self.best_policy: Policy | None = None
        self.best_episodes: list[Episode] = []
        self.rechecked = False

    def _in_waves(self, episodes: float) -> int:
        return math.ceil(episodes / self.wave) * self.wave

    @property
    def steps(self) -> int:
        return self._envs.steps

    def doubts_best(self, steps: int, patience: int, clearly: bool) -> bool:
        """Whether to recheck it: it was kept in passing long ago, or must be beaten by more than its luck."""
        if (best := self.best) is None or self.rechecked:
            return False
        selection, few = self.selection, best.episodes < self._stages[CONFIRMING - 1]
        provisional = few and selection.passing(best, math.inf) and not selection.hopeless(best)
        return (provisional and steps - best.steps > patience) or bool(clearly and selection.luck(best))

    def standing(self, practised: bool = False) -> Standing | None:
        if (best := self.best) is None:
            return None
        gap, confirmed = self.selection.gap(best), best.episodes >= self.max_episodes
        goal = self.evaluator.goal
        excuse = self.selection.excuse(best, practised, goal.demonstrated if goal else 1.0)
        is_return, is_close = self.selection.by == "return", self.selection.is_close(best)
        return Standing(gap, excuse, confirmed, is_return, best.steps, is_close)

    def evaluate(
        self,
        policy: Policy,
        allowance: int,
        other_steps: int,
        out_of_time: Callable[[], bool] = lambda: False,
        clearly: bool = False,
        thrifty: bool = False,
    ) -> Evaluation | None:
        """Play the policy within `allowance` steps, and keep it if it is best. None if no episode fits.

        To be `clearly` the best, it must win by more than the luck of the best so far.
        A `thrifty` evaluation is content with few episodes of a passing policy.
        """
        episodes: list[Episode] = []
        limit, to_beat = self.steps + allowance, self.selection.cost(self.best) if self.best else math.inf
        to_beat -= self.selection.luck(self.best) if self.best and clearly else 0.0
        for stage, wanted in enumerate(self._stages):
            episodes += self._play(policy, wanted - len(episodes), limit, out_of_time)
            if not episodes:
                return None
            found = self.evaluator(episodes)._replace(steps=other_steps + self.steps)
            cost = self.selection.cost(found)
            # An evaluation that was cut short displaces no policy that was seen for much longer.
            trusted = 2 * len(episodes) >= min(wanted, self.best.episodes if self.best else 0)
            if stage == CONFIRMING - 1:
                promising = cost < to_beat and self.selection.gap(found) < self._matched
            else:
                ranked = self.selection.hopeless(found) or (
                    thrifty and self.selection.passing(found, to_beat)
                )
                promising = cost - self.selection.luck(found) < to_beat and not ranked
            if len(episodes) < wanted or not promising:
                break
        if trusted and cost < to_beat:
            self.best, self.best_policy, self.best_episodes = found, policy, episodes
            self.rechecked = False
        return found

    def converged(
        self,
        stopping: Stopping,
        mark: Mark,
        steps: int,
        interval: int,
        allowance: int,
        out_of_time: Callable[[], bool],
        practised: bool = True,
    ) -> tuple[Reason | None, Mark]:
        """Why the run may stop, if it may, and the last progress. A plateau must survive a recheck."""
        if (best := self.standing(practised)) is None:
            return None, mark
        before, mark = self.steps, stopping.marked(best, mark)
        if (reason := stopping.reason(best, mark, steps, interval)) != "plateau" or self.rechecked:
            return reason, mark
        self.recheck(allowance, out_of_time)
        return self.converged(
            stopping, mark, steps + self.steps - before, interval, 0, out_of_time, practised
        )

    def recheck(self, allowance: int, out_of_time: Callable[[], bool]) -> None:
        """Play the best again. It was the luckiest of many, so its figures give way to the new ones."""
        self.rechecked, policy, best = True, self.best_policy, self.best
        if policy and best:
            wanted = max(best.episodes, self._stages[CONFIRMING - 1])
            episodes = self._play(policy, wanted, self.steps + allowance, out_of_time)
            if len(episodes) >= best.episodes:
                self._reassess(best, self.evaluator(episodes))

    def _reassess(self, best: Evaluation, found: Evaluation) -> None:
        self.best, self.rechecked = found._replace(steps=best.steps), True

    def overruled(self, verdict: Evaluation) -> bool:
        """Whether the best was close by luck alone. Its figures then give way to the verdict's."""
        best, selection = self.best, self.selection
        if best is None or not selection.is_close(best) or selection.is_close(verdict):
            return False
        if lucky := selection.cost(best) < WELL_AHEAD * selection.cost(verdict):
            self._reassess(best, verdict)
        return lucky

    def judge(
        self, policy: Policy, allowance: int, other_steps: int, out_of_time: Callable[[], bool]
    ) -> Evaluation | None:
        """Play the policy that is kept on new episodes, whose luck had no say in keeping it."""
        episodes = self._play(policy, self.verdict_episodes, self.steps + allowance, out_of_time)
        if not episodes:
            return None
        found = self.evaluator(episodes)._replace(steps=other_steps + self.steps)
        self.best, self.best_policy, self.best_episodes = self.best or found, policy, episodes
        return found

    def _play(self, policy: Policy, count: int, limit: int, out_of_time: Callable[[], bool]) -> list[Episode]:
        def controller() -> Callable[[Observations], np.ndarray]:
            own = policy.controller()

            def act(observations: Observations) -> np.ndarray:
                if out_of_time():
                    raise OutOfTime
                return own(observations)

            return act

        episodes: list[Episode] = []
        with contextlib.suppress(OutOfTime):
            while (more := min(count - len(episodes), self.affordable(limit - self.steps))) > 0:
                seeds = new_seeds(self._rng, min(more, self._envs.count))
                if not isinstance(self._envs, CompiledEnvs) or policy.recipe:
                    episodes += play(controller, self._envs, seeds, self.horizon)
                elif out_of_time():
                    break
                else:
                    episodes += play_compiled(jax.tree_util.Partial(_likeliest, policy), self._envs, seeds)
        return episodes

    def affordable(self, steps: int) -> int:
        """How many episodes surely fit in so many steps."""
        return self._playable * self.wave * (steps // (self.wave * self.horizon))

    def snapshot(self) -> Snapshot:
        facts = {"rng": self._rng.bit_generator.state, "steps": self.steps, "best": self.best}
        best = policy_snapshot(self.best_policy) if self.best_policy else Snapshot({}, {})
        return Snapshot(best.facts | facts | {"rechecked": self.rechecked}, best.arrays)

    def restore(self, snapshot: Snapshot, like: Policy) -> None:
        facts = snapshot.facts
        self._rng.bit_generator.state, self._envs.steps = facts["rng"], facts["steps"]
        if facts["best"]:
            self.best, self.best_policy = Evaluation(*facts["best"]), restored_like(snapshot, like)
            self.rechecked = facts.get("rechecked", False)
