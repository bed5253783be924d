"""The metrics again, for TensorBoard."""

from pathlib import Path
from typing import Any

from psistar.demos.guards import require


class TensorBoardLog:
    def __init__(self, folder: Path) -> None:
        # Every row is written anew, so that a resumed run repeats none.
        for old in folder.glob("events.out.tfevents.*"):
            old.unlink()
        self._writer = require("tensorboard.summary", "tensorboard").Writer(str(folder))
        self._written = 0

    def write(self, rows: list[dict[str, Any]]) -> None:
        for row in rows[self._written :]:
            for name, value in row.items():
                if name != "steps" and isinstance(value, int | float):
                    self._writer.add_scalar(name, float(value), row["steps"])
        self._written = len(rows)
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
