import json
from dataclasses import dataclass

import tyro

from psistar.app.cli.options import Switch, TaskOptions, TrustOption, parse
from psistar.app.runs.scoring import score_run
from psistar.deep.evaluation.evaluate import EVALUATION_SEED


@dataclass(frozen=True, kw_only=True)
class Eval(TaskOptions, TrustOption):
    """Play a run's policy, with its most likely actions, on its own task or on --env."""

    run: tyro.conf.Positional[str]
    """The run's folder."""
    episodes: int = 20
    """How many episodes to play."""
    seed: int = EVALUATION_SEED
    """The first episode's seed."""
    json: Switch = False
    """Print one JSON object."""


def main(argv: list[str]) -> None:
    options, _ = parse(Eval, "eval", argv)
    score = score_run(options.run, options.episodes, options.seed, options.env, options.kwargs, options.trust)
    if options.json:
        print(json.dumps(score.as_json()))
        return
    print(f"By the task's own reward: {score.played}.")
    if score.distance is not None:
        print(f"Occupancy distance from the demonstrations: {score.distance:.3f}.")
