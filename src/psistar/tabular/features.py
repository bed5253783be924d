"""The features φ(s, a) of which a reward is a weighted sum."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from psistar.errors import InputError
from psistar.tabular.checks import DENSE_LIMIT, finite_array, refuse_past, refuse_where
from psistar.tabular.mdp import MDP

type FeatureArray = ArrayLike | sparse.sparray | sparse.spmatrix
"""Dense (S, K) or (S, A, K), or sparse (S, K) or (S*A, K)."""


class Features:
    """Checked features, held as one matrix with a row for each pair."""

    def __init__(self, mdp: MDP, features: FeatureArray, names: Sequence[str] | None = None) -> None:
        self._pairs = mdp.available.shape
        matrix = _checked(features, *self._pairs)
        if matrix.shape[0] != mdp.available.size:
            matrix = matrix[np.repeat(np.arange(mdp.n_states), mdp.n_actions)]
        self.matrix = sparse.diags_array(mdp.available.ravel().astype(float)) @ matrix
        self.count: int = matrix.shape[1]
        self.names = tuple(f"feature {k}" for k in range(self.count)) if names is None else tuple(names)
        if len(self.names) != self.count:
            raise InputError(f"There are {self.count} features but {len(self.names)} names.")

    def reward(self, weights: ArrayLike) -> np.ndarray:
        """r = w·φ, of shape (S, A)."""
        if np.shape(weights) != (self.count,):
            raise InputError(f"The weights have shape {np.shape(weights)}: they must be ({self.count},).")
        return (self.matrix @ finite_array("weights", weights)).reshape(self._pairs)

    def expectations(self, rho: np.ndarray) -> np.ndarray:
        """μ = Σ ρ φ, summed over steps too where ρ has them."""
        return rho.reshape(-1, self.matrix.shape[0]).sum(axis=0) @ self.matrix

    @cached_property
    def magnitudes(self) -> np.ndarray:
        """The largest |φ| of each feature, or 1 where it is all zero."""
        largest = abs(self.matrix).max(axis=0)
        largest = largest.toarray().ravel() if sparse.issparse(largest) else largest
        return np.where(largest > 0, largest, 1.0)

    @cached_property
    def dense(self) -> np.ndarray:
        """φ as an (S, A, K) array."""
        size = self.matrix.shape[0] * self.count
        refuse_past(DENSE_LIMIT, size, "States × actions × features", "use fewer features")
        matrix = self.matrix.toarray() if sparse.issparse(self.matrix) else self.matrix
        return matrix.reshape(*self._pairs, self.count)


def indicator_features(groups: ArrayLike) -> sparse.csr_array:
    """One feature for each group, from the group number of each state, (S,), or of each pair, (S, A)."""
    columns = np.ravel(groups)
    return sparse.csr_array((np.ones(len(columns)), (np.arange(len(columns)), columns)))


def _checked(features: Any, n_states: int, n_actions: int) -> Any:
    if sparse.issparse(features):
        shapes: list[tuple[int, ...]] = [(n_states,), (n_states * n_actions,)]
    else:
        shapes = [(n_states,), (n_states, n_actions)]
        features = finite_array("features", features)
    if features.shape[:-1] not in shapes or features.shape[-1] == 0:
        expected = " or ".join(f"({', '.join(map(str, shape))}, K)" for shape in shapes)
        raise InputError(f"The features have shape {features.shape}: they must be {expected}.")
    if not sparse.issparse(features):
        return features.reshape(-1, features.shape[-1])
    entries = sparse.coo_array(features, dtype=np.float64)
    refuse_where(
        ~np.isfinite(entries.data),
        lambda at: (
            f"features[{entries.row[at]}, {entries.col[at]}] is {entries.data[at]}: give a finite number."
        ),
    )
    return entries.tocsr()
