"""Our .npz: D4RL's keys, with more under `psistar/` only where those cannot say everything."""

from pathlib import Path
from typing import Any

import numpy as np

from psistar.demos.arrays import walk
from psistar.demos.episodes import Episodes
from psistar.demos.names import STEP_ROLES
from psistar.demos.readers.stacked import is_stacked
from psistar.demos.record import Demos


def write_npz(demos: Demos, path: Path) -> None:
    arrays = {name: getattr(demos, name) for name in STEP_ROLES if getattr(demos, name) is not None}
    extras: dict[str, Any] = {}
    if demos.has_next is not None:
        # Under D4RL's key, other programs would take the fillers for real successors.
        del arrays["next_observations"]
        extras |= {"has_next": demos.has_next, "successors": demos.successors()[1]}
    if demos.episodes and not _same(demos.episodes, Demos(**arrays).episodes):
        extras["episodes"] = {name: part for name, part in vars(demos.episodes).items() if part is not None}
    if demos.timesteps is not None:
        extras["timesteps"] = demos.timesteps
    text = {"env_id": [demos.env_id] if demos.env_id else [], "notes": demos.notes, "columns": demos.columns}
    extras |= {name: np.array(lines) for name, lines in text.items() if lines}
    if not extras and is_stacked(arrays):
        extras["stacked"] = False
    with path.open("wb") as file:
        np.savez_compressed(file, **dict(walk({**arrays, "psistar": extras})))


def _same(ours: Episodes, derived: Episodes | None) -> bool:
    if derived is None:
        return False
    return all(np.array_equal(value, getattr(derived, name)) for name, value in vars(ours).items())
