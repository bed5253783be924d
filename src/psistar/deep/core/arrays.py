"""Helpers for code that is written once and runs on NumPy (to act) and on JAX (to learn)."""

from typing import Any, TypeVar

import equinox as eqx
import jax
import numpy as np

from psistar.errors import TrainingError

Array = Any
"""A NumPy array, a JAX array, or anything else with `__array_namespace__`."""

Tree = TypeVar("Tree")


class Module(eqx.Module):
    """Without Equinox's wrapping of each method as a tree, which would take most of an action's time."""

    __getattribute__ = object.__getattribute__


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


def require_finite(networks: Any, metrics: dict[str, Any]) -> None:
    broken = [name for name, value in metrics.items() if not np.isfinite(value)]
    arrays = jax.tree.leaves(eqx.filter(networks, eqx.is_array))
    if broken or not all(np.isfinite(np.asarray(array)).all() for array in arrays):
        what = broken[0] if broken else "a network's weights"
        raise TrainingError(f"{what} stopped being finite. Try a lower learning rate.")


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
