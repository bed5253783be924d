"""Linear programs, solved by HiGHS within stated limits."""

from typing import Any

import numpy as np
from scipy import optimize

from psistar.errors import TrainingError
from psistar.tabular.checks import refuse_past

MAX_PAIRS = 50_000
MAX_SECONDS = 600


def refuse_large_program(pairs: int) -> None:
    fix = "use a smaller MDP, or projection, MWAL or maximum causal entropy"
    refuse_past(MAX_PAIRS, pairs, "The state-action pairs in the linear program", fix)


def maximise(gain: np.ndarray, **program: Any) -> optimize.OptimizeResult:
    """Maximise gain·x under `linprog`'s constraints. The result's `fun` is the maximum."""
    for method in ("highs-ipm", "highs-ds"):
        result = optimize.linprog(-gain, method=method, options={"time_limit": MAX_SECONDS}, **program)
        if result.status in (0, 1):  # Solved, or out of time. Anything else is numerical trouble.
            break
    if not result.success:
        raise TrainingError(f"The linear program was not solved: {result.message}")
    result["fun"] = 0.0 - result["fun"]
    return result
