"""A run's folder: what it holds, and who may write to it."""

import json
import logging
import math
import os
import shutil
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from psistar.app.runs.storage import Damaged, read_json, read_snapshot, write_snapshot
from psistar.deep.core.snapshot import Snapshot
from psistar.demos import Demos, load_demos
from psistar.errors import InputError
from psistar.files import held_alone, replacing

FORMAT = 2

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
        if self.begun and not overwrite:
            raise InputError(
                f"{self.path} already holds a run. Go on with `psistar resume {self.path}`, "
                "choose another --out, or pass --overwrite."
            )

    def clear(self) -> None:
        for path in self._contents():
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def writing(self, wait: bool = False) -> AbstractContextManager[None]:
        return held_alone(self.path, wait)

    @property
    def begun(self) -> bool:
        """False also for a run that was killed with only its settings written, which holds no work."""
        return self.settings.exists() and self._contents() != [self.settings]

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
        return _from_format_1(settings) if version == 1 else settings

    def read_result(self) -> dict[str, Any] | None:
        return read_json(self.result) if self.result.exists() else None

    def read_demos(self) -> Demos:
        return load_demos(self.demos, max_gb=math.inf)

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
        # The older one goes first: on a full disk that makes the room, and the newer one stays whole.
        if self.checkpoint.exists():
            self.checkpoint.replace(self.previous_checkpoint)
        write_snapshot(self.checkpoint, snapshot)

    def read_checkpoint(self) -> Snapshot | None:
        """The last whole checkpoint, or None if none was ever written."""
        if not self.previous_checkpoint.exists():
            return read_snapshot(self.checkpoint) if self.checkpoint.exists() else None
        try:
            return read_snapshot(self.checkpoint)
        except (Damaged, FileNotFoundError):
            snapshot = read_snapshot(self.previous_checkpoint)
        state = "is damaged" if self.checkpoint.exists() else "was not written whole"
        logging.getLogger("psistar").warning("%s %s: going on from the one before.", self.checkpoint, state)
        self.checkpoint.unlink(missing_ok=True)
        return snapshot


def _from_format_1(settings: dict[str, Any]) -> dict[str, Any]:
    """Those runs had no teacher and no limit on SAC's spread, and go on so."""
    added: dict[str, Any] = {
        "bc": {"teacher": False},
        "cloning": {"teacher": False},
        "sac": {"most_std": 3.0},
    }
    for part in filter(None, map(settings.get, ("method", "learner", "cloning"))):
        part["settings"] |= added.get(part["name"], {})
    return settings | {"format": 2}
