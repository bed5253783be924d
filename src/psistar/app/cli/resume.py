from dataclasses import dataclass

import tyro

from psistar.app.api import resume
from psistar.app.cli.options import MachineOptions, TrustOption, parse
from psistar.app.cli.summary import train_and_tell


@dataclass(frozen=True, kw_only=True)
class Resume(MachineOptions, TrustOption):
    """Go on with a run from its last checkpoint. A finished run goes on only with a larger budget."""

    run: tyro.conf.Positional[str]
    """The run's folder."""
    steps: int | None = None
    """A new total of environment steps."""
    seconds: float | None = None
    """A new total of wall time."""
    env: str | None = None
    """The task, if the run got it as a Python object."""


def main(argv: list[str]) -> None:
    given, _ = parse(Resume, "resume", argv)
    train_and_tell(lambda: resume(**vars(given)))
