"""A task that hangs is named, and outlives neither --seconds nor SIGTERM."""

import contextvars
import os
import subprocess
import sys
import time
from pathlib import Path

import probes
import pytest

import psistar as ps
from psistar.deep.envs.guard import PULSE
from psistar.deep.envs.task import Task

ENV = "probes:Hanging-v0"


@pytest.fixture(autouse=True)
def demos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ps.save_demos(probes.corridor_demos(episodes=2), "demos.npz")


def test_the_time_limit_gives_it_up_and_the_checkpoint_goes_on():
    with pytest.raises(ps.TrainingError, match=r"(?s)task hangs.*probes\.py.*psistar resume run"):
        ps.imitate("demos.npz", ENV, cloning=False, seconds=3, out="run")
    Path("mended").touch()
    assert ps.resume("run", steps=130).outcome.distance is not None


def test_sigterm_ends_it_even_where_it_holds_the_gil():
    command = f"-m psistar train demos.npz --env {ENV} --env-kwargs native=true --no-cloning --out run"
    environment = os.environ | {"PYTHONPATH": str(Path(probes.__file__).parent)}
    process = subprocess.Popen([sys.executable, *command.split()], env=environment, stderr=subprocess.PIPE)
    try:
        while not Path("hung").exists() and process.poll() is None:
            time.sleep(0.02)
        process.terminate()
        assert f"{ENV} hangs" in process.communicate(timeout=120)[1].decode()
    finally:
        process.kill()
    Path("mended").touch()
    assert ps.resume("run", steps=130).outcome.distance is not None


def test_with_no_limit_it_is_named_and_left_to_go_on(tmp_path):
    script = "import os; from psistar.app.runs import watcher; watcher.NAMED_AFTER = 0.1"
    (tmp_path / "pulse").write_bytes(bytes([7] * 8))
    with (tmp_path / "pulse").open("rb+") as pulse:
        command = [
            sys.executable,
            "-c",
            f"{script}; watcher.watch(os.getpid(), float('inf'), False, 'The task T')",
        ]
        with subprocess.Popen(command, stdout=pulse, stderr=subprocess.PIPE) as process:
            said = process.stderr.readline()
            assert process.poll() is None
            process.kill()
    assert b"The task T has not answered" in said


def test_each_environment_that_answers_shows_that_the_task_is_alive():
    pulse, seen = [0], []

    class Watched(probes.Corridor):
        def reset(self, **options):
            seen.append(pulse[0])
            return super().reset(**options)

    envs, context = Task(Watched).envs(3, 10), contextvars.Context()
    context.run(PULSE.set, pulse)
    context.run(envs.reset, [0, 1, 2])
    assert len({0, *seen}) == 4
    assert pulse == [0]
