"""How demonstrations are read and thinned."""

from dataclasses import dataclass, fields
from typing import Any

from psistar.deep.core.settings import Count, Settings
from psistar.demos import Demos, ReadOptions
from psistar.demos.load import read_demos
from psistar.demos.screening import screened


@dataclass(frozen=True)
class Source(Settings, ReadOptions):
    """How to read the demonstrations. Most files need none of these."""

    episodes: Count | None = None
    """Keep only the first N episodes."""
    stride: Count = 1
    """Keep every Kth step of each episode, from a random offset."""

    def __post_init__(self) -> None:
        Settings.__post_init__(self)
        ReadOptions.__post_init__(self)

    def read(self, demos: Any) -> Demos:
        """All of them. Fit them to their task before `used`: a step limit can reveal unmarked episodes."""
        return read_demos(
            demos, ReadOptions(**{each.name: getattr(self, each.name) for each in fields(ReadOptions)})
        )

    def used(self, demos: Demos, seed: int, keep_failed: bool) -> Demos:
        """Thinned and screened. Where the user has said which episodes succeeded, that stands."""
        return screened(
            demos.thin(self.episodes, self.stride, seed), keep_failed or bool(self.success_column)
        )
