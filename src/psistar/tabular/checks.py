"""Refusals that name the offending index."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from psistar.errors import InputError

SUM_TOLERANCE = 1e-6
"""How far from 1 probabilities may sum. Single precision passes, and is normalised."""
DENSE_LIMIT = 2**27
"""The most numbers in one dense working array: 1 GiB."""


def refuse_where(
    faulty: np.ndarray, message: Callable[..., str], error: type[InputError] = InputError
) -> None:
    """Raise `message(*index)` for the first index at which `faulty` holds."""
    if faulty.any():
        raise error(message(*map(int, np.unravel_index(faulty.argmax(), faulty.shape))))


def refuse_past(limit: int, size: int, what: str, fix: str) -> None:
    if size > limit:
        raise InputError(f"{what} would be {size:,}, past the limit of {limit:,}: {fix}.")


def require_count(name: str, value: int) -> None:
    if not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")


def finite_array(name: str, values: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers ({error}).") from None
    refuse_where(~np.isfinite(array), lambda *at: f"{name}{list(at)} is {array[at]}: give a finite number.")
    return array


def nonnegative_array(name: str, values: ArrayLike) -> np.ndarray:
    array = finite_array(name, values)
    refuse_where(array < 0, lambda *at: f"{name}{list(at)} is {array[at]:g}: it cannot be negative.")
    return array


def index_array(name: str, values: ArrayLike, count: int | None = None, lowest: int = 0) -> np.ndarray:
    """One state or action per row, as integers from 0 up to `count`."""
    array = np.atleast_1d(finite_array(name, values))
    if array.size != len(array):
        raise InputError(f"Each {name} must be one index, but they have shape {array.shape}.")
    array = array.ravel()
    allowed = f"of at least {lowest}" if count is None else f"from 0 to {count - 1}"
    refuse_where(
        (array != np.floor(array)) | (array < lowest) | (array >= (count or 2**53)),
        lambda row: f"The {name} at index {row} is {array[row]:g}: it must be a whole number {allowed}.",
    )
    return array.astype(np.intp)
