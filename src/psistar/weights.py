"""The reward player's rules for linear rewards, shared by the exact and the sampled methods.

Each takes a NumPy or a JAX array, and can be traced.
"""

from typing import Any


def ball_weights[Array: Any](gap: Array) -> Array:
    """The w with ‖w‖₂ ≤ 1 that maximises w·gap, where gap = μ_E − μ. It is 0 where the gap is."""
    xp = gap.__array_namespace__()
    length = xp.linalg.vector_norm(gap)
    return gap / xp.where(length > 0, length, 1)


def simplex_weights[Array: Any](log_weights: Array) -> Array:
    """The weights that multiplicative updates have built up in `log_weights`, scaled to sum to 1."""
    xp = log_weights.__array_namespace__()
    weights = xp.exp(log_weights - xp.max(log_weights))
    return weights / xp.sum(weights)
