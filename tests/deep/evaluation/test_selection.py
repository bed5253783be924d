import numpy as np
import probes
import pytest

import psistar as ps
from psistar.deep.data.problem import Problem
from psistar.deep.envs.episodes import Episode
from psistar.deep.envs.task import NoTask, Task
from psistar.deep.evaluation.distance import CLOSE, MATCHED, POOR, OccupancyDistance
from psistar.deep.evaluation.evaluate import play_task
from psistar.deep.evaluation.selection import Evaluation, PolicySelector
from psistar.deep.evaluation.stopping import Plateau
from psistar.demos import infer_spaces


def problem_of(expert, bare=False):
    demos = probes.corridor_demos(expert, 20)
    return Problem.of(ps.Demos(demos.observations, demos.actions) if bare else demos, Task("Corridor-v0"))


def compare(problem, learner):
    return OccupancyDistance(problem.demos, problem).compare(play_task(learner, problem.task, 40, 1000))


def hold_at(place):
    return lambda observation: probes.stay_alive(observation - place)


@pytest.mark.parametrize("bare", [False, True], ids=["episodes", "pairs without ends"])
def test_the_distance_knows_each_expert_from_the_other(bare):
    experts = probes.stay_alive, probes.finish_fast
    for expert, other in (experts, experts[::-1]):
        problem = problem_of(expert, bare)
        assert compare(problem, expert).distance < CLOSE
        assert compare(problem, other).distance > POOR


def test_the_distance_grows_with_the_error():
    problem = problem_of(probes.stay_alive)
    found = [compare(problem, hold_at(place)).estimate for place in (0, 0.02, 0.05, 0.2)]
    assert found == sorted(set(found))


def test_falling_is_a_poor_match_though_every_step_before_it_is_the_experts():
    problem = problem_of(probes.stay_alive)
    cut = [episode.cut(24) for episode in play_task(probes.stay_alive, problem.task, 20, 0)]
    assert OccupancyDistance(problem.demos, problem).compare(cut).distance < MATCHED
    assert (
        OccupancyDistance(problem.demos, problem)
        .compare([episode._replace(terminated=True) for episode in cut])
        .distance
        > POOR
    )


WIDE = np.random.default_rng(0).standard_normal((40, 20, 200), np.float32)
"""Observations as (episode, step, column). Among so many, the energy distance alone misses small faults."""


def distance_from_wide(observations):
    demos = ps.Demos(np.concatenate(WIDE), np.zeros((800, 1)))
    problem = Problem.of(demos, NoTask(*infer_spaces(demos)))
    episodes = [Episode({"observation": seen}, np.zeros((20, 1)), None, None, False) for seen in observations]
    return OccupancyDistance(problem.demos, problem).compare(episodes).distance


def test_one_shifted_column_among_many_is_no_match():
    shifted = WIDE.copy()
    shifted[..., 0] += 0.7
    assert distance_from_wide(WIDE) < MATCHED < distance_from_wide(shifted)


def test_one_stray_episode_in_twenty_is_no_match():
    strayed = WIDE.copy()
    strayed[:2] *= 5  # far off in all directions, so that no column's mean moves
    assert distance_from_wide(WIDE) < MATCHED < distance_from_wide(strayed)


def test_bare_pairs_lend_the_expert_only_ends_of_its_own_kind():
    finishing = compare(problem_of(probes.finish_fast, bare=True), probes.finish_fast)
    assert finishing.ending_rate == pytest.approx(1 / 5.3, rel=0.15)
    assert compare(problem_of(probes.stay_alive, bare=True), probes.finish_fast).ending_rate is None


class Scripted:
    def __init__(self, expert):
        self.act = lambda observations: np.float32([expert(row) for row in observations["observation"]])


def test_the_selector_keeps_the_closest_policy_and_spends_little_on_poor_ones():
    selector = PolicySelector(problem_of(probes.stay_alive), seed=0)
    poor, good = Scripted(hold_at(0.5)), Scripted(probes.stay_alive)
    checks = [selector.evaluate(policy, 10**6, 0) for policy in (poor, good, poor)]
    assert selector.best_policy is good
    assert checks[0].episodes == checks[2].episodes < checks[1].episodes == selector.max_episodes


def test_an_evaluation_stays_within_its_allowance():
    selector = PolicySelector(problem_of(probes.stay_alive), seed=0)
    assert selector.evaluate(Scripted(probes.stay_alive), probes.LIMIT - 1, 0) is None
    assert selector.evaluate(Scripted(probes.stay_alive), 100, 0).steps == selector.steps == 3 * probes.LIMIT


def test_a_run_stops_on_a_confirmed_match_and_waits_longer_for_a_poor_one():
    def reason(distance, steps, confirmed=True):
        return Plateau(5000).reason(Evaluation(distance, 8, 1.0, 0.0, None, 1000), confirmed, steps)

    assert reason(MATCHED / 2, 1000) == "matched"
    assert reason(MATCHED / 2, 1000, confirmed=False) is None
    assert [reason(CLOSE / 2, 15_000), reason(CLOSE / 2, 40_000)] == [None, "plateau"]
    assert [reason(2 * POOR, 100_000), reason(2 * POOR, 500_000)] == [None, "plateau"]
