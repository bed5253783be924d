"""A run that any release stored opens, exports, reports and goes on."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import probes  # noqa: F401  (it registers the task)
import pytest

import psistar as ps
from psistar.app.runs.folder import FORMAT

pytestmark = pytest.mark.xdist_group("formats")

STORED = Path(__file__).parent / "stored_runs"
PLACES = np.float32([[-0.2], [0.1]])


def test_there_is_a_run_of_each_format():
    formats = {json.loads(path.read_text())["format"] for path in STORED.glob("*/settings.json")}
    assert formats == set(range(1, FORMAT + 1))


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.iterdir()))
def test_a_stored_run_is_whole(tmp_path, name):
    folder = shutil.copytree(STORED / name, tmp_path / "run")
    actions, before = json.loads((folder / "actions.json").read_text()), ps.load_run(folder)
    assert before.outcome.match in ("close", "rough", "poor")
    np.testing.assert_allclose(ps.load_policy(folder / "policy.safetensors")(PLACES), actions, atol=1e-5)
    session = onnxruntime.InferenceSession(ps.export_onnx(folder, tmp_path / "policy.onnx"))
    np.testing.assert_allclose(session.run(None, {"observation": PLACES})[0], actions, atol=1e-5)
    assert "Learner&#39;s occupancy" in ps.report(folder, animation=False).read_text().replace("'", "&#39;")

    for lost in ("policy.safetensors", "reward.safetensors", "labels.npz"):
        (folder / lost).unlink(missing_ok=True)
    ps.resume(folder)
    rebuilt = ps.load_run(folder)
    assert rebuilt.metrics == before.metrics
    np.testing.assert_array_equal(rebuilt.policy(PLACES), before.policy(PLACES))
    if "airl" in name:
        for reward in (before.reward, rebuilt.reward):
            np.testing.assert_allclose(
                reward(PLACES), json.loads((folder / "rewards.json").read_text()), atol=1e-5
            )
    elif "dagger" in name:
        assert (
            ps.load_demos(folder / "labels.npz").digest()
            == ps.load_demos(STORED / name / "labels.npz").digest()
        )
    else:
        resumed = ps.resume(folder, steps=before.steps + 1000)
        assert resumed.metrics[: len(before.metrics)] == before.metrics != resumed.metrics
        assert resumed.settings["cloning"]["settings"]["teacher"] == (name != "format-1")
        assert (ps.load_goal(folder) is not None) == (name >= "format-4")
        if name == "format-4":
            assert "GAIL added nothing" in str(resumed.outcome)
