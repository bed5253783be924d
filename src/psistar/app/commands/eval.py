import json
import math
from contextlib import closing
from dataclasses import dataclass

import tyro

from psistar.app.folder import RunFolder
from psistar.app.loading import load_policy
from psistar.app.options import Switch, TaskOptions, parse
from psistar.app.settings import Stored
from psistar.deep.distance import Reference
from psistar.deep.evaluation import EVALUATION_SEED, Evaluation, play_task
from psistar.deep.problem import Problem
from psistar.demos import load_demos


@dataclass(frozen=True, kw_only=True)
class Eval(TaskOptions):
    """Play a run's policy, with its most likely actions, on its own task or on --env."""

    run: tyro.conf.Positional[str]
    """The run's folder."""
    episodes: int = 20
    """How many episodes to play."""
    seed: int = EVALUATION_SEED
    """The first episode's seed."""
    json: Switch = False
    """Print one JSON object."""
    trust: Switch = False
    """Import whatever code the run's settings name."""


def main(argv: list[str]) -> None:
    options, _ = parse(Eval, "eval", argv)
    stored, policy = (
        Stored(RunFolder(options.run), options.trust),
        load_policy(options.run, trust=options.trust),
    )
    with closing(stored.task(options.env, options.kwargs)) as task:
        episodes = play_task(policy, task, options.episodes, options.seed)
        distance = None
        if stored.folder.demos.exists():
            reference = Reference(Problem.of(load_demos(stored.folder.demos), task))
            distance = reference.compare([episode.cut(reference.horizon) for episode in episodes]).distance
    result = Evaluation.of(episodes)
    if options.json:
        returns = {"mean_return": result.mean, "std_return": result.std, "returns": result.returns}
        shown = returns if math.isfinite(result.mean) else dict.fromkeys(returns)
        print(
            json.dumps({"episodes": len(episodes), **shown, "lengths": result.lengths, "distance": distance})
        )
        return
    print(f"By the task's own reward: {result}.")
    if distance is not None:
        print(f"Occupancy distance from the demonstrations: {distance:.3f}.")
