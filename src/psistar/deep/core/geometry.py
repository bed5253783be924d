"""Distances between rows, in the precision that they come in. SciPy's `cdist` is several times slower."""

import numpy as np


def distances(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    squared = x @ (-2 * y.T)
    squared += (x * x).sum(axis=1)[:, None]
    squared += (y * y).sum(axis=1)
    return np.sqrt(np.maximum(squared, 0, out=squared), out=squared)
