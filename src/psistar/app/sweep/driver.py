"""A whole sweep: what is left to run, and the files that sum it up."""

import functools
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from psistar.app.report import write_page
from psistar.app.report.formatting import Secrets
from psistar.app.report.runs import read_runs
from psistar.app.runs.folder import PathLike, RunFolder
from psistar.app.runs.settings import unchanged
from psistar.app.runs.storage import read_json
from psistar.app.spreadsheet import as_csv
from psistar.app.sweep.grid import Cell, cells, read_grid
from psistar.app.sweep.jobs import Job, carry_out
from psistar.app.sweep.ranking import FOOTNOTE, METRICS, Standing, as_table, rank, varying
from psistar.deep.envs.workers import cores
from psistar.errors import InputError
from psistar.files import held_alone, replacing

MARK = ".psistar-sweep"
SUMMARY, RUNS, REPORT = "summary.csv", "runs.csv", "report.html"


@dataclass(frozen=True)
class Sweep:
    """What a sweep hands back."""

    path: Path
    standings: list[Standing]
    """Each combination of settings over its seeds, the closest to the expert first."""
    failures: dict[str, str]
    """The cause, by the run's name."""


def sweep(
    grid: PathLike | Mapping[str, Any],
    out: PathLike,
    *,
    scheduler: str | None = None,
    jobs: int | None = None,
    episodes: int = 10,
    progress: bool = True,
) -> Sweep:
    """Train every combination of some settings. Finished runs are skipped, and broken ones resumed.

    Args:
        grid: A TOML file, or the dict that it would hold: `train`'s arguments, with lists to sweep over.
        out: The folder for the runs, the CSV files and the report.
        scheduler: The address of a Dask scheduler. By default the runs share this machine's cores.
        jobs: Runs at once on this machine. By default one for each core.
        episodes: New episodes that each finished policy is evaluated on.
        progress: Say how each run ends.
    """
    if episodes < 1 or (jobs is not None and (jobs < 1 or scheduler)):
        raise InputError("--episodes and --jobs must be 1 or more, and --jobs does not go with --scheduler.")
    if isinstance(grid, Mapping):
        runs = cells(grid, Path.cwd())
    else:
        file = Path(grid).expanduser().resolve()
        runs = cells(read_grid(file), file.parent)
    out = Path(out).expanduser().resolve()
    _claim(out)
    folders = {cell.name: RunFolder(out / "runs" / cell.name) for cell in runs}
    say = functools.partial(print, file=sys.stderr) if progress else lambda text: None
    # By the whole grid, so that a resumed run gets the same threads.
    at_once = min(jobs or cores(), len(runs))
    with held_alone(out):
        failures = _learned_from_other_data(runs, folders)
        waiting = [
            Job.of(
                folders[cell.name].path,
                cell.spec,
                cell.machine,
                cell.settings.get("tensorboard", False),
                episodes,
            )
            for cell in runs
            if cell.name not in failures and evaluation_of(folders[cell.name], episodes) is None
        ]
        say(f"{len(runs)} runs, of which {len(runs) - len(waiting) - len(failures)} are finished already.")
        for count, (job, ending) in enumerate(carry_out(waiting, at_once, scheduler), 1):
            name = Path(job.folder).name
            if ending.error or evaluation_of(folders[name], episodes) is None:
                failures[name] = ending.error or f"its files are not here. Every worker must share {out}."
            news = f"failed: {failures[name]}" if name in failures else "done"
            say(f"[{count}/{len(waiting)}] {name}: {news}")
        evaluations = {
            name: evaluation_of(folders[name], episodes) or {} for name in folders.keys() - failures
        }
        standings = rank(runs, evaluations)
        _write_csv(out / SUMMARY, [standing.as_row() for standing in standings], varying(runs))
        _write_csv(out / RUNS, _run_rows(runs, evaluations, failures), varying(runs))
        if finished := [folder.path for name, folder in folders.items() if name in evaluations]:
            secrets = Secrets()  # one for both, so that a value has one number on the page
            records, table = read_runs(finished, secrets), as_table(standings, secrets.shown)
            write_page(records, out / REPORT, ranking=(table, FOOTNOTE))
        else:
            (out / REPORT).unlink(missing_ok=True)
    return Sweep(out, standings, failures)


def evaluation_of(folder: RunFolder, episodes: int) -> dict[str, Any] | None:
    """That of a finished run, unless the run has changed since."""
    try:
        evaluation = read_json(folder.evaluation)
        current = (evaluation["of"], evaluation["episodes"]) == (folder.read_result(), episodes)
    except OSError, InputError:
        return None
    return evaluation if current else None


def _claim(out: Path) -> None:
    """A sweep rewrites its summaries, so they must be its own."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give --out a folder.")
    taken = [name for name in (SUMMARY, RUNS, REPORT) if os.path.lexists(out / name)]
    if taken and not (out / MARK).exists():
        raise InputError(f"{out / taken[0]} exists, and a sweep would replace it. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    (out / MARK).touch()


def _learned_from_other_data(runs: Sequence[Cell], folders: dict[str, RunFolder]) -> dict[str, str]:
    is_same, stale = functools.cache(unchanged), {}
    for cell in runs:
        folder, source = folders[cell.name], Path(cell.spec.demos)
        try:
            used = folder.begun and source.exists() and folder.read_settings()["demos"]["file_sha256"]
        except InputError as error:
            stale[cell.name] = str(error)
            continue
        if used and not is_same(source, used):
            stale[cell.name] = f"{source} has changed since this run began. Choose another --out."
    return stale


def _run_rows(
    runs: Sequence[Cell], evaluations: dict[str, dict[str, Any]], failures: dict[str, str]
) -> list[dict[str, Any]]:
    rows = []
    for cell in runs:
        evaluation = evaluations.get(cell.name, {})
        rows.append(
            {"run": cell.name, **cell.settings}
            | {"seed": cell.spec.seed}
            | {metric: evaluation.get(key) for metric, key in METRICS.items()}
            | {f"run_{key}": evaluation.get("of", {}).get(key) for key in ("steps", "seconds", "stopped")}
            | {"error": failures.get(cell.name)}
        )
    return rows


def _write_csv(path: Path, rows: list[dict[str, Any]], settings: list[str]) -> None:
    first, *others = dict.fromkeys(key for row in rows for key in row)
    header = list(dict.fromkeys([first, *settings, *others]))
    with replacing(path) as draft:
        draft.write_bytes(as_csv(header, ([row.get(key) for key in header] for row in rows)))
