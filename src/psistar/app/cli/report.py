from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from psistar.app.cli.options import Switch, TaskOptions, TrustOption, parse
from psistar.app.report import report


@dataclass(frozen=True, kw_only=True)
class Report(TaskOptions, TrustOption):
    """Write one self-contained HTML page about some runs. --env films the policy on another task."""

    runs: Annotated[tyro.conf.Positional[tuple[str, ...]], tyro.conf.arg(metavar="RUN")]
    """The runs' folders. Those that differ only in their seed share a line and a band."""
    out: Path | None = None
    """The file to write. By default report.html: in the run's folder for one run, and here for several."""
    overwrite: Switch = False
    """Replace a file that is not an earlier report of the same runs."""
    no_animation: Switch = False
    """Do not film the policy."""


def main(argv: list[str]) -> None:
    options, _ = parse(Report, "report", argv)
    path = report(
        options.runs,
        options.out,
        options.overwrite,
        animation=not options.no_animation,
        env=options.env,
        env_kwargs=options.kwargs,
        trust=options.trust,
    )
    print(f"Wrote {path}")
