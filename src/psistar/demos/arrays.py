"""The checks that every array passes on the way in, whichever reader it came from."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from psistar.errors import InputError

type StoredObservations = np.ndarray | dict[str, np.ndarray]

BARE = "observation"
"""The path of an observation that is one array."""
FAR = 1e4
"""Standard deviations."""
PICTURES = (b"\xff\xd8\xff", b"\x89PNG")
BOOKKEEPING = re.compile(
    r"(.*[/_.])?((time_?)?stamps?|(frame|episode)_(id|index)|(sim|env|mujoco)_states?)", re.IGNORECASE
)


def walk(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf of nested dicts and tuples, or of Dict and Tuple spaces, with its path."""
    if isinstance(value, Mapping | tuple | spaces.Tuple):
        for key, member in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from walk(member, f"{path}/{key}" if path else str(key))
    else:
        yield path or BARE, value


def leaves(value: Any) -> dict[str, np.ndarray]:
    """One observation or a batch, nested or flat, as arrays sorted by path ("pos", "arm/joint", "0")."""
    if isinstance(value, np.ndarray):
        return {BARE: value}
    found = dict(walk(value))
    return {path: np.asarray(found[path]) for path in sorted(found)}


def each(function: Callable[..., np.ndarray], first: StoredObservations, *others: Any) -> StoredObservations:
    """Apply a function to matching leaves of some observations."""
    if isinstance(first, dict):
        return {path: function(leaf, *(other[path] for other in others)) for path, leaf in first.items()}
    return function(first, *others)


def take(observations: StoredObservations, rows: np.ndarray | slice) -> StoredObservations:
    if isinstance(rows, slice):
        return each(lambda leaf: leaf[rows], observations)
    return each(lambda leaf: leaf.take(rows, axis=0), observations)


def count(observations: StoredObservations) -> int:
    return len(next(iter(leaves(observations).values())))


def shapes(observations: StoredObservations) -> tuple[int, ...] | dict[str, tuple[int, ...]]:
    """The shape of one row."""
    if isinstance(observations, dict):
        return {path: leaf.shape[1:] for path, leaf in observations.items()}
    return observations.shape[1:]


def as_matrix(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array), math.prod(array.shape[1:]))


def refuse(name: str, array: np.ndarray, bad: np.ndarray, reason: str) -> None:
    """Raise for the first value that `bad` marks, if there is one."""
    if bad.any():
        where = np.unravel_index(bad.argmax(), bad.shape)
        raise InputError(f"{name} has {array[where]} in row {where[0]} (counting from 0): {reason}.")


def as_numbers(name: str, value: Any) -> np.ndarray:
    """A regular array of real numbers, copied only if it must be."""
    if isinstance(value, Mapping):
        raise InputError(f"{name} must be one array, not a dict: join its parts into one.")
    try:
        array = np.asarray(value)
        if array.dtype == object:
            array = np.array(array.tolist())
    except ValueError, TypeError:
        array = None
    if array is None or array.dtype.kind not in "biuf":
        raise InputError(f"{name} {_flaw(value)}.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _flaw(value: Any) -> str:
    """Why some rows do not make an array of numbers."""
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        for index, row in enumerate(value):
            try:
                array = np.asarray(row)
            except ValueError, TypeError:
                return f"is ragged in row {index} (counting from 0)"
            if array.dtype.kind not in "biuf":
                return f"has {str(row)[:60]!r} in row {index} (counting from 0), where numbers belong"
            if array.shape != np.shape(value[0]):
                return f"is ragged: row {index} has shape {array.shape}, and row 0 has {np.shape(value[0])}"
    return "is not an array of numbers"


def as_steps(name: str, value: Any) -> np.ndarray:
    """Numbers, one row per step, whose values are still to be checked."""
    array = as_numbers(name, value)
    if array.ndim == 0:
        raise InputError(f"{name} is a single number: it needs one row for each step.")
    if array.size == 0:
        raise InputError(
            f"{name} has no {'columns' if len(array) else 'rows'}: there is nothing to learn from."
        )
    return array


def as_rows(name: str, value: Any) -> np.ndarray:
    """Finite numbers, one row per step."""
    array = as_steps(name, value)
    if array.dtype.kind == "f":
        # The sum of squares is one fast pass with no temporary, and finite only if every value is.
        flat = array.ravel(order="K")
        with np.errstate(all="ignore"):
            suspect = not np.isfinite(flat @ flat)
        if suspect:
            refuse(name, array, ~np.isfinite(array), "every value must be finite, so mend or remove that row")
    return array


def as_observations(
    name: str, value: Any, check: Callable[[str, Any], np.ndarray] = as_rows, left_out: set[str] | None = None
) -> StoredObservations:
    """An array, or a flat dict of equally long arrays. A list of per-step dicts is stacked.

    Given `left_out`, the parts that are no measurements go there by their paths.
    """
    if isinstance(value, list) and value and _is_nested(value[0]):
        value = _stack_steps(name, value)
    if not isinstance(value, Mapping | tuple):
        return check(name, value)
    found = dict(walk(value))
    if left_out is not None and (numbers := {path: v for path, v in found.items() if _is_measured(path, v)}):
        left_out |= {f"{name}/{path}" for path in found.keys() - numbers.keys()}
        found = numbers
    if not found:
        raise InputError(f"{name} is empty: there is nothing to learn from.")
    arrays = {path: check(f"{name}/{path}", found[path]) for path in sorted(found)}
    lengths = {path: leaf.shape[:1] for path, leaf in arrays.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The parts of {name} differ in length: {lengths}. Each needs one row per step.")
    return arrays


def _is_measured(path: str, rows: Any) -> bool:
    """Not text, an encoded picture, a timestamp or a simulator's own state."""
    first: Any = next(iter(rows), None) if np.iterable(rows) else rows
    encoded = isinstance(first, np.ndarray) and first.dtype == np.uint8 and first.ndim == 1
    return not (
        isinstance(first, str | bytes)
        or (encoded and first[:4].tobytes().startswith(PICTURES))
        or BOOKKEEPING.fullmatch(path)
    )


def _is_nested(step: Any) -> bool:
    return isinstance(step, Mapping) or (
        isinstance(step, tuple) and not all(np.isscalar(member) for member in step)
    )


def _stack_steps(name: str, steps: list[Any]) -> dict[str, list[Any]]:
    rows = [dict(walk(step)) for step in steps]
    for index, row in enumerate(rows):
        if row.keys() != rows[0].keys():
            raise InputError(f"{name} has keys {sorted(row)} in row {index}, but {sorted(rows[0])} in row 0.")
    return {path: [row[path] for row in rows] for path in rows[0]}


def as_column(name: str, value: Any) -> np.ndarray:
    """One number per step, from (N,) or (N, 1)."""
    array = as_rows(name, value)
    if array.size != len(array):
        raise InputError(f"{name} has shape {array.shape}, but must hold one value for each step.")
    return array.reshape(-1)


def as_flags(name: str, value: Any) -> np.ndarray:
    array = as_column(name, value)
    if array.dtype != bool:
        refuse(name, array, (array != 0) & (array != 1), "a flag must be 0 or 1")
    return array.astype(bool, copy=False)


def needs_double(values: np.ndarray) -> bool:
    """Whether some column lies so far from 0, as map coordinates do, that float32 would blur its changes."""
    if values.dtype != np.float64:
        return False
    sample = as_matrix(values[:: 1 + len(values) // 1000]).clip(-1e30, 1e30)
    size, spread = abs(sample.mean(axis=0)), sample.std(axis=0)
    return bool(((size > np.maximum(100, FAR * spread)) & (np.ptp(sample, axis=0) > 0)).any())


def side_by_side(columns: list[np.ndarray], integer: bool) -> np.ndarray:
    """Columns as one matrix: of integers if `integer` asks for that and every value is whole."""
    dtype = np.result_type(*columns)
    if integer and dtype.kind == "f" and all(_is_whole(column) for column in columns):
        dtype = np.dtype(np.int64)
    if len(columns) == 1:
        return np.asarray(columns[0]).astype(dtype, copy=False)[:, None]
    matrix = np.empty((len(columns[0]), len(columns)), dtype)
    # Transposing in blocks keeps the rows being written in cache.
    block = max(256, 2**15 // len(columns))
    for start in range(0, len(matrix), block):
        matrix[start : start + block] = np.array([column[start : start + block] for column in columns]).T
    return matrix


def _is_whole(values: np.ndarray) -> bool:
    return bool((np.rint(values) == values).all() and abs(values).max() < 2**53)
