import signal
import sys
from pathlib import Path

from psistar.app.cli.options import command
from psistar.app.sweep.driver import REPORT, RUNS, SUMMARY, sweep
from psistar.app.sweep.ranking import FOOTNOTE, as_table
from psistar.errors import TrainingError


@command
def main(
    grid: Path, /, out: Path, scheduler: str | None = None, jobs: int | None = None, episodes: int = 10
) -> None:
    """Train every combination of some settings. Call it again to finish whatever was stopped.

    Args:
        grid: A TOML file whose keys are train's arguments. A list is swept over.
        out: The folder for the runs, the CSV files and the report.
        scheduler: The address of a Dask scheduler. By default the runs share this machine's cores.
        jobs: Runs at once on this machine. By default one for each core.
        episodes: New episodes that each finished policy is evaluated on.
    """
    # As after Ctrl-C, the runs under way are then told to stop.
    before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        done = sweep(grid, out, scheduler=scheduler, jobs=jobs, episodes=episodes)
    finally:
        signal.signal(signal.SIGTERM, before)
    table = as_table(done.standings)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())
    written = [name for name in (SUMMARY, RUNS, REPORT) if (done.path / name).exists()]
    print(f"\n{FOOTNOTE}\nWrote {', '.join(written)} in {out}")
    if done.failures:
        causes = "".join(f"\n  {name}: {cause}" for name, cause in sorted(done.failures.items()))
        raise TrainingError(f"these runs failed. Each has a log.txt in {out / 'runs'}.{causes}")
