"""Data augmentation for cloning: where pairs are scarce, a Gaussian process labels states around them."""

import numpy as np
from threadpoolctl import threadpool_limits

from psistar.deep.data.buffer import Buffer, Transitions
from psistar.deep.data.problem import Problem
from psistar.deep.policies.normalizer import ObservationNormalizer
from psistar.deep.supervised.gaussian_process import GaussianProcess

MAX_ROWS, MAX_COLUMNS = 1000, 500
"""With more rows a network does as well on its own, and the process's cost grows with their cube."""
SYNTHETIC_ROWS = 20_000
REACH = 0.6
"""Standard deviations by which the furthest synthetic states stray in a column that matters."""


def augmentable(problem: Problem) -> bool:
    no_images = all(spec.kind != "image" for spec in problem.normalizer.specs)
    small = problem.expert.capacity <= MAX_ROWS and len(problem.normalizer.mean) <= MAX_COLUMNS
    return problem.actions.spec.kind == "real" and no_images and small


def augmented(expert: Buffer, rng: np.random.Generator) -> tuple[Buffer, float]:
    """The demonstrated pairs among many synthetic ones, and the leave-one-out error of their labels."""
    real = expert.at(rng.permutation(expert.capacity), 0)
    with threadpool_limits(1):  # so that a resumed run gets the same bits, however many cores it has
        process = GaussianProcess.fit(real.state, real.action)
        synthetic = states_around(real.state, process.kernel.relevance, rng)
        actions = np.concatenate([real.action, process(synthetic)])
    states = np.concatenate([real.state, synthetic])
    rows = Transitions({"state": states}, actions, None, np.zeros(len(states), bool))
    return Buffer.holding(rows, ObservationNormalizer.identity(states.shape[1])), process.error


def states_around(states: np.ndarray, relevance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Most lie close to a demonstrated one. Columns that hardly matter vary more, to be learned as such."""
    origin = states[rng.integers(len(states), size=SYNTHETIC_ROWS)]
    std = REACH * np.clip(np.sqrt(np.mean(relevance**2)) / relevance, 1, 3).astype(np.float32)
    std *= np.ptp(states, axis=0) > 0
    reach = rng.random((SYNTHETIC_ROWS, 1), np.float32) ** 2
    return origin + reach * std * rng.standard_normal(origin.shape, np.float32)
