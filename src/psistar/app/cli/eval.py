from json import dumps

from psistar.app.cli.options import Env, EnvKwargs, Switch, Trust, command, parse_env_kwargs
from psistar.app.runs.scoring import score_run
from psistar.deep.evaluation.evaluate import EVALUATION_SEED


@command
def main(
    run: str,
    /,
    env: Env = None,
    env_kwargs: EnvKwargs = (),
    episodes: int = 20,
    seed: int = EVALUATION_SEED,
    json: Switch = False,
    trust: Trust = False,
) -> None:
    """Play a run's policy, with its most likely actions, on its own task or on --env.

    Args:
        run: The run's folder.
        episodes: How many episodes to play.
        seed: The first episode's seed.
        json: Print one JSON object.
    """
    score = score_run(run, episodes, seed, env, parse_env_kwargs(env_kwargs), trust)
    if json:
        print(dumps(score.as_json()))
        return
    print(f"By the task's own reward: {score.played}.")
    if score.distance is not None:
        print(f"Occupancy distance from the demonstrations: {score.distance:.3f}.")
