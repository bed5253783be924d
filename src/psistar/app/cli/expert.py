from dataclasses import dataclass
from typing import Literal

from psistar import STARTED
from psistar.app.api import launch, prepare_expert
from psistar.app.cli.options import RunOptions, TrustOption, parse, peek
from psistar.app.cli.summary import train_and_tell
from psistar.app.runs.folder import RunFolder
from psistar.app.runs.settings import Stored
from psistar.deep.envs.task import Task
from psistar.deep.evaluation.stopping import Budget
from psistar.deep.training.spec import expert_learner, name_of
from psistar.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Expert(RunOptions, TrustOption):
    """Train an agent by reinforcement learning, for 500,000 steps unless told otherwise."""

    reward: str | None = None
    """An AIRL run, whose reward is used in place of the task's."""
    learner: Literal["sac", "ppo", "trpo"] = "sac"
    """The algorithm. Its settings are flags too."""


def main(argv: list[str]) -> None:
    chosen = peek(argv, "--learner", "--reward")
    default = expert_learner(chosen.learner or "sac", learned_reward=chosen.reward is not None)
    options, groups = parse(Expert, "expert", argv, **{name_of(default): default})
    if options.reward:
        task = Stored(RunFolder(options.reward), options.trust).task(options.env, options.kwargs)
    elif options.env:
        task = Task(options.env, options.kwargs)
    else:
        raise InputError("name the task with --env.")
    budget = Budget(options.steps, options.seconds)
    training = prepare_expert(
        task, options.reward, groups[options.learner], budget, options.seed, options.machine, options.trust
    )
    training.clock.started = STARTED
    train_and_tell(
        lambda: launch(
            training, options.out, options.overwrite, True, options.tensorboard, reward=options.reward
        )
    )
