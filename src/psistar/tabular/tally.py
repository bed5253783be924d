"""What an MDP's transitions were counted from, so that a fit can tell how far to trust them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Tally:
    """Each outcome was seen some number of times, and has one entry for each pair that it speaks for."""

    counts: np.ndarray
    """(outcomes,)"""
    outcomes: np.ndarray
    """(entries,)"""
    pairs: np.ndarray
    """(entries,), as s·A + a."""
    successors: np.ndarray
    """(entries,)"""
    record: sparse.coo_array | None = None
    """(rows, outcomes): the counts in each row of the record that it was counted from."""
    doubtful: int = 0
    """How many pairs were never tried, and were guessed unasked."""
    staying: sparse.csr_array | None = None
    """The transitions if those stayed put."""

    def matrix(self, shape: tuple[int, int]) -> sparse.csr_array:
        """The counts, as (S·A, S)."""
        return sparse.csr_array((self.counts[self.outcomes], (self.pairs, self.successors)), shape)

    def is_of(self, pairs: np.ndarray) -> bool:
        """Whether it was counted from the record with these rows."""
        if self.record is None or self.record.shape[0] != len(pairs):
            return False
        return np.array_equal(self.pairs[self.record.col], pairs[self.record.row])

    def by(self, units: np.ndarray, count: int) -> sparse.csr_array:
        """(count, outcomes), from the unit of each row of that record."""
        assert self.record is not None
        entries = self.record.data, (units[self.record.row], self.record.col)
        return sparse.csr_array(entries, (count, len(self.counts)))
