from dataclasses import dataclass, replace

from psistar.app.cli.options import Trust
from psistar.app.cli.training import RunOptions, parse_spec, train_and_tell
from psistar.app.runs.folder import RunFolder
from psistar.app.runs.settings import Stored
from psistar.app.runs.starting import start
from psistar.deep.rewards.task_reward import TaskReward
from psistar.deep.training.spec import RunSpec

FLAGS = "env env_kwargs reward learner steps seconds seed"


@dataclass(frozen=True, kw_only=True)
class Expert(RunOptions):
    """Train an agent by reinforcement learning, for 500,000 steps unless told otherwise."""

    trust: Trust = False


def read(argv: list[str]) -> tuple[Expert, RunSpec]:
    options, spec = parse_spec(Expert, "expert", argv, RunSpec(method=TaskReward()), FLAGS)
    if spec.reward:
        env, kwargs = Stored(RunFolder(spec.reward), options.trust).task_arguments(spec.env, spec.env_kwargs)
        spec = replace(spec, env=env, env_kwargs=kwargs)
    return options, spec


def main(argv: list[str]) -> None:
    options, spec = read(argv)
    train_and_tell(lambda: start(spec, options, options.output, options.trust))
