from contextlib import closing
from pathlib import Path

from psistar.app.cli.options import Env, EnvKwargs, Switch, Trust, command, parse_env_kwargs
from psistar.app.runs.folder import RunFolder
from psistar.app.runs.loading import load_policy
from psistar.app.runs.settings import Stored
from psistar.deep.core.usercode import names_code, resolve
from psistar.deep.envs.episodes import as_demos
from psistar.deep.envs.task import Task
from psistar.deep.evaluation.evaluate import Returns, play_task
from psistar.demos.save import check_destination, save_demos
from psistar.errors import InputError


@command
def main(
    policy: str,
    /,
    out: Path,
    env: Env = None,
    env_kwargs: EnvKwargs = (),
    episodes: int = 10,
    seed: int = 0,
    sample: Switch = False,
    overwrite: Switch = False,
    trust: Trust = False,
) -> None:
    """Record demonstrations from a run's policy, or from any function of one observation.

    Args:
        policy: A run's folder, or module:function.
        out: The file to write.
        episodes: How many episodes to record.
        seed: The first episode's seed.
        sample: Draw a run's actions from its policy, in place of taking the most likely ones.
        overwrite: Replace --out if it exists.
    """
    check_destination(out, overwrite)
    if not names_code(policy):
        actor = load_policy(policy, trust=trust)
        task = Stored(RunFolder(policy), trust).task(env, parse_env_kwargs(env_kwargs))
    elif env:
        actor, task = resolve(policy), Task(env, parse_env_kwargs(env_kwargs))  # type: ignore[assignment]
    else:
        raise InputError("a function needs a task to act in. Name it with --env.")
    with closing(task):
        played = play_task(actor, task, episodes, seed, sample, every_frame=True)
    demos = as_demos(played, task.plain_id)
    spaces = task.observation_space, task.action_space
    for loss in save_demos(demos, out, overwrite, spaces=spaces):
        print(f"Note: {loss}")
    print(f"Wrote {len(demos):,} steps to {out}: {Returns.of(played)}.")
