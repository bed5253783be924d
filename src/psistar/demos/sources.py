"""From what the user names to its files: patterns, folders and archives."""

import glob
import gzip
import tempfile
import zipfile
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from psistar.demos.formats import Format, identify
from psistar.demos.guards import Budget, damage, naming
from psistar.demos.names import listing, natural, recognise
from psistar.errors import InputError

SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".dat", ".json", ".jsonl", ".parquet", ".xlsx", ".xls", ".ods", ".dta"),
    *(".npz", ".npy", ".h5", ".hdf5", ".mat", ".gz", ".zip", ".pkl"),
)
"""Of a folder's files, those that may be data."""
BLOCK, DEEPEST = 1 << 22, 3


class Scratch:
    """Where archives are unpacked, within the size limit. It is removed with its last reference."""

    def __init__(self, max_gb: float) -> None:
        self._budget = Budget(max_gb)

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="psistar-")

    def unpack(self, path: Path) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self._folder.name))
        with damage("The archive"):
            if not zipfile.is_zipfile(path):
                with gzip.open(path) as packed, (file := folder / path.stem).open("wb") as out:
                    while block := packed.read(BLOCK):
                        self._budget.claim("Unpacking it", out.write(block))
                return file
            with zipfile.ZipFile(path) as archive:
                members = [each for each in archive.infolist() if not each.filename.startswith("__MACOSX")]
                self._budget.claim("Unpacking it", sum(each.file_size for each in members))
                archive.extractall(folder, members)
        return only[0] if len(only := list(folder.iterdir())) == 1 else folder


def matches(pattern: Path) -> list[Path]:
    """The path itself if it exists, or else what it matches as a pattern."""
    found = [] if pattern.exists() else sorted(glob.glob(str(pattern), recursive=True), key=natural)
    return [*map(Path, found)] or [pattern]


def files_of(paths: Sequence[Path], scratch: Scratch, notes: list[str]) -> dict[str, Path]:
    """Each file or data set by a name for messages, in natural order."""
    named = sorted((each for path in paths for each in matches(path)), key=lambda path: natural(str(path)))
    files: dict[str, Path] = {}
    together = len({path.parent for path in named}) == 1
    for path in named:
        name = path.name if together else str(path)
        if name in files:
            raise InputError(f"{path} is named twice.")
        with naming(path):
            files |= _within(name, path, scratch, notes, DEEPEST)
    return files


def _within(name: str, path: Path, scratch: Scratch, notes: list[str], depth: int) -> dict[str, Path]:
    kind = identify(path)
    if kind is Format.PACKED:
        if not depth:
            raise InputError("This holds archives within archives. Unpack it first.")
        return _within(name, scratch.unpack(path), scratch, notes, depth - 1)
    if kind is not Format.FOLDER:
        return {name: path}
    files: dict[str, Path] = {}
    for file in _data_files(path, notes):
        with naming(inner := f"{name}/{file.relative_to(path).as_posix()}"):
            files |= _within(inner, file, scratch, notes, depth)
    return files


def _data_files(folder: Path, notes: list[str]) -> list[Path]:
    """Those of the kind that most of them are."""
    found = [file.relative_to(folder) for file in folder.rglob("*") if file.is_file()]
    found = [file for file in found if not any(part.startswith((".", "~$")) for part in file.parts)]
    found.sort(key=lambda file: natural(str(file)))
    kinds = Counter(suffix for file in found if (suffix := file.suffix.lower()) in SUFFIXES).most_common(2)
    if not kinds:
        raise InputError("This folder is no data set, and holds no table or file of arrays.")
    if len(kinds) > 1 and kinds[0][1] < 2 * kinds[1][1]:
        raise InputError(
            f"This folder holds both {kinds[0][0]} and {kinds[1][0]} files. Name those to read with a "
            f"pattern, such as '{folder.name}/*{kinds[0][0]}'."
        )
    files = {file.stem: file for file in found if file.suffix.lower() == kinds[0][0]}
    if (seen := recognise("observations", files)) and (done := recognise("actions", files)):
        raise InputError(
            f"This folder has a file for each role. Name {files[seen]}, with --actions-file {files[done]}."
        )
    if others := [str(file) for file in found if file.suffix.lower() != kinds[0][0]]:
        notes.append(f"Did not read the files {listing(others)}.")
    return [folder / file for file in found if file.suffix.lower() == kinds[0][0]]
