import numpy as np
import probes
import pytest

import psistar as ps
from psistar.app.cli import main

pytestmark = pytest.mark.xdist_group("dagger")

# One short look at the expert, which shows nothing of how to come back from elsewhere.
GLIMPSE = ps.Demos(np.float32([[0.0], [0.5]]), np.float32([[1], [-1]]))


def dagger(expert, out=None):
    return ps.imitate(
        GLIMPSE, "Corridor-v0", method=ps.DAgger(expert, queries=1000), cloning=False, steps=10**5, out=out
    )


def test_any_callable_serves_and_labels_equal_calls(tmp_path):
    calls = []
    run = dagger(lambda observation: calls.append(observation) or probes.stay_alive(observation), tmp_path)
    labels = ps.load_demos(tmp_path / "labels.npz")
    assert run.outcome.queries == len(labels) == len(calls) == 1000
    np.testing.assert_array_equal(labels.observations, calls)
    np.testing.assert_allclose(labels.actions, probes.stay_alive(labels.observations))
    assert run.metrics[-1]["label_loss"] < 0.05


@pytest.mark.parametrize(
    ("misbehave", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: [0, 0], r"shape \(2,\)"),
        (lambda: np.nan, "not an action"),
    ],
)
def test_a_failing_expert_ends_the_run_and_its_labels_are_kept(tmp_path, misbehave, cause):
    answers = iter(range(7))
    with pytest.raises(ps.TrainingError, match=cause):
        dagger(lambda observation: misbehave() if next(answers, None) is None else 0.5, tmp_path)
    assert ps.load_demos(tmp_path / "labels.npz").actions.tolist() == [[0.5]] * 7


def test_a_resumed_run_does_not_ask_again_for_labels_that_it_has(tmp_path):
    allowed = [0.5] * 350
    with pytest.raises(ps.TrainingError, match="IndexError"):
        dagger(lambda observation: allowed.pop(), tmp_path)
    allowed += [-0.5] * 650
    ps.resume(tmp_path, method=ps.DAgger(lambda observation: allowed.pop(), queries=1000))
    assert ps.load_demos(tmp_path / "labels.npz").actions[:, 0].tolist() == [0.5] * 350 + [-0.5] * 650


def test_labels_may_lie_far_outside_the_demonstrated_actions():
    timid = ps.Demos(np.float32([[0.0], [0.5]]), np.float32([[0.01], [0.02]]))
    actions = ps.prepare(timid, "Corridor-v0", method=ps.DAgger(probes.stay_alive)).policy.actions
    assert (actions.low, actions.high) == (-1, 1)


def test_a_function_and_then_its_run_serve_as_experts_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task = "--env probes:Corridor-v0"
    main(f"record probes:stay_alive {task} --out demos.npz".split())
    for expert, out in (("probes:stay_alive", "first"), ("first", "second")):
        flags = f"--method dagger --expert {expert} --dagger.queries 1000 --no-cloning --out {out}"
        main(f"train demos.npz {task} {flags}".split())
        assert probes.mean_length(ps.load_policy(out), "Corridor-v0") == probes.LIMIT
    labels = ps.load_demos("second/labels.npz")
    np.testing.assert_allclose(labels.actions, ps.load_policy("first")(labels.observations), atol=1e-6)
