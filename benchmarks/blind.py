"""The tasks of `goals.py`, with their reward and `info` hidden: `--env blind:make --env-kwargs name=NAME`."""

import os
import runpy
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium as gym


@cache
def goals() -> dict[str, Any]:
    return runpy.run_path(str(Path(os.environ["PSISTAR_DATA"]).parent / "goals.py"))


class Blind(gym.Wrapper):
    def reset(self, **options: Any) -> tuple[Any, dict]:
        return self.env.reset(**options)[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        observation, _, terminated, truncated, _ = self.env.step(action)
        return observation, 0.0, terminated, truncated, {}


def make(name: str) -> gym.Env:
    return Blind(goals()["make"](name))
