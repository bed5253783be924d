import dataclasses
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import tyro

from psistar import STARTED
from psistar.app.api import launch, prepare
from psistar.app.cli.options import RunOptions, Switch, bare, parse, peek
from psistar.app.cli.sources import Source
from psistar.app.cli.summary import train_and_tell
from psistar.app.runs.folder import RunFolder
from psistar.deep.envs.task import Task
from psistar.deep.supervised.dagger import DAgger
from psistar.deep.training.spec import Recipe, name_of
from psistar.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Train(RunOptions):
    """Learn a policy from demonstrations. With no --steps or --seconds, it stops by itself.

    The settings shown are those of the chosen --method and --learner.
    """

    demos: tyro.conf.Positional[str]
    """The file or folder of demonstrations."""
    method: Literal["gail", "bc", "airl", "fem", "gtal", "dagger"] | None = None
    """By default gail, or bc where there is no task."""
    learner: Literal["sac", "ppo", "trpo"] | None = None
    """By default sac."""
    preset: Literal["paper"] | None = None
    """Start from the GAIL paper's settings: TRPO, and no cloning."""
    state_only: Switch = False
    """Learn from observations alone."""
    no_cloning: Switch = False
    """Turn off every supervised use of the expert's actions."""
    expert: str | None = None
    """For dagger: the expert to ask, as module:function or a run's folder."""
    stop_early: Switch = False
    """Stop on a match or a plateau, even with --steps or --seconds."""
    source: bare(Source) = field(default_factory=Source)  # type: ignore[valid-type]


def main(argv: list[str]) -> None:
    options, groups, first = read_arguments(argv)
    RunFolder(options.out).require_room(options.overwrite)
    demos = options.source.read(options.demos)
    env = options.env or demos.env_id
    task = Task(env, options.kwargs) if env else None
    cloning = False if options.no_cloning else None
    recipe = Recipe.choose(
        _named_method(argv),
        options.learner,
        cloning,
        options.seed,
        task.action_space if task else None,
        options.preset,
    )
    if _groups(recipe) != _groups(first):
        _, groups = parse(Train, "train", argv, **_groups(recipe))
    method = groups[name_of(recipe.method)]
    if options.expert:
        if not isinstance(method, DAgger):
            raise InputError("--expert is for --method dagger.")
        method = dataclasses.replace(method, expert=options.expert)
    training = prepare(
        demos,
        task,
        method=method,
        learner=groups.get(name_of(recipe.learner)),
        cloning=groups.get("cloning", cloning if recipe.supervised else False),
        state_only=options.state_only,
        episodes=options.source.episodes,
        stride=options.source.stride,
        steps=options.steps,
        seconds=options.seconds,
        stop_early=options.stop_early or None,
        seed=options.seed,
        **vars(options.machine),
    )
    training.clock.started = STARTED
    for note in training.problem.demos.notes if training.problem.demos else ():
        print(f"Note: {note}", file=sys.stderr)
    train_and_tell(
        lambda: launch(
            training, options.out, options.overwrite, True, options.tensorboard, Path(options.demos)
        )
    )


def read_arguments(argv: list[str]) -> tuple[Train, dict[str, Any], Recipe]:
    """The options, the settings of each part, and the recipe whose defaults they were applied to.

    Those defaults can depend on the task, and `main` then parses the flags a second time.
    """
    chosen = peek(argv, "--learner", "--preset")
    first = Recipe.choose(_named_method(argv) or "gail", chosen.learner, None, 0, None, chosen.preset)
    return *parse(Train, "train", argv, **_groups(first)), first


def _named_method(argv: list[str]) -> str | None:
    return peek(argv, "--method").method or ("bc" if any(word.startswith("--bc.") for word in argv) else None)


def _groups(recipe: Recipe) -> dict[str, Any]:
    return {
        name_of(part): part for part in (recipe.method, recipe.learner, recipe.cloning) if part is not None
    }
