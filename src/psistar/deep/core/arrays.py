"""Helpers for code that is written once and runs on NumPy (to act) and on JAX (to learn)."""

import itertools
from typing import Any

import equinox as eqx
import jax
import numpy as np

from psistar.errors import TrainingError

Array = Any
"""A NumPy array, a JAX array, or anything else with `__array_namespace__`."""

Metrics = dict[str, Array]


class Module(eqx.Module):
    """Without Equinox's wrapping of each method as a tree, which would take most of an action's time."""

    __getattribute__ = object.__getattribute__


def namespace(array: Array) -> Any:
    return array.__array_namespace__()


def clip(x: Array, low: Array, high: Array) -> Array:
    xp = namespace(x)
    return xp.minimum(xp.maximum(x, low), high)


def split_columns(columns: Array, sizes: tuple[int, ...]) -> list[Array]:
    """(N, Σ sizes) as its blocks of columns."""
    return [columns[:, start:stop] for start, stop in itertools.pairwise((0, *itertools.accumulate(sizes)))]


def one_hot(indices: Array, sizes: tuple[int, ...]) -> Array:
    """(N, choices), each counted from 0, to (N, Σ sizes)."""
    xp = namespace(indices)
    hot = [indices[:, i : i + 1] == np.arange(size, dtype=np.float32) for i, size in enumerate(sizes)]
    return xp.astype(xp.concat(hot, axis=1), xp.float32)


def hottest(scores: Array, sizes: tuple[int, ...]) -> Array:
    """The inverse: the index of each choice's highest score."""
    xp = namespace(scores)
    return xp.concat(
        [xp.argmax(part, axis=1, keepdims=True) for part in split_columns(scores, sizes)], axis=1
    )


def to_numpy[Tree](tree: Tree) -> Tree:
    """A copy on the host. It waits for any computation that is still filling the tree."""
    return jax.tree.map(lambda leaf: np.array(leaf) if eqx.is_array(leaf) else leaf, tree)


def is_double(array: Array) -> bool:
    return bool(array.dtype == namespace(array).float64)


def single_precision(array: np.ndarray) -> np.ndarray:
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)


def require_finite(networks: Any, metrics: dict[str, Any]) -> None:
    broken = [name for name, value in metrics.items() if not np.isfinite(value)]
    arrays = jax.tree.leaves(eqx.filter(networks, eqx.is_array))
    if broken or not all(np.isfinite(np.asarray(array)).all() for array in arrays):
        what = broken[0] if broken else "a network's weights"
        raise TrainingError(f"{what} stopped being finite. Try a lower learning rate.")
