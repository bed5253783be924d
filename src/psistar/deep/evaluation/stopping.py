"""When a run ends."""

import math
import time
from dataclasses import dataclass
from typing import Any, Literal

from psistar.deep.core.settings import Settings
from psistar.deep.evaluation.distance import MATCHED
from psistar.deep.evaluation.selection import Evaluation
from psistar.deep.learners.learner import Collection

Reason = Literal["matched", "plateau", "ceiling", "steps", "seconds", "queries", "cloned", "interrupted"]

CLOSING_SECONDS = 1.0
"""Kept back from a time budget for saving and exiting."""
PROGRESS = 0.75
"""A new best counts as progress when its distance is under this share of the last one that did."""


@dataclass(frozen=True)
class Budget(Settings):
    steps: int | None = None
    """Most environment steps, those spent on choosing a policy included."""
    seconds: float | None = None
    """Most wall time."""
    stop_early: bool | None = None
    """Stop on a match or a plateau. By default, only with no other limit."""

    @property
    def open_ended(self) -> bool:
        return self.steps is None and self.seconds is None


class Clock:
    """A run's wall time, over every process that has worked on it."""

    def __init__(self, limit: float | None, started: float | None = None) -> None:
        self._limit = math.inf if limit is None else limit
        self.started = time.monotonic() if started is None else started

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def left(self) -> float:
        return self._limit - CLOSING_SECONDS - self.elapsed

    def run_out(self) -> None:
        self._limit = 0.0

    def out_of_time(self) -> bool:
        return self.left <= 0


class Plateau:
    """The rule by which a run stops itself."""

    def __init__(self, schedule: Collection) -> None:
        self._check_every = schedule.evaluation_interval
        self.mark: list[Any] = [math.inf, 0]
        """The distance at the last real progress, and the step."""

    def reason(self, best: Evaluation | None, confirmed: bool, steps: int) -> Reason | None:
        if best is None:
            return None
        if best.distance < MATCHED and confirmed:
            return "matched"
        if best.distance < PROGRESS * self.mark[0]:
            self.mark = [best.distance, best.steps]
        # The closer the match, the less there is to gain, and the less time it gets.
        intervals = min(max(1000 * (best.distance - best.noise) - 6, 3), 40)
        patience = max(intervals * self._check_every, self.mark[1] / 2)
        return "plateau" if steps - self.mark[1] > patience else None
