"""The command-line options that say how to read a file of demonstrations."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

from gymnasium import Space

from psistar.demos import Demos, ReadOptions, load_demos


@dataclass(frozen=True)
class Source(ReadOptions):
    """How to read the demonstrations. Most files need none of these."""

    episodes: int | None = None
    """Keep only the first N episodes."""
    stride: int = 1
    """Keep every Kth step of each episode, from a random offset."""

    def read(self, path: str | Path) -> Demos:
        """The whole file. Fit it to its task before `thin`: a step limit can reveal unmarked episodes."""
        return load_demos(path, **{field.name: getattr(self, field.name) for field in fields(ReadOptions)})

    def thin(self, demos: Demos, seed: int = 0) -> Demos:
        return demos.thin(self.episodes, self.stride, seed)


class Declared(NamedTuple):
    """What `conform` needs to know of a task."""

    observation_space: Space
    action_space: Space
    step_limit: int | None


def declared_by(env: str, kwargs: dict[str, Any]) -> Declared:
    from psistar.deep.envs.task import Task

    task = Task(env, kwargs)
    task.close()
    return Declared(task.observation_space, task.action_space, task.step_limit)
