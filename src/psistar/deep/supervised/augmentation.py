"""What a policy clones: the demonstrations, and where they are scarce, a teacher's guesses around them."""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from psistar.deep.core.arrays import Array
from psistar.deep.data.buffer import Buffer
from psistar.deep.supervised.gaussian_process import GaussianProcess

MOST_ROWS, MOST_COLUMNS = 1000, 500
"""With more rows a network does as well on its own, and the teacher's cost grows with their cube."""
SYNTHETIC_ROWS = 20_000
REACH = 0.6
"""Standard deviations by which the furthest imagined states stray in a column that matters."""
USUAL_ROWS = 200
USUAL_ERROR, WEIGHTS = 0.002, (0.3, 30.0)


class CloningData(NamedTuple):
    pairs: Buffer
    error: Array = None
    """The teacher's mean squared error on pairs that it has not seen. None without a teacher."""
    weight: Array = 1.0
    """How much more than usual these pairs count against a learned reward."""


def as_they_are(expert: Buffer) -> CloningData:
    """The more pairs there are, the less a learned reward has to add to them."""
    return CloningData(expert, None, np.float32(np.clip(np.sqrt(expert.capacity / USUAL_ROWS), 1, 10)))


def can_teach(expert: Buffer) -> bool:
    layout = expert.encoder.layout
    no_images = all(len(part) == 1 for part in layout)
    return no_images and expert.capacity <= MOST_ROWS and sum(map(sum, layout)) <= MOST_COLUMNS


def teach(expert: Buffer, rng: np.random.Generator) -> CloningData:
    real = expert.at(rng.permutation(expert.capacity), 0)
    with threadpool_limits(1):  # so that a resumed run gets the same bits, however many cores it has
        teacher = GaussianProcess.fit(real.state, real.action)
        imagined = states_around(real.state, teacher.kernel.relevance, rng)
        guesses = teacher(imagined)
    pairs = Buffer.of_pairs(np.concatenate([real.state, imagined]), np.concatenate([real.action, guesses]))
    # As in a Gaussian log-likelihood: a sum over the actions, divided by the variance of the error.
    weight = np.clip(real.action.shape[1] * USUAL_ERROR / (teacher.error + 1e-9), *WEIGHTS)
    return CloningData(pairs, np.float32(teacher.error), np.float32(weight))


def states_around(states: np.ndarray, relevance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Most lie close to a demonstrated one. Columns that hardly matter vary more, to be learned as such."""
    origin = states[rng.integers(len(states), size=SYNTHETIC_ROWS)]
    spread = REACH * np.clip(np.sqrt(np.mean(relevance**2)) / relevance, 1, 3).astype(np.float32)
    reach = rng.random((SYNTHETIC_ROWS, 1), np.float32) ** 2
    return origin + reach * spread * rng.standard_normal(origin.shape, np.float32)
