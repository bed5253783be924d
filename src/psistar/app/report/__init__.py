"""One self-contained HTML page about some runs."""

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from psistar.app.report.animation import Film, film
from psistar.app.report.runs import Record, fingerprint, group_runs, read_runs
from psistar.app.runs.folder import PathLike
from psistar.app.runs.loading import Run
from psistar.deep.core.usercode import Code
from psistar.deep.envs.task import EnvLike
from psistar.files import refuse_existing, refuse_folder, replacing

MAX_PORTRAITS = 6
"""Only so many groups of runs get an animation and an occupancy picture."""


def report(
    runs: Run | PathLike | Iterable[Run | PathLike],
    out: PathLike | None = None,
    overwrite: bool = False,
    *,
    animation: bool = True,
    env: EnvLike | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    network: Code = None,
    trust: bool = False,
) -> Path:
    """Write a page with the verdict, learning curves, occupancies, health and settings of some runs.

    Args:
        runs: A run or its folder, or several.
        out: The file to write. By default report.html: in the run's folder for one run, and here for several.
        overwrite: Replace a file that is not an earlier report of the same runs.
        animation: Film the policy, where the task can render.
        env: The task to film it on, in place of the run's own. Needed where that was a Python object.
        env_kwargs: Keyword arguments for that task.
        network: The factory of your own network, where it was a Python object.
        trust: Import whatever code the runs' settings name.
    """
    records = read_runs([runs] if isinstance(runs, Run | str | os.PathLike) else runs)
    path = _destination(records, out, overwrite)
    camera = partial(film, env=env, env_kwargs=dict(env_kwargs or {}), network=network, trust=trust)
    write_page(records, path, camera if animation else None)
    return path


def write_page(
    records: list[Record],
    path: Path,
    camera: Callable[[Record], Film] | None = None,
    ranking: tuple[list[list[str]], str] | None = None,
) -> None:
    """`camera` films each group, if at all. `ranking` is a sweep's table and its footnote."""
    groups = group_runs(records)
    portrayed = groups[:MAX_PORTRAITS]
    pool = ThreadPoolExecutor(2)
    try:  # they are filmed in other processes, while this one draws
        films = {group: pool.submit(camera, group.typical) for group in portrayed} if camera else {}
        from psistar.app.report.page import render

        page = render(groups, portrayed, films, ranking)
    finally:
        pool.shutdown(cancel_futures=True)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def _destination(records: list[Record], out: PathLike | None, overwrite: bool) -> Path:
    own = records[0].folder.report if len(records) == 1 else None
    path = Path(out).expanduser() if out is not None else own or Path("report.html")
    refuse_folder(path, "report.html")
    if path.is_file() and not (own and path.resolve() == own.resolve()):
        with path.open("rb") as file:
            same_runs = fingerprint(records).encode() in file.read(1000)
        refuse_existing(path, overwrite or same_runs)
    return path
