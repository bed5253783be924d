from dataclasses import dataclass
from pathlib import Path

import tyro

from psistar.app.cli.options import parse
from psistar.app.sweep.driver import REPORT, RUNS, SUMMARY, sweep
from psistar.app.sweep.ranking import FOOTNOTE, as_table
from psistar.errors import TrainingError


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """Train every combination of some settings. Call it again to finish whatever was stopped."""

    grid: tyro.conf.Positional[Path]
    """A TOML file whose keys are train's arguments. A list is swept over."""
    out: Path
    """The folder for the runs, the CSV files and the report."""
    scheduler: str | None = None
    """The address of a Dask scheduler. By default the runs share this machine's cores."""
    jobs: int | None = None
    """Runs at once on this machine. By default one for each core."""
    episodes: int = 10
    """New episodes that each finished policy is evaluated on."""


def main(argv: list[str]) -> None:
    options, _ = parse(Sweep, "sweep", argv)
    done = sweep(**vars(options))
    table = as_table(done.standings)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    written = [name for name in (SUMMARY, RUNS, REPORT) if (done.path / name).exists()]
    print(f"\n{FOOTNOTE}\nWrote {', '.join(written)} in {options.out}")
    if done.failures:
        causes = "".join(f"\n  {name}: {cause}" for name, cause in sorted(done.failures.items()))
        raise TrainingError(f"these runs failed. Each has a log.txt in {options.out / 'runs'}.{causes}")
