"""The process that plays a policy for one episode and films it. `film` starts it, and sends the request."""

import math
import os
import sys
import time
import traceback
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
from PIL import Image

from psistar.app.report.animation import FRAMES, NOTES
from psistar.app.report.formatting import counted
from psistar.app.runs.folder import RunFolder
from psistar.app.runs.loading import load_policy
from psistar.app.runs.settings import Stored
from psistar.app.runs.storage import write_json
from psistar.deep.envs.task import Task
from psistar.deep.evaluation.evaluate import EVALUATION_SEED, play_task
from psistar.errors import InputError, PsistarError

SIZE = (400, 300)
FRAME_RATE = 20
MAX_FRAMES = 80
FILMING_SECONDS = 4.0
"""A slow renderer gives a shorter film, not a slower report."""


class Camera(gym.Wrapper):
    """Takes frames, to be shown at the task's own speed, and cuts the episode when it has enough."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        rate = env.metadata.get("render_fps") or FRAME_RATE
        self.every = math.ceil(rate / FRAME_RATE)
        self.milliseconds = round(1000 * self.every / rate)
        self.frames: list[Image.Image] = []
        self.steps, self.ended, self._deadline = 0, False, math.inf

    def reset(self, **options: Any) -> Any:
        answer, self.frames = self.env.reset(**options), []
        self._shoot()
        self._deadline = time.monotonic() + FILMING_SECONDS
        return answer

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.steps, self.ended = self.steps + 1, terminated or truncated
        enough = False
        if self.ended or self.steps % self.every == 0:
            self._shoot()
            enough = len(self.frames) >= MAX_FRAMES or time.monotonic() > self._deadline
        return observation, reward, terminated, truncated or enough, info

    def _shoot(self) -> None:
        pixels = np.asarray(self.env.render())
        if pixels.ndim < 2:
            raise InputError("the task's render() gave no picture.")
        frame = Image.fromarray(pixels.astype(np.uint8)).convert("RGB")
        if (zoom := min(SIZE[0] // frame.width, SIZE[1] // frame.height)) > 1:
            frame = frame.resize((zoom * frame.width, zoom * frame.height), Image.Resampling.NEAREST)
        frame.thumbnail(SIZE, Image.Resampling.BILINEAR)
        self.frames.append(frame)

    def save(self, path: Path) -> None:
        first, *rest = self.frames
        durations = [self.milliseconds] * len(rest) + [600]  # a pause shows where the loop starts again
        first.save(path, save_all=True, append_images=rest, duration=durations, quality=60, method=0)


def shoot(scratch: Path, request: Any) -> str:
    """Leave the frames in `scratch`, and say what they show."""
    run, spec, env, env_kwargs, network, trust = request
    if spec:
        gym.registry[spec.id] = spec
    policy, task = load_policy(run, network, trust), Stored(RunFolder(run), trust).task(env, env_kwargs)
    camera = Camera(_rendering(task))
    if hasattr(camera.unwrapped, "mujoco_renderer"):
        write_json(scratch / NOTES, {"needs_gl": True})  # in case the first frame aborts the process
        if all(spec.kind != "image" for spec in policy.normalizer.specs):  # else the policy sees these frames
            _set_up_mujoco(camera.unwrapped)
    play_task(policy, Task(lambda: camera), 1, EVALUATION_SEED)
    camera.save(scratch / FRAMES)
    steps = counted(camera.steps, "step")
    return (
        f"A whole episode of the saved policy: {steps}."
        if camera.ended
        else f"The saved policy's first {steps}."
    )


def _rendering(task: Task) -> gym.Env:
    if task.vector:
        raise InputError("a vector env cannot be filmed. Name a single task with --env (env= in Python).")
    try:
        env = task.make(render_mode="rgb_array")
    except InputError:  # a factory that takes no arguments
        env = task.make()
        env.unwrapped.render_mode = "rgb_array"
    if "rgb_array" not in env.metadata.get("render_modes", ()):
        raise InputError('the task cannot render. Give it the render mode "rgb_array".')
    return env


def _set_up_mujoco(env: Any) -> None:
    # Without a graphics card, shadows and reflections take most of a frame's time.
    env.model.vis.quality.shadowsize = env.model.vis.quality.offsamples = 0
    env.model.mat_reflectance[:] = 0
    renderer = env.mujoco_renderer
    renderer.width, renderer.height = env.model.vis.global_.offwidth, env.model.vis.global_.offheight = SIZE
    cameras = [env.model.camera(index).name for index in range(env.model.ncam)]
    if renderer.camera_id == -1 and "track" in cameras:  # a runner soon leaves the free camera's view
        renderer.camera_id = cameras.index("track")


def _explain(error: BaseException) -> dict[str, Any]:
    chain = [error]
    while cause := chain[-1].__cause__:
        chain.append(cause)
    if any(isinstance(each, ImportError) and each.name == "pygame" for each in chain):
        return {"caption": "The task draws with pygame. Install it with: pip install 'psistar[render]'"}
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(chain[-1].__traceback__)]
    drawing = ("OpenGL", "glfw", "mujoco", "gymnasium.envs.mujoco.mujoco_rendering")
    if any(module.startswith(drawing) for module in modules):
        return {"needs_gl": True}
    text = str(error) if isinstance(error, PsistarError) else f"{type(error).__name__}: {error}"
    foreign = not isinstance(chain[-1], InputError)
    return {"caption": text[:1].upper() + text[1:].partition("\n")[0], "quotes_the_task": foreign}


def serve(scratch: Path, message: bytes) -> None:
    try:
        notes = {"caption": shoot(scratch, cloudpickle.loads(message))}
    except Exception as failure:
        notes = _explain(failure)
    write_json(scratch / NOTES, notes)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), sys.stdin.buffer.read())
    os._exit(0)  # a renderer's clean-up can hang too
