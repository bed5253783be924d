"""CSV, TSV and Parquet: one row per step, under names that the table reader recognises."""

from pathlib import Path

import numpy as np

from psistar.demos.arrays import StoredObservations, as_matrix, leaves
from psistar.demos.episodes import End
from psistar.demos.names import by_number, is_numbered, plain
from psistar.demos.record import Demos
from psistar.demos.tables.columns import LONGEST_LIST
from psistar.errors import InputError

FORMATS = {".csv": "FORMAT csv", ".tsv": "FORMAT csv, DELIMITER '\t'", ".parquet": "FORMAT parquet"}


def write_table(demos: Demos, path: Path) -> list[str]:
    """Write the table, and say what it could not hold."""
    import duckdb

    columns: dict[str, np.ndarray] = {}
    losses = []
    if episodes := demos.episodes:
        columns["episode"] = np.repeat(np.arange(len(episodes)), episodes.rows)
        columns["step"] = episodes.positions if demos.timesteps is None else demos.timesteps
        if episodes.thinned:
            losses.append(
                "A table does not hold the lengths, ends and returns of thinned episodes: .npz does."
            )
    columns |= _spread("obs", demos.observations, demos.columns)
    if demos.actions is not None:
        columns |= _spread("action", demos.actions)
    if demos.has_next is not None:
        losses.append("Only some successors are known, so none were written: .npz holds them.")
    elif demos.next_observations is not None:
        columns |= _spread("next_obs", demos.next_observations, demos.columns)
    if demos.rewards is not None:
        columns["reward"] = demos.rewards
    # Flags that are all false would say that whole episodes did not terminate, which is not known.
    if not episodes or (episodes.ends != End.UNKNOWN).any() or not episodes.whole.all():
        flags = {"terminal": demos.terminals, "timeout": demos.timeouts}
        columns |= {name: flag.astype(np.int8) for name, flag in flags.items() if flag is not None}
    if any(leaf.ndim > 2 for leaf in leaves(demos.observations).values()) or isinstance(
        demos.observations, dict
    ):
        losses.append("Observations were flattened into columns. Given the task, they get their shape back.")

    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        database.register("steps", columns)
        database.execute(f"COPY steps TO ? ({FORMATS[path.suffix.lower()]})", [str(path)])
    return losses


def _spread(prefix: str, values: StoredObservations, names: tuple[str, ...] = ()) -> dict[str, np.ndarray]:
    """One column per number. Names begin with the prefix, so no spreadsheet takes one for a formula."""
    parts = (
        {f"{prefix}_{plain(path)}": leaf for path, leaf in values.items()}
        if isinstance(values, dict)
        else {prefix: values}
    )
    columns = [column for leaf in parts.values() for column in as_matrix(leaf).T]
    if len(columns) > LONGEST_LIST:
        raise InputError(
            f"A row has {len(columns):,} numbers, over a table's limit of {LONGEST_LIST:,}. Write .npz."
        )
    headings = [f"{prefix}_{plain(name).removeprefix('obs_')}" for name in names] or [
        stem if leaf.ndim == 1 else f"{stem}_{index}"
        for stem, leaf in parts.items()
        for index in range(leaf[0].size)
    ]
    # The reader puts numbered columns in the order of their numbers.
    shuffled = names and all(is_numbered(prefix, h) for h in headings) and headings != by_number(headings)
    if shuffled or len(set(headings)) < len(columns):
        headings = [f"{prefix}_{index}" for index in range(len(columns))]
    widen = {np.dtype(np.float16): np.float32}
    return {
        heading: np.ascontiguousarray(column, widen.get(column.dtype))
        for heading, column in zip(headings, columns, strict=True)
    }
