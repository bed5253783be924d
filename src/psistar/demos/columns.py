"""Observations and actions as named columns of numbers. Images have none."""

from collections.abc import Iterable, Mapping

import numpy as np

from psistar.demos.arrays import StoredObservations, as_matrix, leaves
from psistar.demos.record import Demos

SMALLEST_IMAGE_SIDE = 8


def is_image(shape: tuple[int, ...], dtype: object) -> bool:
    return str(dtype) == "uint8" and sum(side >= SMALLEST_IMAGE_SIDE for side in shape) >= 2


def widths_of(observations: StoredObservations) -> dict[str, int]:
    """How many columns each part has."""
    parts = leaves(observations).items()
    return {path: leaf[0].size for path, leaf in parts if not is_image(leaf.shape[1:], leaf.dtype)}


def as_columns(
    observations: StoredObservations, paths: Iterable[str], rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """(rows, columns) in double precision."""
    parts = leaves(observations)
    chosen = [as_matrix(parts[path][rows]) for path in paths]
    return np.concatenate(chosen or [np.zeros((len(next(iter(parts.values()))[rows]), 0))], 1, dtype=float)


def observation_names(demos: Demos) -> tuple[str, ...]:
    return demos.columns or _numbered(widths_of(demos.observations))


def action_names(demos: Demos) -> tuple[str, ...]:
    return (
        () if demos.actions is None else demos.action_columns or _numbered({"action": demos.actions[0].size})
    )


def spread_rows(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _numbered(widths: Mapping[str, int]) -> tuple[str, ...]:
    return tuple(
        f"{path}[{i}]" if width > 1 else path for path, width in widths.items() for i in range(width)
    )
