"""Getting an animation of a policy. A renderer can abort or hang its process, so each gets one of its own."""

import ctypes.util
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym

from psistar.app.report.runs import Record
from psistar.deep.core.usercode import Code
from psistar.deep.envs.task import EnvLike

TIMEOUT = 30.0
"""Seconds after which a film is given up."""
NOTES, FRAMES = "notes.json", "frames.webp"
"""What the camera's process leaves in its folder."""


class Film(NamedTuple):
    caption: str
    """What the frames show or, without any, why there are none."""
    frames: bytes | None = None
    """An animated WebP."""


def film(run: Record, env: EnvLike | None, env_kwargs: dict[str, Any], network: Code, trust: bool) -> Film:
    task = env or run.settings["env"]
    if not run.folder.policy.exists():
        return Film("The run has no policy yet.")
    if task is None or isinstance(task, dict):
        cause = "The run had no task" if task is None else "The task was a Python object"
        return Film(f"{cause}. Name one with --env (env= in Python).")
    # A task that was registered in this process is unknown in a new one.
    spec = gym.registry.get(task) if isinstance(task, str) else None
    try:
        message = cloudpickle.dumps((run.folder.path, spec, env, env_kwargs, network, trust))
    except Exception as error:
        cause = type(error).__name__
        return Film(f"The task cannot be handed to another process ({cause}). Give env= an id or a factory.")

    deadline, problem = time.monotonic() + TIMEOUT, ""
    for backend in _gl_backends():
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            status = _run_camera(message, scratch, backend, deadline - time.monotonic())
            notes = json.loads(file.read_bytes()) if (file := Path(scratch, NOTES)).exists() else {}
            if notes.get("quotes_the_task") and (run.has_secrets or env_kwargs):
                return Film(
                    "The task failed. Its message is left out, since it may quote the task's arguments."
                )
            if "caption" in notes:
                frames = Path(scratch, FRAMES)
                return Film(notes["caption"], frames.read_bytes() if frames.exists() else None)
        if status is None:
            return Film(f"Rendering took more than {TIMEOUT:g} s, and was stopped.")
        problem = _advice_on_gl() if notes.get("needs_gl") else "The task's renderer crashed."
        if not notes.get("needs_gl") or status == -signal.SIGINT:
            break
    return Film(problem)


def _run_camera(message: bytes, scratch: str, backend: str | None, seconds: float) -> int | None:
    """The exit status, or None if time ran out."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(os.path.abspath(folder) for folder in sys.path),
        "JAX_PLATFORMS": "cpu",
        "SDL_VIDEODRIVER": "dummy",
        "SDL_AUDIODRIVER": "dummy",
    }
    if backend:
        environment["MUJOCO_GL"] = backend
    # -P, since the working directory may be a run that someone else made.
    command = [sys.executable, "-P", "-m", "psistar.app.report.camera", scratch]
    quiet = subprocess.DEVNULL
    try:
        done = subprocess.run(
            command, input=message, env=environment, timeout=seconds, stdout=quiet, stderr=quiet
        )
    except subprocess.TimeoutExpired:
        return None
    return done.returncode


def _advice_on_gl() -> str:
    if chosen := os.environ.get("MUJOCO_GL"):
        return (
            f"MuJoCo could not draw with MUJOCO_GL={chosen}. Unset it, and psistar looks for one that works."
        )
    return "MuJoCo found no OpenGL. On Linux, install it with: apt install libegl1 libgl1-mesa-dri"


def _gl_backends() -> list[str | None]:
    """Values of MUJOCO_GL to try. None leaves it as it is."""
    if sys.platform != "linux" or os.environ.get("MUJOCO_GL"):
        return [None]
    headless = [name.lower() for name in ("EGL", "OSMesa") if ctypes.util.find_library(name)]
    display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return [None, *headless] if display or not headless else [*headless]
