"""A run's folder: what it holds, and who may write to it."""

import json
import logging
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from psistar.app.runs.migrations import (
    migrated_checkpoint,
    migrated_policy,
    migrated_result,
    migrated_settings,
)
from psistar.app.runs.storage import Damaged, if_whole, read_json, read_snapshot, write_snapshot
from psistar.deep.core.snapshot import Snapshot
from psistar.demos import Demos, ReadOptions, load
from psistar.errors import InputError
from psistar.files import held_alone, replacing

AS_STORED: dict[str, Any] = dict.fromkeys(("reset_rows", "terminals_stay_on", "state_after_action"), False)
FORMAT = 5
PENDING = "pending-overwrite"
"""The folder, inside a run's own, of the run that is to replace it."""

PathLike = str | os.PathLike[str]


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        self.settings = self.path / "settings.json"
        self.result = self.path / "result.json"
        self.metrics = self.path / "metrics.jsonl"
        self.policy = self.path / "policy.safetensors"
        self.reward = self.path / "reward.safetensors"
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.previous_checkpoint = self.path / "checkpoint.previous.safetensors"
        self.demos = self.path / "demos.npz"
        self.played = self.path / "played.npz"
        self.labels = self.path / "labels.npz"
        self.evaluation = self.path / "evaluation.json"
        self.report = self.path / "report.html"
        self.tensorboard = self.path / "tensorboard"

    @property
    def home(self) -> RunFolder:
        """Where this run will lie once it has ended."""
        path = self.path if self.path.name else self.path.absolute()
        return RunFolder(path.parent) if path.name == PENDING else self

    @property
    def pending(self) -> RunFolder:
        return RunFolder(self.path / PENDING)

    def _contents(self) -> list[Path]:
        """Those of a run's own files that exist, with the settings last."""
        own = [path for path in vars(self).values() if path != self.path and path.exists()]
        return sorted(own, key=lambda path: path == self.settings)

    def require_room(self, overwrite: bool) -> None:
        """Refuse a place where a new run would destroy something."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a folder.")
        if not (contents := self._contents()):
            return
        try:
            is_run = "psistar" in read_json(self.settings)["versions"]
        except OSError, Damaged, KeyError, TypeError:
            is_run = False
        if not is_run:
            raise InputError(f"{contents[0]} exists, and a run would replace it. Choose another --out.")
        if (self.begun or self.pending.begun) and not overwrite:
            raise InputError(
                f"{self.path} already holds a run. Go on with `psistar resume {self.path}`, "
                "choose another --out, or pass --overwrite."
            )

    def clear(self) -> None:
        for path in self._contents():
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    @contextmanager
    def writing(self, wait: bool = False) -> Iterator[None]:
        with held_alone(self.home.path, wait):
            self.home._take_over()
            yield
            self.home._take_over()

    def _take_over(self) -> None:
        """A pending run with a result replaces this one. If that is cut short, the next writer goes on."""
        new = self.pending
        if not new.has_result:
            return
        if new.settings.exists():  # they move first and the result last, which shows how far it has got
            self.clear()
        for path in sorted(new._contents(), key=lambda path: (path != new.settings, path == new.result)):
            path.replace(self.path / path.name)
        shutil.rmtree(new.path, ignore_errors=True)

    @property
    def finished(self) -> bool:
        return (if_whole(read_json, self.result) or {}).get("stopped") not in (None, "interrupted")

    @property
    def has_result(self) -> bool:
        """It has ended, and not for want of the time to get a policy evaluated."""
        result = if_whole(read_json, self.result) or {}
        return self.finished and (result["stopped"] != "seconds" or result["policy_steps"] is not None)

    @property
    def has_checkpoint(self) -> bool:
        return self.checkpoint.exists() or self.previous_checkpoint.exists()

    @property
    def begun(self) -> bool:
        """False also for a run that was killed with only its settings written, which holds no work."""
        return self.has_checkpoint or (self.settings.exists() and self._contents() != [self.settings])

    def read_settings(self) -> dict[str, Any]:
        if not self.settings.is_file():
            problem = "holds no run" if self.path.exists() else "does not exist"
            raise InputError(f"{self.path} {problem}. Give the folder that was passed to --out.")
        settings = read_json(self.settings)
        version = settings.get("format") if isinstance(settings, dict) else None
        if version not in range(1, FORMAT + 1):
            raise InputError(
                f"{self.path} has run format {version}, and this psistar reads 1 to {FORMAT}. Upgrade it."
            )
        return migrated_settings(settings)

    def read_result(self) -> dict[str, Any] | None:
        return migrated_result(read_json(self.result)) if self.result.exists() else None

    def read_metrics(self) -> list[dict[str, Any]]:
        """Every whole row: a process that was killed may have left part of one."""
        text = self.metrics.read_text(encoding="utf-8") if self.metrics.exists() else ""
        try:
            return [json.loads(line) for line in text.split("\n")[:-1] if line.strip()]
        except ValueError as error:
            raise Damaged(self.metrics, error) from error

    def write_metrics(self, rows: list[dict[str, Any]]) -> None:
        with replacing(self.metrics) as draft:
            draft.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")

    def write_checkpoint(self, snapshot: Snapshot) -> None:
        # The older one goes first: on a full disk that makes the room, and the newer one stays whole.
        if self.checkpoint.exists():
            self.checkpoint.replace(self.previous_checkpoint)
        write_snapshot(self.checkpoint, snapshot)

    def read_checkpoint(self) -> Snapshot | None:
        """The last whole checkpoint, or None if none was ever written."""
        snapshot = self._last_whole_checkpoint()
        return snapshot and migrated_checkpoint(snapshot, if_whole(read_policy, self.policy))

    def _last_whole_checkpoint(self) -> Snapshot | None:
        if not self.previous_checkpoint.exists():
            return read_snapshot(self.checkpoint) if self.checkpoint.exists() else None
        try:
            return read_snapshot(self.checkpoint)
        except Damaged, FileNotFoundError:
            snapshot = read_snapshot(self.previous_checkpoint)
        state = "is damaged" if self.checkpoint.exists() else "was not written whole"
        logging.getLogger("psistar").warning("%s %s: going on from the one before.", self.checkpoint, state)
        self.checkpoint.unlink(missing_ok=True)
        return snapshot


def read_demos(path: Path) -> Demos:
    """A run's own file, which was checked when the run began."""
    return load.read_demos(path, ReadOptions(max_gb=math.inf, **AS_STORED))


def read_policy(path: Path) -> Snapshot:
    snapshot = migrated_policy(read_snapshot(path))
    if "architecture" not in snapshot.facts or "uses_actions" in snapshot.facts:
        raise InputError(f"{path} is not a policy. Give a run's folder, or its policy.safetensors.")
    return snapshot
