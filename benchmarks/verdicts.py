"""Verdicts, goal rates and model selection against the truth, on the corpus that `corpus.py` makes."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from blind import goals
from corpus import CHECKED, GAIT_RUNS, GOAL_RUNS, TUNING, UNSEEN, gait_demos
from harness import options, print_table, references
from stored import cut_at_success, episodes_in, folder_of, runs_of, without_rewards

import psistar as ps
from psistar.deep.data.problem import Problem
from psistar.deep.envs.episodes import Episode
from psistar.deep.evaluation.selection import PolicySelector
from psistar.deep.evaluation.stopping import Mark
from psistar.demos.goal_inference import infer_goal
from psistar.demos.screening import screened

PUSHT_SCORE = 0.8
SHUFFLES = 3
INTERVAL = 5000
"""SAC's steps between evaluations."""


class Played(NamedTuple):
    """A policy of the corpus."""

    steps: int
    episodes: list[Episode]
    """Without the task's reward and success."""
    truth: float
    """Its rate of success or, with no goal, its score."""


class Judged(NamedTuple):
    reduced: bool
    """The demonstrations were cut at success or, for a task of `GAIT_RUNS`, bare pairs."""
    share: float
    """Of the demonstrator's success, or the score."""
    match: str
    error: float
    """Of the goal rate. Where no goal was found, a close match counts as a rate of 1 and any other as 0."""


class Chosen(NamedTuple):
    regret: float
    """Against the best policy that the run saw before it stopped."""
    shortfall: float
    """Against the best that it would have seen by going on."""
    steps: float
    """The stored run's until then, and those replayed, over the stored run's in all."""


def picked(tasks: list[str]) -> list[str]:
    return [task for task in tasks if re.search(options().only, task)]


@cache
def policies_of(task: str) -> dict[str, list[Played]]:
    def truth(episodes: list[Episode]) -> float:
        if task in GAIT_RUNS:
            random, expert = references(task)
            return float(np.mean([each.rewards.sum() for each in episodes]) - random) / (expert - random)
        won = [each.rewards.max() > PUSHT_SCORE if task == "pusht" else each.succeeded for each in episodes]
        return float(np.mean(won))

    def played(steps: int, episodes: list[Episode]) -> Played:
        hidden = [each._replace(rewards=0 * each.rewards, succeeded=None) for each in episodes]
        return Played(steps, hidden, truth(episodes))

    return {
        run: [played(steps, episodes_in(path, last_step_counts=task == "fetch")) for steps, path in found]
        for run, found in runs_of(task)
    }


@cache
def _unscreened(task: str, reduced: bool, episodes: int | None, stride: int, seed: int) -> Problem:
    if task in GAIT_RUNS:
        env, demos = task, without_rewards(gait_demos(task)).thin(episodes, stride, seed)
        demos = ps.Demos(demos.observations, demos.actions) if reduced else demos
    else:
        env, script, _ = goals()["entry"](task)
        path = folder_of(task) / "demos.npz" if script else options().data / "human" / f"{task}.npz"
        demos = (cut_at_success if reduced else without_rewards)(path).thin(episodes)
    return ps.prepare(demos, env, method="bc", workers=1, keep_failed=True).problem


def problem_of(task: str, reduced: bool, run: dict) -> Problem:
    problem = _unscreened(task, reduced, run.get("episodes"), run.get("stride", 1), run.get("seed", 0))
    demos = screened(problem.demos)
    return replace(problem, demos=demos, goal=infer_goal(demos))


class Replaying(PolicySelector):
    """Its policies are their stored episodes, which are used up as they are played."""

    replayed = 0

    def _play(self, policy: list[Episode], count: int, *_: object) -> list[Episode]:
        played = [policy.pop().cut(self.horizon) for _ in range(min(count, len(policy)))]
        self.replayed += sum(len(each.actions) for each in played)
        return played


def runs_with_problems(task: str) -> Iterator[tuple[bool, Problem, list[Played]]]:
    """Each run's policies, with the demonstrations that they learned from: whole, and reduced."""
    runs = policies_of(task)
    for reduced in (False, True) if task in GAIT_RUNS or "demonstrator" in runs else (False,):
        for run in [run for run in runs if run != "demonstrator"]:
            yield reduced, problem_of(task, reduced, GAIT_RUNS.get(task, GOAL_RUNS).get(run, {})), runs[run]


def verdicts_of(task: str) -> Iterator[Judged]:
    scripted = policies_of(task).get("demonstrator")
    for reduced, problem, policies in runs_with_problems(task):
        selector = Replaying(problem, ps.Selection(), 0, 0)
        for policy in policies:
            found = selector.judge(list(policy.episodes), 0, 0, bool)
            match = selector.evaluator.match(found)
            rate = match == "close" if found.goal_rate is None else found.goal_rate
            share = policy.truth / (scripted[0].truth if scripted else 1)
            yield Judged(reduced, share, match, 0.0 if task in GAIT_RUNS else rate - policy.truth)


def choices(task: str, stopping: ps.Stopping, selection: ps.Selection) -> Iterator[Chosen]:
    """Each run again, with its episodes in a few orders. With a goal, all policies are one run."""
    runs = (
        [(problem, policies) for _, problem, policies in runs_with_problems(task)]
        if task in GAIT_RUNS
        else []
    )
    if not runs:
        found = [p for run, policies in policies_of(task).items() if run != "demonstrator" for p in policies]
        runs = [(problem_of(task, False, GOAL_RUNS["gail"]), [p._replace(steps=1) for p in found])]
    for (problem, policies), shuffle in itertools.product(runs, range(SHUFFLES)):
        selector, mark = Replaying(problem, selection, stopping.matched, 0), Mark()
        selector.max_episodes = min(selector.max_episodes, len(policies[0].episodes))
        rng, truths, kept = np.random.default_rng(shuffle), [], 0.0
        for policy in policies:
            episodes = [policy.episodes[i] for i in rng.permutation(len(policy.episodes))]
            selector.evaluate(episodes, 0, policy.steps)
            truths.append(policy.truth)
            kept = policy.truth if selector.best_policy is episodes else kept
            reason, mark = selector.converged(stopping, mark, policy.steps, INTERVAL, 0, bool)
            if reason:
                break
        best = max(each.truth for each in policies)
        steps = (policy.steps + selector.replayed) / policies[-1].steps if task in GAIT_RUNS else 0
        yield Chosen(max(truths) - kept, best - kept, steps)


def count(judged: list[Judged], among: Callable[[float], bool], match: str) -> str:
    matches = [each.match for each in judged if among(each.share)]
    return f"{matches.count(match)} of {len(matches)}"


def print_verdicts(sets: dict[str, list[Judged]]) -> None:
    titles = [
        "Close, under 0.75",
        "Poor, over 0.9",
        "Close, over 0.9",
        "Poor, under 0.4",
        "Goal rate's error",
    ]
    print_table(
        ["Tasks", "Policies", *titles],
        (
            [
                name,
                str(len(judged)),
                count(judged, lambda share: share < 0.75, "close"),
                count(judged, lambda share: share > 0.9, "poor"),
                count(judged, lambda share: share > 0.9, "close"),
                count(judged, lambda share: share < 0.4, "poor"),
                f"{error:.3f}" if (error := np.mean([abs(each.error) for each in judged])) else "",
            ]
            for name, judged in sets.items()
            if judged
        ),
    )


def main() -> None:
    sets, regrets = {}, []
    for name, tasks, reduced in (
        ("Tuning set", TUNING, "cut at success"),
        ("Checked on", CHECKED, "cut at success"),
        ("Unseen", UNSEEN, "cut at success"),
        ("Locomotion and classic", list(GAIT_RUNS), "bare pairs"),
    ):
        judged = [each for task in picked(tasks) for each in verdicts_of(task)]
        sets[f"{name}, whole"] = [each for each in judged if not each.reduced]
        sets[f"{name}, {reduced}"] = [each for each in judged if each.reduced]
        chosen = {task: list(choices(task, ps.Stopping(), ps.Selection())) for task in picked(tasks)}
        if means := {task: np.mean([each.regret for each in own]) for task, own in chosen.items()}:
            worst = max(means, key=means.get)
            regrets.append([name, f"{np.mean(list(means.values())):.3f}", f"{means[worst]:.3f} ({worst})"])
    print_verdicts(sets)
    print_table(["Tasks", "Mean regret", "Worst task"], regrets)


if __name__ == "__main__":
    main()
