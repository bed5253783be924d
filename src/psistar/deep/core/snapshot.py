"""A moment of training as plain data: JSON facts, and the arrays of any tree under their paths."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np


class Snapshot(NamedTuple):
    facts: dict[str, Any]
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, facts: dict[str, Any], **trees: Any) -> Snapshot:
        return cls(facts, named_arrays(trees))

    def holding(self, **parts: Snapshot) -> Snapshot:
        """This one with others inside it, which `inner` gives back."""
        facts = self.facts | {name: part.facts for name, part in parts.items()}
        arrays = named_arrays({name: part.arrays for name, part in parts.items()})
        return Snapshot(facts, self.arrays | arrays)

    def part(self, name: str) -> dict[str, Any]:
        prefix = f"{name}."
        return {key.removeprefix(prefix): each for key, each in self.arrays.items() if key.startswith(prefix)}

    def inner(self, name: str) -> Snapshot:
        return Snapshot(self.facts[name], self.part(name))


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    found = jax.tree.leaves_with_path(eqx.filter(tree, eqx.is_array))
    return {_name(path): np.asarray(leaf) for path, leaf in found}


def with_arrays[Tree](tree: Tree, arrays: dict[str, np.ndarray]) -> Tree:
    """The inverse of `named_arrays`: `tree` gives the structure."""
    return jax.tree.map_with_path(
        lambda path, leaf: arrays[_name(path)] if eqx.is_array(leaf) else leaf, tree
    )


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
