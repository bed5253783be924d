"""What a run says at its end. The clones are brief, and share their shapes."""

import dataclasses
import json

import gymnasium as gym
import numpy as np
import probes
import pytest

import psistar as ps
from psistar.app.cli import main

pytestmark = pytest.mark.xdist_group("verdicts")

ENV = "probes:Reach-v0"
BRIEF = ps.BC(hidden=(32,), updates=600, teacher=False, learning_rate=0.01)
GOOD = ps.record(probes.reach, ENV, 30)
MISSED = ps.record(lambda seen: 0.02 * probes.reach(seen), ENV, 3)


def clone(demos=GOOD, env=ENV, **options):
    return ps.imitate(demos, env, method=BRIEF, progress=False, **options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    mixed = ps.Demos.from_episodes([*GOOD.each_episode(), *MISSED.each_episode()])
    named = dataclasses.replace(mixed, columns=("x", "y", "<b>goal_x", "goal_y"))
    return clone(named, out=tmp_path_factory.mktemp("reach") / "run")


def test_a_run_learns_without_the_failed_episodes_and_says_how_often_it_reaches_the_goal(run):
    outcome = run.outcome
    assert run.settings["demos"]["episodes"] == 30
    assert (outcome.match, outcome.episodes) == ("close", 50)
    assert outcome.goal_rate == pytest.approx(outcome.success_rate, abs=0.1)
    assert f"reaches the demonstrated goal in {round(50 * outcome.goal_rate)} of 50 new" in str(outcome)
    assert "y − goal_y ends within" in str(outcome)
    assert ps.load_run(run.path).outcome.verdict == outcome.verdict
    goal = ps.load_goal(run.path)
    assert (goal.reached(GOOD).all(), goal.reached(MISSED).any()) == (True, False)


def test_eval_and_the_report_show_the_goal_and_the_tasks_success(run, capsys):
    main(["eval", str(run.path), "--json"])
    score = json.loads(capsys.readouterr().out)
    assert min(score["goal_rate"], score["success_rate"]) > 0.85
    page = ps.report(run.path, animation=False).read_text()
    assert "x − &lt;b&gt;goal_x ends within" in page
    assert "Task success" in page


def test_a_success_that_the_demonstrations_do_not_show_changes_nothing_but_the_words(run):
    disputed = clone(env_kwargs={"hidden": 1.0, "key": "is_success"})
    silent = clone(env_kwargs={"key": None})
    np.testing.assert_array_equal(disputed.policy(GOOD.observations), silent.policy(GOOD.observations))
    assert (disputed.outcome.disputed, disputed.outcome.success_rate) == (True, 0)
    assert (silent.outcome.disputed, silent.outcome.success_rate) == (False, None)
    assert "close" not in str(disputed.outcome)
    assert "succeeds in 0 of 50" in str(disputed.outcome)


def test_a_poor_clone_is_not_told_to_train_for_longer():
    outcome = clone(dataclasses.replace(GOOD, actions=-GOOD.actions)).outcome
    assert (outcome.match, outcome.goal_rate) == ("poor", 0)
    assert "longer" not in str(outcome)


def test_selecting_by_a_success_that_the_task_lacks_is_refused(tmp_path):
    with pytest.raises(ps.InputError, match="is_success"):
        ps.imitate(GOOD, ENV, env_kwargs={"key": None}, select_by="success", out=tmp_path / "run")
    assert not (tmp_path / "run" / "settings.json").exists()


def test_eval_judges_as_the_run_did_a_policy_that_stops_just_short_of_terminating(
    tmp_path, capsys, monkeypatch
):
    demos = ps.Demos.from_episodes(ps.record(probes.reach, gym.make(ENV, ends=True), 30).each_episode())
    ps.imitate(demos, ENV, env_kwargs={"ends": True}, method=BRIEF, out=tmp_path)
    monkeypatch.setattr(
        "psistar.app.runs.scoring.load_policy", lambda *_, **__: lambda seen: probes.reach(seen, -0.16)
    )
    main(["eval", str(tmp_path), "--json"])
    assert json.loads(capsys.readouterr().out)["goal_rate"] == 0


def test_with_no_task_the_error_is_on_held_out_episodes_and_on_other_files(tmp_path, capsys):
    run = clone(dataclasses.replace(GOOD, env_id=None), None, out=tmp_path / "run")
    held_out = run.outcome.held_out
    assert (run.outcome.match, held_out["episodes"], len(held_out["columns"])) == (None, 6, 2)
    assert all(column["policy"] < column["mean_action"] / 4 for column in held_out["columns"])
    assert "cannot tell whether the policy does the task" in str(run.outcome)
    assert ps.report(run.path, animation=False).read_text().count("The state is observation[") == 2

    ps.save_demos(dataclasses.replace(GOOD, actions=-GOOD.actions), tmp_path / "other.npz")
    main(["eval", str(run.path), "--demos", str(tmp_path / "other.npz"), "--json"])
    columns = json.loads(capsys.readouterr().out)["columns"]
    assert all(column["policy"] > column["mean_action"] for column in columns)
