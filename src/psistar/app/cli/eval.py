from json import dumps
from typing import Annotated

from psistar.app.cli.options import BARE, Env, EnvKwargs, Switch, Trust, command, parse_env_kwargs
from psistar.app.runs import verdict
from psistar.app.runs.scoring import score_on_demos, score_run
from psistar.deep.evaluation.evaluate import EVALUATION_SEED
from psistar.demos import ReadOptions
from psistar.errors import InputError


@command
def main(
    run: str,
    /,
    reading: Annotated[ReadOptions, BARE],
    env: Env = None,
    env_kwargs: EnvKwargs = (),
    episodes: int = 20,
    seed: int = EVALUATION_SEED,
    demos: str | None = None,
    json: Switch = False,
    trust: Trust = False,
) -> None:
    """Play a run's policy, with its most likely actions, on its own task or on --env; or score it on --demos.

    Args:
        run: The run's folder.
        reading: How to read --demos. By default as the run's own file was read.
        episodes: How many episodes to play.
        seed: The first episode's seed.
        demos: Play nothing, and compare the policy's actions with those of these demonstrations.
        json: Print one JSON object.
    """
    if (env or env_kwargs) if demos else reading != ReadOptions():
        raise InputError("--env is for playing, and the flags that read a file are for --demos. Choose one.")
    if demos:
        errors = score_on_demos(run, demos, reading, trust)
        print(dumps(errors.as_json()) if json else verdict.of_errors(errors, held_out=False))
        return
    score = score_run(run, episodes, seed, env, parse_env_kwargs(env_kwargs), trust)
    if json:
        print(dumps(score.as_json()))
        return
    print(f"By the task's own reward: {score.played}.")
    if score.found and score.demos:
        print(verdict.of_episodes(score.found, score.match, score.demos))
