"""Goal, falls and likeness, joined; and errors where there is no task."""

import dataclasses

import numpy as np
import probes
import pytest
from scipy import stats

import psistar as ps
from psistar.app.runs.verdict import disagreement, of_episodes, of_errors
from psistar.deep.data.problem import Problem
from psistar.deep.envs.task import NoTask, Task
from psistar.deep.evaluation.evaluate import play_task
from psistar.deep.evaluation.evaluation import Evaluation, Evaluator, interval
from psistar.deep.evaluation.offline import action_errors, split
from psistar.deep.policies.architecture import Architecture
from psistar.demos import infer_spaces
from psistar.demos.arrays import BARE
from psistar.demos.goal_inference import infer_goal

WHOLE = ps.record(probes.reach, "Reach-v0", 20)
CUT = probes.hand_stopped(WHOLE, [each.argmax() + 2 for each in WHOLE.rewards.reshape(20, -1)])


def evaluator_of(demos):
    return Evaluator(dataclasses.replace(Problem.of(demos, Task("Reach-v0")), goal=infer_goal(demos)))


def played(successes, failures):
    task = Task("Reach-v0")
    missing = play_task(lambda seen: probes.reach(seen, -0.8), task, 50, 200)
    return play_task(probes.reach, task, 50, 100)[:successes] + missing[:failures]


@pytest.mark.parametrize("demos", [WHOLE, CUT], ids=["whole", "cut at success"])
@pytest.mark.parametrize(("successes", "match"), [(50, "close"), (46, "close"), (36, "rough"), (15, "poor")])
def test_the_verdict_follows_the_true_rate_of_success(demos, successes, match):
    evaluator = evaluator_of(demos)
    found = evaluator(played(successes, 50 - successes))
    assert found.goal_rate == found.success_rate == successes / 50
    assert evaluator.match(found) == match


@pytest.mark.parametrize(("demos", "off", "rate"), [(WHOLE, 2, 0), (WHOLE, 0, 1), (CUT, 2, 1)])
def test_a_fall_out_of_the_goal_undoes_an_arrival_while_the_expert_stays(demos, off, rate):
    def ended(episode):
        """Well after it arrives, and `off` the goal."""
        short = episode.cut(probes.LIMIT - 5)
        short.next_observations[BARE][-1, :2] += off
        return short._replace(terminated=True)

    found = evaluator_of(demos)([ended(each) for each in played(8, 0)])
    assert (found.goal_rate, found.fall_rate) == (rate, 1 - rate)


def test_a_few_lucky_episodes_are_no_close_match():
    evaluator = evaluator_of(WHOLE)
    assert evaluator.match(found := evaluator(played(4, 0))) == "rough"
    assert "too few episodes" in of_episodes(found, "rough", WHOLE)


def test_a_goal_from_few_episodes_needs_likeness_too_and_a_gait_must_not_fall():
    unlike = Evaluation(50, 30, 0, estimate=0.05, goal_rate=1.0)
    assert [evaluator_of(WHOLE.thin(count)).match(unlike) for count in (4, 5)] == ["rough", "close"]
    gait = Evaluator(Problem.of(probes.corridor_demos(), Task("Corridor-v0")))
    falling = (Evaluation(8, 29, 0, estimate=0.01, fall_rate=falls / 8) for falls in (1, 3))
    assert list(map(gait.match, falling)) == ["close", "rough"]


def test_the_tasks_reward_and_success_play_no_part():
    evaluator, episodes = evaluator_of(WHOLE), played(30, 20)
    lied = [each._replace(rewards=-each.rewards, succeeded=not each.succeeded) for each in episodes]
    honest, deceived = evaluator(episodes), evaluator(lied)
    assert deceived._replace(task_return=honest.task_return, success_rate=0.6) == honest


@pytest.mark.parametrize(("count", "episodes"), [(0, 8), (41, 50), (16, 16)])
def test_the_interval_is_wilsons(count, episodes):
    known = stats.binomtest(count, episodes).proportion_ci(0.9, "wilson")
    assert interval(count / episodes, episodes) == pytest.approx(known, abs=1e-4)


@pytest.mark.parametrize(
    ("match", "success", "share_of_return", "disputed"),
    [
        ("close", 0.9, 1, False),
        ("close", 0.3, 1, True),
        ("close", None, 0.4, True),
        ("poor", 1.0, 1, True),
        ("poor", 0.1, 0.1, False),
    ],
)
def test_close_is_never_said_beside_a_measure_that_says_otherwise(match, success, share_of_return, disputed):
    found = Evaluation(50, probes.LIMIT, share_of_return * WHOLE.recorded_return, success, 0.0, goal_rate=1.0)
    words = of_episodes(found, match, WHOLE)
    assert bool(disagreement(found, match, WHOLE)) == words.startswith("The measures disagree") == disputed
    assert ("close" in words) == (match == "close" and not disputed)


def test_whole_episodes_are_held_out():
    learned, held = split(WHOLE, seed=0)
    assert (len(learned.episodes), len(held.episodes)) == (16, 4)
    assert not set(learned.observations[:, 2]) & set(held.observations[:, 2])


def test_errors_have_their_known_values_and_a_copy_of_the_state_is_called_out():
    ramp = np.arange(-2.0, 3) + 0.1
    demos = ps.Demos.from_episodes([(np.c_[np.ones(5), ramp + 0.5], ramp[:, None])] * 2)
    problem = Problem.of(demos, NoTask(*infer_spaces(demos)))
    idle = problem.new_policy(np.random.default_rng(0), Architecture((), "tanh"))
    errors = action_errors(idle, demos, demos)
    _, *figures, copied = errors.columns[0]
    assert figures == pytest.approx([2**0.5, 2**0.5, (8 / 5) ** 0.5, 0.5], rel=0.02)
    assert copied == "observation[1]"
    assert "no better than a constant" in of_errors(errors)
    assert "may stand still" in of_errors(errors)
