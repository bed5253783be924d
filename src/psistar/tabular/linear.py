"""Solving (I − γP)x = b, the one costly step of everything here.

No single way serves every graph. A factorisation does not mind γ → 1, but fills in on wide graphs. An
iteration is quick where the chain mixes fast, which wide graphs mostly do.
"""

from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, bicgstab, gcrotmk, splu

from psistar.errors import TrainingError
from psistar.tabular.graphs import hubs

EXACT = 1e-12
"""The relative residual at which an iteration is as good as a factorisation."""
CHAIN_WIDTH = 16
"""Up to this width, a factorisation costs no more than a few iterations."""
CHEAP_WIDTH = 400
"""Up to this width, it costs about as much as one exact solve by iteration."""
MAX_WIDTH = 2000
"""Past this width, the factors would outgrow the memory."""
MAX_RESTARTS = 5


class DenseSystem:
    """For a few states, where sparse bookkeeping would cost more than the arithmetic."""

    factorised = True

    def __init__(self, moves: np.ndarray) -> None:
        self._factors = lapack.dgetrf(np.eye(len(moves)) - moves)[:2]

    def solve(self, b: np.ndarray, transposed: bool = False, tolerance: float = EXACT) -> np.ndarray:
        return lapack.dgetrs(*self._factors, b, trans=int(transposed))[0]


class SparseSystem:
    """I − moves, where `moves` is γP on a graph of the given width."""

    def __init__(self, moves: sparse.csr_array, width: int) -> None:
        self._moves = moves
        self._matrix = sparse.eye_array(moves.shape[0], format="csr") - moves
        # With one successor per state the factors stay as sparse as the matrix, however wide it is.
        self._width = 1 if np.diff(moves.indptr).max() <= 1 else width
        self._factors: Any = None

    @property
    def factorised(self) -> bool:
        return self._factors is not None

    def solve(self, b: np.ndarray, transposed: bool = False, tolerance: float = EXACT) -> np.ndarray:
        """`b` is (S,) or (S, K). A tolerance of 0 asks for a factorisation, if there is room for one."""
        cheap = MAX_WIDTH if tolerance == 0 else CHEAP_WIDTH if tolerance <= EXACT else CHAIN_WIDTH
        if self._factors is None and self._width > cheap:
            if b.ndim == 2:
                return np.stack([self.solve(column, transposed, tolerance) for column in b.T], axis=1)
            matrix = self._matrix.T if transposed else self._matrix
            # Iterate for about as long as factorising would take, so that a wrong guess at most doubles it.
            x, solved = _iterate(matrix, b, tolerance, budget=min(self._width, MAX_WIDTH // 2) // 2)
            if solved:
                return x
            if self._width > MAX_WIDTH:
                return self._iterate_along_likely_moves(b, x, transposed, tolerance)
        if self._factors is None:
            self._factors = factorise(self._matrix.T)
        return self._factors.solve(b, "N" if transposed else "T")

    def _iterate_along_likely_moves(
        self, b: np.ndarray, x: np.ndarray, transposed: bool, tolerance: float
    ) -> np.ndarray:
        """For a wide graph that also mixes slowly: each state's likeliest move, solved exactly, leads."""
        likely = self._moves.copy()
        likely.setdiag(0)
        likely.data[likely.data <= np.repeat(likely.sum(axis=1), np.diff(likely.indptr)) / 2] = 0
        factors = factorise((sparse.diags_array(self._matrix.diagonal()) - likely).T)
        leading = LinearOperator(likely.shape, lambda y: factors.solve(y, "N" if transposed else "T"))
        matrix = self._matrix.T if transposed else self._matrix
        for _ in range(40 * MAX_RESTARTS):
            goal = _residual_goal(b, x, tolerance)
            x, unfinished = gcrotmk(matrix, b, x, rtol=0, atol=goal, maxiter=10, M=leading, m=20, k=10)
            if not unfinished:
                return x
        raise TrainingError("The MDP is too wide to factorise and too slow to iterate: lower the discount.")


def factorise(matrix: Any) -> Any:
    """Sparse LU without pivoting, which a diagonally dominant or positive definite matrix does not need."""
    entries = sparse.coo_array(matrix)
    ordering: Literal["MMD_AT_PLUS_A", "COLAMD"] = "MMD_AT_PLUS_A"
    if hubs(np.bincount(np.concatenate(entries.coords))).any():
        # Minimum degree takes quadratic time over a hub. COLAMD puts one last, if its column is full.
        ordering = "COLAMD"
        both_ways = np.r_[entries.row, entries.col], np.r_[entries.col, entries.row]
        matrix = sparse.coo_array((np.r_[entries.data, 0 * entries.data], both_ways), entries.shape)
    return splu(
        sparse.csc_array(matrix),
        ordering,
        diag_pivot_thresh=0,
        relax=8,
        panel_size=2,
        options={"SymmetricMode": True},
    )


def _residual_goal(b: np.ndarray, x: np.ndarray, tolerance: float) -> float:
    """Rounding alone leaves a residual in proportion to x, which outgrows b as γ → 1."""
    return float(max(tolerance * np.linalg.norm(b), 2e-15 * np.linalg.norm(x)))


def _iterate(matrix: Any, b: np.ndarray, tolerance: float, budget: int) -> tuple[np.ndarray, bool]:
    """BiCGSTAB, judged by its true residual and restarted where that has drifted from its own."""
    size = np.linalg.norm(b)
    if size == 0:
        return np.zeros_like(b), True
    b = b / size
    # A constant first residual, as from a uniform start, is an eigenvector and breaks the recurrence.
    x = b * np.random.default_rng(0).random(len(b))
    for _ in range(MAX_RESTARTS):
        with np.errstate(all="ignore"):
            x, status = bicgstab(
                matrix, b, x, atol=_residual_goal(b, x, tolerance) / 2, rtol=0, maxiter=budget
            )
            residual = np.linalg.norm(b - matrix @ x)
        if not residual < 1:
            return np.zeros_like(b), False
        if residual <= _residual_goal(b, x, tolerance):
            return size * x, True
        if status > 0:
            break
    return size * x, False
