"""When a run ends."""

import math
import time
from typing import Any, Literal

from psistar.deep.evaluation.distance import MATCHED
from psistar.deep.evaluation.selection import Evaluation

Reason = Literal["matched", "plateau", "ceiling", "steps", "seconds", "queries", "cloned", "interrupted"]

CLOSING_SECONDS = 1.0
"""Kept back from a time budget for saving and exiting."""
PROGRESS = 0.75
"""A new best counts as progress when its distance is under this share of the last one that did."""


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

    def out_of_time(self) -> bool:
        return self.left <= 0


class Plateau:
    """The rule by which a run stops itself."""

    def __init__(self, evaluation_interval: int) -> None:
        self._check_every = evaluation_interval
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
