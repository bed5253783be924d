from dataclasses import dataclass

import tyro

from psistar.app.api import resume
from psistar.app.options import Switch, parse
from psistar.app.summary import train_and_tell


@dataclass(frozen=True)
class Resume:
    """Go on with a run from its last checkpoint. A finished run goes on only with a larger budget."""

    run: tyro.conf.Positional[str]
    """The run's folder."""
    steps: int | None = None
    """A new total of environment steps."""
    seconds: float | None = None
    """A new total of wall time."""
    env: str | None = None
    """The task, if the run got it as a Python object."""
    trust: Switch = False
    """Import whatever code the run's settings name."""


def main(argv: list[str]) -> None:
    given, _ = parse(Resume, "resume", argv)
    train_and_tell(
        lambda: resume(given.run, given.env, steps=given.steps, seconds=given.seconds, trust=given.trust)
    )
