"""The runs of a report: read, named, and grouped where they differ only in their seed."""

import hashlib
import json
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from psistar.app.report.formatting import Secrets, as_flag, flatten, method_name, setting, without_folders
from psistar.app.runs.folder import PathLike, RunFolder, read_demos
from psistar.app.runs.loading import Run
from psistar.app.runs.outcome import Outcome
from psistar.deep.policies.recipe import Recipe
from psistar.deep.training.spec import ROLES
from psistar.demos import Demos
from psistar.demos.goal import Goal
from psistar.errors import InputError

RECIPE = ("env", "env_kwargs", *ROLES, "budget", "reward", "keep_failed")
"""Seeds of one experiment agree on these settings, and on their demonstrations."""
MAX_DIFFERENCES = 2
"""Groups that differ in more settings than this are named after their runs."""


@dataclass(eq=False)
class Record:
    """What a run's folder says."""

    name: str
    folder: RunFolder
    settings: dict[str, Any]
    outcome: Outcome
    rows: list[dict[str, Any]]
    has_secrets: bool
    """Whether any of the task's arguments was hidden in `settings`."""

    @cached_property
    def demos(self) -> Demos | None:
        return _load(self.folder.demos)

    @cached_property
    def played(self) -> Demos | None:
        return _load(self.folder.played)

    @property
    def goal(self) -> Goal | None:
        return Goal.from_json(self.settings["goal"]) if self.settings.get("goal") else None

    @property
    def imitates(self) -> bool:
        return self.settings["demos"] is not None

    @property
    def recorded_return(self) -> float | None:
        return (self.settings["demos"] or {}).get("recorded_return")

    @property
    def task(self) -> str:
        env, kwargs = self.settings["env"], self.settings["env_kwargs"]
        name = without_folders(env) if isinstance(env, str) else "A Python task" if env else "No task"
        arguments = ", ".join(f"{key}={setting(value)}" for key, value in kwargs.items())
        return f"{name} ({arguments})" if arguments else name

    @property
    def return_label(self) -> str:
        return "Learned return" if self.settings["reward"] else "Task return"

    def badness(self) -> tuple[float, float, float]:
        """For sorting: by goal rate and distance or, where there were no demonstrations, by return."""
        distance, earned = self.outcome.distance, None if self.imitates else self.outcome.task_return
        missed = 0 if self.outcome.goal_rate is None else 1 - self.outcome.goal_rate
        return missed, math.inf if distance is None else distance, math.inf if earned is None else -earned

    def series(self, metric: str, lost: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The steps of the evaluations that measured something, and its values.

        Candidates that `lost` the race are no part of how the policy came about, so they stand apart.
        """
        winner = str(Recipe(**self.outcome.recipe)) if self.outcome.recipe else "plain"
        rows = [row for row in self.rows if (row.get("candidate", winner) != winner) == lost]
        pairs = np.array([(row["steps"], row.get(metric)) for row in rows], float).reshape(-1, 2)
        steps, values = pairs[np.isfinite(pairs[:, 1])].T
        return steps, values


@dataclass(eq=False)
class Group:
    """Runs that differ only in their seed."""

    runs: list[Record]
    index: int
    label: str = ""

    @property
    def typical(self) -> Record:
        """The median run; of two in the middle, the worse."""
        return sorted(self.runs, key=Record.badness)[len(self.runs) // 2]


def read_runs(runs: Iterable[Run | PathLike], secrets: Secrets | None = None) -> list[Record]:
    folders: dict[Path, RunFolder] = {}
    for run in runs:
        if (path := run.path if isinstance(run, Run) else run) is None:
            raise InputError("this run was kept in no folder. Train with out= to get a report.")
        folder = RunFolder(path)
        folders.setdefault(folder.path.resolve(), folder)
    if not folders:
        raise InputError("there is nothing to report on. Name one run's folder, or several.")
    records, secrets = [], secrets or Secrets()
    for path, folder in folders.items():
        settings = folder.read_settings()
        shown = {key: secrets.shown(value) for key, value in settings["env_kwargs"].items()}
        about = settings | {"env_kwargs": shown}, Outcome.read(folder), folder.read_metrics()
        records.append(Record(_name(path, folders), folder, *about, shown != settings["env_kwargs"]))
    return records


def fingerprint(records: Iterable[Record]) -> str:
    """It lets an earlier report of the same runs be told from any other file."""
    identities = sorted(json.dumps([str(run.folder.path.resolve()), run.task]) for run in records)
    return hashlib.sha256(os.fsencode("".join(identities))).hexdigest()


def group_runs(records: list[Record]) -> list[Group]:
    groups: list[Group] = []
    for record in records:
        if group := next((each for each in groups if _same_but_for_seed(each.runs[0], record)), None):
            group.runs.append(record)
        else:
            groups.append(Group([record], len(groups)))
    firsts = [group.runs[0] for group in groups]
    labels = [(run.task, _label(run, firsts)) for run in firsts]
    for group, (task, label) in zip(groups, labels, strict=True):
        group.label = label if labels.count((task, label)) == 1 else f"{label} ({group.runs[0].name})"
    return groups


def _load(path: Path) -> Demos | None:
    return read_demos(path) if path.exists() else None


def _name(path: Path, paths: Iterable[Path]) -> str:
    """The shortest end of a path that no other has."""
    depth = 1
    while any(other != path and other.parts[-depth:] == path.parts[-depth:] for other in paths):
        depth += 1
    return "/".join(path.parts[1:][-depth:])


def _same_but_for_seed(a: Record, b: Record) -> bool:
    if any(a.settings[key] != b.settings[key] for key in RECIPE):
        return False
    ours, theirs = a.settings["demos"], b.settings["demos"]
    if not (ours and theirs) or ours["sha256"] == theirs["sha256"]:
        return bool(ours) == bool(theirs)
    # The seed also picks the offsets at which demonstrations are thinned, which may cost an episode one row.
    return (
        a.settings["seed"] != b.settings["seed"]
        and all(
            ours[key] == theirs[key] for key in ("file_sha256", "episodes", "recorded_return", "state_only")
        )
        and abs(ours["rows"] - theirs["rows"]) <= (ours["episodes"] or 1)
        and (stride := _stride(a)) == _stride(b)
        and bool(ours["file_sha256"] or stride > 1)
    )


def _stride(run: Record) -> int:
    if run.demos is None or run.demos.timesteps is None:
        return 1
    return int(np.diff(run.demos.timesteps).max(initial=1))


def _label(run: Record, others: list[Record]) -> str:
    """The method, and what sets the run apart from others with that method and task."""
    method = method_name(run.settings)
    on_task = [each for each in others if each.task == run.task]
    rivals = [flatten(each.settings) for each in on_task if method_name(each.settings) == method]
    differences = [
        f"{as_flag(key, run.settings)}={setting(value)}"
        for key, value in flatten(run.settings).items()
        if (key.partition(".")[0] in RECIPE or key in ("demos.episodes", "demos.rows", "demos.file"))
        and any(rival.get(key, value) != value for rival in rivals)
    ]
    return ", ".join([method, *differences]) if len(differences) <= MAX_DIFFERENCES else method
