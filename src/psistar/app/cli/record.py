from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import tyro

from psistar.app.cli.options import Switch, TaskOptions, TrustOption, parse
from psistar.app.runs.folder import RunFolder
from psistar.app.runs.loading import load_policy
from psistar.app.runs.settings import Stored
from psistar.deep.core.usercode import names_code, resolve
from psistar.deep.envs.episodes import as_demos
from psistar.deep.envs.task import Task
from psistar.deep.evaluation.evaluate import Returns, play_task
from psistar.demos.save import check_destination, save_demos
from psistar.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Record(TaskOptions, TrustOption):
    """Record demonstrations from a run's policy, or from any function of one observation."""

    policy: tyro.conf.Positional[str]
    """A run's folder, or module:function."""
    out: Path
    """The file to write."""
    episodes: int = 10
    """How many episodes to record."""
    seed: int = 0
    """The first episode's seed."""
    sample: Switch = False
    """Draw a run's actions from its policy, in place of taking the most likely ones."""
    overwrite: Switch = False
    """Replace --out if it exists."""


def main(argv: list[str]) -> None:
    options, _ = parse(Record, "record", argv)
    check_destination(options.out, options.overwrite)
    if not names_code(options.policy):
        policy = load_policy(options.policy, trust=options.trust)
        task = Stored(RunFolder(options.policy), options.trust).task(options.env, options.kwargs)
    elif options.env:
        policy, task = resolve(options.policy), Task(options.env, options.kwargs)  # type: ignore[assignment]
    else:
        raise InputError("a function needs a task to act in. Name it with --env.")
    with closing(task):
        episodes = play_task(policy, task, options.episodes, options.seed, options.sample)
    demos = as_demos(episodes, task.plain_id)
    spaces = task.observation_space, task.action_space
    for loss in save_demos(demos, options.out, options.overwrite, spaces=spaces):
        print(f"Note: {loss}")
    print(f"Wrote {len(demos):,} steps to {options.out}: {Returns.of(episodes)}.")
