"""Arrow files as NumPy arrays, and the imitation library's Hugging Face folders."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from psistar.demos.arrays import StoredObservations, each, leaves
from psistar.demos.guards import Budget, damage, require
from psistar.demos.names import listing, unused
from psistar.demos.options import ReadOptions
from psistar.demos.readers.keyed import with_final_observations
from psistar.demos.record import Demos
from psistar.errors import InputError

COMPRESSED_BUFFER = re.compile(rb"(.{8})(?:\x28\xb5\x2f\xfd|\x04\x22\x4d\x18)", re.DOTALL)
"""A compressed Arrow buffer states its full size just before a Zstandard or LZ4 frame."""
IMITATION = {"obs", "acts", "terminal"}


def read_arrow(path: Path, budget: Budget) -> Any:
    """A pyarrow table, mapped from the file rather than copied."""
    pa = require("pyarrow", "arrow")
    budget.claim(path.name, path.stat().st_size)
    with damage(path.name):
        contents = pa.memory_map(str(path)).read_buffer()
        # The random-access format is the stream format between a magic word and an index.
        stream = contents[8:] if contents[:6].to_pybytes() == b"ARROW1" else contents
        for message in pa.ipc.MessageReader.open_stream(stream):
            body = memoryview(message.body or b"").cast("B")
            if COMPRESSED_BUFFER.match(body) or body[:8] == b"\xff" * 8:
                sizes = (int.from_bytes(size, "little") for size in COMPRESSED_BUFFER.findall(body))
                budget.claim(path.name, sum(sizes))
        return pa.ipc.open_stream(stream).read_all()


def as_arrays(name: str, column: Any) -> StoredObservations:
    """A column as an array: lists become axes, and structs become paths."""
    pa = require("pyarrow", "arrow")
    if isinstance(column, pa.ChunkedArray):
        column.validate(full=True)
        chunks = [as_arrays(name, chunk) for chunk in column.chunks if len(chunk)]
        if not chunks:
            raise InputError(f"{name} has no rows.")
        return chunks[0] if len(chunks) == 1 else each(lambda *parts: np.concatenate(parts), *chunks)
    if column.null_count:
        raise InputError(f"{name} has missing values.")
    if pa.types.is_struct(column.type):
        return leaves(
            {field.name: as_arrays(f"{name}/{field.name}", column.field(field.name)) for field in column.type}
        )
    if not hasattr(column, "value_lengths"):
        return column.to_numpy(zero_copy_only=False)
    lengths = _lengths(column)
    if not len(lengths) or lengths.min() != lengths.max():
        raise InputError(f"{name} is ragged: its rows differ in length.")
    return each(
        lambda flat: flat.reshape(len(column), lengths[0], *flat.shape[1:]), as_arrays(name, column.flatten())
    )


def _lengths(lists: Any) -> np.ndarray:
    if hasattr(lists.type, "list_size"):
        return np.array([lists.type.list_size])
    return np.diff(lists.offsets.to_numpy())


def read_imitation(path: Path, options: ReadOptions) -> Demos:
    pa, budget = require("pyarrow", "arrow"), Budget(options.max_gb)
    with damage("The data set"):
        return _of_episodes(pa.concat_tables(read_arrow(shard, budget) for shard in _shards(path)))


def read_imitation_parquet(files: list[Path], options: ReadOptions) -> Demos | None:
    """None if the rows are steps, whose columns only have the same names."""
    pa, budget = require("pyarrow", "arrow"), Budget(options.max_gb)
    with damage("The table"):
        table = pa.concat_tables(read_parquet(file, budget) for file in files)
        return _of_episodes(table) if len(table["obs"][0]) == len(table["acts"][0]) + 1 else None


def read_parquet(path: Path, budget: Budget) -> Any:
    file = require("pyarrow.parquet", "arrow").ParquetFile(path)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    budget.claim(
        path.name, 4 * sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
    )
    return file.read(use_threads=False)


def _of_episodes(table: Any) -> Demos:
    """One row per episode. `infos` stays unread, since decoding it can run code."""
    pa = require("pyarrow", "arrow")
    with damage("The data set"):
        if not set(table.column_names) >= IMITATION:
            raise InputError(
                f"An imitation data set has the columns obs, acts and terminal, but this has "
                f"{listing(table.column_names)}."
            )
        fields = {"terminals": as_arrays("terminal", table["terminal"])}
        lengths = {}
        for role, name in (("observations", "obs"), ("actions", "acts"), ("rewards", "rews")):
            if name in table.column_names:
                table[name].validate(full=True)
                lengths[name] = np.concatenate(
                    [chunk.value_lengths().to_numpy() for chunk in table[name].chunks]
                )
                fields[role] = as_arrays(
                    name, pa.chunked_array([chunk.flatten() for chunk in table[name].chunks])
                )
    for name, held in lengths.items():
        for episode in np.flatnonzero(held != lengths["acts"] + (name == "obs"))[:1]:
            raise InputError(
                f"Episode {episode} has {lengths['acts'][episode]:,} acts but {held[episode]:,} {name}."
            )
    # Copied, so that the record outlives any change to the file.
    for role in fields.keys() & {"actions", "rewards"}:
        fields[role] = each(lambda leaf: np.require(leaf, requirements="W"), fields[role])
    left_out = [name for name in table.column_names if name not in (*IMITATION, "rews")]
    return with_final_observations(fields, lengths["acts"]).noting(*unused(left_out, "columns"))


def _shards(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not (path / "state.json").exists():
        return sorted(path.glob("*.arrow"))
    listed = json.loads((path / "state.json").read_bytes())["_data_files"]
    return [path / Path(entry["filename"]).name for entry in listed]
