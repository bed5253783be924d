"""`psistar check`: what a file of demonstrations holds, and whether it fits a task."""

import functools
from typing import Annotated

import tyro
from gymnasium.spaces import Box

from psistar.app.cli.options import EnvKwargs, Paths, Switch, command, one_or_several, open_task
from psistar.deep.data.source import Source
from psistar.deep.envs.watching import watch
from psistar.demos import Demos, infer_spaces
from psistar.demos.goal_inference import infer_goal, why_no_goal
from psistar.demos.names import listing
from psistar.demos.summary import describe, out_of_bounds
from psistar.errors import InputError


@command
def main(
    demos: Paths,
    /,
    source: Annotated[Source, tyro.conf.OmitArgPrefixes],
    env: str | None = None,
    env_kwargs: EnvKwargs = (),
    seed: int = 0,
    keep_failed: Switch = False,
) -> None:
    """Say what a file of demonstrations holds, whether it fits a task, and every guess made in reading it.

    Args:
        demos: Files, a folder, a pattern, or the id of a local Minari data set.
        source: How to read the demonstrations. Most files need none of these.
        env: The task to check against. By default, the one that the file names.
        seed: Chooses the offsets of --stride.
        keep_failed: Do not set aside the episodes that clearly miss what the others achieve.
    """
    as_used = functools.partial(source.used, seed=seed, keep_failed=keep_failed)
    name = demos[0] if len(demos) == 1 else listing(demos)
    held = source.read(one_or_several(demos))
    if (env := env or held.env_id) is None:
        _show(name, as_used(held), _without_task(held))
        return
    with open_task(env, env_kwargs) as task:
        try:
            fitted = as_used(watch(task, held).settle(held, task, bool(source.ends)))
        except InputError as error:
            _show(name, as_used(held), [])
            raise InputError(f"{name} does not fit {env}. {error}") from error
    warnings = [("warning", line) for line in out_of_bounds(fitted, task.observation_space)]
    limit = f", whose step limit is {task.step_limit:,}" if task.step_limit else ""
    _show(
        name,
        fitted,
        [("task", f"fits {env}{limit}; the figures above are as it will be learned"), *warnings],
    )


def _without_task(demos: Demos) -> list[tuple[str, str]]:
    lines = [("task", "none given: --env checks the fit, and tells time limits from other ends")]
    if demos.actions is not None:
        action_space = infer_spaces(demos)[1]
        kind = f"Box of shape {action_space.shape}" if isinstance(action_space, Box) else action_space
        lines.append(("", f"without one, cloning takes the actions for {kind}"))
    return lines


def _show(name: str, demos: Demos, verdict: list[tuple[str, str]]) -> None:
    goal = infer_goal(demos)
    first, *more = (str(goal) if goal else why_no_goal(demos)).splitlines()
    lines = [*describe(demos), ("goal", first), *(("", line) for line in more)]
    lines += [*verdict, *(("note", note) for note in demos.notes)]
    width = max(len(label) for label, _ in lines)
    print(name)
    for label, text in lines:
        print(f"  {label:<{width}}  {text}")
