"""When a run ends."""

import math
import time
from dataclasses import dataclass
from typing import Literal, NamedTuple

from psistar.deep.core.settings import Count, Fraction, NotNegative, Settings

Reason = Literal["matched", "plateau", "ceiling", "steps", "seconds", "queries", "cloned", "interrupted"]

CLOSING_SECONDS = 1.0
"""Kept back from a time budget for saving and exiting."""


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


class Standing(NamedTuple):
    """The best policy so far, as a stopping rule sees it."""

    gap: float
    """From a match, on the distance's scale."""
    excuse: float
    """The part of the gap that more training may not close."""
    confirmed: bool
    """Whether it had a full evaluation."""
    is_return: bool
    """Its gap is then minus a return, of which nobody knows the best."""
    steps: int
    """When it was found."""
    is_close: bool = False
    """By the distance, where that alone ranks it."""


class Mark(NamedTuple):
    """The last real progress."""

    gap: float = math.inf
    steps: int = 0


@dataclass(frozen=True)
class Stopping(Settings):
    """When a run stops by itself."""

    matched: NotNegative = 0.004
    """A gap from the expert under this, in a full evaluation, is a match."""
    progress: Fraction = 0.25
    """The share by which that gap must fall to count as progress."""
    min_patience: Count = 3
    """Evaluation intervals without progress that end a run which nearly matches."""
    max_patience: Count = 40
    """Likewise for a run that is far from a match."""

    def marked(self, best: Standing, mark: Mark) -> Mark:
        progressed = best.gap < (mark.gap if best.is_return else (1 - self.progress) * mark.gap)
        return Mark(best.gap, best.steps) if progressed else Mark(max(mark.gap, best.gap), mark.steps)

    def is_match(self, best: Standing) -> bool:
        return not best.is_return and best.gap < self.matched and best.confirmed

    def reason(self, best: Standing, mark: Mark, steps: int, interval: int) -> Reason | None:
        """After `steps`, of which `interval` lie between evaluations."""
        if best.is_return:
            patience = float(self.max_patience)
        elif self.is_match(best):
            return "matched"
        else:  # the closer the match, the less there is to gain, and the less time it gets
            patience = min(max(1000 * (best.gap - best.excuse) - 6, self.min_patience), self.max_patience)
        slow = 0 if best.is_close else mark.steps / 2  # what took long to come this far may yet go further
        return "plateau" if steps - mark.steps > max(patience * interval, slow) else None
