"""Named arrays and JSON facts in one safetensors file, with a checksum. Reading one runs no code."""

import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from psistar.deep.core.snapshot import Snapshot
from psistar.errors import InputError
from psistar.files import replacing


class Damaged(InputError):
    """A file of a run that cannot be read."""

    def __init__(self, path: Path, cause: object) -> None:
        rebuilt = not path.name.startswith("checkpoint") and any(path.parent.glob("checkpoint.*"))
        fix = f"Rebuild it with: psistar resume {path.parent}" if rebuilt else "Restore it from a copy."
        super().__init__(f"{path} is damaged ({cause}). {fix}")


def write_snapshot(path: Path, snapshot: Snapshot) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in snapshot.arrays.items()}
    facts = json.dumps(snapshot.facts)
    metadata = {"psistar": json.dumps({"facts": facts, "crc32": _checksum(facts, arrays)})}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays, metadata))


def read_snapshot(path: Path) -> Snapshot:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            stored = json.loads(file.metadata()["psistar"])
        if stored["crc32"] == _checksum(stored["facts"], arrays):
            return Snapshot(json.loads(stored["facts"]), arrays)
        cause = "its checksum is wrong"
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        cause = str(error)
    raise Damaged(path, cause)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise Damaged(path, error) from error


def if_whole[Content](read: Callable[[Path], Content], path: Path) -> Content | None:
    try:
        return read(path)
    except InputError, OSError:
        return None


def _checksum(facts: str, arrays: dict[str, np.ndarray]) -> int:
    checksum = zlib.crc32(facts.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].ravel().view(np.uint8).data, checksum)
    return checksum
