import dataclasses

import probes
import pytest

import psistar as ps
from psistar.deep.data.problem import Problem
from psistar.deep.envs.episodes import as_demos
from psistar.deep.envs.task import Task
from psistar.deep.envs.watching import Endings
from psistar.deep.evaluation.distance import CLOSE, POOR, OccupancyDistance
from psistar.deep.evaluation.evaluate import play_task

MATCHED = ps.Stopping().matched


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
        assert compare(problem, expert).estimate < CLOSE
        assert compare(problem, other).estimate > POOR


def test_the_distance_grows_with_the_error():
    problem = problem_of(probes.stay_alive)
    found = [compare(problem, hold_at(place)).estimate for place in (0, 0.02, 0.05, 0.2)]
    assert found == sorted(set(found))


def test_falling_is_a_poor_match_though_every_step_before_it_is_the_experts():
    problem = problem_of(probes.stay_alive)
    cut = [episode.cut(24) for episode in play_task(probes.stay_alive, problem.task, 20, 0)]
    assert OccupancyDistance(problem.demos, problem).compare(cut).estimate < MATCHED
    assert (
        OccupancyDistance(problem.demos, problem)
        .compare([episode._replace(terminated=True) for episode in cut])
        .estimate
        > POOR
    )


def test_an_expert_who_falls_now_and_then_excuses_that_share_of_falls_and_no_more():
    def falling(count):
        return [each.cut(10)._replace(terminated=True) for each in whole[:count]] + whole[count:]

    task = Task("Corridor-v0")
    whole = play_task(probes.stay_alive, task, 20, 0)
    problem = Problem.of(as_demos(falling(2)), task)
    distance = OccupancyDistance(problem.demos, problem)
    assert [distance.compare(falling(count)).fall_rate for count in (0, 2, 12)] == pytest.approx([0, 0, 0.5])


def test_bare_pairs_tell_a_fall_from_an_end_of_the_experts_kind():
    experts = probes.finish_fast, probes.stay_alive
    assert [compare(problem_of(each, bare=True), probes.finish_fast).fall_rate for each in experts] == [0, 1]


@pytest.mark.parametrize(
    ("task_falls", "last_step", "fall_rate"), [(True, "astray", 1), (True, "shown", 0), (False, "astray", 0)]
)
def test_in_a_task_that_falls_an_end_is_the_experts_only_if_its_very_last_step_is(
    task_falls, last_step, fall_rate
):
    problem = problem_of(probes.stay_alive, bare=True)
    problem = dataclasses.replace(problem, endings=Endings(probes.LIMIT, falls=task_falls))
    late = [each._replace(terminated=True) for each in play_task(probes.stay_alive, problem.task, 20, 50)]
    for each in late:
        each.observations["observation"][-1] = problem.demos.observations[9] + (last_step == "astray")
        each.actions[-1] = problem.demos.actions[9]
    assert OccupancyDistance(problem.demos, problem).compare(late).fall_rate == fall_rate
