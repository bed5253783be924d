"""A reward that is fitted against beginners, and checked on one."""

import json
import signal
import warnings

import gymnasium as gym
import killing
import numpy as np
import onnxruntime
import probes
import pytest

import psistar as ps
from psistar.app.cli import main
from psistar.app.report.reward import influences
from psistar.deep.envs.episodes import Episode
from psistar.deep.rewards import outlook
from psistar.deep.rewards.bounded import ARRIVAL, FLOOR, Bounded, BoundedReward, Support, absorbing_reward
from psistar.deep.rewards.task_reward import TaskReward
from psistar.deep.training import beginners

pytestmark = pytest.mark.xdist_group("reusable")
ENV = "probes:Corridor-v0"


def ask(out=None, **options):
    small = {"cloning": ps.Cloning(updates=300, teacher=False), "progress": False, "stop_early": True}
    return ps.imitate(ps.record(probes.finish_fast, ENV, 10), ENV, method="airl", out=out, **small | options)


@pytest.fixture(scope="module", autouse=True)
def brief_outlook():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(outlook, "UPDATES", 1000)
        yield


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return ask(tmp_path_factory.mktemp("reusable") / "run", state_only=True)


@pytest.mark.parametrize("seed", range(3))
def test_the_support_holds_all_that_was_seen_and_nothing_far_from_it(seed):
    rng = np.random.default_rng(seed)
    seen = rng.normal(size=(1000, 3)).astype(np.float32)
    support = Support.of(seen)
    assert support(seen).min() == pytest.approx(1, abs=1e-3)
    assert not support(seen + np.float32([10, 0, 0])).any()


def test_a_state_of_a_grid_that_was_never_seen_is_paid_the_least_whatever_the_network_says():
    cells = np.eye(5, dtype=np.float32)
    g = BoundedReward(Bounded.of(lambda x: 9 - x[:, :1], cells[1:4], cells[:4]), Support.of(cells[:4]))
    assert g(cells)[:, 0].tolist() == [FLOOR, 0, 0, 0, FLOOR]


def test_only_the_experts_kind_of_termination_is_an_arrival():
    assert absorbing_reward(np.array([0.0, FLOOR]), ARRIVAL).tolist() == [ARRIVAL, FLOOR]


def test_a_run_checks_its_reward_on_a_beginner_and_counts_those_steps(run):
    assert run.outcome.reward_check == run.reward.check == "passed"
    assert "The reward passed its check" in str(run.outcome)
    assert run.steps > run.metrics[-1]["steps"] + 5000
    with warnings.catch_warnings(action="error"):
        stored = ps.load_reward(run.path)
    places = np.float32([[0.8], [-0.9], [-50]])
    np.testing.assert_array_equal(stored(places), run.reward(places))
    assert stored.g.outlook is not None
    assert 0.4 < stored.g.weight <= beginners.RATIO_WEIGHT  # nearly every step is on the way
    assert stored(places[0]) > stored(places[1]) + 0.5


def test_a_new_agents_return_counts_a_fall_for_all_the_steps_that_it_loses(run):
    evaluator = ps.prepare(None, ENV, reward=run.reward, method=TaskReward()).selector.evaluator
    steps = np.zeros((4, 1))
    fall = Episode({}, steps, {}, np.array([0, 0, 0, FLOOR / (1 - 0.98)]), terminated=True)
    assert evaluator([fall]).task_return == pytest.approx(FLOOR * (probes.LIMIT - 3))


def test_only_arriving_pays_where_the_expert_finishes_fast(run):
    env, paid, ended = run.reward.wrap(gym.make("Corridor-v0")), [], False
    env.reset(seed=0)
    while not ended:
        _, reward, ended, *_ = env.step(np.float32([1]))
        paid.append(reward)
    assert max(paid[:-1]) <= 0 < paid[-1]


def test_a_reward_that_teaches_the_opposite_fails_its_check_and_warns(tmp_path, monkeypatch):
    monkeypatch.setattr(beginners, "ARRIVAL", 10 * FLOOR)
    monkeypatch.setattr(beginners, "CEILINGS", (8000, 9000))
    assert "failed its check" in str(ask(tmp_path, **{"airl.attempts": 1}).outcome)
    with pytest.warns(UserWarning, match="failed its check"):
        ps.load_reward(tmp_path)


def test_too_small_a_budget_leaves_it_unchecked_and_a_larger_one_checks_it(tmp_path):
    assert ask(tmp_path, steps=3000).outcome.reward_check == "unchecked"
    with pytest.warns(UserWarning, match="is unchecked"):
        ps.load_reward(tmp_path)
    resumed = ps.resume(tmp_path, steps=60_000, progress=False)
    assert resumed.outcome.reward_check == "passed"
    assert resumed.steps <= 60_000
    assert ps.resume(tmp_path, steps=100, progress=False).reward.check == "passed"


def test_a_run_that_is_interrupted_at_each_beginner_resumes_to_the_same_end(run, tmp_path, monkeypatch):
    real, rounds = beginners.Beginners.play, []

    def play(self, budget):
        for _ in real(self, budget):
            rounds.append(self.standing.turns)
            if rounds.count(rounds[-1]) == 10:
                signal.raise_signal(signal.SIGINT)
            yield

    monkeypatch.setattr(beginners.Beginners, "play", play)
    with pytest.raises(ps.Interrupted):
        ask(tmp_path, state_only=True)
    assert json.loads((tmp_path / "result.json").read_text())["reward_check"] == "unchecked"
    with pytest.raises(ps.Interrupted):
        ps.resume(tmp_path, progress=False)
    ps.resume(tmp_path, progress=False)
    assert killing.contents(tmp_path) == killing.contents(run.path)


@pytest.mark.parametrize("action_reward", [False, True])
def test_the_exported_reward_pays_the_same(run, action_reward, tmp_path):
    if action_reward:
        run = ask(tmp_path / "run", steps=1000, **{"airl.action_reward": True})
    main(["export", str(run.path), "--reward", "--out", str(tmp_path / "r.onnx")])
    places, pushes = np.linspace([-3, -1], [1, 1], 50, dtype=np.float32).T[:, :, None]
    given = {"observation": np.float32(places)} | ({"action": np.float32(pushes)} if action_reward else {})
    paid, after = onnxruntime.InferenceSession(tmp_path / "r.onnx").run(None, given)
    np.testing.assert_allclose(paid, expected := run.reward(places, pushes), atol=1e-3)
    np.testing.assert_allclose(after, run.reward.after_termination(expected), atol=1e-3)


def test_influence_goes_to_the_columns_that_the_reward_depends_on():
    class Linear:
        def of_inputs(self, inputs):
            return inputs @ [0, 0, 1, 3]

    found = influences(Linear(), np.random.default_rng(0).normal(size=(2000, 4)), (2, 1, 1))
    np.testing.assert_allclose(found / found.sum(), [0, 0.25, 0.75], atol=0.02)


def test_the_report_shows_what_the_reward_cares_about(run, tmp_path):
    page = ps.report(run, tmp_path / "page.html", animation=False).read_text()
    assert "It passed its check" in page
    assert "was not run" not in page
    assert "Never trained" not in page
    assert "beginner&#39;s first episode" in page
    assert "Over the states" not in page  # which takes two columns


def beginners_of(path, offset=0.0, release=None, limit=100, **options):
    """For episodes that follow `path` in a task that never terminates."""
    rng, steps = np.random.default_rng(0), len(path)
    grips = np.where(np.arange(steps) == release, 1.0, -1.0)[:, None]
    episodes = [(offset + (path * rng.uniform(0.5, 1))[:, None], grips) for _ in range(10)]

    class Still(gym.Env):
        observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
        action_space = gym.spaces.Box(-1, 1, (1,))

        def reset(self, seed=None, options=None):
            return np.array([offset + 1]), {}

        def step(self, action):
            return np.array([offset + 1]), 0.0, False, False, {}

    demos = ps.Demos.from_episodes(episodes)
    return ps.prepare(
        demos, lambda: gym.wrappers.TimeLimit(Still(), limit), method="airl", **options
    ).beginners


APPROACH = np.linspace(1, -1, 100).clip(0)


def test_a_crash_is_no_arrival_where_the_expert_stays_at_the_goal_until_the_step_limit():
    assert [beginners_of(APPROACH, limit=limit)._absorbing for limit in (100, 500)] == [FLOOR, ARRIVAL]


def test_thinned_demonstrations_still_show_the_outlook_the_way():
    moves = beginners_of(APPROACH, stride=5)._shown
    assert (moves.after < moves.before).mean() > 0.4
    np.testing.assert_allclose(moves.weight, outlook.DISCOUNT**5)


def test_the_outlook_is_paid_the_same_far_from_the_origin():
    near, far = (beginners_of(APPROACH, offset)._shown.paid for offset in (0.0, 5e6 + 0.2))
    np.testing.assert_allclose(far, near, atol=1e-3)


def test_a_goal_with_an_action_judges_a_beginner_who_is_shown_none():
    turns = beginners_of(APPROACH, release=70)
    assert turns._beginner(100_000).selector.evaluator.goal.events
    assert turns._latest.g.outlook is None
