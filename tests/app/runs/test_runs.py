"""What a run promises. These share one set of settings, so that it compiles once."""

import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import killing
import numpy as np
import probes
import pytest
from safetensors.numpy import load_file

import psistar as ps
from psistar.app.cli import main
from psistar.app.runs.folder import PENDING, RunFolder
from psistar.app.runs.settings import Stored

pytestmark = pytest.mark.xdist_group("runs")

STEPS = 9000
FLAGS = f"--no-cloning --steps {STEPS} --sac.hidden 32"
ENV = "probes:Corridor-v0"
TESTS = Path(probes.__file__).parent


def train(demos, out, env=ENV, steps=STEPS, **options):
    return ps.imitate(
        demos, env, steps=steps, cloning=False, out=out, **{"learner": ps.SAC(hidden=(32,))} | options
    )


def same_weights(one, other, name):
    one, other = load_file(one / name), load_file(other / name)
    return one.keys() == other.keys() and all(np.array_equal(one[key], other[key]) for key in one)


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    path = tmp_path_factory.mktemp("demos") / "corridor.npz"
    ps.save_demos(probes.corridor_demos(), path)
    return path


@pytest.fixture(scope="module")
def run(demos, tmp_path_factory):
    return train(demos, tmp_path_factory.mktemp("run"))


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run.path, tmp_path / "copy")


def test_the_folder_says_how_the_run_was_made(run, demos):
    settings = json.loads((run.path / "settings.json").read_text())
    assert settings["learner"]["settings"]["discount"] == 0.99  # that for a gait from scratch
    assert settings["demos"]["sha256"] == ps.load_demos(demos).digest()
    assert settings["versions"]["numpy"] == np.__version__
    assert RunFolder(run.path).read_metrics() == run.metrics
    assert run.outcome.policy_steps == min(run.metrics, key=lambda row: row["distance"])["steps"]


def test_every_logged_metric_is_documented(run):
    manual = (TESTS.parent / "docs" / "metrics.md").read_text()
    assert [name for name in run.metrics[-1] if f"`{name}`" not in manual] == []


def test_the_step_limit_counts_every_step(demos, monkeypatch):
    taken, step = [], probes.Corridor.step
    monkeypatch.setattr(probes.Corridor, "step", lambda self, action: taken.append(1) or step(self, action))
    for limit in (3000, 50):
        taken.clear()
        assert train(demos, None, steps=limit).steps == len(taken) <= limit


def test_a_run_with_only_seconds_uses_most_of_them_and_no_more(demos, tmp_path, monkeypatch):
    taken, step = [], probes.Corridor.step

    def slow_step(self, action):
        taken.append(1)
        assert len(taken) <= 5000
        return step(self, action)

    # On this clock a step takes a millisecond, and nothing else takes any time.
    monkeypatch.setattr(probes.Corridor, "step", slow_step)
    monkeypatch.setattr(time, "monotonic", lambda: ps.STARTED + len(taken) / 1000)
    flags = "--no-cloning --sac.hidden 32 --workers 1 --seconds 5"
    main(f"train {demos} --env {ENV} {flags} --out {tmp_path}".split())
    assert ps.load_run(tmp_path).outcome.stopped == "seconds"
    assert 3000 < len(taken) <= 5000


def test_a_reloaded_policy_acts_identically_in_a_fresh_process(run):
    observations = np.linspace(-1, 1, 9)[:, None]
    ps.evaluate(run.policy, ENV)
    script = (
        f"import psistar; print(psistar.load_policy({str(run.path)!r})({observations.tolist()}).tolist())"
    )
    assert (
        json.loads(subprocess.check_output([sys.executable, "-c", script]))
        == run.policy(observations).tolist()
    )


def test_the_tasks_reward_changes_no_saved_weight_and_the_seed_does(run, demos, tmp_path):
    train(demos, tmp_path / "unpaid", env_kwargs={"pay": float("nan")})
    assert same_weights(run.path, tmp_path / "unpaid", "checkpoint.safetensors")
    assert same_weights(run.path, tmp_path / "unpaid", "policy.safetensors")
    train(demos, tmp_path / "reseeded", seed=1)
    assert not same_weights(run.path, tmp_path / "reseeded", "policy.safetensors")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_stopped_command_leaves_a_policy_and_resumes_to_the_same_end(run, demos, tmp_path, how):
    command = f"train {demos} --env {ENV} {FLAGS} --out {tmp_path}".split()
    process = subprocess.Popen([sys.executable, "-m", "psistar", *command], cwd=TESTS, stderr=subprocess.PIPE)
    while not (tmp_path / "checkpoint.safetensors").exists() and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(how)
    assert process.communicate()[1] == b""  # no progress line when piped, and no traceback
    assert process.returncode == 128 + how
    assert ps.load_policy(tmp_path)([0.0]).shape == (1,)
    ps.resume(tmp_path)
    assert killing.contents(tmp_path) == killing.contents(run.path)


def test_a_run_that_is_killed_again_and_again_ends_the_same(run, demos, tmp_path, monkeypatch):
    monkeypatch.chdir(TESTS)
    arguments, rng, killed = f"{demos} --env {ENV} {FLAGS}".split(), random.Random(0), 0
    for longest in (0.0, 1.0, 2.0):
        killing.wait_for_work(process := killing.start(arguments, tmp_path), tmp_path)
        killed += killing.kill_after(process, rng.uniform(0, longest))
    ps.resume(tmp_path)
    assert killed
    assert killing.contents(tmp_path) == killing.contents(run.path)


def test_a_run_that_was_killed_with_only_its_settings_written_can_be_started_again(run, demos, tmp_path):
    shutil.copy(run.path / "settings.json", tmp_path)
    with pytest.raises(ps.InputError, match="Start it again"):
        ps.resume(tmp_path)
    assert train(demos, tmp_path, steps=50).settings["budget"]["steps"] == 50


def test_a_full_disk_leaves_the_last_whole_checkpoint_and_says_so(run, demos, tmp_path, monkeypatch, caplog):
    write = Path.write_bytes

    def fill_up(path, data):
        if len(data) > (run.path / "checkpoint.safetensors").stat().st_size - 50_000:
            write(path, data[:1000])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, data)

    with monkeypatch.context() as patch:
        patch.setattr("psistar.app.runs.driver.CHECKPOINT_SECONDS", 0.0)
        patch.setattr(Path, "write_bytes", fill_up)
        with pytest.raises(ps.TrainingError, match=r"(?s)No space left.*psistar resume"):
            train(demos, tmp_path)
    ps.resume(tmp_path)
    assert "not written whole" in caplog.text
    assert killing.contents(tmp_path) == killing.contents(run.path)


def test_a_kill_between_the_last_checkpoint_and_the_result_brings_no_second_verdict(run, copy):
    folder = RunFolder(copy)
    folder.result.write_text(json.dumps(folder.read_result() | {"stopped": None}))
    ps.resume(copy)
    assert killing.contents(copy) == killing.contents(run.path)


def test_a_longer_run_that_is_killed_before_its_first_checkpoint_still_goes_on(copy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("psistar.app.runs.resuming.drive", lambda *_: None)
        ps.resume(copy, steps=STEPS + 3000)
    assert ps.resume(copy).outcome.steps > STEPS


def test_a_failing_task_leaves_a_whole_checkpoint_that_resumes_to_the_same_end(
    run, demos, tmp_path, monkeypatch
):
    steps, step = [0] * 7000, probes.Corridor.step
    with monkeypatch.context() as patch:
        patch.setattr("psistar.app.runs.driver.CHECKPOINT_SECONDS", 0.0)
        patch.setattr(probes.Corridor, "step", lambda self, action: (steps.pop(), step(self, action))[1])
        with pytest.raises(ps.TrainingError, match=r"(?s)IndexError.*last good checkpoint"):
            train(demos, tmp_path)
    assert RunFolder(tmp_path).read_checkpoint().facts["algorithm"]["steps"] > 4000
    ps.resume(tmp_path)
    assert killing.contents(tmp_path) == killing.contents(run.path)


def test_a_loss_that_stops_being_finite_ends_the_run_with_its_last_good_checkpoint(demos, tmp_path):
    with pytest.raises(ps.TrainingError, match="stopped being finite"):
        train(demos, tmp_path, learner=ps.SAC(learning_rate=1e30, hidden=(), critics=1), method=ps.FEM())
    assert all(np.isfinite(array).all() for array in RunFolder(tmp_path).read_checkpoint().arrays.values())
    assert np.isfinite(ps.load_policy(tmp_path)([0.0])).all()


def test_a_damaged_checkpoint_falls_back_to_the_one_before(copy, caplog):
    with (copy / "checkpoint.safetensors").open("r+b") as file:
        file.seek(-9, os.SEEK_END)
        file.write(b"damage")
    assert ps.resume(copy, steps=STEPS + 3000).steps > STEPS
    assert "damaged" in caplog.text


def test_a_finished_run_is_left_as_it_is(run, copy):
    assert ps.resume(copy).outcome == ps.load_run(run.path).outcome
    assert killing.contents(copy) == killing.contents(run.path)


def test_a_run_without_checkpoints_is_not_started_over(run, copy):
    for checkpoint in copy.glob("checkpoint*"):
        checkpoint.unlink()
    with pytest.raises(ps.InputError, match="lost its checkpoints"):
        ps.resume(copy, steps=2 * STEPS)
    assert same_weights(run.path, copy, "policy.safetensors")


def test_a_task_that_fails_at_once_still_leaves_a_policy_and_a_checkpoint(tmp_path):
    demos = ps.record(lambda observation: 1, probes.Counter, 2)
    with pytest.raises(ps.TrainingError, match="the motor burnt out"):
        train(demos, tmp_path, lambda: probes.Counter(fail="raise"))
    assert ps.load_policy(tmp_path)([1.0]) in (0, 1)
    assert RunFolder(tmp_path).read_checkpoint() is not None


def test_the_tasks_arguments_come_back_as_they_went_in(demos, tmp_path):
    kwargs = {"goal": (3, 4), "names": {1: "a"}, "plain": [1, 2]}

    def task(**given):
        assert given == kwargs
        return probes.Corridor()

    train(demos, tmp_path, task, steps=1, env_kwargs=kwargs)
    assert Stored(RunFolder(tmp_path)).task(task).kwargs == kwargs


def test_two_writers_cannot_share_a_run(copy):
    with RunFolder(copy).writing(), pytest.raises(ps.InputError, match="another process"):
        ps.resume(copy, steps=2 * STEPS)


def edit_settings(folder, change):
    settings = json.loads((folder / "settings.json").read_text())
    change(settings)
    (folder / "settings.json").write_text(json.dumps(settings))


def test_a_changed_demonstration_file_is_noticed(copy, tmp_path):
    ps.save_demos(probes.corridor_demos(probes.finish_fast), tmp_path / "other.npz")
    edit_settings(copy, lambda settings: settings["demos"].update(file=str(tmp_path / "other.npz")))
    with pytest.raises(ps.InputError, match="has changed"):
        ps.resume(copy, steps=2 * STEPS)


def test_a_run_from_a_later_release_is_refused(copy):
    edit_settings(copy, lambda settings: settings.update(format=99))
    with pytest.raises(ps.InputError, match=r"format 99.*Upgrade"):
        ps.load_policy(copy)


@pytest.mark.parametrize("name", ["os:getcwd", "numpy:zeros", "shipped:Task-v0"])
def test_a_run_cannot_name_a_librarys_function_or_its_own_code(copy, monkeypatch, name):
    (copy / "shipped.py").write_text("raise SystemExit('this ran')")
    edit_settings(copy, lambda settings: settings.update(env=name))
    monkeypatch.chdir(copy)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(SystemExit, match="pass --trust"):
        main(["eval", "."])


def test_eval_and_record_play_the_saved_policy(run, tmp_path, capsys):
    main(["eval", str(run.path), "--episodes", "3", "--json", "--env-kwargs", "pay=2"])
    shown = json.loads(capsys.readouterr().out)
    assert shown["returns"] == [2 * length for length in ps.evaluate(run.policy, ENV, 3).lengths]
    main(["record", str(run.path), "--episodes", "2", "--out", str(tmp_path / "again.npz")])
    again = ps.load_demos(tmp_path / "again.npz")
    np.testing.assert_allclose(again.actions, run.policy(again.observations), atol=1e-6)


def test_a_gail_run_explains_why_it_has_no_reward(run):
    with pytest.raises(ps.InputError, match=r"not a reusable reward.*--method airl"):
        ps.load_reward(run.path)


def test_a_poor_match_is_said_plainly(demos, tmp_path, capsys):
    main(f"train {demos} --env {ENV} --no-cloning --steps 150 --out {tmp_path}".split())
    assert "The match is poor" in capsys.readouterr().out


def test_with_no_budget_a_run_stops_by_itself(demos):
    run = ps.imitate(demos, ENV)
    assert (run.outcome.stopped, run.outcome.match) == ("matched", "close")


@pytest.mark.parametrize(
    "damage", [lambda path: path.write_bytes(b"{"), Path.unlink], ids=["damaged", "missing"]
)
@pytest.mark.parametrize(
    "name", ["policy.safetensors", "result.json", "settings.json", "metrics.jsonl", "demos.npz"]
)
def test_resume_rebuilds_a_file_from_the_checkpoint(run, copy, name, damage):
    damage(copy / name)
    assert ps.resume(copy).steps == run.steps
    assert killing.contents(copy) == killing.contents(run.path)
    assert ps.load_run(copy).settings == run.settings
    assert ps.load_demos(copy / "demos.npz").digest() == run.settings["demos"]["sha256"]


def test_a_damaged_policy_says_how_to_rebuild_it_and_the_scales_are_the_checkpoints(run, copy, monkeypatch):
    (copy / "policy.safetensors").write_bytes(b"")
    with pytest.raises(ps.InputError, match="Rebuild it with: psistar resume"):
        ps.load_policy(copy)
    monkeypatch.setattr("psistar.deep.envs.task.STARTS", 2)  # as a later release might
    ps.resume(copy)
    assert killing.contents(copy) == killing.contents(run.path)


def fail_to_overwrite(demos, folder, monkeypatch):
    with monkeypatch.context() as patch:
        steps, step = [0] * 10, probes.Corridor.step
        patch.setattr(probes.Corridor, "step", lambda self, action: (steps.pop(), step(self, action))[1])
        with pytest.raises(ps.TrainingError, match=r"old run.*is as it was") as failure:
            train(demos, folder, steps=130, seed=1, overwrite=True)
    return str(failure.value).rpartition("psistar resume ")[2]


@pytest.mark.parametrize("as_told", [True, False], ids=["as the message says", "by the run's own folder"])
def test_a_failed_overwrite_leaves_the_old_run_whole_and_the_new_one_to_resume(
    run, copy, demos, monkeypatch, as_told
):
    told = fail_to_overwrite(demos, copy, monkeypatch)
    assert killing.contents(copy) == killing.contents(run.path)
    resumed = ps.resume(told if as_told else copy)
    assert (resumed.path, ps.load_run(copy).settings["seed"]) == (copy, 1)
    assert not Path(told).exists()
    assert ps.load_run(copy).metrics == resumed.metrics != run.metrics


def test_a_larger_budget_goes_to_the_old_run_and_not_to_its_failed_replacement(copy, demos, monkeypatch):
    told = fail_to_overwrite(demos, copy, monkeypatch)
    assert ps.resume(copy, steps=STEPS + 300).settings["seed"] == 0
    assert RunFolder(told).begun


def test_a_damaged_old_run_is_rebuilt_and_not_replaced(run, copy, demos, monkeypatch):
    fail_to_overwrite(demos, copy, monkeypatch)
    (copy / "policy.safetensors").unlink()
    ps.resume(copy)
    assert killing.contents(copy) == killing.contents(run.path)


def test_a_replacement_that_had_no_time_to_be_evaluated_stays_pending(run, copy, demos):
    assert train(demos, copy, seconds=0.01, overwrite=True).path == copy / PENDING
    assert killing.contents(copy) == killing.contents(run.path)


@pytest.mark.parametrize("moves", [0, 1, 4])
def test_a_replacement_that_is_cut_short_is_completed(copy, demos, monkeypatch, moves):
    move, left = Path.replace, [None] * moves

    def power_cut(path, target):
        if path.parent.name == PENDING and target.parent == copy:
            left.pop()
        return move(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", power_cut)
        with pytest.raises(IndexError):
            train(demos, copy, steps=99, seed=1, overwrite=True)
    resumed = ps.resume(copy)
    assert (resumed.settings["seed"], resumed.outcome.stopped, resumed.steps <= 99) == (1, "steps", True)
    assert RunFolder(copy).read_checkpoint().facts["rows"] == resumed.metrics
