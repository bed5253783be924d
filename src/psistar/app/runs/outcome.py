"""How a run went: what `result.json` holds."""

import math
from dataclasses import dataclass
from typing import Any

from psistar.app.runs import verdict as words
from psistar.app.runs.folder import RunFolder
from psistar.deep.training.training import Training

ENDINGS = {
    None: "Not finished",
    "matched": "Stopped on matching the expert",
    "plateau": "Stopped on a plateau",
    "ceiling": "Stopped at the ceiling",
    "steps": "Stopped at the step limit",
    "seconds": "Stopped at the time limit",
    "queries": "Stopped at the query limit",
    "cloned": "Cloned the demonstrations",
    "interrupted": "Interrupted",
}


@dataclass(frozen=True)
class Outcome:
    """The figures are the saved policy's: on new episodes, or until then on those that chose it."""

    stopped: str | None
    """Why the run ended. None while it has not."""
    steps: int
    seconds: float
    distance: float | None = None
    """From the expert's occupancy."""
    task_return: float | None = None
    """By the task's own reward. In imitation it plays no part, unless the user selects by it."""
    policy_steps: int | None = None
    """When the policy was found. None if no policy could be evaluated."""
    queries: int | None = None
    match: str | None = None
    """close, rough or poor, by the demonstrations alone. None if unchecked."""
    episodes: int | None = None
    """The new ones that the match was judged on."""
    goal_rate: float | None = None
    """The share that achieve what the demonstrations achieve. None where those show no goal."""
    success_rate: float | None = None
    """By the task's own `success` or `is_success`. Like the return, it plays no part."""
    fall_rate: float | None = None
    disputed: bool = False
    """Whether the task's own success or return plainly contradicts the match."""
    held_out: dict[str, Any] | None = None
    """With no task: the errors on held-out demonstrations."""
    recipe: dict[str, Any] | None = None
    """That of the candidate which won the race. None for the plain clone."""
    logged_steps: int | None = None
    """Those in the last row of metrics. The verdict took the rest."""
    reward_check: str | None = None
    """passed, failed or unchecked: whether a beginner learned from the run's reward. None if it has none."""
    verdict: str = words.UNCHECKED
    """All this in words."""

    @classmethod
    def of(cls, training: Training) -> Outcome:
        best, fresh, errors = training.best, training.verdict, training.algorithm.held_out_errors()
        spent = training.stopped, training.steps, round(training.clock.elapsed, 3)
        recipe = vars(training.policy.recipe) if training.policy.recipe else None
        check = reward.check if (reward := training.reward) else None
        if (found := fresh or best) is None:
            said = [words.of_errors(errors), *words.of_policy(training)] if errors else [words.UNCHECKED]
            verdict = "\n".join(said + words.of_reward(training))
            offline = {"held_out": errors and errors.as_json(), "verdict": verdict, "recipe": recipe}
            offline["reward_check"] = check
            return cls(*spent, queries=training.algorithm.queries, **offline)  # type: ignore[arg-type]
        match = fresh and training.selector.evaluator.match(fresh)
        return cls(
            *spent,
            found.distance,
            found.task_return if math.isfinite(found.task_return) else None,
            best and best.steps,
            training.algorithm.queries,
            match,
            fresh and fresh.episodes,
            found.goal_rate,
            found.success_rate,
            found.fall_rate,
            bool(words.disagreement(found, match, training.problem.demos)),
            recipe=recipe,
            logged_steps=training.rows[-1]["steps"] if training.rows else None,
            reward_check=check,
            verdict=words.of_run(training, found, match),
        )

    @classmethod
    def read(cls, folder: RunFolder) -> Outcome:
        return cls(**result) if (result := folder.read_result()) else cls(None, 0, 0.0)

    @property
    def ending(self) -> str:
        doubtful = self.stopped == "matched" and (self.disputed or self.match != "close")
        return "Stopped on what looked like the expert" if doubtful else ENDINGS[self.stopped]

    def __str__(self) -> str:
        queries = "" if self.queries is None else f", {self.queries:,} expert queries"
        return f"{self.ending}, after {self.steps:,} steps{queries} and {self.seconds:,.1f} s. {self.verdict}"
