"""A stored run's policy, played on new episodes."""

import math
from contextlib import closing
from typing import Any, NamedTuple

from psistar.app.folder import PathLike, RunFolder
from psistar.app.loading import load_policy
from psistar.app.settings import Stored
from psistar.deep.distance import Reference
from psistar.deep.evaluation import EVALUATION_SEED, Evaluation, play_task
from psistar.deep.problem import Problem


class Score(NamedTuple):
    played: Evaluation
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
            reference = Reference(Problem.of(stored.folder.read_demos(), task))
            distance = reference.compare([episode.cut(reference.horizon) for episode in played]).distance
    return Score(Evaluation.of(played), distance)
