"""Bad input ends the command with its cause, before anything compiles or is written."""

import pickle

import jax
import numpy as np
import probes
import pytest

import psistar as ps
from psistar.app.cli import main

PAIRS = {"observations": np.linspace(0, 1, 6)[:, None], "actions": np.linspace(-1, 1, 6)[:, None]}
TASK = "--env probes:Corridor-v0"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("pairs.npz", **PAIRS)
    np.savez("wide.npz", **PAIRS | {"observations": np.zeros((6, 3))})
    np.savez("nan.npz", **PAIRS | {"actions": np.float32([[0], [0], [np.nan], [0], [0], [0]])})
    np.savez("empty.npz", observations=np.zeros((0, 1)), actions=np.zeros((0, 1)))
    np.savez("states.npz", observations=PAIRS["observations"])
    (tmp_path / "demos.pkl").write_bytes(pickle.dumps(PAIRS))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"train missing.npz {TASK}", "missing.npz"),
        (f"train demos.pkl {TASK}", "pickle"),
        (f"train wide.npz {TASK}", r"\(3,\).*\(1,\)"),
        (f"train nan.npz {TASK}", "(?i)nan"),
        (f"train empty.npz {TASK}", "no rows"),
        ("train pairs.npz --env Coridor-v0", "unknown task Coridor-v0"),
        ("train pairs.npz --env nowhere:Task-v0", "cannot import 'nowhere'"),
        (f"train pairs.npz {TASK} --env-kwargs colour=red", "colour"),
        (f"train pairs.npz {TASK} --env-kwargs red", "KEY=VALUE"),
        (f"train pairs.npz {TASK} --steps 0", "steps must be above 0"),
        (f"train pairs.npz {TASK} --method bc --learner ppo", "takes no learner"),
        (f"train pairs.npz {TASK} --method gial", "no method 'gial'"),
        ("train pairs.npz --method gail", "needs a task.*--method bc"),
        (f"train pairs.npz {TASK} --method airl", "next observation.*--method gail"),
        (f"train states.npz {TASK}", "needs the expert's actions.*--state-only"),
        (f"train states.npz {TASK} --method bc", "needs the expert's actions.*--state-only"),
        (
            f"train pairs.npz {TASK} --method airl --airl.action-reward --state-only",
            "--method gail --state-only",
        ),
        (f"train pairs.npz {TASK} --method dagger", "--expert"),
        (f"train pairs.npz {TASK} --method dagger --expert probes:nobody", "names no function"),
        (f"train pairs.npz {TASK} --expert probes:stay_alive", "--expert does not apply"),
        ("train pairs.npz --sac.discount 0.5", "--sac.discount does not apply to bc"),
        ("expert", "--env"),
        ("record probes:stay_alive", "--env"),
        ("record nowhere", "does not exist"),
    ],
)
def test_the_cause_is_named(command, cause, tmp_path, caplog):
    with jax.log_compiles(), pytest.raises(SystemExit, match=cause):
        main([*command.split(), "--out", "out.npz"])
    assert not (tmp_path / "out.npz").exists()
    assert "Compiling" not in caplog.text


def test_a_setting_outside_its_range_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(f"train pairs.npz {TASK} --sac.discount 1 --out out".split())
    assert "discount must be at least 0 and below 1" in capsys.readouterr().err
    with pytest.raises(ps.InputError, match="hidden must be above 0"):
        ps.PPO(hidden=(64, 0))
    with pytest.raises(ps.InputError, match="activation must be one of"):
        ps.BC(activation="gelu")


def test_nothing_is_overwritten_unasked(tmp_path):
    train = ["train", "pairs.npz", "--method", "bc", "--bc.updates", "100", "--bc.hidden", "4", "--out"]
    main([*train, "run"])
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    with pytest.raises(SystemExit, match="already holds a run"):
        main([*train, "run", "--seed", "1"])
    assert {path: path.read_bytes() for path in (tmp_path / "run").iterdir()} == before

    (tmp_path / "run" / "notes.txt").write_text("mine")
    main([*train, "run", "--seed", "1", "--overwrite"])
    assert (tmp_path / "run" / "policy.safetensors").read_bytes() != before[
        tmp_path / "run" / "policy.safetensors"
    ]
    assert (tmp_path / "run" / "notes.txt").read_text() == "mine"

    (tmp_path / "demos.npz").write_text("the user's own")
    with pytest.raises(SystemExit, match=r"demos\.npz exists"):
        main([*train, ".", "--overwrite"])
    with pytest.raises(SystemExit, match="exists already"):
        main(["record", "probes:stay_alive", *TASK.split(), "--out", "pairs.npz"])


def test_a_policy_is_not_played_on_a_task_that_it_does_not_fit():
    policy = ps.imitate(ps.Demos(**PAIRS), method=ps.BC(hidden=(4,), updates=100)).policy
    with pytest.raises(ps.InputError, match="Check --env"):
        ps.evaluate(policy, "CartPole-v1")
    assert max(ps.evaluate(policy, "Corridor-v0").lengths) <= probes.LIMIT
