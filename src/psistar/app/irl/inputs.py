"""Files, frames and arrays, each as a `Table`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy import sparse

from psistar.demos.formats import Format, identify
from psistar.demos.guards import Budget, naming
from psistar.demos.names import unused
from psistar.demos.options import ReadOptions
from psistar.demos.readers.npz import open_npz, read_npy
from psistar.demos.tables import Table, TypedTable, read_table
from psistar.errors import InputError

Kind = Literal["choices", "features", "transitions"]
SHAPES = {"features": "(S, K) or (S, A, K)", "transitions": "(S, A, S)"}
MAX_COLUMNS = 4096


def as_table(source: Any, kind: Kind) -> Table:
    """A dict or an .npz holds a column under each key, or else one array with an axis for each index."""
    is_file = isinstance(source, str | os.PathLike)
    path = Path(source).expanduser() if is_file else Path(f"The {kind}")
    with naming(path):
        if is_file and (source := _arrays_in(path)) is None:
            return read_table(path)
        if isinstance(source, Mapping) and kind != "choices" and kind in source:
            source = source[kind]
        elif isinstance(source, Mapping) and len(source) == 1:
            source = next(iter(source.values()))
        if hasattr(source, "columns"):
            return TypedTable.of_frame(path, source, ReadOptions.max_gb)
        columns, left_out = _flat(source if isinstance(source, Mapping) else _long(source, kind))
        table = TypedTable.of_frame(path, columns, ReadOptions.max_gb)
    table.notes = tuple(unused(left_out, "keys"))
    return table


def _arrays_in(path: Path) -> Any:
    held = identify(path) if path.is_file() else None
    if held is Format.NPY:
        return read_npy(path, ReadOptions.max_gb)
    if held is not Format.NPZ:
        return None
    budget = Budget(ReadOptions.max_gb)
    with open_npz(path) as arrays:
        return {key: budget.read(key, array) for key, array in arrays.items()}


def _flat(arrays: Mapping[str, Any]) -> tuple[dict[str, np.ndarray], list[str]]:
    """The arrays that have a row for each, with a matrix as numbered columns; and the other keys."""
    held = {str(key): np.asarray(values) for key, values in arrays.items()}
    rows = max((len(values) for values in held.values() if values.ndim), default=0)
    columns, left_out = dict[str, np.ndarray](), []
    for key, values in held.items():
        if not (rows and values.shape[:1] == (rows,) and 0 < values.size <= MAX_COLUMNS * rows):
            left_out.append(key)
            continue
        matrix = values.reshape(rows, -1).astype(object if values.dtype.kind in "SU" else values.dtype)
        names = [key] if values.size == rows else [f"{key}_{at}" for at in range(matrix.shape[1])]
        columns |= dict(zip(names, map(np.ascontiguousarray, matrix.T), strict=True))
    if not columns:
        raise InputError("There is no array with rows.")
    return columns, left_out


def _long(source: Any, kind: Kind) -> dict[str, np.ndarray]:
    if kind == "choices":
        raise InputError("Give a table, a data frame, or arrays under the keys state and action.")
    if kind == "transitions" and sparse.issparse(source) and source.shape[0] % source.shape[1] == 0:
        entries = sparse.coo_array(source)
        state, action = np.divmod(entries.row, source.shape[0] // source.shape[1])
        return {"state": state, "action": action, "next_state": entries.col, "probability": entries.data}
    array = np.asarray(source)
    if array.dtype.kind in "biuf" and array.size:
        if kind == "features" and array.ndim in (2, 3):
            keys = np.indices(array.shape[:-1]).reshape(array.ndim - 1, -1)
            columns = {f"feature {k}": each for k, each in enumerate(array.reshape(-1, array.shape[-1]).T)}
            return dict(zip(("state", "action"), keys, strict=False)) | columns
        if kind == "transitions" and array.ndim == 3 and len(array) == array.shape[2]:
            columns = dict(zip(("state", "action", "next_state"), np.nonzero(array), strict=True))
            return columns | {"probability": array[array != 0]}
    raise InputError(f"An array of {kind} holds numbers of shape {SHAPES[kind]}, and this has {array.shape}.")
