import functools
import signal
from importlib import resources

import gymnasium as gym
import killing
import numpy as np
import onnxruntime
import probes
import pytest

import psistar as ps
from psistar.app.cli import main
from psistar.deep.policies.planner import TEMPERATURE, mixture_loss
from psistar.deep.training import race
from psistar.deep.training.residual import ResidualEnvs

pytestmark = pytest.mark.xdist_group("race")

QUICK = {"updates": 400, "teacher": False}
TIMED = {"chunk": 6, "execute": 3, "history": 2, "hindsight": True, "candidates": 1}


def test_the_mixture_loss_charges_only_for_the_nearest_mode_and_for_its_probability():
    loss = mixture_loss(np.log([[0.25, 0.75]]), np.array([[0.1, 9.0]]))
    np.testing.assert_allclose(loss, 0.1 - TEMPERATURE * np.log(0.25), rtol=1e-5)


def test_with_no_task_the_middle_of_two_ways_cannot_win_by_chance():
    rng = np.random.default_rng(0)
    states = rng.uniform(size=(600, 1))
    # The rows that are held out, which are the last, favour the middle.
    steering = np.append(rng.choice([-0.9, 0.9], 480), np.zeros(120))[:, None]
    method = ps.BC(candidates=2, updates=600, teacher=False)
    policy = ps.imitate(ps.Demos(states, steering), method=method, progress=False).policy
    assert np.median(abs(policy(states))) > 0.7


@pytest.mark.parametrize(("env", "timed"), [("Fork-v0", True), ("Fork-v0", False), (None, True)])
def test_of_two_ways_round_an_obstacle_the_winner_takes_one(env, timed):
    demos = ps.Demos.from_episodes((seen[:8], done) for seen, done in probes.fork_demos().each_episode())
    demos = demos if timed else ps.Demos(demos.observations, demos.actions)

    def clone(candidates):
        return ps.imitate(demos, env, method=ps.BC(candidates=candidates, updates=600))

    assert ps.evaluate(clone(1).policy, "Fork-v0").success_rate == 0
    run = clone(3)
    assert ps.evaluate(run.policy, "Fork-v0").success_rate == 1
    assert "Of 3 candidate clones, the one with chunk" in str(run.outcome)
    assert run.outcome.recipe["modes"] > 1


def test_a_report_draws_the_losers_of_a_race_apart_from_the_curve(tmp_path):
    ps.imitate(probes.fork_demos(), "Fork-v0", method=ps.BC(candidates=3, updates=600), out=tmp_path / "run")
    assert "Crosses are candidate clones that lost" in ps.report(tmp_path / "run").read_text()


def test_a_gait_has_no_race_and_a_match_ends_one():
    def candidates(demos, env, **options):
        rows = ps.imitate(demos, env, method=ps.BC(updates=1000, teacher=False), **options).metrics
        return [row["candidate"] for row in rows if "candidate" in row]

    assert candidates(resources.files("psistar.app") / "hopper.npz", "Hopper-v5") == []
    demos = ps.record(probes.reach, "Reach-v0", 100)
    assert candidates(demos, "Reach-v0") == ["plain"]
    assert candidates(demos, "Reach-v0", stopping=ps.Stopping(matched=0)) == ["plain"]  # it never misses


def test_where_every_candidate_is_hopeless_the_plain_clone_is_practised():
    def windy():
        return gym.make("Reach-v0", wind=-0.9)

    demos, cloning = ps.record(probes.reach, "Reach-v0", 10), ps.Cloning(candidates=2, **QUICK)
    training = ps.prepare(demos, windy, cloning=cloning)
    next(each for each in training if not training.algorithm.cloning)
    assert training.clone.goal_rate == 0
    assert training.policy.recipe  # the second was the nearer
    assert training.algorithm.policy.recipe is None


@pytest.mark.parametrize(("options", "kind"), [({"stride": 2}, "thinned"), ({}, "independent")])
def test_pairs_without_time_cannot_have_a_history(options, kind):
    demos = ps.record(probes.reach, "Reach-v0", 10)
    demos = demos if options else ps.Demos(demos.observations, demos.actions)
    with pytest.raises(ps.InputError, match=f"{kind}, so they have no time"):
        ps.prepare(demos, "Reach-v0", method=ps.BC(history=1), **options)


def test_in_hindsight_a_clone_ends_nearer_to_the_centre_than_its_sloppy_demonstrator():
    rng, env = np.random.default_rng(0), gym.make("Reach-v0")

    def episode(act):
        seen, taken = [env.reset(seed=int(rng.integers(10**6)))[0]], []
        for _ in range(20):
            taken.append(act(seen[-1]))
            seen.append(env.step(taken[-1])[0])
        return np.array(seen), np.array(taken)

    def miss(hindsight):
        fixed = {"chunk": 1, "modes": 4, "sparsity": 0, "hindsight": hindsight}
        run = ps.imitate(demos, "Reach-v0", method=ps.BC(candidates=1, updates=1500, teacher=False, **fixed))
        ends = np.array([episode(run.policy.episode())[0][-1] for _ in range(20)])
        return abs(ends[:, :2] - ends[:, 2:]).mean()

    misses = rng.normal(0, 0.15, (60, 2))
    demos = ps.Demos.from_episodes(episode(functools.partial(probes.reach, miss=each)) for each in misses)
    assert miss(True) < 0.5 * min(miss(False), abs(misses).mean())
    with pytest.raises(ps.InputError, match="one goal"):
        ps.prepare(demos, "Reach-v0", method=ps.BC(hindsight=True), episodes=2)


def practised(out, **options):
    demos, learner = ps.record(probes.reach, "Reach-v0", 10), ps.SAC(hidden=(16,), warmup=0)
    settings = {"cloning": ps.Cloning(**QUICK | TIMED), "learner": learner, "steps": 5000, "out": out}
    return ps.imitate(demos, "probes:Reach-v0", **settings | options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return practised(tmp_path_factory.mktemp("race") / "run")


@pytest.mark.parametrize(
    ("owner", "name", "call"), [(race, "planning_epoch", 2), (ResidualEnvs, "step", 100)]
)
def test_a_race_and_its_practice_resume_to_the_same_end(run, owner, name, call, tmp_path, monkeypatch):
    calls, real = [], getattr(owner, name)

    def counted(*given):
        calls.append(1)
        if len(calls) == call:
            signal.raise_signal(signal.SIGINT)
        return real(*given)

    monkeypatch.setattr(owner, name, counted)
    with pytest.raises(ps.Interrupted):
        practised(tmp_path)
    ps.resume(tmp_path)
    assert killing.contents(tmp_path) == killing.contents(run.path)


def test_an_episode_keeps_its_plan_and_a_lone_call_keeps_nothing(run):
    policy, seen = ps.load_policy(run.path), np.float32([[-1, -1, 1, 1], [1, 1, -1, -1]])
    act = policy.episode()
    actions = [act(seen[0]), act(seen[1]), act(seen[1]), act(seen[1])]
    assert [action[0] > 0 for action in actions] == [True, True, True, False]
    np.testing.assert_array_equal(policy.episode()(seen[0]), actions[0])
    np.testing.assert_allclose(policy(seen)[1], policy(seen[1]), atol=1e-5)
    assert policy(seen[1])[0] < 0
    assert "policy.episode()" in str(run.outcome)


def test_recording_plays_each_episode_with_a_state_of_its_own(run):
    for seen, taken in ps.record(run.policy, "Reach-v0", 10).each_episode():
        act = run.policy.episode()
        np.testing.assert_allclose([act(each) for each in seen[: len(taken)]], taken, atol=1e-4)


def test_export_keeps_the_plain_file_and_writes_one_with_the_state(run, tmp_path, capsys):
    main(["export", str(run.path), "--out", str(tmp_path / "p.onnx")])
    assert "p-episode.onnx, which is the one to use" in capsys.readouterr().out
    plain, session = (onnxruntime.InferenceSession(tmp_path / name) for name in ("p.onnx", "p-episode.onnx"))
    seen, act = np.random.default_rng(0).normal(size=(8, 3, 4)).astype(np.float32), run.policy.episode()
    np.testing.assert_allclose(
        plain.run(["action"], {"observation": seen[0]})[0], run.policy(seen[0]), atol=1e-4
    )
    state = {f"episode/{name}": each for name, each in run.policy.initial_state(3).items()}
    for batch in seen:
        action, *after = session.run(
            ["action", *(f"next_{name}" for name in state)], state | {"observation": batch}
        )
        state = dict(zip(state, after, strict=True))
        np.testing.assert_allclose(action, act(batch), atol=1e-4)
    (tmp_path / "p.onnx").unlink()
    with pytest.raises(ps.InputError, match=r"p-episode\.onnx"):
        ps.export_onnx(run, tmp_path / "p.onnx")
    assert not (tmp_path / "p.onnx").exists()


def test_a_residual_starts_at_the_clone_and_makes_up_for_a_wind_that_the_expert_never_met():
    demos, windy = ps.record(probes.reach, "Reach-v0", 20), {"env_kwargs": {"wind": -0.3}}
    cloning = ps.Cloning(**QUICK, chunk=1, candidates=1)
    training = ps.prepare(demos, "Reach-v0", cloning=cloning, steps=20_000, **windy)

    def steps_at_the_goal(policy):
        return ps.evaluate(policy, "Reach-v0", **windy).mean

    next(each for each in training if training.algorithm.steps)
    clone = steps_at_the_goal(training.policy)
    assert steps_at_the_goal(training.algorithm.policy) == pytest.approx(clone, abs=0.5)
    for _ in training:
        pass
    assert steps_at_the_goal(training.policy) > clone + 5


def test_choices_can_have_a_history_too():
    pushes = iter([1, 0, 0, -1, -1, -1] * 100)  # the next push shows in the last moves alone
    demos = ps.record(lambda _: next(pushes), "ChoiceCorridor-v0", 10)
    demos = ps.Demos.from_episodes((seen[: len(done)], done) for seen, done in demos.each_episode())
    methods = [ps.BC(candidates=1, **QUICK, **fixed) for fixed in ({}, {"history": 3})]
    errors = [ps.imitate(demos, method=method).outcome.held_out for method in methods]
    plain, remembering = (each["columns"][0]["policy"] for each in errors)
    assert remembering < plain / 3
