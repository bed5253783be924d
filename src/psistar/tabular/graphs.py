"""What the pattern of possible moves says, whatever their probabilities."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph


def mix_actions(transitions: sparse.csr_array, weights: np.ndarray) -> sparse.csr_array:
    """Σ_a weights(s, a) P(s' | s, a), of shape (S, S)."""
    n_states, n_actions = weights.shape
    index = transitions.indices.dtype
    columns = np.arange(weights.size, dtype=index)
    starts = np.arange(0, weights.size + 1, n_actions, dtype=index)
    mixer = sparse.csr_array((weights.astype(float).ravel(), columns, starts), (n_states, weights.size))
    mixer.eliminate_zeros()
    return mixer @ transitions


def reachable(moves: sparse.csr_array | sparse.csc_array, sources: np.ndarray) -> np.ndarray:
    """Which states some path leads to, from those where `sources` holds."""
    if not sources.any():
        return sources
    steps = csgraph.dijkstra(moves, indices=np.flatnonzero(sources), unweighted=True, min_only=True)
    return np.isfinite(steps)


def hubs(degrees: np.ndarray) -> np.ndarray:
    """The states with very many neighbours, such as the one that a reset leads to."""
    return degrees > 10 * np.sqrt(len(degrees))


def width(moves: sparse.csr_array) -> int:
    """About how many states it takes to cut the graph in two. A factorisation costs the cube of this.

    It is 1 for a chain, the side for a grid, and a good share of all states for a random graph.
    A hub is eliminated last, and adds only itself.
    """
    links = sparse.csr_array(moves + moves.T)
    ordinary = ~hubs(np.diff(links.indptr))
    if not ordinary.any():
        return len(ordinary)
    links = links[ordinary][:, ordinary]
    place = np.argsort(csgraph.reverse_cuthill_mckee(links, symmetric_mode=True))
    entries = links.tocoo()
    return int((~ordinary).sum() + np.abs(place[entries.row] - place[entries.col]).max(initial=0))
