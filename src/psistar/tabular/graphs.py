"""The sparse matrix of moves as a graph: where they can lead, and drawing the next one."""

from bisect import bisect

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

NEAR = 32
"""How many moves a search for proof of a wide graph goes on."""


def action_sums(weights: np.ndarray) -> sparse.csr_array:
    """The (S, S*A) matrix that takes x to Σ_a weights(s, a) x(s, a). With steps, S counts each step's."""
    index = sparse.get_index_dtype(maxval=weights.size)
    columns = np.arange(weights.size, dtype=index)
    starts = np.arange(0, weights.size + 1, weights.shape[-1], dtype=index)
    matrix = sparse.csr_array((weights.astype(float).ravel(), columns, starts))
    matrix.eliminate_zeros()
    return matrix


def reachable(moves: sparse.csr_array | sparse.csc_array, sources: np.ndarray) -> np.ndarray:
    """Which states some path leads to, from those where `sources` holds."""
    if not sources.any():
        return sources
    steps = csgraph.dijkstra(moves, indices=np.flatnonzero(sources), unweighted=True, min_only=True)
    return np.isfinite(steps)


def hubs(degrees: np.ndarray) -> np.ndarray:
    """The states with very many neighbours, such as the one that a reset leads to."""
    return degrees > 10 * np.sqrt(len(degrees))


def width(moves: sparse.csr_array, enough: int) -> int:
    """About how many states it takes to cut the graph in two. A factorisation costs the cube of this.

    It is 1 for a chain, the side for a grid, and a good share of all states for a random graph.
    A hub is eliminated last, and adds only itself. Past `enough`, the answer may be only a lower bound.
    """
    # Ordering a wide graph jumps all over memory, and would take longer than planning in it.
    if (least := _least_width(moves, enough)) > enough:
        return least
    links = sparse.csr_array(moves + moves.T)
    ordinary = ~hubs(np.diff(links.indptr))
    if not ordinary.any():
        return len(ordinary)
    links = links[ordinary][:, ordinary]
    place = np.argsort(csgraph.reverse_cuthill_mckee(links, symmetric_mode=True))
    entries = links.tocoo()
    return int((~ordinary).sum() + np.abs(place[entries.row] - place[entries.col]).max(initial=0))


def _least_width(moves: sparse.csr_array, enough: int) -> int:
    """In an ordering of width w, at most 2kw states lie within k moves of one. So count those near one."""
    n_states = moves.shape[0]
    seen = hubs(np.diff(moves.indptr) + np.bincount(moves.indices, minlength=n_states))
    frontier, near = np.flatnonzero(~seen)[:1], 0
    for distance in range(1, min(NEAR, n_states // (2 * enough)) + 1):
        seen[frontier] = True
        frontier = np.unique(moves[frontier].indices)
        frontier = frontier[~seen[frontier]]
        near += len(frontier)
        if (least := near // (2 * distance)) > enough:
            return least
    return 0


class RowSampler:
    """Draws a column from rows of probabilities, by inverting their running sum."""

    def __init__(self, probabilities: sparse.csr_array | np.ndarray) -> None:
        matrix = sparse.csr_array(probabilities)
        self._arrays = matrix.indptr, matrix.indices, np.r_[0, np.cumsum(matrix.data)]

    def draw(self, row: int, uniform: float) -> int:
        starts, columns, totals = self._arrays
        first, end = starts.item(row), starts.item(row + 1)
        return columns.item(bisect(totals.data, totals.item(first) + uniform, first + 1, end) - 1)

    def draw_many(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        starts, columns, totals = self._arrays
        after = np.searchsorted(totals, totals[starts[rows]] + rng.random(len(rows)), "right")
        return columns[np.minimum(after, starts[rows + 1]) - 1].astype(np.intp)
