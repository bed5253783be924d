"""Tell formats apart by what a file holds. Names mislead: imitation calls its Arrow folders `.npz`."""

import re
import zipfile
from enum import Enum
from pathlib import Path, PurePosixPath

from psistar.demos.guards import damage, pickle_refusal
from psistar.errors import InputError

READABLE = (
    "text, Excel, Stata, Parquet and JSON tables; NumPy, HDF5, MATLAB and zarr arrays; and Minari, LeRobot "
    "and imitation folders"
)


class Format(Enum):
    NPZ = "a NumPy archive"
    NPY = "a NumPy array"
    HDF5 = "an HDF5 file"
    PARQUET = "a Parquet table"
    ARROW = "an Arrow data set"
    TEXT = "a text table"
    JSON = "a JSON table"
    WORKBOOK = "a workbook"
    STATA = "a Stata table"
    MATLAB = "a MATLAB file"
    ZARR = "a zarr store"
    PACKED = "a compressed file"
    FOLDER = "a folder"
    MINARI = "a Minari data set"
    LEROBOT = "a LeRobot data set"


SIGNATURES = {
    b"\x1f\x8b": Format.PACKED,
    b"\xd0\xcf\x11\xe0": Format.WORKBOOK,
    b"<stata_dta>": Format.STATA,
    b"MATLAB 5.0": Format.MATLAB,
    b"PK\x05\x06": Format.NPZ,
    b"\x93NUMPY": Format.NPY,
    b"\x89HDF\r\n": Format.HDF5,
    b"PAR1": Format.PARQUET,
    b"\xff\xff\xff\xff": Format.ARROW,
    b"ARROW1\0\0": Format.ARROW,
}
LANDMARKS = {
    "data/metadata.json": Format.MINARI,
    "main_data.hdf5": Format.MINARI,
    "0/../metadata.json": Format.MINARI,
    ".zgroup": Format.ZARR,
    "zarr.json": Format.ZARR,
    "meta/info.json": Format.LEROBOT,
    "*.arrow": Format.ARROW,
}
BINARY_SUFFIXES = (".npz", ".npy", ".h5", ".hdf5", ".parquet", ".arrow", ".xlsx", ".gz", ".zip")
ZARR_ROOTS = (".zgroup", "zarr.json")


def identify(path: Path) -> Format:
    if path.is_dir():
        for landmark, kind in LANDMARKS.items():
            if any(path.glob(landmark)):
                return kind
        return Format.FOLDER
    if not path.is_file():
        raise InputError("This is not a regular file." if path.exists() else "There is no such file.")
    try:
        with path.open("rb") as file:
            start = file.read(4096)
    except OSError as error:
        raise InputError(f"The file cannot be opened ({error.strerror}).") from error
    if start.startswith(b"PK\x03\x04"):
        return _zipped(path)
    for signature, kind in SIGNATURES.items():
        if start.startswith(signature):
            return kind
    if start[512:].startswith(b"\x89HDF\r\n"):
        return Format.HDF5
    if path.suffix.lower() == ".dta":  # before release 13, these have no signature
        return Format.STATA
    _require_text(path, start)
    listed = re.match(rb"(\xef\xbb\xbf)?\s*\[?\s*\{", start)
    return Format.JSON if listed or path.suffix.lower() in (".json", ".jsonl", ".ndjson") else Format.TEXT


def _zipped(path: Path) -> Format:
    with damage("The archive"), zipfile.ZipFile(path) as archive:
        names = [PurePosixPath(name) for name in archive.namelist()]
    if any(name.name in ZARR_ROOTS for name in names):
        return Format.ZARR
    if any(name.match("xl/workbook.*") or str(name) == "content.xml" for name in names):
        return Format.WORKBOOK
    return Format.NPZ if any(name.suffix in (".npy", ".pkl") for name in names) else Format.PACKED


def _require_text(path: Path, start: bytes) -> None:
    suffix = path.suffix.lower()
    if not start:
        raise InputError("The file is empty: it has no rows.")
    if start.startswith(b"\x80") or suffix in (".pkl", ".pickle"):
        raise pickle_refusal(path)
    if start.startswith(b"version https://git-lfs"):
        raise InputError("This is a Git LFS pointer, not the data. Fetch it with `git lfs pull`.")
    if suffix in BINARY_SUFFIXES:
        raise InputError(f"This does not begin as {suffix} files do: it is damaged, or has the wrong name.")
    if b"\0\0\0\0" in start or re.search(rb"[\x01-\x08]", start.replace(b"\0", b"")[:16]):
        raise InputError(f"This is not a format that psistar reads. It reads {READABLE}.")
    if re.match(rb"\0?([^\0]\0){8}", start):
        raise InputError("This seems to be UTF-16 with no byte-order mark. Save it as UTF-8.")
