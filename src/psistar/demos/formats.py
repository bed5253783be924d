"""Tell formats apart by what a file holds. Names mislead: imitation calls its Arrow folders `.npz`."""

from enum import Enum
from pathlib import Path

from psistar.demos.guards import pickle_refusal
from psistar.errors import InputError

READABLE = ".npz, .npy, HDF5, CSV, TSV and Parquet files, and Minari, LeRobot and imitation folders"


class Format(Enum):
    NPZ = "a NumPy archive"
    NPY = "a NumPy array"
    HDF5 = "an HDF5 file"
    PARQUET = "a Parquet table"
    ARROW = "an Arrow data set"
    TEXT = "a text table"
    MINARI = "a Minari data set"
    LEROBOT = "a LeRobot data set"


SIGNATURES = {
    b"PK\x03\x04": Format.NPZ,
    b"PK\x05\x06": Format.NPZ,
    b"\x93NUMPY": Format.NPY,
    b"\x89HDF\r\n": Format.HDF5,
    b"PAR1": Format.PARQUET,
    b"\xff\xff\xff\xff": Format.ARROW,
    b"ARROW1\0\0": Format.ARROW,
}
LANDMARKS = {
    "data/metadata.json": Format.MINARI,
    "metadata.json": Format.MINARI,
    "meta/info.json": Format.LEROBOT,
    "*.arrow": Format.ARROW,
}
BINARY_SUFFIXES = (".npz", ".npy", ".h5", ".hdf5", ".parquet", ".arrow")


def identify(path: Path) -> Format:
    if path.is_dir():
        for landmark, kind in LANDMARKS.items():
            if any(path.glob(landmark)):
                return kind
        raise InputError(
            "This folder is not a Minari, LeRobot or imitation data set. Name a file in it; if observations "
            "and actions are in two files, name the second with --actions-file."
        )
    if not path.is_file():
        raise InputError("This is not a regular file." if path.exists() else "There is no such file.")
    try:
        with path.open("rb") as file:
            start = file.read(4096)
    except OSError as error:
        raise InputError(f"The file cannot be opened ({error.strerror}).") from error
    for signature, kind in SIGNATURES.items():
        if start.startswith(signature):
            return kind
    if start[512:].startswith(b"\x89HDF\r\n"):
        return Format.HDF5
    _require_text(path, start)
    return Format.TEXT


def _require_text(path: Path, start: bytes) -> None:
    suffix = path.suffix.lower()
    if not start:
        raise InputError("The file is empty: it has no rows.")
    if start.startswith(b"\x80") or suffix in (".pkl", ".pickle"):
        raise pickle_refusal(path)
    if start.startswith(b"version https://git-lfs"):
        raise InputError("This is a Git LFS pointer, not the data. Fetch it with `git lfs pull`.")
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError("This is UTF-16 text. Save it as CSV in UTF-8.")
    if start.startswith(b"\x1f\x8b"):
        raise InputError("This file is compressed. Unpack it with gunzip first.")
    if suffix in BINARY_SUFFIXES:
        raise InputError(f"This does not begin as {suffix} files do: it is damaged, or has the wrong name.")
    if b"\0" in start or suffix in (".json", ".jsonl"):
        raise InputError(f"This is not a format that psistar reads. It reads {READABLE}.")
