"""How a run went, in plain words."""

import math
from dataclasses import dataclass

from psistar.app.runs.folder import RunFolder
from psistar.deep.evaluation.distance import CLOSE, POOR
from psistar.deep.training.training import Training

ENDINGS = {
    None: "Not finished",
    "matched": "Stopped on matching the expert",
    "plateau": "Stopped on getting no closer",
    "ceiling": "Stopped at the ceiling",
    "steps": "Stopped at the step limit",
    "seconds": "Stopped at the time limit",
    "queries": "Stopped at the query limit",
    "cloned": "Cloned the demonstrations",
    "interrupted": "Interrupted",
}


@dataclass(frozen=True)
class Outcome:
    stopped: str | None
    """Why the run ended. None while it has not."""
    steps: int
    seconds: float
    distance: float | None = None
    """The saved policy's distance from the expert's occupancy."""
    task_return: float | None = None
    """Its return in that evaluation. In imitation this played no part."""
    policy_steps: int | None = None
    """When it was found. None if no policy could be evaluated."""
    queries: int | None = None

    @classmethod
    def of(cls, training: Training) -> "Outcome":
        best = training.best
        return cls(
            training.stopped,
            training.steps,
            round(training.clock.elapsed, 3),
            best.distance if best and training.problem.demos else None,
            best.task_return if best and math.isfinite(best.task_return) else None,
            best.steps if best else None,
            training.algorithm.queries,
        )

    @classmethod
    def read(cls, folder: RunFolder) -> "Outcome":
        return cls(**result) if (result := folder.read_result()) else cls(None, 0, 0.0)

    @property
    def match(self) -> str | None:
        if self.distance is None:
            return None
        return "close" if self.distance < CLOSE else "rough" if self.distance < POOR else "poor"

    @property
    def verdict(self) -> str:
        if self.policy_steps is None:
            return "The policy is unchecked: there was no task to play it on, or the run ended too soon."
        if self.distance is None:
            return f"The saved policy returned {self.task_return or 0:,.1f} in its evaluation."
        distance = f"occupancy distance {self.distance:.3f}; under {CLOSE} is close"
        return {
            "close": f"The policy matches the expert closely ({distance}).",
            "rough": f"The policy matches the expert only roughly ({distance}). Watch it before using it.",
            "poor": f"The match is poor: the policy does not behave like the expert ({distance}). "
            "Train for longer, add demonstrations, or see whether they fit the task with `psistar check`.",
        }[self.match or ""]

    def __str__(self) -> str:
        queries = "" if self.queries is None else f", {self.queries:,} expert queries"
        spent = f"{self.steps:,} steps{queries} and {self.seconds:,.1f} s"
        return f"{ENDINGS[self.stopped]}, after {spent}. {self.verdict}"
