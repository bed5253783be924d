"""A Gaussian process that turns a few demonstrated pairs into many.

From a few hundred pairs it guesses the expert's actions much better than a network does, since it learns how
far each column matters by the marginal likelihood, and needs no held-out data. The network then clones its
answers on states around the demonstrated ones. It is plain NumPy, so nothing is compiled.

    k(x, x') = a·Matérn₅⸝₂(‖w∘(x − x')‖) + b·(w∘x)·(w∘x')
"""

import math
from typing import NamedTuple

import numpy as np

from psistar.deep.core.geometry import distances

TUNING_ROWS, TUNING_STEPS, TUNING_RATE = 400, 40, 0.22
MIN_NOISE = 1e-4


class Kernel(NamedTuple):
    relevance: np.ndarray
    """w."""
    curved: float
    """a."""
    linear: float
    """b."""
    noise: float

    @classmethod
    def from_logs(cls, logs: np.ndarray) -> Kernel:
        return cls(np.exp(logs[:-3]), *np.exp(logs[-3:]).tolist())

    def terms(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Matérn term, the linear term, and minus twice the first one's slope in the squared distance."""
        x, y = (self.relevance.astype(x.dtype) * points for points in (x, y))
        r = math.sqrt(5) * distances(x, y)
        decay = self.curved * np.exp(-r)
        near = (1 + r) * decay
        return near + r * r / 3 * decay, x @ (self.linear * y.T), 5 / 3 * near

    def __call__(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        pieces = np.array_split(x, 1 + len(x) * len(y) // 100_000)  # that fit in the cache
        return np.concatenate([np.add(*self.terms(piece, y)[:2]) for piece in pieces])

    def jitter(self, rows: int) -> np.ndarray:
        return (self.noise + MIN_NOISE) * np.eye(rows)


class GaussianProcess(NamedTuple):
    kernel: Kernel
    states: np.ndarray
    weights: np.ndarray
    mean: np.ndarray
    error: float
    """The mean squared error on pairs that are left out one at a time."""

    @classmethod
    def fit(cls, states: np.ndarray, actions: np.ndarray) -> GaussianProcess:
        """`states` are standardised and in random order, and `actions` lie within [−1, 1]."""
        x, y = states.astype(float), actions.astype(float)
        mean = y.mean(axis=0)
        kernel, y[:TUNING_ROWS], error = _tune(x[:TUNING_ROWS], y[:TUNING_ROWS], mean)
        weights = np.linalg.solve(kernel(x, x) + kernel.jitter(len(x)), y - mean)
        return cls(kernel, states, weights.astype(np.float32), mean.astype(np.float32), error)

    def __call__(self, states: np.ndarray) -> np.ndarray:
        pieces = np.array_split(states, 1 + len(states) // 1000)
        guesses = np.concatenate([self.kernel(piece, self.states) @ self.weights for piece in pieces])
        return np.clip(guesses + self.mean, -1, 1)


def evidence_gradient(kernel: Kernel, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient of −2 log p(y) in the logs of (w, a, b, noise), and each row's leave-one-out residual.

    With α = K⁻¹y, a change dK moves −2 log p(y) by Σ W∘dK, where W = columns·K⁻¹ − ααᵀ.
    """
    curved, linear, slope = kernel.terms(x, x)
    inverse = np.linalg.inv(curved + linear + kernel.jitter(len(x)))
    alpha = inverse @ y
    w = y.shape[1] * inverse - alpha @ alpha.T
    z, pull = x * kernel.relevance, w * slope
    by_relevance = 2 * (((pull + kernel.linear * w) @ z * z).sum(axis=0) - pull.sum(axis=1) @ z**2)
    gradient = np.r_[by_relevance, (w * curved).sum(), (w * linear).sum(), np.trace(w) * kernel.noise]
    return gradient, alpha / np.diag(inverse)[:, None]


def _tune(x: np.ndarray, actions: np.ndarray, mean: np.ndarray) -> tuple[Kernel, np.ndarray, float]:
    """The kernel, by Adam on the evidence; the actions as they were before clipping; and the error.

    An action on a bound says only that the expert wanted at least that much, so it moves to the guess that
    the other pairs give, wherever that lies beyond.
    """
    logs = np.r_[np.full(x.shape[1], -0.5 * math.log(x.shape[1]) - 0.5), -1, -2, -4]
    side, wanted = np.where(np.abs(actions) >= 1, np.sign(actions), 0), actions
    momentum = power = np.zeros_like(logs)
    for step in range(1, TUNING_STEPS + 1):
        gradient, residuals = evidence_gradient(Kernel.from_logs(logs), x, wanted - mean)
        momentum, power = 0.8 * momentum + 0.2 * gradient, 0.95 * power + 0.05 * gradient**2
        logs -= TUNING_RATE * momentum / (1 - 0.8**step) / (np.sqrt(power / (1 - 0.95**step)) + 1e-8)
        guesses = wanted - residuals
        wanted = (wanted + np.where(side * (guesses - actions) > 0, guesses, actions)) / 2
    return Kernel.from_logs(logs), wanted, float(((guesses.clip(-1, 1) - actions) ** 2).mean())
