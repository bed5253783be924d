from dataclasses import dataclass

from psistar.app.cli.training import RunOptions, parse_spec, train_and_tell
from psistar.app.runs.starting import start
from psistar.deep.training.spec import RunSpec

FLAGS = """demos env env_kwargs method learner preset state_only no_cloning add_reward add_success expert
    keep_failed select_by steps seconds stop_early seed source"""


@dataclass(frozen=True, kw_only=True)
class Train(RunOptions):
    """Learn a policy from demonstrations. With no --steps or --seconds, it stops by itself.

    The settings shown are those of the chosen --method and --learner.
    """


def read(argv: list[str]) -> tuple[Train, RunSpec]:
    return parse_spec(Train, "train", argv, RunSpec(), FLAGS)


def main(argv: list[str]) -> None:
    options, spec = read(argv)
    train_and_tell(lambda: start(spec, options, options.output))
