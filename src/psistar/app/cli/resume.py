from dataclasses import dataclass

import tyro

from psistar import STARTED
from psistar.app.cli.options import TrustOption, parse
from psistar.app.cli.training import train_and_tell
from psistar.app.runs.resuming import go_on
from psistar.app.runs.starting import Output
from psistar.deep.core.machine import Machine
from psistar.deep.training.spec import RunSpec


@dataclass(frozen=True, kw_only=True)
class Resume(Machine, TrustOption):
    """Go on with a run from its last checkpoint, and rebuild its damaged files.

    A finished run trains further only with a larger budget.
    """

    run: tyro.conf.Positional[str]
    """The run's folder."""
    steps: int | None = None
    """A new total of environment steps."""
    seconds: float | None = None
    """A new total of wall time."""
    env: str | None = None
    """The task, if the run got it as a Python object."""


def main(argv: list[str]) -> None:
    options, _ = parse(Resume, "resume", argv)
    given = RunSpec(env=options.env, steps=options.steps, seconds=options.seconds)
    train_and_tell(lambda: go_on(Output(options.run, process_started=STARTED), given, options, options.trust))
