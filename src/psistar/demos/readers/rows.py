"""What a table's rows are: steps or, where its cells hold whole sequences, episodes."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from psistar.demos.concatenation import concatenated
from psistar.demos.layout import suggested
from psistar.demos.names import recognise
from psistar.demos.options import ReadOptions
from psistar.demos.readers.arrow import IMITATION, read_imitation_parquet
from psistar.demos.readers.keyed import read_keyed
from psistar.demos.readers.stacked import FEWEST_STEPS
from psistar.demos.readers.table import read_steps
from psistar.demos.record import Demos
from psistar.demos.tables import Table, TypedTable


def read_rows(
    table: Table, options: ReadOptions, actions: np.ndarray | None, parquet: Mapping[str, Path] | None = None
) -> Demos:
    if not isinstance(table, TypedTable):
        return read_steps(table, options, actions)
    lists = all(table.types[name].id == "list" for name in table.types.keys() & {"obs", "acts", "rews"})
    alike = lists and table.types.keys() >= IMITATION and options.stacked is not False
    if parquet and alike and (demos := read_imitation_parquet(list(parquet.values()), options)):
        return demos
    if not _holds_episodes(table, options):
        return read_steps(table, options, actions)
    parts = {
        str(index): read_keyed(row, options, actions, len(table) > 1)
        for index, row in enumerate(table.each_row())
    }
    return concatenated(parts) if len(parts) > 1 else parts["0"]


def _holds_episodes(table: TypedTable, options: ReadOptions) -> bool:
    """A step's observation and action may be lists too, but their lengths then have nothing in common."""
    if options.stacked is not None:
        return options.stacked
    names = [recognise(role, table.names) for role in ("observations", "actions", "rewards")]
    seen, done, paid = (table.column(name) if name else None for name in names)
    if not (seen and done and seen.depth and done.depth) or any(
        suggested(name) == "counter" for name in table.names
    ):
        return False
    observations, steps = (table.first(f"len({column.sql})") or 0 for column in (seen, done))
    if observations not in (steps, steps + 1):
        return False
    if paid or len(table) == 1:
        return bool(paid.depth if paid else steps >= FEWEST_STEPS)
    ragged = table.first(f"count(DISTINCT len({done.sql}))") > 1
    return (
        ragged
        or done.depth > 1
        or set(table.names) >= IMITATION
        or (seen.depth > 1 and steps >= FEWEST_STEPS)
    )
