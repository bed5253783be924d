from typing import Annotated

from psistar import STARTED
from psistar.app.cli.options import BARE, Trust, command
from psistar.app.cli.training import train_and_tell
from psistar.app.runs.resuming import go_on
from psistar.app.runs.starting import Output
from psistar.deep.core.machine import Machine
from psistar.deep.training.spec import RunSpec


@command
def main(
    run: str,
    /,
    machine: Annotated[Machine, BARE],
    steps: int | None = None,
    seconds: float | None = None,
    env: str | None = None,
    trust: Trust = False,
) -> None:
    """Go on with a run from its last checkpoint, and rebuild its damaged files.

    A finished run trains further only with a larger budget.

    Args:
        run: The run's folder.
        steps: A new total of environment steps.
        seconds: A new total of wall time.
        env: The task, if the run got it as a Python object.
    """
    given = RunSpec(env=env, steps=steps, seconds=seconds)
    train_and_tell(lambda: go_on(Output(run, process_started=STARTED), given, machine, trust))
