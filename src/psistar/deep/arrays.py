"""Helpers for code that is written once and runs on NumPy (to act) and on JAX (to learn)."""

from typing import Any, TypeVar

import equinox as eqx
import jax
import numpy as np

Array = Any
"""A NumPy array, a JAX array, or anything else with `__array_namespace__`."""

Tree = TypeVar("Tree")


def namespace(array: Array) -> Any:
    return array.__array_namespace__()


def clip(x: Array, low: Array, high: Array) -> Array:
    xp = namespace(x)
    return xp.minimum(xp.maximum(x, low), high)


def to_numpy(tree: Tree) -> Tree:
    """A copy on the host. It waits for any computation that is still filling the tree."""
    return jax.tree.map(lambda leaf: np.array(leaf) if eqx.is_array(leaf) else leaf, tree)


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    """The tree's arrays, keyed by their paths."""
    found = jax.tree.leaves_with_path(eqx.filter(tree, eqx.is_array))
    return {_name(path): np.asarray(leaf) for path, leaf in found}


def with_arrays(tree: Tree, arrays: dict[str, np.ndarray]) -> Tree:
    """The inverse of `named_arrays`: `tree` gives the structure."""
    return jax.tree.map_with_path(
        lambda path, leaf: arrays[_name(path)] if eqx.is_array(leaf) else leaf, tree
    )


def all_finite(tree: Any) -> bool:
    return all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(tree) if eqx.is_array(leaf))


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
