"""MATLAB's files before version 7.3. Later ones are HDF5."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from psistar.demos.guards import Budget, damage


def read_matlab(path: Path, max_gb: float) -> dict[str, Any] | list[dict[str, Any]]:
    """The variables; or the episodes, from one array of structs or from cell arrays of equal length."""
    from scipy.io import loadmat, whosmat

    with damage("The MATLAB file"), path.open("rb") as file:
        budget = Budget(max_gb)
        for name, shape, _ in whosmat(file):
            budget.claim(f"{name!r}, of shape {shape},", 8 * math.prod(shape))
        variables = {
            name: value for name, value in loadmat(file, simplify_cells=True).items() if name[0] != "_"
        }
    several = {name: value for name, value in variables.items() if _is_cells(value)}
    if len(several) == 1 and isinstance((structs := next(iter(several.values())))[0], dict):
        return list(structs)
    if len({len(value) for value in several.values()}) == 1 and len(several) == len(variables):
        return [dict(zip(several, episode, strict=True)) for episode in zip(*several.values(), strict=True)]
    return variables


def _is_cells(value: Any) -> bool:
    cells = isinstance(value, list) or (
        isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1
    )
    return cells and len(value) > 0 and isinstance(value[0], dict | np.ndarray)
