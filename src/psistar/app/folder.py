"""A run's folder: what it holds, and who may write to it."""

import json
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from psistar.app.storage import Damaged, read_json, read_snapshot, write_snapshot
from psistar.deep.snapshot import Snapshot
from psistar.errors import InputError
from psistar.files import SCRATCH_PREFIX, replacing

FORMAT = 1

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
        self.report = self.path / "report.html"
        self.tensorboard = self.path / "tensorboard"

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
        except (OSError, Damaged, KeyError, TypeError):
            is_run = False
        if not is_run:
            raise InputError(f"{contents[0]} exists, and a run would replace it. Choose another --out.")
        if not overwrite:
            raise InputError(
                f"{self.path} already holds a run. Go on with `psistar resume {self.path}`, "
                "choose another --out, or pass --overwrite."
            )

    def clear(self) -> None:
        for path in self._contents():
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the folder against every other process. The lock goes when its process does."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"another process is writing to {self.path}. Stop it, or wait for it.") from None
        try:
            for abandoned in self.path.glob(f"{SCRATCH_PREFIX}*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            yield
        finally:
            lock.release()

    def read_settings(self) -> dict[str, Any]:
        if not self.settings.is_file():
            problem = "holds no run" if self.path.exists() else "does not exist"
            raise InputError(f"{self.path} {problem}. Give the folder that was passed to --out.")
        settings = read_json(self.settings)
        version = settings.get("format") if isinstance(settings, dict) else None
        if version != FORMAT:
            raise InputError(
                f"{self.path} has run format {version}, and this psistar reads {FORMAT}. Upgrade psistar."
            )
        return settings

    def read_metrics(self) -> list[dict[str, Any]]:
        """Every whole row: a process that was killed may have left part of one."""
        text = self.metrics.read_text(encoding="utf-8") if self.metrics.exists() else ""
        try:
            return [json.loads(line) for line in text.split("\n")[:-1] if line.strip()]
        except ValueError as error:
            raise Damaged(f"{self.metrics} is damaged ({error}). Restore it from a copy.") from error

    def write_metrics(self, rows: list[dict[str, Any]]) -> None:
        with replacing(self.metrics) as draft:
            draft.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")

    def write_checkpoint(self, snapshot: Snapshot) -> None:
        if self.checkpoint.exists():
            self.checkpoint.replace(self.previous_checkpoint)
        write_snapshot(self.checkpoint, snapshot)

    def read_checkpoint(self) -> Snapshot | None:
        """The last whole checkpoint, or None if none was ever written."""
        if self.checkpoint.exists():
            try:
                return read_snapshot(self.checkpoint)
            except Damaged:
                if not self.previous_checkpoint.exists():
                    raise
                snapshot = read_snapshot(self.previous_checkpoint)
                logging.getLogger("psistar").warning(
                    "%s is damaged: going on from the one before.", self.checkpoint
                )
                self.checkpoint.unlink()
                return snapshot
        return read_snapshot(self.previous_checkpoint) if self.previous_checkpoint.exists() else None
