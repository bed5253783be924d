"""A stored run's policy, played on new episodes."""

import math
from contextlib import closing
from typing import Any, NamedTuple

from psistar.app.runs.folder import PathLike, RunFolder, read_demos
from psistar.app.runs.loading import load_policy
from psistar.app.runs.settings import Stored
from psistar.deep.data.problem import Problem
from psistar.deep.evaluation.distance import OccupancyDistance
from psistar.deep.evaluation.evaluate import EVALUATION_SEED, Returns, play_task


class Score(NamedTuple):
    played: Returns
    distance: float | None
    """From the run's demonstrations, if it had any."""

    def as_json(self) -> dict[str, Any]:
        played = self.played
        returns = {"mean_return": played.mean, "std_return": played.std, "returns": played.returns}
        shown = returns if math.isfinite(played.mean) else dict.fromkeys(returns)
        return {
            "episodes": len(played.lengths),
            **shown,
            "lengths": played.lengths,
            "distance": self.distance,
        }


def score_run(
    run: PathLike,
    episodes: int,
    seed: int = EVALUATION_SEED,
    env: str | None = None,
    env_kwargs: dict[str, Any] | None = None,
    trust: bool = False,
) -> Score:
    stored, policy = Stored(RunFolder(run), trust), load_policy(run, trust=trust)
    with closing(stored.task(env, env_kwargs)) as task:
        played, distance = play_task(policy, task, episodes, seed), None
        if stored.folder.demos.exists():
            demos = task.conform(read_demos(stored.folder.demos))
            reference = OccupancyDistance(demos, Problem.of(demos, task))
            distance = reference.compare([episode.cut(reference.horizon) for episode in played]).distance
    return Score(Returns.of(played), distance)
