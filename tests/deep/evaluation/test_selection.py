import dataclasses

import numpy as np
import probes
import pytest

import psistar as ps
from psistar.deep.data.problem import Problem
from psistar.deep.envs.task import Task
from psistar.deep.evaluation.distance import CLOSE, POOR
from psistar.deep.evaluation.evaluation import Evaluation
from psistar.deep.evaluation.selection import PolicySelector
from psistar.deep.evaluation.stopping import Mark, Standing
from psistar.demos.goal_inference import infer_goal

MATCHED = ps.Stopping().matched


class Scripted:
    def __init__(self, expert):
        self.act = lambda observations: np.float32([expert(row) for row in observations["observation"]])

    def controller(self):
        return self.act


def corridor_selector():
    problem = Problem.of(probes.corridor_demos(episodes=20), Task("Corridor-v0"))
    return PolicySelector(problem, ps.Selection(), MATCHED, seed=0)


def test_the_selector_keeps_the_closest_policy_and_spends_little_on_poor_ones():
    selector = corridor_selector()
    poor, good = Scripted(lambda seen: probes.stay_alive(seen - 0.5)), Scripted(probes.stay_alive)
    checks = [selector.evaluate(policy, 10**6, 0) for policy in (poor, good, poor)]
    assert selector.best_policy is good
    assert checks[0].episodes == checks[2].episodes < checks[1].episodes == selector.max_episodes


def test_a_policy_is_passing_if_it_is_well_ahead_and_yet_not_close():
    def passing(estimate, to_beat, **rates):
        return ps.Selection().passing(Evaluation(2, 30, 0, estimate=estimate, **rates), to_beat)

    assert [passing(0.05, 0.1), passing(0.05, np.inf)] == [True] * 2
    assert [passing(0.05, 0.055), passing(CLOSE / 2, 0.1), passing(0.05, 1, goal_rate=0.0)] == [False] * 3


def test_a_thrifty_evaluation_keeps_a_passing_policy_after_fewer_episodes():
    policy, played = Scripted(lambda seen: probes.stay_alive(seen - 0.01)), []
    for thrifty in (True, False):
        played.append((selector := corridor_selector()).evaluate(policy, 10**6, 0, thrifty=thrifty))
        assert selector.best_policy is policy
    assert played[0].episodes < played[1].episodes


def test_an_evaluation_stays_within_its_allowance():
    selector = corridor_selector()
    assert selector.evaluate(Scripted(probes.stay_alive), probes.LIMIT - 1, 0) is None
    assert selector.evaluate(Scripted(probes.stay_alive), 100, 0).steps == selector.steps == 3 * probes.LIMIT


def test_the_verdict_is_of_episodes_that_had_no_part_in_the_choice():
    selector, policy = corridor_selector(), Scripted(probes.stay_alive)
    chosen = selector.evaluate(policy, 10**6, 0)
    before = {each.observations["observation"][0, 0] for each in selector.best_episodes}
    verdict = selector.judge(policy, 10**6, 0, lambda: False)
    assert not before & {each.observations["observation"][0, 0] for each in selector.best_episodes}
    assert selector.best == chosen != verdict


def slow(observation):
    return probes.reach(observation) / 2


def fails_on_the_left(observation):
    return probes.reach(observation, -0.7 * (observation[2] < 0.5))


def beside(observation):
    return probes.reach(observation, 0.8)


@pytest.mark.parametrize(
    ("by", "kept"),
    [("demonstrations", slow), ("likeness", fails_on_the_left), ("success", beside), ("return", beside)],
)
def test_what_a_run_selects_by_decides_which_policy_it_keeps(by, kept):
    demos = ps.record(probes.reach, "Reach-v0", 30)
    problem = Problem.of(demos, Task("Reach-v0", {"hidden": 0.8}))
    problem = dataclasses.replace(problem, goal=infer_goal(demos))
    selector = PolicySelector(problem, ps.Selection(by), MATCHED, seed=0)
    policies = {expert: Scripted(expert) for expert in (fails_on_the_left, slow, beside)}
    for policy in policies.values():
        selector.evaluate(policy, 10**6, 0)
    assert selector.best_policy is policies[kept]


def test_a_policy_is_no_match_while_it_misses_the_goal_or_is_unlike_the_expert():
    def matches(estimate=0.0, **rates):
        return ps.Selection().gap(ps.Evaluation(64, 30, 0, estimate=estimate, **rates)) < MATCHED

    assert [matches(), matches(goal_rate=1.0), matches(goal_rate=63 / 64)] == [True] * 3
    assert [matches(0.1), matches(goal_rate=0.95), matches(0.1, goal_rate=1.0)] == [False] * 3


def test_of_two_that_reach_the_goal_the_one_nearer_its_centre_is_kept():
    centred, aside = (ps.Evaluation(64, 30, 0, estimate=0, goal_rate=1, closeness=c) for c in (0.9, 0.5))
    assert ps.Selection().cost(centred) < ps.Selection().cost(aside)


def test_a_policy_that_wins_by_less_than_luck_is_not_clearly_the_best():
    demos = ps.record(probes.reach, "Reach-v0", 30)
    problem = dataclasses.replace(Problem.of(demos, Task("Reach-v0")), goal=infer_goal(demos))
    selector, better = PolicySelector(problem, ps.Selection(), MATCHED, seed=0), Scripted(probes.reach)
    found = selector.evaluate(Scripted(probes.reach), 10**6, 0)
    for clearly, rate, kept in [(True, 0.9, False), (False, 0.9, True), (True, 0.2, True)]:
        selector.best, selector.best_policy = found._replace(goal_rate=rate, episodes=10), None
        selector.evaluate(better, 10**6, 0, clearly=clearly)
        assert (selector.best_policy is better) == kept


def test_a_lucky_policy_loses_its_standing_when_it_is_played_again():
    selector, policy = corridor_selector(), Scripted(probes.stay_alive)
    found = selector.evaluate(policy, 10**6, 0)
    policy.act = Scripted(probes.finish_fast).act
    selector.recheck(10**6, lambda: False)
    assert found.distance < MATCHED < POOR < selector.standing().gap
    assert (selector.best.steps, selector.rechecked) == (found.steps, True)


def test_a_policy_that_was_kept_on_few_episodes_is_rechecked_on_a_full_evaluation():
    selector = corridor_selector()
    found = selector.evaluate(Scripted(lambda seen: probes.stay_alive(seen - 0.01)), 10**6, 0, thrifty=True)
    selector.recheck(10**6, lambda: False)
    assert found.episodes < selector.best.episodes == selector.verdict_episodes


@pytest.mark.parametrize(
    ("best", "verdict", "overruled"),
    [(0.2, 2, True), (0.2, 0.9, False), (0.95, 1.05, False), (1.5, 9, False)],
)
def test_a_verdict_overrules_a_close_policy_only_if_it_is_clearly_worse(best, verdict, overruled):
    selector = corridor_selector()
    selector.best = Evaluation(8, 30, 0, estimate=best * CLOSE)
    assert selector.overruled(Evaluation(8, 30, 0, estimate=verdict * CLOSE)) == overruled
    assert selector.best.estimate == CLOSE * (verdict if overruled else best)


@pytest.mark.parametrize("budget", [{}, {"steps": 50_000}, {"seconds": 1000}])
def test_a_run_with_no_time_limit_goes_on_when_its_verdict_shows_a_lucky_match(budget, monkeypatch):
    real = PolicySelector.judge
    monkeypatch.setattr(PolicySelector, "judge", lambda *given: real(*given)._replace(estimate=POOR))
    demos = probes.corridor_demos(episodes=20)
    training = ps.prepare(demos, "Corridor-v0", select_by="likeness", stop_early=True, **budget)
    practises = any(training.algorithm.steps for _ in training)
    found = practises, training.stopped, training.verdict is None, training.best.estimate == POOR
    assert found == ((False, "matched", False, False) if "seconds" in budget else (True, None, True, True))


def test_a_beginner_gets_no_second_verdict(monkeypatch):
    training = ps.prepare(probes.corridor_demos(), "Corridor-v0", method="airl", cloning=False)
    beginner = training.beginners._beginner(10**6)
    beginner.verdict = Evaluation(8, 30, 0, estimate=POOR)
    monkeypatch.setattr(PolicySelector, "overruled", lambda *_: True)
    training.verdict = beginner.verdict
    assert [each._stopped_too_soon("matched") for each in (training, beginner)] == [True, False]


@pytest.mark.parametrize(("episodes", "rechecked"), [(2, True), (64, False)])
def test_a_best_that_outstays_its_few_episodes_is_played_again(episodes, rechecked):
    training = ps.prepare(probes.corridor_demos(episodes=20), "Corridor-v0", steps=10**6)
    rows = (progress.row for progress in training if progress.row)
    next(rows)
    selector = training.selector
    selector.best = lucky = Evaluation(episodes, 30, 0, estimate=2 * CLOSE, steps=-(10**6))
    selector.best_policy, selector.evaluate = Scripted(probes.finish_fast), lambda *_: None
    next(rows)
    assert (selector.best.estimate > POOR, selector.best == lucky) == (rechecked, not rechecked)


def test_a_close_policy_that_came_late_is_given_no_more_time_than_an_early_one():
    def reason(is_close):
        best = Standing(CLOSE / 2, 0.0, False, False, 200_000, is_close)
        return ps.Stopping().reason(best, Mark(CLOSE / 2, 200_000), 230_000, 5000)

    assert [reason(True), reason(False)] == ["plateau", None]


def test_a_goal_rate_that_may_be_short_by_chance_alone_gets_little_more_practice():
    def reason(rate, episodes, practised=True, demonstrated=1):
        found, selection = Evaluation(episodes, 200, 0, estimate=0, goal_rate=rate), ps.Selection()
        standing = Standing(
            selection.gap(found), selection.excuse(found, practised, demonstrated), False, False, 0
        )
        return ps.Stopping().reason(standing, Mark(), 50_000, 10_000)

    assert [reason(0.9, 40), reason(0.9, 4000), reason(0.7, 40)] == ["plateau", None, None]
    assert reason(0.9, 40, practised=False) is None
    assert reason(0.7, 40, demonstrated=0.8) == "plateau"


def test_a_run_stops_on_a_confirmed_match_and_waits_longer_for_a_poor_one():
    def reason(gap, waited, confirmed=True):
        return ps.Stopping().reason(Standing(gap, 0.0, confirmed, False, 0), Mark(), waited, 5000)

    assert reason(MATCHED / 2, 0) == "matched"
    assert reason(MATCHED / 2, 0, confirmed=False) is None
    assert [reason(CLOSE / 2, 15_000), reason(CLOSE / 2, 40_000)] == [None, "plateau"]
    assert [reason(2 * POOR, 100_000), reason(2 * POOR, 500_000)] == [None, "plateau"]
